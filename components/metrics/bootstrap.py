"""Is a difference more than the luck of the test images? A paired bootstrap."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

RESAMPLES = 2000


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float  # of the 95% interval
    high: float
    images: int


def paired_difference(after: Mapping[str, float], before: Mapping[str, float]) -> Difference | None:
    """Over the images that both have. The same images are drawn for both, so their difficulty cancels."""
    return mean_interval([after[name] - before[name] for name in sorted(after.keys() & before.keys())])


def mean_interval(values: list[float]) -> Difference | None:
    """The mean of `values` with its 95% interval, or None for fewer than two."""
    if len(values) < 2:
        return None
    rng = np.random.default_rng(0)
    observed = np.array(values)
    count = len(observed)
    resampled_means = [observed[rng.integers(count, size=count)].mean() for _ in range(RESAMPLES)]
    low, high = np.quantile(resampled_means, (0.025, 0.975)).tolist()
    return Difference(mean=float(observed.mean()), low=low, high=high, images=count)
