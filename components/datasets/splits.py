"""The validation split, assigned by hash so that it stays put as data grows."""

from collections.abc import Sequence

import numpy as np

from camoflow.components.datasets.duplicates import same_view_pairs
from camoflow.components.datasets.sample import Sample
from camoflow.components.support.hashing import fraction_from

VALIDATION_SHARE = 0.1


def validation_flags(samples: Sequence[Sample]) -> list[bool]:
    """Whether each sample is validation data. A photo's copies, variants and neighbouring frames stay on its side."""
    groups = view_groups(samples)
    # A source's own validation folder is respected, and its training folder then stays whole.
    # Pseudo data always declares its sides, which says nothing about the real images beside it.
    declared = {sample.synthesis is None for sample in samples if sample.split == "validation"}
    sides = [sample.split if (sample.synthesis is None) in declared else None for sample in samples]
    trained_on = {group for group, side in zip(groups, sides, strict=True) if side == "train"}
    held_out = {group for group, side in zip(groups, sides, strict=True) if side == "validation"} - trained_on
    draws = {group: fraction_from("validation", group) for group in set(groups) - trained_on - held_out}
    # A handful of photos may all draw high, and a checkpoint still has to be chosen on one of them.
    limit = max(VALIDATION_SHARE, min(draws.values())) if len(draws) > 1 else -1
    held_out |= {group for group, draw in draws.items() if draw <= limit}
    return [group in held_out for group in groups]


def view_groups(samples: Sequence[Sample]) -> list[str]:
    """For each sample, the hash of the photo that stands for all with its view: the largest real one."""
    photos = list({sample.image: sample for sample in reversed(samples)}.values())
    photos.sort(key=lambda p: (p.original is not None and not p.edits, -p.width * p.height, p.image))
    leaders = np.arange(len(photos))
    for rows, columns in same_view_pairs(photos, photos):
        while (apart := leaders[rows] != leaders[columns]).any():
            rows, columns = rows[apart], columns[apart]
            pairs = np.sort([leaders[rows], leaders[columns]], axis=0)
            np.minimum.at(leaders, pairs[1], pairs[0])
            while (leaders != leaders[leaders]).any():
                leaders = leaders[leaders]
    group_of = {photo.image: photos[leader].image for photo, leader in zip(photos, leaders.tolist(), strict=True)}
    return [group_of[sample.image] for sample in samples]
