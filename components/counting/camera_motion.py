"""How the whole picture moves from one frame to the next, by optical flow on small grey copies."""

import cv2
import numpy as np

from camoflow.components.imaging.images import Floats, Pixels, resize

_SMALL_SIDE = 320
_GRID_STEP = 20  # pixels of the small copy between the points that are followed
_WINDOW = (15, 15)
_PYRAMID_LEVELS = 4
_AGREEMENT = 1.0  # pixels of the small copy
_MIN_AGREEING_SHARE = 0.25


class CameraMotion:
    """Follows a grid of points instead of corners, because on calm water the only corners are the items."""

    def __init__(self) -> None:
        self._previous: Pixels | None = None

    def step_to(self, frame: Pixels) -> Floats | None:
        """The 2 × 3 matrix that takes a point of the previous frame to `frame`. None if the frames do not tell."""
        height, width = frame.shape[:2]
        scale = min(1.0, _SMALL_SIDE / max(height, width))
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        small = resize(grey, max(1, round(width * scale)), max(1, round(height * scale)))
        previous, self._previous = self._previous, small
        if previous is None or previous.shape != small.shape:
            return None
        transform = _common_motion(previous, small)
        if transform is not None:
            transform[:, 2] /= scale
        return transform


def _common_motion(before: Pixels, after: Pixels) -> Floats | None:
    """The shift, turn and zoom that most of the grid agrees on."""
    height, width = before.shape
    rows, columns = np.mgrid[_GRID_STEP // 2 : height : _GRID_STEP, _GRID_STEP // 2 : width : _GRID_STEP]
    starts = np.stack([columns.ravel(), rows.ravel()], axis=1).astype(np.float32)
    needed = max(4, _MIN_AGREEING_SHARE * len(starts))
    if len(starts) < needed:
        return None
    ends, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, starts, starts.copy(), winSize=_WINDOW, maxLevel=_PYRAMID_LEVELS
    )
    is_found = status.ravel() == 1
    if is_found.sum() < needed:
        return None
    transform, agrees = cv2.estimateAffinePartial2D(starts[is_found], ends[is_found], ransacReprojThreshold=_AGREEMENT)
    return transform if transform is not None and agrees.sum() >= needed else None
