"""Which of a frame's boxes continues which track."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from camoflow.components.counting.track import Track, centres_of, jitter_variance, positions_of, size_of, sizes_of
from camoflow.components.imaging.images import Floats
from camoflow.components.imaging.shapes import Box

_TAIL = 4  # degrees of freedom of the Student's t that errors follow: things swerve more often than a Gaussian says
_ON_COURSE = 0.4  # of its size: the typical error of a track that does just what was expected
_SIZE_SPREAD = 0.4  # how much the logarithm of an item's size varies between sightings
_MISS_COST = 0.3  # what a track loses in log-odds, for each doubling of its misses


def match(tracks: Sequence[Track], boxes: Sequence[Box], density_of_new: float) -> dict[int, Track]:
    """The likeliest assignment, in which a track or a box may stay alone.

    Args:
        tracks: Predicted to the boxes' frame.
        boxes: Found in it.
        density_of_new: How many boxes that belong to no track are expected on each pixel.

    Returns:
        The track of each box that has one, by the box's position in `boxes`.
    """
    if not tracks or not boxes:
        return {}
    gains = (_log_density(tracks, boxes) - math.log(density_of_new)).clip(min=0)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    return {int(column): tracks[row] for row, column in zip(rows, columns, strict=True) if gains[row, column] > 0}


def _log_density(tracks: Sequence[Track], boxes: Sequence[Box]) -> Floats:
    """Tracks × boxes: how likely the track is to appear as that box, by its place and its size."""
    sizes = sizes_of(tracks)[:, None]
    squared_errors = cdist(positions_of(tracks), centres_of(boxes), "sqeuclidean")
    variances = np.array([[track.motion.position_variance + jitter_variance(track.size)] for track in tracks])
    # Even a track that could be anywhere is often just where it was expected. In a crowd, that decides.
    on_course = np.minimum(variances, (_ON_COURSE * sizes) ** 2)
    by_place = (_students_t(squared_errors, variances) + _students_t(squared_errors, on_course)) / 2

    size_errors = (np.log(sizes) - np.log([size_of(box) for box in boxes])) / _SIZE_SPREAD
    by_size = 1 / (1 + size_errors**2)
    doubts = _MISS_COST * np.log2([[1 + track.misses] for track in tracks])
    return np.asarray(np.log(by_place * by_size) - doubts)


def _students_t(squared_errors: Floats, variances: Floats) -> Floats:
    """Its density in two dimensions."""
    return np.asarray((1 + squared_errors / (_TAIL * variances)) ** -(_TAIL / 2 + 1) / (2 * np.pi * variances))
