"""Sorting out the boxes that a head proposes."""

import numpy as np

from camoflow.components.discovery.detector import Detections, distinct
from camoflow.components.imaging.boxes import areas, intersections, ious
from camoflow.components.imaging.images import Floats

_OVERLAP = 0.4
_AGREEING = 0.5


def merge(xyxy: Floats, scores: Floats) -> Detections:
    """One box for each object, averaged over the levels and peaks that saw it; best first."""
    kept = distinct(xyxy, scores, _OVERLAP)
    votes = (ious(xyxy[kept], xyxy) > _AGREEING) * scores**2
    return votes @ xyxy / np.maximum(votes.sum(1, keepdims=True), 1e-12), scores[kept]


def without_parts(xyxy: Floats, scores: Floats) -> Floats:
    """Lower the score of a box that lies within one about as good, as a bottle's cap does."""
    within = intersections(xyxy, xyxy) > 0.75 * areas(xyxy)[:, None]
    rival = within & (areas(xyxy)[None] > areas(xyxy)[:, None]) & (scores[None] > 0.8 * scores[:, None])
    return np.asarray(scores * np.where(rival.any(1), 0.5, 1))


def grown(xyxy: Floats, factor: float) -> Floats:
    centres, halves = (xyxy[:, :2] + xyxy[:, 2:]) / 2, (xyxy[:, 2:] - xyxy[:, :2]) * factor / 2
    return np.hstack([centres - halves, centres + halves])


def natural_break(scores: Floats) -> float:
    """Otsu's cut: the one that best splits the scores into two groups."""
    ordered = np.sort(scores)
    if len(ordered) < 2:
        return 0.0
    below = np.arange(1, len(ordered))
    sums = np.cumsum(ordered)[:-1]
    gaps = (ordered.sum() - sums) / below[::-1] - sums / below
    best = int((below * below[::-1] * gaps**2).argmax())
    return float(ordered[best : best + 2].mean())
