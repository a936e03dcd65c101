"""Training windows: small squares of a frame's features and pixels, with the boxes that fall in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from camoflow.components.dino import PATCH
from camoflow.components.discovery.views import padded, view_near, visible_boxes
from camoflow.components.imaging.boxes import corners_of
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.shapes import Box
from camoflow.components.pseudo.pyramid import WINDOW_PATCHES, WINDOW_SIDE, Level
from camoflow.components.support.hashing import pick

_FINEST_LEVEL_SHARE = 0.75  # of the windows; the others are on any level
_FOCUS_SHARE = 0.7  # of the windows; the others are anywhere
_FOCUS_JITTER = 5  # in patches
# For windows around one object.
_MAX_SUBJECT_SIDE = 110  # in pixels, before it is scaled at random
_SUBJECT_SCALES = (0.55, 1.5)


@dataclass(frozen=True, kw_only=True)
class Window:
    pixels: Pixels
    features_chw: Tensor
    boxes: tuple[Box, ...]  # in the window's pixels


def cut_windows(
    pyramid: Sequence[Level],
    *,
    image_size_wh: tuple[int, int],
    boxes: Sequence[Box],
    focus: Sequence[Box],
    count: int,
    rng: np.random.Generator,
) -> Iterator[Window]:
    """Cut windows from an image at random levels and places.

    Args:
        pyramid: The image's levels, finest first.
        image_size_wh: The size of the image that `boxes` and `focus` refer to.
        boxes: Its labels.
        focus: Most windows show one of these.
        count: How many windows to cut.
        rng: Decides the levels and places.
    """
    for _ in range(count):
        level = pyramid[0] if rng.random() < _FINEST_LEVEL_SHARE else pick(pyramid, rng)
        _, rows, columns = level.features_chw.shape
        grid_wh = np.array([columns, rows])
        scale_xy = grid_wh * PATCH / image_size_wh

        centre_xy = rng.uniform(0, grid_wh)  # in patches
        if focus and rng.random() < _FOCUS_SHARE:
            box_centre = np.reshape(pick(focus, rng).xyxy, (2, 2)).mean(axis=0)
            centre_xy = box_centre * scale_xy / PATCH + rng.uniform(-_FOCUS_JITTER, _FOCUS_JITTER, 2)
        last_corner = np.maximum(grid_wh - WINDOW_PATCHES, 0)
        column, row = (centre_xy - WINDOW_PATCHES / 2).round().clip(0, last_corner).astype(int).tolist()

        left, top = column * PATCH, row * PATCH
        pixels = level.pixels[top : top + WINDOW_SIDE, left : left + WINDOW_SIDE]
        features = level.features_chw[:, row : row + WINDOW_PATCHES, column : column + WINDOW_PATCHES]
        moved_xyxy = corners_of(boxes) * np.tile(scale_xy, 2) - (left, top, left, top)
        yield _padded_window(pixels, features, visible_boxes(boxes, moved_xyxy, pixels))


def view_around(
    subject: Box, image: Pixels, boxes: Sequence[Box], zoom: float, rng: np.random.Generator
) -> tuple[Pixels, tuple[Box, ...]]:
    """A window of `image` with `subject` at a random scale, place and turn; and what it shows of `boxes`."""
    scale = min(zoom, _MAX_SUBJECT_SIDE / subject.side) * np.exp(rng.uniform(*np.log(_SUBJECT_SCALES)))
    centre_xy = np.reshape(subject.xyxy, (2, 2)).mean(axis=0)
    return view_near(centre_xy, image, boxes, scale=scale, side=WINDOW_SIDE, rng=rng)


def _padded_window(pixels: Pixels, features_chw: Tensor, boxes: tuple[Box, ...]) -> Window:
    """A copy, padded with zeros where the level is smaller than a window."""
    channels, rows, columns = features_chw.shape
    padded_features = features_chw.new_zeros(WINDOW_PATCHES, WINDOW_PATCHES, channels).permute(2, 0, 1)
    padded_features[:, :rows, :columns] = features_chw
    return Window(pixels=padded(pixels, WINDOW_SIDE), features_chw=padded_features, boxes=boxes)
