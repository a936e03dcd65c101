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
    if len(values) < 2:
        return None
    rng, array = np.random.default_rng(0), np.array(values)
    means = [array[rng.integers(len(array), size=len(array))].mean() for _ in range(RESAMPLES)]
    low, high = np.quantile(means, (0.025, 0.975)).tolist()
    return Difference(float(array.mean()), low, high, len(array))
