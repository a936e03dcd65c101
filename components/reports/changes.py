"""How a figure differs between two models on the same photos, and whether that is more than noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from camoflow.components.metrics.bootstrap import Difference, mean_interval
from camoflow.components.reports.answers import OBJECT_NOUNS
from camoflow.components.reports.results import (
    SALIENT,
    SIMPLER_SETS,
    USE_GENERATED_DATA,
    USE_SALIENT_PHOTOS,
    Cell,
    Photo,
    Row,
    by_row,
    generated,
    per_image_means,
)
from camoflow.components.reports.wording import as_count, count_of
from camoflow.components.scoring.promotion import MIN_PHOTOS

# Smaller changes than these decide nothing, however surely they are measured.
NOTICEABLE_S = 0.005
NOTICEABLE_SHARE = 0.05

_COLLAPSE_IN_S = 0.1
_COLLAPSE_IN_FOUND = 1 / 3  # of the hidden pixels that were found before
_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Change:
    before: float
    after: float
    photos: int
    interval: Difference | None  # None for a single photo
    seeds_agree: bool = True
    noticeable: float = 0.0

    @property
    def amount(self) -> float:
        return self.after - self.before

    @property
    def has_too_few_photos(self) -> bool:
        return self.photos < MIN_PHOTOS

    @property
    def is_beyond_noise(self) -> bool:
        if self.interval is None or self.has_too_few_photos or not self.seeds_agree:
            return False
        return self.interval.low > _ROUNDING or self.interval.high < -_ROUNDING

    @property
    def rose(self) -> bool:
        """Beyond noise, and by enough to matter."""
        return self.is_beyond_noise and self.amount >= self.noticeable

    @property
    def fell(self) -> bool:
        """Beyond noise, and by enough to matter."""
        return self.is_beyond_noise and -self.amount >= self.noticeable

    @property
    def verb(self) -> str:
        return "rose" if self.rose else "fell" if self.fell else "went"

    @property
    def certainty(self) -> str:
        if self.has_too_few_photos:
            return "too few photos to tell"
        if self.rose or self.fell:
            return "beyond noise"
        return "too little to matter" if self.is_beyond_noise else "within noise"


def change_between(
    before: Sequence[Cell], after: Sequence[Cell], datasets: Sequence[str], metric: str, noticeable: float = 0.0
) -> Change | None:
    """The change in `metric` from one row's seeds to another's, or None if they have no photo in common."""
    return _change(before, after, datasets, datasets, metric, noticeable)


def change_with_added_objects(seeds: Sequence[Cell], test: str, metric: str, noticeable: float = 0.0) -> Change | None:
    """The change in one row's `metric` from a clean test set to its generated copy."""
    return _change(seeds, seeds, [test], [generated(test)], metric, noticeable)


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """Two rows of a camouflage study with the same method, of which `after` trained on more."""

    before: Sequence[Cell]
    after: Sequence[Cell]
    tests: Sequence[str]

    @property
    def row(self) -> Row:
        return Row(self.after[0].method, self.after[0].training_set)

    @property
    def adds_generated_data(self) -> bool:
        return self.before[0].training_set not in USE_GENERATED_DATA and self.row.training_set in USE_GENERATED_DATA

    @property
    def adds_salient_photos(self) -> bool:
        return self.before[0].training_set not in USE_SALIENT_PHOTOS and self.row.training_set in USE_SALIENT_PHOTOS

    @property
    def data_before(self) -> str:
        """In words."""
        training_set = self.before[0].training_set
        return "original data with salient photos" if training_set in USE_SALIENT_PHOTOS else f"{training_set} data"

    @cached_property
    def clean_s(self) -> Change | None:
        return change_between(self.before, self.after, self.tests, "s_measure", NOTICEABLE_S)

    @cached_property
    def generated_s(self) -> Change | None:
        return change_between(self.before, self.after, sets_with("added", self.tests), "s_measure", NOTICEABLE_S)

    @cached_property
    def pixels(self) -> dict[str, Change]:
        """The change in the share of pixels flagged, for each kind of object that was measured."""
        changes = {}
        for kind in OBJECT_NOUNS:
            datasets = sets_with(kind, self.tests)
            change = change_between(self.before, self.after, datasets, f"{kind}_flagged", NOTICEABLE_SHARE)
            if change:
                changes[kind] = change
        return changes

    @property
    def has_collapsed(self) -> bool:
        """Whether `after` has largely stopped finding hidden objects, which is the easy way to flag nothing else."""
        if self.clean_s and self.clean_s.amount <= -_COLLAPSE_IN_S:
            return True
        # S stretches each map, so it can stay high while no pixel passes 0.5.
        found = self.pixels.get("hidden")
        if found is None:
            return False
        return found.after < NOTICEABLE_SHARE or found.after <= found.before * (1 - _COLLAPSE_IN_FOUND)

    def objects_in_words(self, kind: str) -> str | None:
        """Such as "0 of 32 added objects (3 without)", or None if there are none."""
        datasets = sets_with(kind, self.tests)
        objects = per_image_means(self.after, datasets, f"{kind}_objects")
        before = per_image_means(self.before, datasets, f"{kind}_objects_flagged")
        after = per_image_means(self.after, datasets, f"{kind}_objects_flagged")
        photos = sorted(before.keys() & after.keys())
        if not photos:
            return None
        total = sum(objects[photo] for photo in photos)
        flagged_before = sum(objects[photo] * before[photo] for photo in photos)
        flagged_after = sum(objects[photo] * after[photo] for photo in photos)
        return (
            f"{as_count(flagged_after)} of {count_of(total, OBJECT_NOUNS[kind])} ({as_count(flagged_before)} without)"
        )


