"""Box metrics, for one kind of object or for several.

AP follows COCO: greedy matching by score, 101 recall levels, and an image's 100 best boxes. Unlike in COCO, a dense
scene may list more. The counting metrics use the kept boxes, matched the same way at IoU 0.5.

Functions that take `kinds` match a box only with labels of its own kind, and leave out boxes and labels of any other.
Without `kinds`, labels are not compared, because a detector of one kind may have its own name for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from camoflow.components.imaging.boxes import areas, corners_of, intersections, ious
from camoflow.components.imaging.images import Floats, Mask
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.means import mean_by_name

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)
COCO_LIMIT = 100
BOXES_PER_OBJECT = 10
HIT, FALSE_ALARM, IGNORED = 1, 0, -1


@dataclass(frozen=True, kw_only=True)
class BoxScore:
    """One image. With several kinds, the boxes and counts are those of all kinds together."""

    scores: Floats  # of its best-scored boxes
    outcomes: Floats  # IoU thresholds × those boxes
    objects: int
    hits: int
    false_alarms: int
    best_box_hits: bool
    by_kind: dict[str, "BoxScore"] = field(default_factory=dict)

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


@dataclass(frozen=True, kw_only=True)
class Matched:
    """One image's kept boxes by their outcome at IoU 0.5, and the objects that none of them found."""

    hits: list[Box] = field(default_factory=list)
    false_alarms: list[Box] = field(default_factory=list)
    ignored: list[Box] = field(default_factory=list)  # within a crowd, or on a difficult object
    missed: list[Box] = field(default_factory=list)


def score_boxes(
    predicted: Sequence[Box], truth: Sequence[Box], limit: int | None = None, *, kinds: Sequence[str] = ()
) -> BoxScore:
    """Score one image's predictions against its true boxes.

    Args:
        predicted: All of a detector's boxes, kept or not.
        truth: The labelled boxes.
        limit: Replaces `ranking_limit`.
        kinds: The labels to score apart, such as a detector's `settings.kinds`. Without any, labels are not compared.
    """
    if not kinds:
        return _score_one_kind(predicted, truth, limit)
    by_kind = {kind: _score_one_kind(of_kind(predicted, kind), of_kind(truth, kind), limit) for kind in kinds}
    parts = by_kind.values()
    surest = max(parts, key=lambda part: part.scores.max(initial=-1))
    return BoxScore(
        scores=np.concatenate([part.scores for part in parts]),
        outcomes=np.concatenate([part.outcomes for part in parts], axis=1),
        objects=sum(part.objects for part in parts),
        hits=sum(part.hits for part in parts),
        false_alarms=sum(part.false_alarms for part in parts),
        best_box_hits=surest.best_box_hits,
        by_kind=by_kind,
    )


def summarise_boxes(images: Sequence[BoxScore]) -> dict[str, float]:
    """The metrics of these images. One that they leave undefined, such as AP with no objects, is left out.

    If they were scored with `kinds`, each metric is the mean over the kinds that define it, as in COCO.
    """
    if not images:
        return {}
    if images[0].by_kind:
        return mean_by_name([_summarise_one_kind(own) for own in _by_kind(images).values()])
    return _summarise_one_kind(images)


def summarise_kinds(images: Sequence[BoxScore]) -> dict[str, dict[str, float]]:
    """Each kind's own metrics, with its numbers of objects, hits and errors. Empty if scored without `kinds`."""
    summaries = {}
    for kind, own in _by_kind(images).items():
        counts = {name: sum(image.metrics[name] for image in own) for name in own[0].metrics}
        summaries[kind] = counts | _summarise_one_kind(own)
    return summaries


def match_kept(predicted: Sequence[Box], truth: Sequence[Box], *, kinds: Sequence[str] = ()) -> Matched:
    """The boxes behind the counts of `score_boxes`, which takes the same arguments."""
    kept = [box for box in predicted if box.kept]
    groups = [(of_kind(kept, kind), of_kind(truth, kind)) for kind in kinds] or [(kept, list(truth))]
    matched = Matched()
    lists = {HIT: matched.hits, FALSE_ALARM: matched.false_alarms, IGNORED: matched.ignored}
    for boxes, labels in groups:
        (outcomes,), (is_missed,) = _match(boxes, labels, IOU_THRESHOLDS[:1])
        for box, outcome in zip(boxes, outcomes, strict=True):
            lists[outcome].append(box)
        objects = [label for label in labels if not label.crowd]
        matched.missed.extend(compress(objects, is_missed))
    return matched


def of_kind(boxes: Sequence[Box], kind: str) -> list[Box]:
    return [box for box in boxes if box.label == kind]


def ranking_limit(truth: Sequence[Box]) -> int:
    """How many of an image's best boxes count towards AP. COCO's 100 would miss objects in a dense scene."""
    return max(COCO_LIMIT, BOXES_PER_OBJECT * sum(not box.crowd for box in truth))


def match(predicted: Sequence[Box], truth: Sequence[Box], thresholds: Floats = IOU_THRESHOLDS) -> Floats:
    """Pair predictions with true objects, whatever their labels. Higher scores choose first, and each is found once.

    Returns:
        IoU thresholds × predictions, each HIT, FALSE_ALARM or (within a crowd, or on a difficult object) IGNORED.
    """
    outcomes, _ = _match(predicted, truth, thresholds)
    return outcomes


def _match(predicted: Sequence[Box], truth: Sequence[Box], thresholds: Floats) -> tuple[Floats, Mask]:
    """What `match` gives, and IoU thresholds × objects: whether each was left without a prediction."""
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
    return outcomes, is_free


def _score_one_kind(predicted: Sequence[Box], truth: Sequence[Box], limit: int | None) -> BoxScore:
    ranked = [predicted[position] for position in _ranking(predicted)[: limit or ranking_limit(truth)]]
    outcomes = match(ranked, truth)
    kept = match_kept(predicted, truth)
    return BoxScore(
        scores=scores_of(ranked),
        outcomes=outcomes,
        objects=sum(not box.crowd for box in truth),
        hits=len(kept.hits),
        false_alarms=len(kept.false_alarms),
        best_box_hits=bool(ranked and outcomes[0, 0] == HIT),
    )


def _by_kind(images: Sequence[BoxScore]) -> dict[str, list[BoxScore]]:
    kinds = images[0].by_kind if images else ()
    return {kind: [image.by_kind[kind] for image in images] for kind in kinds}


def _summarise_one_kind(images: Sequence[BoxScore]) -> dict[str, float]:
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


def scores_of(boxes: Sequence[Box]) -> Floats:
    """A box without a score counts as certain."""
    return np.array([1.0 if box.score is None else box.score for box in boxes])


def _ranking(boxes: Sequence[Box]) -> list[int]:
    return [int(position) for position in np.argsort(-scores_of(boxes), kind="stable")]
