"""A total and its 95% interval, from the detector's counts and a checked sample.

It is a regression estimator. The checks count as they are. For the rest, a line through the checks turns the detector's
count into a true one. docs/totals.md gives the method, and how often its interval holds the truth.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from camoflow.components.totals.lottery import Numbers

FEWEST_CHECKS = 5

# A slope from a few noisy checks is pulled towards the usual one: half a true item for each counted one.
_USUAL_SLOPE = 0.5
_SLOPE_DEVIATION = 0.2
_FITTED_PARAMETERS = 1.5  # the level, and a slope that the checks decide only in part
_GREATEST_SKEW = 0.5
_TINY = 1e-9


@dataclass(frozen=True, kw_only=True)
class Checks:
    """One value for each photo or clip of the sample."""

    true: Numbers  # NaN where it was skipped
    counted: Numbers
    effort: Numbers
    odds: Numbers  # of being drawn

    def where(self, chosen: np.ndarray) -> "Checks":
        return Checks(
            true=self.true[chosen], counted=self.counted[chosen], effort=self.effort[chosen], odds=self.odds[chosen]
        )


@dataclass(frozen=True, kw_only=True)
class Population:
    """All the photos and clips that the sample was drawn from."""

    size: int
    counted: float
    effort: float


@dataclass(frozen=True, kw_only=True)
class Estimate:
    total: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class _Line:
    per_effort: float
    per_counted: float
    slope_weights: Numbers  # how far one more true item in each check would move `per_counted`

    def expects(self, checks: Checks) -> Numbers:
        return self.per_effort * checks.effort + self.per_counted * checks.counted


def estimate(sample: Checks, population: Population) -> Estimate | None:
    """The population's true total. None if there are too few checks to tell."""
    is_skipped = np.isnan(sample.true)
    checks = sample.where(~is_skipped)
    seen = float(checks.true.sum())
    if len(checks.true) == population.size:
        return Estimate(total=seen, low=seen, high=seen)
    if len(checks.true) < FEWEST_CHECKS:
        return None

    other_effort = population.effort - checks.effort.sum()
    other_counted = population.counted - checks.counted.sum()
    stands_for = _stands_for(checks, other_effort)
    line = _fit(checks, stands_for)
    others = max(line.per_effort * other_effort + line.per_counted * other_counted, 0)

    # The slope matters as far as the checks are fuller or emptier than the others.
    imbalance = other_counted - stands_for @ checks.counted
    influence = stands_for + imbalance * line.slope_weights
    below, above = _margins(checks, line, stands_for=stands_for, influence=influence, others=others)
    if is_skipped.any():
        weights = 1 + _stands_for(sample, max(population.effort - sample.effort.sum(), 0))
        expected = np.maximum(line.expects(sample), 0)
        # People skip the hard ones, so a skipped one may hold anything from nothing to more than any other.
        at_most = np.maximum(2 * expected + 1, checks.true.max())
        below += (weights * expected)[is_skipped].sum()
        above += (weights * (at_most - expected))[is_skipped].sum()
    return Estimate(total=float(seen + others), low=float(seen + max(others - below, 0)), high=seen + others + above)


def checks_to_halve(checked: int, population_size: int) -> int:
    """About how many more checks make the interval half as wide."""
    if checked == population_size:
        return 0
    sizes = np.arange(checked, min(4 * checked, population_size) + 1)
    widths = stdtrit(sizes - 1, 0.975) * np.sqrt(1 / sizes - 1 / population_size)
    return int(np.argmax(widths <= widths[0] / 2))


def _stands_for(checks: Checks, other_effort: float) -> Numbers:
    """How many others each one speaks for. One that was unlikely to be drawn speaks for many."""
    against = 1 / checks.odds
    return np.asarray(against * other_effort / (against @ checks.effort))


def _fit(checks: Checks, weights: Numbers) -> _Line:
    """Weighted least squares, with a normal prior on the slope. Checks that lie on a line outweigh the prior."""
    mean_true = (weights @ checks.true) / (weights @ checks.effort)
    mean_counted = (weights @ checks.counted) / (weights @ checks.effort)
    true = checks.true - mean_true * checks.effort
    counted = checks.counted - mean_counted * checks.effort
    spread, covariation = weights @ counted**2, weights @ (counted * true)

    plain_slope = covariation / (spread + _TINY)
    noise = weights @ (true - plain_slope * counted) ** 2 / (len(true) - 2)
    # Where the detector counts too few, each counted item is likely to mean more.
    scale = np.sqrt((checks.true.sum() + 1) / (checks.counted.sum() + 1))
    prior_weight = noise / (scale * _SLOPE_DEVIATION) ** 2 + _TINY
    slope = (covariation + prior_weight * scale * _USUAL_SLOPE) / (spread + prior_weight)
    return _Line(
        per_effort=mean_true - slope * mean_counted,
        per_counted=slope,
        slope_weights=weights * counted / (spread + prior_weight),
    )


def _margins(
    checks: Checks, line: _Line, *, stands_for: Numbers, influence: Numbers, others: float
) -> tuple[float, float]:
    """How far the truth may lie below and above `others`, the estimate for all that was not checked."""
    number = len(checks.true)
    fitted = line.expects(checks)
    expected = np.maximum(fitted, 0)
    # An error counts through its influence on the estimate, and again in each of the others that is like it.
    gain = influence**2 + stands_for
    variance = gain @ _steadied((checks.true - fitted) ** 2, expected + checks.true.mean() + _TINY)
    variance *= number / (number - _FITTED_PARAMETERS)

    # Checks without an error do not prove that there is none. So allow for as much as if one had been wholly wrong,
    # and upwards also for one missed item.
    one_wrong = gain @ expected**2 / number
    one_missed = gain @ stands_for / stands_for.sum()
    downwards = np.sqrt(max(variance, one_wrong))
    upwards = np.sqrt(max(variance, one_wrong + one_missed))

    # If a few checks speak for most of the footage, the interval rests on those few.
    effective_number = stands_for.sum() ** 2 / (stands_for @ stands_for)
    quantile = stdtrit(min(number, 2 * effective_number) - 1, 0.975)
    # Counts are skewed: a sample more often lacks the few crowded photos than has too many of them.
    skew = 1 + min(downwards / (others + _TINY), _GREATEST_SKEW)
    return float(quantile * downwards / skew), float(quantile * upwards * skew)


def _steadied(squared_errors: Numbers, fullness: Numbers) -> Numbers:
    """Halfway between each check's own error, and what all the checks suggest for one as full."""
    typical = fullness * (squared_errors / fullness).mean()
    return np.asarray((squared_errors + typical) / 2)
