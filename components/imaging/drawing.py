"""What a model found, drawn over a photo: tints, outlines, and boxes with their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from camoflow.components.imaging.fonts import wide_font, writable
from camoflow.components.imaging.images import Mask, Pixels, resize
from camoflow.components.imaging.masks import as_grey
from camoflow.components.imaging.shapes import Box, Rectangle, slices

Colour = tuple[int, int, int]
TRUTH: Colour = (0, 230, 118)
PREDICTED: Colour = (255, 45, 149)
ADDED: Colour = (255, 196, 0)
MISSED: Colour = (41, 182, 255)
SEAM: Colour = (255, 255, 255)

_KIND_COLOURS = (PREDICTED, MISSED, ADDED, TRUTH, (179, 136, 255), (255, 109, 0), (24, 255, 255), SEAM)
_DARK: Colour = (16, 16, 16)
_STRONGEST_TINT = 0.55
_OVERLAY_SIDE = 2048
_SMALLEST_TEXT = 12


@dataclass(frozen=True)
class Mark:
    """A box to draw, in pixels of the photo."""

    xyxy: tuple[float, float, float, float]
    colour: Colour
    text: str = ""
    faint: bool = False  # for what is only context


def overlay(
    image: Pixels, probabilities: Pixels | None = None, boxes: Sequence[Box] = (), kinds: Sequence[str] = ()
) -> Pixels:
    """A photo with a model's map and kept boxes on it, scaled down if it is very large.

    If the model has several `kinds`, each box gets its kind's name and colour.
    """
    canvas = Canvas(image, side=min(_OVERLAY_SIDE, max(image.shape[:2])))
    if probabilities is not None:
        canvas.tint(probabilities, PREDICTED)
    colours = colours_of(kinds)
    marks = [mark_of(box, colours.get(box.label), named=bool(kinds)) for box in boxes if box.kept]
    canvas.draw_boxes(marks)
    return canvas.picture


def colours_of(kinds: Sequence[str]) -> dict[str, Colour]:
    return dict(zip(kinds, cycle(_KIND_COLOURS)))


def mark_of(box: Box, colour: Colour | None = None, *, named: bool = False) -> Mark:
    """A box with a score is a prediction, and one without is a label. With `named`, its kind is written too."""
    words = [box.label] if named else []
    if box.score is None:
        return Mark(box.xyxy, colour or TRUTH, " ".join(words))
    return Mark(box.xyxy, colour or PREDICTED, " ".join([*words, f"{box.score:.2f}"]))


class Canvas:
    """A copy of a photo, scaled so that its longer side is `side`. What is drawn on it is given at the photo's size.

    `boldness` multiplies the size of lines and text, for a picture that will be shown smaller than it is.
    """

    def __init__(self, image: Pixels, side: int, boldness: int = 1) -> None:
        self._scale = side / max(image.shape[:2])
        self._width = max(1, round(image.shape[1] * self._scale))
        self._height = max(1, round(image.shape[0] * self._scale))
        self._line = max(1, round(boldness * side / 640))
        self._text_size = max(_SMALLEST_TEXT, round(boldness * side / 96))
        self.picture = resize(image, self._width, self._height)

    def tint(self, strength: Pixels, colour: Colour) -> None:
        """`strength` runs from 0 to 255. The photo shows through even at 255."""
        weights = resize(strength, self._width, self._height).astype(np.float32) * (_STRONGEST_TINT / 255)
        paint = cv2.merge([np.full((self._height, self._width), channel, np.uint8) for channel in colour])
        self.picture = cv2.blendLinear(paint, self.picture, weights, 1 - weights)

    def hatch(self, mask: Mask, colour: Colour) -> None:
        """Stripes cannot be taken for the photo's own colour, as a second tint could."""
        rows, columns = np.ogrid[: self._height, : self._width]
        stripes = (rows + columns) % (4 * self._line) < 2 * self._line
        self.picture[self._scaled(mask) & stripes] = colour

    def outline(self, mask: Mask, colour: Colour) -> None:
        contours, _ = cv2.findContours(self._scaled(mask).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        # A dark edge keeps a line visible on a background of its own colour.
        cv2.drawContours(self.picture, contours, -1, _DARK, self._line + 2)
        cv2.drawContours(self.picture, contours, -1, colour, self._line)

    def draw_path(self, points: Sequence[tuple[float, float]], colour: Colour) -> None:
        """Straight lines from each point to the next."""
        path = [np.round(np.array(points) * self._scale).astype(np.int32)]
        cv2.polylines(self.picture, path, False, _DARK, self._line + 2)
        cv2.polylines(self.picture, path, False, colour, self._line)

    def caption(self, text: str) -> None:
        """Large text in the top left corner."""
        tag = _tag(text, SEAM, 2 * self._text_size)[: self._height, : self._width]
        self.picture[: tag.shape[0], : tag.shape[1]] = tag

    def draw_boxes(self, marks: Sequence[Mark]) -> None:
        """Frames lie just outside their objects, and each text goes where it hides the least."""
        taken = np.zeros((self._height, self._width), bool)
        frames = [self._frame_around(mark) for mark in marks]
        for mark, frame in zip(marks, frames, strict=True):
            self._draw_frame(frame, mark)
            taken[slices(frame)] = True
        for mark, frame in zip(marks, frames, strict=True):
            if mark.text:
                tag = _tag(mark.text, mark.colour, self._text_size)[: self._height, : self._width]
                place = min(self._places_beside(frame, tag), key=lambda place: np.count_nonzero(taken[slices(place)]))
                self.picture[slices(place)] = tag
                taken[slices(place)] = True

    def _scaled(self, mask: Mask) -> Mask:
        return np.asarray(resize(as_grey(mask), self._width, self._height) > 127)

    def _frame_around(self, mark: Mark) -> Rectangle:
        left, top, right, bottom = (round(edge * self._scale) for edge in mark.xyxy)
        margin = self._line + 2
        return (
            max(left - margin, 0),
            max(top - margin, 0),
            min(right + margin, self._width),
            min(bottom + margin, self._height),
        )

    def _draw_frame(self, frame: Rectangle, mark: Mark) -> None:
        left, top, right, bottom = frame
        rings = [mark.colour] * max(1, self._line - 1) if mark.faint else [_DARK, *[mark.colour] * (self._line + 1)]
        for inset, ring in enumerate(rings):
            cv2.rectangle(self.picture, (left + inset, top + inset), (right - 1 - inset, bottom - 1 - inset), ring)

    def _places_beside(self, frame: Rectangle, tag: Pixels) -> list[Rectangle]:
        """Where a tag can touch its frame, the usual place first, each moved to lie within the picture."""
        left, top, right, bottom = frame
        height, width = tag.shape[:2]
        above, below = top - height, bottom
        corners = [(left, above), (left, below), (right - width, above), (right - width, below)]
        corners += [(right, top), (left - width, top), (right, bottom - height), (left - width, bottom - height)]
        places = []
        for x, y in corners:
            x, y = min(max(x, 0), self._width - width), min(max(y, 0), self._height - height)
            places.append((x, y, x + width, y + height))
        return places


@lru_cache(maxsize=1024)
def _tag(text: str, colour: Colour, size: int) -> Pixels:
    """White text on a dark plate, edged in its box's colour. A survey draws the same few scores very often."""
    text = writable(text)
    font = ImageFont.load_default(size) if text.isascii() else wide_font(size)
    left, top, right, bottom = map(round, font.getbbox(text))
    padding = 1 + size // 6
    tag = Image.new("RGB", (right - left + 2 * padding, bottom - top + 2 * padding), _DARK)
    draw = ImageDraw.Draw(tag)
    draw.rectangle((0, 0, tag.width - 1, tag.height - 1), outline=colour)
    draw.text((padding - left, padding - top), text, fill="white", font=font)
    return np.asarray(tag)
