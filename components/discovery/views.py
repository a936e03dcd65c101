"""Square views of an image for training, with the boxes that they show."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from camoflow.components.discovery.detector import corner_limits
from camoflow.components.discovery.turning import ALL_TURNS, UPRIGHT_TURNS, turned
from camoflow.components.imaging.boxes import areas, corners_of
from camoflow.components.imaging.images import Floats, Pixels, resize
from camoflow.components.imaging.shapes import Box

# Nothing is learned from an object that is smaller than this in a view's pixels, or less visible than this.
_MIN_OBJECT_SIDE = 9
_MIN_VISIBLE_SHARE = 0.6
_ANY_TURN_SHARE = 0.5  # of the views; the others stay upright
# Standard deviations of the changes to a view's colours.
_CONTRAST_JITTER = 0.2
_BRIGHTNESS_JITTER = 15
_TINT_JITTER = 0.04
_SATURATION_JITTER = 0.25


def view_near(
    place_xy: Floats, image: Pixels, boxes: Sequence[Box], *, scale: float, side: int, rng: np.random.Generator
) -> tuple[Pixels, tuple[Box, ...]]:
    """A square that shows this place at `scale`, moved and turned at random; and what it shows of `boxes`."""
    span = round(side / scale)
    centre_xy = place_xy + rng.uniform(-span / 3, span / 3, 2)
    last_corner = np.maximum(corner_limits(image)[:2] - span, 0)
    left, top = (centre_xy - span / 2).clip(0, last_corner).astype(int).tolist()
    part = image[top : top + span, left : left + span]
    width, height = np.maximum(corner_limits(part)[:2] * side // span, 1).tolist()
    pixels = resize(part, width, height)

    moved_xyxy = (corners_of(boxes) - (left, top, left, top)) * corner_limits(pixels) / corner_limits(part)
    visible = visible_boxes(boxes, moved_xyxy, pixels)
    turn = int(rng.integers(ALL_TURNS if rng.random() < _ANY_TURN_SHARE else UPRIGHT_TURNS))
    pixels, xyxy = turned(padded(pixels, side), corners_of(visible), turn, side)
    return pixels, tuple(replace(box, xyxy=tuple(corners)) for box, corners in zip(visible, xyxy.tolist(), strict=True))


def visible_boxes(boxes: Sequence[Box], moved_xyxy: Floats, pixels: Pixels) -> tuple[Box, ...]:
    """What `pixels` shows of each box, given its corners there. One that is hard to make out becomes a crowd."""
    clipped_xyxy = moved_xyxy.clip(0, corner_limits(pixels))
    visible_shares = areas(clipped_xyxy) / np.maximum(areas(moved_xyxy), 1e-9)
    visible = []
    for box, xyxy, share in zip(boxes, clipped_xyxy.tolist(), visible_shares, strict=True):
        if share > 0:
            clipped = Box(tuple(xyxy), box.label, box.score)
            is_unclear = share < _MIN_VISIBLE_SHARE or clipped.side < _MIN_OBJECT_SIDE
            visible.append(replace(clipped, crowd=box.crowd or is_unclear))
    return tuple(visible)


def padded(pixels: Pixels, side: int) -> Pixels:
    """Filled up to a square with black, at the bottom and on the right."""
    height, width = pixels.shape[:2]
    return np.pad(pixels, ((0, side - height), (0, side - width), (0, 0)))


def recoloured(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """As in other light, or from another camera."""
    saturation = math.exp(rng.normal(0, _SATURATION_JITTER))
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    gains = np.exp(rng.normal(0, _CONTRAST_JITTER) + rng.normal(0, _TINT_JITTER, 3))
    offsets = 128 * (1 - gains.mean()) + np.full(3, rng.normal(0, _BRIGHTNESS_JITTER))
    return cv2.transform(pixels, np.column_stack([gains[:, None] * mixing, offsets]))
