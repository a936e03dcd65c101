"""How often the interval of a corrected total holds the truth, and how wide it is beside counting by hand.

    python -m benchmarks.totals RESULTS_DIR

The folder holds the discovery benchmark's results, named REQUEST-DRAW.json. Labels stand in for a person's checks.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from camoflow.components.counting.record import Count, Footage, Item, Rules
from camoflow.components.totals.sample import Sample
from camoflow.components.totals.totals import totals_of

_KIND = "item"
_ITEM = Item(id=0, kind=_KIND, confidence=1, first_seen=0, last_seen=0, counted_at=0, xyxy=(0, 0, 1, 1), thumbnail="")
_COLUMNS = (
    "Request", "Photos", "Raw count's error", "Corrected total's error", "Interval holds", "By hand: holds",
    "Width", "By hand: width", "Ratio of widths",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Trial:
    """Means over many samples from one site. Errors and widths are shares of the true total."""

    photos: int
    raw_error: float
    error: float  # without its sign
    coverage: float
    width: float
    coverage_by_hand: float
    width_by_hand: float


def count_of_photos(kept: Sequence[int]) -> Count:
    """A count of photos that are named by their positions."""
    unknown = {"path": "", "fingerprint": "", "model": "", "taken_at": None, "location": None, "camera": None}
    footage = [
        Footage(name=str(position), seconds=None, width=1, height=1, items=(_ITEM,) * number, **unknown)
        for position, number in enumerate(kept)
    ]
    return Count(rules=Rules(kinds=(_KIND,), every=1), footage=tuple(footage), unread={})


def simulate(true: Sequence[int], kept: Sequence[int], *, size: int, samples: int) -> Trial:
    """Draw, check and correct as `camoflow sample` and `camoflow report` do, once for each seed."""
    count = count_of_photos(kept)
    units = Sample().units_of(count)
    true_by_identity = dict(zip(units.identities, true, strict=True))
    results = []
    for seed in range(samples):
        sample = Sample()
        sample.extend(count, at_hand=[True] * len(kept), number=size, seed=seed)
        answers = {pick.picture: {_KIND: true_by_identity[pick.identity]} for pick in sample.picks}
        total, _ = totals_of(units, sample, answers)
        results.append((total.total, total.low, total.high))
    totals, lows, highs = np.array(results).T
    hand_lows, hand_highs = _by_hand(true, size=size, samples=samples)
    truth = sum(true)
    return Trial(
        photos=len(true),
        raw_error=sum(kept) / truth - 1,
        error=np.abs(totals / truth - 1).mean(),
        coverage=((lows <= truth) & (truth <= highs)).mean(),
        width=(highs - lows).mean() / truth,
        coverage_by_hand=((hand_lows <= truth) & (truth <= hand_highs)).mean(),
        width_by_hand=(hand_highs - hand_lows).mean() / truth,
    )


def _by_hand(true: Sequence[int], *, size: int, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The t intervals of simple random samples, with the finite-population correction, in whole items as ours are."""
    rng = np.random.default_rng(0)
    photos, size = len(true), min(size, len(true))
    drawn = np.array([rng.choice(true, size, replace=False) for _ in range(samples)])
    totals = photos * drawn.mean(axis=1)
    margins = stdtrit(size - 1, 0.975) * photos * drawn.std(axis=1, ddof=1) * np.sqrt(1 / size - 1 / photos)
    return np.round(totals - margins), np.round(totals + margins)


def _row(request: str, trials: Sequence[Trial]) -> list[str]:
    """Means over the request's draws."""
    mean = Trial(**{name: np.mean([getattr(trial, name) for trial in trials]) for name in vars(trials[0])})
    return [
        request,
        f"{mean.photos:,.0f}",
        f"{mean.raw_error:+.0%}",
        f"{mean.error:.0%}",
        f"{mean.coverage:.1%}",
        f"{mean.coverage_by_hand:.1%}",
        f"{mean.width:.0%}",
        f"{mean.width_by_hand:.0%}",
        f"{mean.width / mean.width_by_hand:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--size", type=int, default=15, help="photos in a sample")
    parser.add_argument("--samples", type=int, default=1000)
    arguments = parser.parse_args()

    trials = defaultdict(list)
    for file in sorted(arguments.results.glob("*.json")):
        photos = json.loads(file.read_bytes())["scores"]["photos"]
        true, kept = [photo["objects"] for photo in photos], [photo["kept"] for photo in photos]
        request, _, _ = file.stem.rpartition("-")
        trials[request].append(simulate(true, kept, size=arguments.size, samples=arguments.samples))
    if not trials:
        parser.error(f"'{arguments.results}' holds no REQUEST-DRAW.json")
    for row in [_COLUMNS, ["---"] * len(_COLUMNS), *(_row(request, draws) for request, draws in trials.items())]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
