"""A count's totals, corrected by people's checks as far as those stand for the footage."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from camoflow.components.totals.estimator import Checks, Population, checks_to_halve, estimate
from camoflow.components.totals.sample import Sample
from camoflow.components.totals.units import Units

Answers = Mapping[str, Mapping[str, int]]  # the true numbers that were filled in, by picture and kind


@dataclass(frozen=True, kw_only=True)
class Total:
    """Of one kind, or of all. Unless it is `corrected`, it is the detector's count and has no interval."""

    counted: int  # by the detector, in all the footage
    corrected: bool = False
    total: int  # if it is corrected, it leaves out the newer files
    low: int | None = None  # the 95% interval
    high: int | None = None
    checked: int = 0  # photos and clips
    skipped: int = 0  # left empty, though a later row is filled in
    counted_in_checks: int = 0
    true_in_checks: int = 0
    checks_to_halve: int | None = None  # how many more would halve the interval
    newer_files: int = 0  # that no check stands for, mostly because they were counted after the sample was drawn
    counted_in_newer_files: int = 0


def totals_of(units: Units, sample: Sample, answers: Answers) -> tuple[Total, dict[str, Total]]:
    """The total of all kinds together, and that of each kind."""
    overall = _total(units, sample, answers, units.kinds)
    if len(units.kinds) == 1:
        return overall, {units.kinds[0]: overall}
    kinds = {kind: _total(units, sample, answers, [kind]) for kind in units.kinds}
    rest_on_the_same_checks = all(total.checked == overall.checked for total in kinds.values())
    if overall.corrected and rest_on_the_same_checks:
        kinds = _adding_up(kinds, overall)
    return overall, kinds


def _total(units: Units, sample: Sample, answers: Answers, kinds: Sequence[str]) -> Total:
    counted = units.counted[:, [units.kinds.index(kind) for kind in kinds]].sum(axis=1)
    positions, true = {}, {}  # by the number of the pick
    for number, pick in enumerate(sample.picks):
        position = units.position_of(pick.identity, pick.clip)
        if position is not None:
            positions[number] = position
            true[number] = sum(answers.get(pick.picture, {}).get(kind, math.nan) for kind in kinds)
    answered = [number for number in true if not math.isnan(true[number])]
    uncorrected = Total(counted=int(counted.sum()), total=int(counted.sum()), checked=len(answered))
    if not answered:
        return uncorrected

    # The rows are in random order, so whoever stops early has checked a smaller sample, and has skipped nothing.
    sample = sample.cut_short(answered[-1] + 1)
    reached = [number for number in positions if number <= answered[-1]]
    drawn = [positions[number] for number in reached]
    checks = Checks(
        true=np.array([true[number] for number in reached], float),
        counted=counted[drawn],
        effort=units.effort[drawn],
        odds=np.array([sample.odds_of(sample.picks[number]) for number in reached]),
    )
    drawn_from = {identity for round in sample.rounds for identity in round.new_files}
    is_file_covered = np.array([identity in drawn_from for identity in units.identities])
    is_covered = is_file_covered[units.file_of]
    population = Population(
        size=int(is_covered.sum()), counted=counted[is_covered].sum(), effort=units.effort[is_covered].sum()
    )
    found = estimate(checks, population)
    if found is None:
        return uncorrected
    return replace(
        uncorrected,
        corrected=True,
        total=round(found.total),
        low=round(found.low),
        high=round(found.high),
        skipped=len(reached) - len(answered),
        counted_in_checks=int(counted[[positions[number] for number in answered]].sum()),
        true_in_checks=int(np.nansum(checks.true)),
        checks_to_halve=checks_to_halve(len(answered), population.size),
        newer_files=int((~is_file_covered).sum()),
        counted_in_newer_files=int(counted[~is_covered].sum()),
    )


def _adding_up(kinds: dict[str, Total], overall: Total) -> dict[str, Total]:
    """Each kind has a line of its own, so their sum is a little off. Share out the total in their proportions."""
    unseen = np.array([total.total - total.true_in_checks for total in kinds.values()], float)
    if not unseen.any():
        unseen = np.array([total.counted + 1.0 for total in kinds.values()])
    # Rounding the running sum keeps the sum of the rounded shares exact.
    running = np.round(np.cumsum(unseen) / unseen.sum() * (overall.total - overall.true_in_checks))
    adjusted = {}
    for (kind, total), share in zip(kinds.items(), np.diff(running, prepend=0), strict=True):
        value = total.true_in_checks + int(share)
        adjusted[kind] = replace(total, total=value, low=min(total.low or 0, value), high=max(total.high or 0, value))
    return adjusted
