"""Box metrics for one class.

AP follows COCO: greedy matching by score, 101 recall levels, and an image's 100 best boxes. Unlike in COCO, a dense
scene may list more. The counting metrics use the kept boxes, matched the same way at IoU 0.5.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from camoflow.components.imaging.boxes import areas, corners_of, intersections, ious
from camoflow.components.imaging.images import Floats
from camoflow.components.imaging.shapes import Box

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)
COCO_LIMIT = 100
BOXES_PER_OBJECT = 10
HIT, FALSE_ALARM, IGNORED = 1, 0, -1


@dataclass(frozen=True)
class BoxScore:
    """One image."""

    scores: Floats  # of its best-scored boxes
    outcomes: Floats  # IoU thresholds × those boxes
    objects: int
    hits: int
    false_alarms: int
    best_box_hits: bool

    @property
    def metrics(self) -> dict[str, float]:
        misses = self.objects - self.hits
        return {
            "objects": self.objects,
            "hits": self.hits,
            "false_alarms": self.false_alarms,
            "misses": misses,
            "errors": misses + self.false_alarms,
        }


def match(predicted: Sequence[Box], truth: Sequence[Box], thresholds: Floats = IOU_THRESHOLDS) -> Floats:
    """Pair predictions with true objects. Higher scores choose first, and each object is found once.

    Returns:
        IoU thresholds × predictions, each HIT, FALSE_ALARM or (within a crowd, or on a difficult object) IGNORED.
    """
    boxes = corners_of(predicted)
    objects = corners_of([box for box in truth if not box.crowd])
    crowds = corners_of([box for box in truth if box.crowd and not box.difficult])
    share_in_crowd = intersections(boxes, crowds).max(axis=1, initial=0) / np.maximum(areas(boxes), 1e-12)
    fit_to_difficult = ious(boxes, corners_of([box for box in truth if box.difficult])).max(axis=1, initial=0)
    is_excused = np.maximum(share_in_crowd, fit_to_difficult) >= thresholds[:, None]
    outcomes = np.where(is_excused, IGNORED, FALSE_ALARM)

    overlaps = ious(boxes, objects)
    is_free = np.ones((len(thresholds), len(objects)), bool)
    for position in _ranking(predicted):
        if overlaps[position].max(initial=0) < thresholds[0]:
            continue
        available = np.where(is_free, overlaps[position], -1)
        # Of equal overlaps, COCO takes the last.
        best_object = len(objects) - 1 - available[:, ::-1].argmax(axis=1)
        is_hit = available.max(axis=1) >= thresholds
        outcomes[is_hit, position] = HIT
        is_free[is_hit, best_object[is_hit]] = False
    return outcomes


def ranking_limit(truth: Sequence[Box]) -> int:
    """How many of an image's best boxes count towards AP. COCO's 100 would miss objects in a dense scene."""
    return max(COCO_LIMIT, BOXES_PER_OBJECT * sum(not box.crowd for box in truth))


def score_boxes(predicted: Sequence[Box], truth: Sequence[Box], limit: int | None = None) -> BoxScore:
    """Score one image's predictions against its true boxes. Labels are not compared.

    `limit` replaces `ranking_limit`.
    """
    ranked = [predicted[position] for position in _ranking(predicted)[: limit or ranking_limit(truth)]]
    outcomes = match(ranked, truth)
    kept_outcomes = match([box for box in predicted if box.kept], truth, IOU_THRESHOLDS[:1])
    return BoxScore(
        scores=_scores(ranked),
        outcomes=outcomes,
        objects=sum(not box.crowd for box in truth),
        hits=int((kept_outcomes == HIT).sum()),
        false_alarms=int((kept_outcomes == FALSE_ALARM).sum()),
        best_box_hits=bool(ranked and outcomes[0, 0] == HIT),
    )


def summarise_boxes(images: Sequence[BoxScore]) -> dict[str, float]:
    """A metric that these images leave undefined, such as AP with no objects, is left out."""
    if not images:
        return {}
    objects = sum(image.objects for image in images)
    hits = sum(image.hits for image in images)
    false_alarms = sum(image.false_alarms for image in images)
    metrics: dict[str, Any] = {}
    if objects:
        average_precisions = _average_precisions(images, objects)
        metrics["ap50"] = average_precisions[0]
        metrics["ap"] = np.mean(average_precisions)
        metrics["recall"] = hits / objects
        metrics["corloc_all"] = _precision(images)
        with_several_objects = [image for image in images if image.objects > 1]
        if with_several_objects:
            metrics["corloc_multi"] = _precision(with_several_objects)
        metrics["miou"] = hits / (objects + false_alarms)
        metrics["corloc_single"] = np.mean([image.best_box_hits for image in images if image.objects])
    metrics["count_error"] = np.mean([abs(image.hits + image.false_alarms - image.objects) for image in images])
    return {name: float(value) for name, value in metrics.items()}


def _precision(images: Sequence[BoxScore]) -> float:
    """The paper's CorLoc."""
    hits = sum(image.hits for image in images)
    return hits / max(hits + sum(image.false_alarms for image in images), 1)


def _average_precisions(images: Sequence[BoxScore], objects: int) -> list[float]:
    """AP at each IoU threshold."""
    order = np.argsort(-np.concatenate([image.scores for image in images]), kind="stable")
    ranked_outcomes = np.concatenate([image.outcomes for image in images], axis=1)[:, order]
    average_precisions = []
    for outcomes in ranked_outcomes:
        hits = np.cumsum(outcomes[outcomes != IGNORED])
        recall = hits / objects
        precision = hits / np.arange(1, len(hits) + 1)
        # Precision at a recall is the best at that recall or beyond, and 0 where the recall is never reached.
        envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
        average_precisions.append(float(envelope[np.searchsorted(recall, RECALL_LEVELS)].mean()))
    return average_precisions


def _scores(boxes: Sequence[Box]) -> Floats:
    return np.array([1.0 if box.score is None else box.score for box in boxes])


def _ranking(boxes: Sequence[Box]) -> list[int]:
    return [int(position) for position in np.argsort(-_scores(boxes), kind="stable")]
