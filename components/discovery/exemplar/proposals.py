"""Sorting out the boxes that a head proposes."""

import numpy as np

from camoflow.components.discovery.detector import Detections, distinct
from camoflow.components.imaging.boxes import areas, intersections, ious
from camoflow.components.imaging.images import Floats

# A box is a part if this much of it lies in a larger box that has at least this share of its score.
_PART_INSIDE = 0.75
_WHOLE_SCORE_SHARE = 0.8
_PART_FACTOR = 0.5


def merge(xyxy: Floats, scores: Floats, *, merge_iou: float, vote_iou: float) -> Detections:
    """One box for each object, best first. `scores` are boxes × kinds, and a box is as good as its best kind.

    Of boxes that overlap by more than `merge_iou`, only the best stays. Its corners become a weighted mean of all
    boxes that overlap it by more than `vote_iou`, as several levels and peaks may have seen the object.
    """
    best_scores = scores.max(axis=1)
    kept = distinct(xyxy, best_scores, merge_iou)
    agrees = ious(xyxy[kept], xyxy) > vote_iou
    votes = agrees * best_scores**2
    total_votes = np.maximum(votes.sum(axis=1, keepdims=True), 1e-12)
    return votes @ xyxy / total_votes, scores[kept]


def demote_parts(xyxy: Floats, scores: Floats) -> Floats:
    """The scores, lowered for each box that lies within a larger one about as good, as a bottle's cap does."""
    box_areas = areas(xyxy)
    # In each matrix, a row is the possible part and a column the possible whole.
    is_inside = intersections(xyxy, xyxy) > _PART_INSIDE * box_areas[:, None]
    is_larger = box_areas[None] > box_areas[:, None]
    is_about_as_good = scores[None] > _WHOLE_SCORE_SHARE * scores[:, None]
    is_part = (is_inside & is_larger & is_about_as_good).any(axis=1)
    return np.asarray(scores * np.where(is_part, _PART_FACTOR, 1))
