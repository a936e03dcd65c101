"""The geometry of inpainting: what the inpainter sees of a photo, and how its result is blended back in.

A *view* is the part of the photo around a region. The *hole* is that region, in the view's own coordinates.
"""

import numpy as np

from camoflow.components.imaging.images import Mask, Pixels, resize
from camoflow.components.imaging.shapes import Rectangle, size_of, slices

VIEW_SCALE = 1.15  # the view's side, relative to the hole's; as in the paper, a square hole is then 75% of its view
RIM_SHARE = 0.04  # the share of a region's shorter side over which the result fades into the photo


def view_around(image: Pixels, region: Rectangle) -> tuple[Pixels, Rectangle]:
    """The view of `region`, and the hole in it.

    The view is a square centred on the region. It is moved to lie inside the photo, and cut if the photo is smaller.
    """
    image_height, image_width = image.shape[:2]
    left, top, right, bottom = region
    side = round(max(size_of(region)) * VIEW_SCALE)
    view_left, view_right = _span_around(left, right, length=side, limit=image_width)
    view_top, view_bottom = _span_around(top, bottom, length=side, limit=image_height)
    view = image[view_top:view_bottom, view_left:view_right].copy()
    hole = (left - view_left, top - view_top, right - view_left, bottom - view_top)
    return view, hole


def inpainter_input(view: Pixels, hole: Rectangle, side: int) -> tuple[Pixels, Mask]:
    """The view and a mask of its hole, both squashed to `side` × `side`."""
    mask = np.zeros(view.shape[:2], np.uint8)
    mask[slices(hole)] = 255
    return resize(view, side, side), resize(mask, side, side) > 127


def fading_alpha(width: int, height: int) -> Pixels:
    """An alpha channel that is opaque inside, and fades towards its edges."""
    distance_to_edge = np.minimum.outer(_distance_to_ends(height), _distance_to_ends(width))
    rim_width = max(1.0, RIM_SHARE * min(width, height))
    opacity = (distance_to_edge / rim_width).clip(0, 1)
    return np.asarray(opacity * 255, np.uint8)


def _span_around(start: int, end: int, *, length: int, limit: int) -> tuple[int, int]:
    length = min(length, limit)
    centred_start = (start + end - length) // 2
    span_start = min(max(centred_start, 0), limit - length)
    return span_start, span_start + length


def _distance_to_ends(length: int) -> np.ndarray:
    """For a length of 5, this is 1, 2, 3, 2, 1."""
    from_start = np.arange(1, length + 1)
    return np.minimum(from_start, from_start[::-1])
