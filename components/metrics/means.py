"""Means of metrics that not every image or class has."""

from collections.abc import Mapping, Sequence

import numpy as np


def mean_by_name(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each metric's mean over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
