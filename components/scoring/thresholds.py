"""The threshold that decides which boxes are kept: a user's own, and what others would give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from camoflow.components.errors import require, unknown
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import FALSE_ALARM, HIT, IOU_THRESHOLDS, match, scores_of

Threshold = float | Mapping[str, float]  # one for all boxes, or one for each of some kinds

_STEPS = [step / 20 for step in range(1, 20)]


@dataclass(frozen=True, kw_only=True)
class ThresholdRow:
    """How one kind scores if the boxes that reach `threshold` are kept."""

    threshold: float
    hits: int
    false_alarms: int
    misses: int
    precision: float | None  # None if no box is kept
    recall: float | None  # None if nothing is labelled
    signed_count_error: float  # counted minus labelled objects, in an average photo
    is_models_own: bool
    is_chosen: bool  # by the user


def check_threshold(threshold: Threshold, labels: Sequence[str]) -> None:
    """Refuse a threshold that is no score, or that names a kind which is not among the detector's `labels`."""
    by_label = threshold if isinstance(threshold, Mapping) else dict.fromkeys(labels, threshold)
    for label, value in by_label.items():
        if label not in labels:
            raise unknown("kind", label, labels, searched="this detector")
        require(isinstance(value, int | float) and 0 <= value <= 1, "threshold", value, "a number from 0 to 1")


def threshold_of(label: str, threshold: Threshold | None) -> float | None:
    """What `threshold` sets for this kind. None leaves it to the model."""
    return threshold.get(label) if isinstance(threshold, Mapping) else threshold


def kept_at(boxes: Sequence[Box], threshold: Threshold | None) -> tuple[Box, ...]:
    """The same boxes, each marked as kept if its score reaches the `threshold` of its kind."""
    marked = []
    for box in boxes:
        lowest = threshold_of(box.label, threshold)
        marked.append(box if lowest is None or box.score is None else replace(box, kept=box.score >= lowest))
    return tuple(marked)


def threshold_table(
    predicted: Sequence[Sequence[Box]], truth: Sequence[Sequence[Box]], *, own: float | None, chosen: float | None
) -> list[ThresholdRow]:
    """Score one kind at thresholds from 0.05 to 0.95.

    Args:
        predicted: For each of at least one image, all its boxes, kept or not.
        truth: The labels of the same images.
        own: The model's threshold, which gets a row too.
        chosen: The user's, likewise.
    """
    # Higher scores choose first, so a box's outcome is the same at every threshold that keeps it.
    images = zip(predicted, truth, strict=True)
    outcomes = np.concatenate([match(boxes, labels, IOU_THRESHOLDS[:1])[0] for boxes, labels in images])
    scores = np.concatenate([scores_of(boxes) for boxes in predicted])
    objects = sum(not label.crowd for labels in truth for label in labels)

    rows = []
    for threshold in sorted({*_STEPS, *(value for value in (own, chosen) if value is not None)}):
        kept_outcomes = outcomes[scores >= threshold]
        hits = int((kept_outcomes == HIT).sum())
        false_alarms = int((kept_outcomes == FALSE_ALARM).sum())
        counted = hits + false_alarms
        rows.append(
            ThresholdRow(
                threshold=threshold,
                hits=hits,
                false_alarms=false_alarms,
                misses=objects - hits,
                precision=hits / counted if counted else None,
                recall=hits / objects if objects else None,
                signed_count_error=(counted - objects) / len(truth),
                is_models_own=threshold == own,
                is_chosen=threshold == chosen,
            )
        )
    return rows
