"""The eight ways to flip and turn a square picture, with the boxes in it."""

import numpy as np

from camoflow.components.imaging.images import Floats, Pixels

UPRIGHT_TURNS = 2  # the first turns leave up as up
ALL_TURNS = 8


def turned(pixels: Pixels, xyxy: Floats, turn: int, side: float) -> tuple[Pixels, Floats]:
    """A square and its boxes after the turn with this number. `side` is its length in the boxes' units."""
    left, top, right, bottom = xyxy.T
    if turn & 1:
        pixels, left, right = pixels[:, ::-1], side - right, side - left
    if turn & 2:
        pixels, top, bottom = pixels[::-1], side - bottom, side - top
    if turn & 4:
        pixels, left, top, right, bottom = pixels.transpose(1, 0, 2), top, left, bottom, right
    return np.ascontiguousarray(pixels), np.column_stack([left, top, right, bottom])
