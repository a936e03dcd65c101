"""Choosing a score threshold without labels, at the natural break between the scenes' low and high scores."""

from collections.abc import Sequence

import numpy as np

from camoflow.components.discovery.exemplar.candidates import Found
from camoflow.components.discovery.exemplar.settings import ExemplarSettings
from camoflow.components.imaging.images import Floats
from camoflow.components.model import MIN_LISTED_SCORE


def labelling_threshold(found: Sequence[Found], settings: ExemplarSettings) -> float:
    """The threshold for self-training's labels, given what was `found` in each scene.

    A wrong label costs more than a missing one, so this takes the strict break alone.
    """
    return max(_strict_break(found, settings), settings.min_threshold)


def counting_threshold(found: Sequence[Found], settings: ExemplarSettings) -> float:
    """The finished detector's threshold, given what was `found` in each scene. It is just below the mean of two breaks.

    The strict break parts objects from clutter. But a clean scene has no clutter, and there it falls between real
    objects. The lenient break also sees the weakest boxes, so it stays below the objects.
    """
    lenient_break = natural_break(_scores_from(found, lowest=MIN_LISTED_SCORE))
    mean_break = (_strict_break(found, settings) + lenient_break) / 2
    return max(settings.break_factor * mean_break, settings.min_threshold)


def natural_break(scores: Floats) -> float:
    """Otsu's threshold: the cut that gives the most variance between the scores below it and those above."""
    ordered = np.sort(scores)
    if len(ordered) < 2:
        return 0.0
    # Each of these has an entry for every cut between two neighbouring scores.
    count_below = np.arange(1, len(ordered))
    count_above = len(ordered) - count_below
    sum_below = np.cumsum(ordered)[:-1]
    mean_below = sum_below / count_below
    mean_above = (ordered.sum() - sum_below) / count_above
    between_variance = count_below * count_above * (mean_above - mean_below) ** 2
    best_cut = int(between_variance.argmax())
    return float(ordered[best_cut : best_cut + 2].mean())


def _strict_break(found: Sequence[Found], settings: ExemplarSettings) -> float:
    """A little below the natural break among the plausible boxes only."""
    return settings.break_factor * natural_break(_scores_from(found, lowest=settings.min_checked_score))


def _scores_from(found: Sequence[Found], *, lowest: float) -> Floats:
    all_scores = np.concatenate([in_scene.scores for in_scene in found])
    return np.asarray(all_scores[all_scores >= lowest])
