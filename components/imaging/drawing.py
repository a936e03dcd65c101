"""Pictures for people: overlays and contact sheets."""

from collections.abc import Sequence

import cv2
import numpy as np

from camoflow.components.imaging.images import Mask, Pixels, resize
from camoflow.components.imaging.shapes import Box

Colour = tuple[int, int, int]
TRUTH: Colour = (0, 230, 118)
PREDICTED: Colour = (255, 45, 149)
ADDED: Colour = (255, 196, 0)
_PAPER = 255


def overlay(
    image: Pixels,
    probabilities: Pixels | None = None,
    boxes: Sequence[Box] = (),
    outlines: Sequence[tuple[Mask, Colour]] = (),
    max_side: int = 2048,
) -> Pixels:
    """Tint by probability; boxes with a score are drawn as predictions, and those without as truth."""
    scale = min(1.0, max_side / max(image.shape[:2]))
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    picture = resize(image, *size)
    line = max(1, round(max(size) / 500))
    if probabilities is not None:
        strength = resize(probabilities, *size).astype(np.float32) * (0.55 / 255)
        tint = cv2.merge([np.full(size[::-1], channel, np.uint8) for channel in PREDICTED])
        picture = cv2.blendLinear(tint, picture, strength, 1 - strength)
    for mask, colour in outlines:
        small = cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        contours = cv2.findContours(small, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(picture, contours, -1, colour, 2 * line)
    for box in boxes:
        if box.kept:
            left, top, right, bottom = (round(edge * scale) for edge in box.xyxy)
            cv2.rectangle(picture, (left, top), (right, bottom), TRUTH if box.score is None else PREDICTED, line)
            if box.score is not None:
                _write(picture, f"{box.score:.2f}", (left, max(top - 3, 12)), 0.3 + 0.08 * line, PREDICTED)
    return picture


def contact_sheet(pictures: Sequence[Pixels], columns: int, cell: int = 256, captions: Sequence[str] = ()) -> Pixels:
    """Each picture keeps its shape within a square cell."""
    gap, caption_height = 4, 20 if captions else 0
    pitch_x, pitch_y = cell + gap, cell + gap + caption_height
    sheet = np.full((-(-len(pictures) // columns) * pitch_y + gap, columns * pitch_x + gap, 3), _PAPER, np.uint8)
    for number, picture in enumerate(pictures):
        scale = cell / max(picture.shape[:2])
        small = resize(picture, max(1, int(picture.shape[1] * scale)), max(1, int(picture.shape[0] * scale)))
        left, top = gap + number % columns * pitch_x, gap + number // columns * pitch_y
        x, y = left + (cell - small.shape[1]) // 2, top + (cell - small.shape[0]) // 2
        sheet[y : y + small.shape[0], x : x + small.shape[1]] = small
        if captions:
            _write(sheet, captions[number][-(cell // 8) :], (left + 2, top + cell + 14), 0.42, (40, 40, 40))
    return sheet


def _write(picture: Pixels, text: str, origin: tuple[int, int], size: float, colour: Colour) -> None:
    cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)
