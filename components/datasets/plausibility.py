"""Signs that a file was read without an error, and yet not as it was meant.

One such sample is only marked, because real data has odd ones. A contract stops a dataset in which most are.
"""

import re
from collections.abc import Sequence

import cv2
import numpy as np

from camoflow.components.datasets.sample import Finding
from camoflow.components.imaging.images import Mask, Pixels
from camoflow.components.imaging.shapes import Box

FLAT_IMAGE = "flat_image"
SUBPIXEL_BOXES = "subpixel_boxes"
INVERTED_MASK = "inverted_mask"
RING_MASK = "ring_mask"
DOUBTS = (FLAT_IMAGE, SUBPIXEL_BOXES, INVERTED_MASK, RING_MASK)

_FLAT_LEVELS = 2
_BORDER_SHARE = 0.9
_RING_SHARE = 0.3  # of the area that it encloses
_NUMBER = r"[-+]?\d*\.?\d+(e[-+]?\d+)?"
_COORDINATES = re.compile(rf"{_NUMBER}([\s,]+{_NUMBER})+|0\.\d\d+")


def doubts_about_image(file: str, grey: Pixels) -> list[Finding]:
    darkest, brightest, _, _ = cv2.minMaxLoc(grey)
    if brightest - darkest > _FLAT_LEVELS:
        return []
    return [Finding(file, "marked", FLAT_IMAGE, "it is one flat shade; it may be blank, or a mask of class numbers")]


def doubts_about_boxes(file: str, boxes: Sequence[Box]) -> list[Finding]:
    subpixel = sum(box.side <= 1 for box in boxes)
    if subpixel <= len(boxes) / 2:
        return []
    detail = f"{subpixel} of its boxes are no larger than a pixel; they may be shares of the image, taken for pixels"
    return [Finding(file, "marked", SUBPIXEL_BOXES, detail)]


def doubts_about_mask(file: str, mask: Mask) -> list[Finding]:
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    if border.mean() > _BORDER_SHARE and not mask.all():
        detail = "it looks inverted: its object runs all round the image's edge; the object should be white on black"
        return [Finding(file, "marked", INVERTED_MASK, detail)]
    if _is_ring(np.ascontiguousarray(mask).view(np.uint8)):
        detail = "it is only an outline; it may be an edge map, or the void border of a mask whose object was lost"
        return [Finding(file, "marked", RING_MASK, detail)]
    return []


def is_made_of_numbers(label: str) -> bool:
    """Whether a class's name looks like coordinates. A single whole number is just a class with no name."""
    return bool(_COORDINATES.fullmatch(label))


def _is_ring(mask: Pixels) -> bool:
    pixels = cv2.countNonZero(mask)
    _, _, width, height = cv2.boundingRect(mask)
    if pixels >= _RING_SHARE * width * height:
        return False
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return pixels < _RING_SHARE * sum(map(cv2.contourArea, outlines))
