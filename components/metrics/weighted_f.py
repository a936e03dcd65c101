"""The weighted F-measure (Margolin et al., 2014), computed only where it can differ from a plain sum."""

import cv2
import numpy as np

from camoflow.components.imaging.images import Floats, Mask, Pixels
from camoflow.components.imaging.masks import bounding_box

_RADIUS = 3
_KERNEL = cv2.getGaussianKernel(2 * _RADIUS + 1, 5, cv2.CV_32F)
_HALVING_DISTANCE = 5
# This far from the object, a false alarm's weight is within 4e-6 of its limit, 2.
_REACH = 90


def _offsets_by_squared_distance() -> Floats:
    """Row d lists the (down, right) steps of squared length d, in the order in which SciPy breaks ties."""
    table = np.zeros((2 * _RADIUS**2 + 1, 8, 2), np.int64)
    steps = [(down, right) for right in range(-4, 5) for down in range(-4, 5)]
    for squared, row in enumerate(table):
        matching = [step for step in steps if step[0] ** 2 + step[1] ** 2 == squared]
        row[: len(matching)] = np.reshape(matching, (-1, 2))
    return table


_OFFSETS = _offsets_by_squared_distance()


def weighted_f(prediction: Pixels, truth: Mask, values: Floats, background_error: float) -> float:
    """`values` gives each 8-bit level's stretched value; `background_error` is their sum outside the object."""
    box = bounding_box(truth)
    if box is None:
        return 0.0
    table = values.astype(np.float32)

    def around(margin: int) -> tuple[slice, slice]:
        return slice(max(box[1] - margin, 0), box[3] + margin), slice(max(box[0] - margin, 0), box[2] + margin)

    # Distances are needed only as far out as the map has false alarms.
    wide = around(_REACH)
    alarms = bounding_box(prediction[wide] > int(np.count_nonzero(values == 0)) - 1) or (0, 0, 0, 0)
    left, top = box[0] - wide[1].start, box[1] - wide[0].start
    right, bottom = left + box[2] - box[0], top + box[3] - box[1]
    beyond = max(left - alarms[0], top - alarms[1], alarms[2] - right, alarms[3] - bottom)
    window = around(min(max(beyond, _RADIUS), _REACH))

    outside = (~truth[window]).view(np.uint8)
    stretched: Floats = cv2.LUT(prediction[window], table)
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    near = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(around(_RADIUS), window, strict=True))
    inside, error = np.ascontiguousarray(truth[window][near]), 1 - stretched[near]
    _spread_to_rim(error, inside, distance[near])

    # In place, as fresh memory for a large photo costs more than the arithmetic.
    nearness = np.minimum(distance, _REACH, out=distance)
    nearness *= np.float32(-np.log(2) / _HALVING_DISTANCE)
    stretched *= cv2.exp(nearness, nearness)
    false_positives = 2 * background_error - cv2.mean(stretched, outside)[0] * np.count_nonzero(outside)

    smoothed = cv2.sepFilter2D(error, -1, _KERNEL, _KERNEL, borderType=cv2.BORDER_CONSTANT)
    recall = 1 - cv2.mean(cv2.min(error, smoothed, smoothed), inside.view(np.uint8))[0]
    true_positives = recall * np.count_nonzero(inside)
    precision = true_positives / (true_positives + false_positives + np.spacing(1))
    return float(2 * recall * precision / (recall + precision + np.spacing(1)))


def _spread_to_rim(error: Floats, inside: Mask, distance: Floats) -> None:
    """Background within the kernel's reach takes the error of its nearest object pixel."""
    rim = np.flatnonzero((distance < _RADIUS * 2**0.5 + 0.01) & ~inside)
    width, pad = inside.shape[1], 4
    padded = cv2.copyMakeBorder(inside.view(np.uint8), pad, pad, pad, pad, cv2.BORDER_CONSTANT, value=0)
    squared = np.rint(distance[np.divmod(rim, width)] ** 2).astype(np.intp)
    padded_rim = rim + rim // width * 2 * pad + pad * (width + 2 * pad + 1)
    hits = padded.ravel()[padded_rim[:, None] + (_OFFSETS @ (width + 2 * pad, 1))[squared]]
    error.ravel()[rim] = error.ravel()[rim + (_OFFSETS @ (width, 1))[squared, hits.argmax(axis=1)]]
