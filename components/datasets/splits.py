"""The validation split, assigned by hash so that it stays put as data grows."""

from collections.abc import Sequence

import numpy as np

from camoflow.components.datasets.duplicates import same_view_pairs
from camoflow.components.datasets.sample import Sample, Split, first_of_each_photo
from camoflow.components.imaging.images import Floats
from camoflow.components.support.hashing import fraction_from

VALIDATION_SHARE = 0.1


def validation_flags(samples: Sequence[Sample]) -> list[bool]:
    """Whether each sample is validation data. A photo's copies, variants and neighbouring frames stay on its side."""
    groups = view_groups(samples)
    sides = _declared_sides(samples)
    trained_on = {group for group, side in zip(groups, sides, strict=True) if side == "train"}
    held_out = {group for group, side in zip(groups, sides, strict=True) if side == "validation"} - trained_on
    held_out |= _drawn_for_validation(set(groups) - trained_on - held_out)
    return [group in held_out for group in groups]


def view_groups(samples: Sequence[Sample]) -> list[str]:
    """For each sample, the hash of the photo that stands for all with its view: the largest real one."""
    photos = sorted(first_of_each_photo(samples), key=_rank_as_leader)
    leaders = np.arange(len(photos))
    for first, second in same_view_pairs(photos, photos):
        leaders = _join_groups(leaders, first, second)
    group_of = {photo.image: photos[leader].image for photo, leader in zip(photos, leaders.tolist(), strict=True)}
    return [group_of[sample.image] for sample in samples]


def _declared_sides(samples: Sequence[Sample]) -> list[Split | None]:
    """The splits that are respected. A source's training folder stays whole only if it has a validation folder too.

    Pseudo data always declares its sides, which says nothing about the real images beside it, so each is asked apart.
    """

    def is_pseudo(sample: Sample) -> bool:
        return sample.synthesis is not None

    kinds_with_validation = {is_pseudo(sample) for sample in samples if sample.split == "validation"}
    return [sample.split if is_pseudo(sample) in kinds_with_validation else None for sample in samples]


def _drawn_for_validation(groups: set[str]) -> set[str]:
    if len(groups) < 2:
        return set()
    draws = {group: fraction_from("validation", group) for group in groups}
    # A handful of photos may all draw high, and a checkpoint still has to be chosen on one of them.
    limit = max(VALIDATION_SHARE, min(draws.values()))
    return {group for group, draw in draws.items() if draw <= limit}


def _rank_as_leader(photo: Sample) -> tuple[bool, int, str]:
    """Real photos come first, and then larger ones. The hash settles ties."""
    return photo.is_published_variant, -photo.width * photo.height, photo.image


def _join_groups(leaders: Floats, first: Floats, second: Floats) -> Floats:
    """Union-find for a block of pairs at once. Each photo points at the lowest position in its group."""
    while True:
        apart = leaders[first] != leaders[second]
        if not apart.any():
            return leaders
        first, second = first[apart], second[apart]
        lower, higher = np.sort([leaders[first], leaders[second]], axis=0)
        np.minimum.at(leaders, higher, lower)
        while (leaders != leaders[leaders]).any():
            leaders = leaders[leaders]