def contrasts(cells: Sequence[Cell], tests: Sequence[str]) -> list[Contrast]:
    """Each row against the one that trained on the next less, so that an effect is credited to what was added last."""
    rows = by_row(cells)
    found = []
    for row, seeds in rows.items():
        candidates = [Row(row.method, training_set) for training_set in SIMPLER_SETS.get(row.training_set, [])]
        simpler = next((candidate for candidate in candidates if candidate in rows), None)
        if simpler:
            found.append(Contrast(before=rows[simpler], after=seeds, tests=tests))
    return found


def sets_with(kind: str, tests: Sequence[str]) -> list[str]:
    """The test sets on which a `kind` of object is measured."""
    if kind == "salient":
        return [SALIENT]
    return list(tests) if kind == "hidden" else [generated(test) for test in tests]


def _change(
    before: Sequence[Cell],
    after: Sequence[Cell],
    sets_before: Sequence[str],
    sets_after: Sequence[str],
    metric: str,
    noticeable: float,
) -> Change | None:
    old = per_image_means(before, sets_before, metric)
    new = per_image_means(after, sets_after, metric)
    photos = sorted(old.keys() & new.keys())
    if not photos:
        return None

    def mean_of(values: Mapping[Photo, float]) -> float:
        return float(np.mean([values[photo] for photo in photos if photo in values]))

    def seed_means(seeds: Sequence[Cell], datasets: Sequence[str]) -> dict[int, float]:
        by_seed = {cell.seed: per_image_means([cell], datasets, metric) for cell in seeds}
        return {seed: mean_of(values) for seed, values in by_seed.items() if values.keys() & photos}

    return Change(
        before=mean_of(old),
        after=mean_of(new),
        photos=len(photos),
        interval=mean_interval([new[photo] - old[photo] for photo in photos]),
        seeds_agree=_seeds_agree(seed_means(before, sets_before), seed_means(after, sets_after)),
        noticeable=noticeable,
    )


def _seeds_agree(before: Mapping[int, float], after: Mapping[int, float]) -> bool:
    """Resampling photos cannot see the luck of training, so a change must also be twice its error over seeds."""
    changes = [after[seed] - before[seed] for seed in before.keys() & after.keys()]
    if len(changes) < 2:
        return True
    standard_error = np.std(changes, ddof=1) / np.sqrt(len(changes))
    return bool(abs(np.mean(changes)) > 2 * standard_error)
