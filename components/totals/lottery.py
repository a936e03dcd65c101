"""Which photos and clips a person checks: Pareto sampling with permanent random numbers.

Each has a lot, a random number that never changes, and a size that grows with its count. Those with the lowest
lot / size are checked. So a sample can be continued or cut short at any point, and is still a random sample.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

# The rest of the chance is spread evenly, because only a look at "empty" footage finds what the detector misses.
_SHARE_BY_COUNT = 0.4
_ALL_WERE_DRAWN = 1e30  # a cutoff above any rank, which JSON can hold


@dataclass(frozen=True, kw_only=True)
class Drawn:
    positions: NDArray[np.intp]  # in the order of their ranks
    ranks: Numbers
    cutoff: float  # the lowest rank that was not drawn. Times a size, it gives the odds of being drawn.


def lots_for(identity: str, number: int) -> Numbers:
    """`number` random odds, u / (1 - u) for a uniform u, which depend only on `identity`."""
    bits = np.frombuffer(hashlib.shake_128(identity.encode()).digest(4 * number), "<u4")
    uniform = (bits + 0.5) / 2**32
    return np.asarray(uniform / (1 - uniform))


def sizes_of(counted: Numbers, effort: Numbers) -> Numbers:
    """How much each one is favoured; 1 on average. `effort` is 1 for a photo, and grows with a clip's length."""
    evenly = effort / effort.mean()
    by_count = counted / counted.mean() if counted.any() else evenly
    return np.asarray(_SHARE_BY_COUNT * by_count + (1 - _SHARE_BY_COUNT) * evenly)


def draw(*, lots: Numbers, sizes: Numbers, number: int) -> Drawn:
    """The `number` lowest ranks, or all if there are fewer."""
    ranks = lots / sizes
    order = np.argsort(ranks)
    cutoff = float(ranks[order[number]]) if number < len(order) else _ALL_WERE_DRAWN
    return Drawn(positions=order[:number], ranks=ranks[order[:number]], cutoff=cutoff)
