"""Whether a new model should take an older one's place."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from camoflow.components.datasets.sample import Sample
from camoflow.components.metrics.bootstrap import Difference, paired_difference
from camoflow.components.scoring.evaluation import DatasetScores

MIN_PHOTOS = 5  # with fewer, a bootstrap interval is itself noise
MIN_SALIENT_PHOTOS = 2
SALIENT_TOLERANCE = 0.01
_WEIGHT_OF_FLAGGED = 0.25  # flagging four points more of salient objects is as bad as losing one point of S

_IN_WORDS = {"s_measure": "the structure score (S)", "errors": "misses and false alarms per photo"}

Paired = tuple[Mapping[str, float], Mapping[str, float]]  # the new model's and the old one's figure for each photo


@dataclass(frozen=True)
class Judgement:
    promote: bool
    reason: str
    figures: dict[str, Difference] = field(default_factory=dict)


def per_photo(samples: Sequence[Sample], scores: DatasetScores, metric: str) -> dict[str, float]:
    """A photo and its variants are one piece of evidence, not several."""
    values = defaultdict(list)
    for sample in samples:
        if metric in (row := scores.per_image[sample.name]):
            values[sample.image].append(row[metric])
    return {photo: float(np.mean(found)) for photo, found in values.items()}


def judge(metric: str, higher_is_better: bool, scores: Paired, salient_flagged: Paired | None = None) -> Judgement:
    """The test for replacing a champion unattended: a gain beyond noise, and no harm.

    `salient_flagged` is None only if neither model was given salient photos.
    """
    change = paired_difference(*scores)
    if change is None or change.images < MIN_PHOTOS:
        return Judgement(
            False, f"there are {len(scores[0])} validation photos to judge on, and {MIN_PHOTOS} are needed"
        )
    salient = paired_difference(*salient_flagged) if salient_flagged else None
    figures = {metric: change} | ({"salient_flagged": salient} if salient else {})
    summary = (
        f"{_IN_WORDS.get(metric, metric)} changed by {change.mean:+.4f} (95%: {change.low:+.4f} to {change.high:+.4f})"
    )
    is_clear_gain = change.low > 0 if higher_is_better else change.high < 0
    if not is_clear_gain:
        return Judgement(False, f"{summary}, which is no gain beyond noise", figures)
    if salient_flagged and (salient is None or salient.images < MIN_SALIENT_PHOTOS):
        shortage = f"{len(salient_flagged[0])} salient validation photos, and {MIN_SALIENT_PHOTOS} are needed"
        return Judgement(False, f"{summary}, but what it flags cannot be checked: there are {shortage}", figures)
    if salient and (salient.low > 0 or salient.mean > SALIENT_TOLERANCE):
        return Judgement(False, f"{summary}, but it flags {salient.mean:.1%} more of salient objects", figures)
    return Judgement(True, summary, figures)


def is_worse(new: Mapping[str, float], old: Mapping[str, float]) -> bool:
    """The test for a retraining that someone asked for, on two models' headline metrics. A tie goes to the new one."""
    if "s_measure" not in new:
        # AP50 is undefined where the photos hold no object.
        return (new.get("ap50", 0), -new["errors"]) < (old.get("ap50", 0), -old["errors"])
    gain = new["s_measure"] - old["s_measure"]
    more_flagged = new.get("salient_flagged", 0) - old.get("salient_flagged", 0)
    # Learning to leave salient objects alone costs a little S, and is what those photos were given for.
    return gain - _WEIGHT_OF_FLAGGED * more_flagged < 0
