"""Whether a new model should replace the champion."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from camoflow.components.datasets.sample import Sample
from camoflow.components.metrics.bootstrap import Difference, paired_difference
from camoflow.components.scoring.evaluation import DatasetScores

MIN_PHOTOS = 5  # with fewer, a bootstrap interval is itself noise
SALIENT_TOLERANCE = 0.01


@dataclass(frozen=True)
class Judgement:
    promote: bool
    reason: str
    figures: dict[str, Difference]


def per_photo(samples: Sequence[Sample], scores: DatasetScores, metric: str) -> dict[str, float]:
    """A photo and its variants are one piece of evidence, not several."""
    values = defaultdict(list)
    for sample in samples:
        if metric in (row := scores.per_image[sample.name]):
            values[sample.image].append(row[metric])
    return {photo: float(np.mean(found)) for photo, found in values.items()}


def judge(
    metric: str,
    higher_is_better: bool,
    scores: tuple[Mapping[str, float], Mapping[str, float]],
    salient_flagged: tuple[Mapping[str, float], Mapping[str, float]] = ({}, {}),
) -> Judgement:
    """Each pair holds the candidate's and the champion's figure for each validation photo."""
    change, salient = paired_difference(*scores), paired_difference(*salient_flagged)
    if change is None or change.images < MIN_PHOTOS:
        return Judgement(
            False, f"there are {len(scores[0])} validation photos to judge on, and {MIN_PHOTOS} are needed", {}
        )
    figures = {metric: change} | ({"salient_flagged": salient} if salient else {})
    summary = f"{metric} changed by {change.mean:+.4f} (95%: {change.low:+.4f} to {change.high:+.4f})"
    if not (change.low > 0 if higher_is_better else change.high < 0):
        return Judgement(False, f"{summary}, which is no gain beyond noise", figures)
    if salient and (salient.low > 0 or salient.mean > SALIENT_TOLERANCE):
        return Judgement(False, f"{summary}, but it flags {salient.mean:.1%} more of salient objects", figures)
    return Judgement(True, summary, figures)
