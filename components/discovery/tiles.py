"""Cuts an image into tiles that look like the photos of the paper: small squares with large objects in them."""

import math
from itertools import product

import numpy as np

from camoflow.components.discovery.detector import Detections
from camoflow.components.imaging.shapes import Rectangle, size_of

_LEVEL_STEP = 2  # the tiles of a level are this many times as wide as those of the one before
_OVERLAP = 1 / 3  # the least share of its side that a tile has in common with the next
_MIN_SAVING = 1.25  # a level is left out if the whole image is not this many times as wide as its tiles
_RIM = 4  # in a tile's pixels: a box that comes this close to an edge may go on beyond it


def tile_places(width: int, height: int, finest_side: float) -> list[Rectangle]:
    """Overlapping tiles of `finest_side`, then ever larger ones for larger objects, and last the whole image."""
    places = []
    side = round(finest_side)
    while side * _MIN_SAVING <= max(width, height):
        for top, left in product(_starts(height, side), _starts(width, side)):
            places.append((left, top, min(left + side, width), min(top + side, height)))
        side *= _LEVEL_STEP
    return [*places, (0, 0, width, height)]


def from_tile(found: Detections, place: Rectangle, *, side: int, image_size_wh: tuple[int, int]) -> Detections:
    """Move what was `found` in a square picture of `place` into the image. What the tile cuts off is left to others."""
    xyxy, scores = found
    reaches_edge = np.hstack([xyxy[:, :2] < _RIM, xyxy[:, 2:] > side - _RIM])
    is_inner_edge = np.not_equal(place, (0, 0, *image_size_wh))
    is_whole = ~(reaches_edge & is_inner_edge).any(axis=1)
    moved_xyxy = xyxy * np.tile(size_of(place), 2) / side + np.tile(place[:2], 2)
    return moved_xyxy[is_whole], scores[is_whole]


def _starts(length: int, side: int) -> list[int]:
    room = max(0, length - side)
    steps = math.ceil(room / (side * (1 - _OVERLAP)) - 0.1)  # a sliver is not worth another tile
    return list(np.linspace(0, room, steps + 1).round().astype(int).tolist())
