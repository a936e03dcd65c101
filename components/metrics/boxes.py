"""Box metrics for one class.

AP follows COCO: greedy matching by score, 101 recall levels, at most 100 boxes an image. The counting metrics use
the kept boxes, matched the same way at IoU 0.5.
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
MAX_RANKED = 100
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
        counts = {"objects": self.objects, "hits": self.hits, "false_alarms": self.false_alarms, "misses": misses}
        return {**counts, "errors": misses + self.false_alarms}


def match(predicted: Sequence[Box], truth: Sequence[Box], thresholds: Floats = IOU_THRESHOLDS) -> Floats:
    """Thresholds × predictions, each HIT, FALSE_ALARM or (within a crowd) IGNORED. Higher scores choose first."""
    boxes = corners_of(predicted)
    overlaps = ious(boxes, corners_of([box for box in truth if not box.crowd]))
    in_crowd = intersections(boxes, corners_of([box for box in truth if box.crowd])).max(axis=1, initial=0)
    outcomes = np.where(in_crowd / np.maximum(areas(boxes), 1e-12) >= thresholds[:, None], IGNORED, FALSE_ALARM)
    free = np.ones((len(thresholds), overlaps.shape[1]), bool)
    for position in _ranking(predicted):
        if overlaps[position].max(initial=0) >= thresholds[0]:
            available = np.where(free, overlaps[position], -1)
            # Of equal overlaps, COCO takes the last.
            best = available.shape[1] - 1 - available[:, ::-1].argmax(axis=1)
            hit = available.max(axis=1) >= thresholds
            outcomes[hit, position] = HIT
            free[hit, best[hit]] = False
    return outcomes


def score_boxes(predicted: Sequence[Box], truth: Sequence[Box]) -> BoxScore:
    ranked = [predicted[position] for position in _ranking(predicted)[:MAX_RANKED]]
    outcomes = match(ranked, truth)
    kept = match([box for box in predicted if box.kept], truth, IOU_THRESHOLDS[:1])
    return BoxScore(
        _scores(ranked),
        outcomes,
        objects=sum(not box.crowd for box in truth),
        hits=int((kept == HIT).sum()),
        false_alarms=int((kept == FALSE_ALARM).sum()),
        best_box_hits=bool(ranked and outcomes[0, 0] == HIT),
    )


def summarise_boxes(images: Sequence[BoxScore]) -> dict[str, float]:
    """A metric that these images leave undefined, such as AP with no objects, is left out."""
    if not images:
        return {}
    objects, hits = sum(image.objects for image in images), sum(image.hits for image in images)
    false_alarms = sum(image.false_alarms for image in images)
    metrics: dict[str, Any] = {}
    if objects:
        precisions = _average_precisions(images, objects)
        metrics = {"ap50": precisions[0], "ap": np.mean(precisions), "recall": hits / objects}
        metrics["corloc_all"] = _precision(images)
        if crowded := [image for image in images if image.objects > 1]:
            metrics["corloc_multi"] = _precision(crowded)
        metrics["miou"] = hits / (objects + false_alarms)
        metrics["corloc_single"] = np.mean([image.best_box_hits for image in images if image.objects])
    metrics["count_error"] = np.mean([abs(image.hits + image.false_alarms - image.objects) for image in images])
    return {name: float(value) for name, value in metrics.items()}


def _precision(images: Sequence[BoxScore]) -> float:
    """The paper's CorLoc."""
    hits = sum(image.hits for image in images)
    return hits / max(hits + sum(image.false_alarms for image in images), 1)


def _average_precisions(images: Sequence[BoxScore], objects: int) -> list[float]:
    order = np.argsort(-np.concatenate([image.scores for image in images]), kind="stable")
    precisions = []
    for outcomes in np.concatenate([image.outcomes for image in images], axis=1)[:, order]:
        hits = np.cumsum(outcomes[outcomes != IGNORED])
        best_from_here = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
        precisions.append(float(np.append(best_from_here, 0)[np.searchsorted(hits / objects, RECALL_LEVELS)].mean()))
    return precisions


def _scores(boxes: Sequence[Box]) -> Floats:
    return np.array([1.0 if box.score is None else box.score for box in boxes])


def _ranking(boxes: Sequence[Box]) -> list[int]:
    return [int(position) for position in np.argsort(-_scores(boxes), kind="stable")]
