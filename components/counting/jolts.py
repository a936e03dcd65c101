"""A jolt moves all things in the picture at once, as when the camera shakes or starts to pan."""

import numpy as np
from scipy.spatial import KDTree

from camoflow.components.imaging.images import Floats

_CLOSE = 0.3  # of a track's size: a box that near has been foreseen
_VOTERS = 24
_SHIFTS_TRIED = 48
_MARGIN = 1.5  # boxes. Any one box can be reached by some shift, so a shift has to explain more than that
_MARGIN_SHARE = 1.25  # among crowded boxes, every shift hits some by chance


def likeliest_jolt(*, expected: Floats, sizes: Floats, found: Floats, of_camera: Floats, reach: float) -> Floats:
    """How far each track lies from where it was expected, by what all tracks have in common.

    The frames can mislead: flowing water looks like a pan. So their word is tested against the boxes, and so are
    no jolt at all, and the shift that most tracks vote for.

    Args:
        expected: Tracks × (x, y), had they kept their speed.
        sizes: Of the tracks.
        found: Boxes × (x, y): the centres in this frame.
        of_camera: Tracks × (x, y): the jolt that the frames show.
        reach: The longest shift to consider.
    """
    if not len(found):
        return of_camera
    boxes = KDTree(found)

    def foreseen(jolts: Floats) -> Floats:
        """For each of several jolts, about how many tracks it puts on a box."""
        distances, _ = boxes.query(expected + jolts)
        return np.asarray(np.exp(-0.5 * (distances / (_CLOSE * sizes)) ** 2).sum(axis=-1))

    none = np.zeros_like(expected)
    by_camera, by_none = foreseen(np.stack([of_camera, none]))
    best, to_beat = (none, by_none) if by_none > by_camera + 0.25 else (of_camera, by_camera)
    to_beat = max(to_beat + _MARGIN, to_beat * _MARGIN_SHARE)
    if to_beat >= min(len(expected), len(found)):
        return best

    shifts = _likely_shifts(expected, found, boxes, reach=reach, tolerance=_CLOSE * float(np.median(sizes)))
    if not len(shifts):
        return best
    by_shift = foreseen(shifts[:, None])
    # In a regular pattern several shifts fit about equally well, and the shortest is the likeliest.
    shortest = int(np.argmax(by_shift >= by_shift.max() / _MARGIN_SHARE))
    return none + shifts[shortest] if by_shift[shortest] > to_beat else best


def _likely_shifts(expected: Floats, found: Floats, boxes: KDTree, *, reach: float, tolerance: float) -> Floats:
    """Of the steps from some tracks to the boxes near them, those that most others resemble. The shortest is first."""
    voters = expected[:: max(1, len(expected) // _VOTERS)]
    steps = np.concatenate(
        [found[near] - voter for voter, near in zip(voters, boxes.query_ball_point(voters, reach), strict=True)]
    )
    if not len(steps):
        return steps
    votes = KDTree(steps).query_ball_point(steps, tolerance, return_length=True)
    lengths = np.linalg.norm(steps, axis=1)
    popular = np.lexsort((lengths, -votes))[:_SHIFTS_TRIED]
    return np.asarray(steps[popular[np.argsort(lengths[popular], kind="stable")]])
