"""The weighted F-measure (Margolin et al., 2014), computed only where it can differ from a plain sum."""

import cv2
import numpy as np

from camoflow.components.imaging.images import Floats, Mask, Pixels
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import Rectangle

_RADIUS = 3
_KERNEL = cv2.getGaussianKernel(2 * _RADIUS + 1, 5, cv2.CV_32F)
_HALVING_DISTANCE = 5
# This far from the object, a false alarm's weight is within 4e-6 of its limit, 2.
_REACH = 90
_MAX_STEP = 4  # along one axis, between a corner of the kernel and an object pixel as near as its centre


def _offsets_by_squared_distance() -> Floats:
    """Row d lists the (down, right) steps of squared length d, in the order in which SciPy breaks ties."""
    table = np.zeros((2 * _RADIUS**2 + 1, 8, 2), np.int64)
    reach = range(-_MAX_STEP, _MAX_STEP + 1)
    steps = [(down, right) for right in reach for down in reach]
    for squared, row in enumerate(table):
        matching = [(down, right) for down, right in steps if down**2 + right**2 == squared]
        row[: len(matching)] = np.reshape(matching, (-1, 2))
    return table


_OFFSETS = _offsets_by_squared_distance()


def weighted_f(prediction: Pixels, truth: Mask, values: Floats, background_error: float) -> float:
    """Score one map. Misses beside correct pixels count less, and false alarms far from the object count more.

    Args:
        prediction: An 8-bit map of the mask's size.
        truth: Where the object is.
        values: The stretched value of each of the map's 256 levels.
        background_error: The sum of the stretched map outside the object.
    """
    box = bounding_box(truth)
    if box is None:
        return 0.0
    window = _around(box, _margin_with_false_alarms(prediction, box, values))
    outside = (~truth[window]).view(np.uint8)
    stretched: Floats = cv2.LUT(prediction[window], values.astype(np.float32))
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    near = _relative_to(window, _around(box, _RADIUS))
    inside = np.ascontiguousarray(truth[window][near])
    error = 1 - stretched[near]
    _spread_to_rim(error, inside, distance[near])
    smoothed = cv2.sepFilter2D(error, -1, _KERNEL, _KERNEL, borderType=cv2.BORDER_CONSTANT)
    weighted_error = cv2.min(error, smoothed, dst=smoothed)
    recall = 1 - cv2.mean(weighted_error, mask=inside.view(np.uint8))[0]
    true_positives = recall * np.count_nonzero(inside)

    # A false alarm weighs 2 less a discount that halves with distance. This is done in place, as fresh memory for a
    # large photo costs more than the arithmetic.
    exponent: Floats = np.minimum(distance, _REACH, out=distance)
    exponent *= np.float32(-np.log(2) / _HALVING_DISTANCE)
    stretched *= cv2.exp(exponent, dst=exponent)
    discount = cv2.mean(stretched, mask=outside)[0] * np.count_nonzero(outside)
    false_positives = 2 * background_error - discount

    precision = true_positives / (true_positives + false_positives + np.spacing(1))
    return float(2 * recall * precision / (recall + precision + np.spacing(1)))


def _around(box: Rectangle, margin: int) -> tuple[slice, slice]:
    left, top, right, bottom = box
    return slice(max(top - margin, 0), bottom + margin), slice(max(left - margin, 0), right + margin)


def _relative_to(window: tuple[slice, slice], part: tuple[slice, slice]) -> tuple[slice, slice]:
    top, left = window[0].start, window[1].start
    rows, columns = part
    return slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)


def _margin_with_false_alarms(prediction: Pixels, box: Rectangle, values: Floats) -> int:
    """How far beyond the object's box distances are needed: only as far as the map has false alarms."""
    widest = _around(box, _REACH)
    highest_black_level = int(np.count_nonzero(values == 0)) - 1
    left, top, right, bottom = bounding_box(prediction[widest] > highest_black_level) or (0, 0, 0, 0)
    rows, columns = _relative_to(widest, _around(box, 0))
    margin: int = max(columns.start - left, rows.start - top, right - columns.stop, bottom - rows.stop)
    return min(max(margin, _RADIUS), _REACH)


def _spread_to_rim(error: Floats, inside: Mask, distance: Floats) -> None:
    """Give the background within the kernel's reach the error of its nearest object pixel, in place.

    The distance to that pixel is known, so only the few steps of that length are tried. Positions are flat indices.
    """
    rim = np.flatnonzero((distance < _RADIUS * 2**0.5 + 0.01) & ~inside)
    width = inside.shape[1]
    rows, columns = np.divmod(rim, width)
    squared_distance = np.rint(distance[rows, columns] ** 2).astype(np.intp)

    # Padding keeps a step from leaving the array.
    padded = np.pad(inside.view(np.uint8), _MAX_STEP)
    padded_width = padded.shape[1]
    padded_rim = (rows + _MAX_STEP) * padded_width + columns + _MAX_STEP
    padded_steps = (_OFFSETS @ (padded_width, 1))[squared_distance]
    first_hit = padded.ravel()[padded_rim[:, None] + padded_steps].argmax(axis=1)

    nearest = rim + (_OFFSETS @ (width, 1))[squared_distance, first_hit]
    error.ravel()[rim] = error.ravel()[nearest]
