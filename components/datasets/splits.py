"""The validation split, assigned by hash so that it stays put as data grows."""

from collections.abc import Sequence

from camoflow.components.datasets.duplicates import same_view_pairs
from camoflow.components.datasets.sample import Sample
from camoflow.components.hashing import fraction_from

VALIDATION_SHARE = 0.1


def validation_flags(samples: Sequence[Sample]) -> list[bool]:
    """Whether each sample is validation data. A photo's copies, variants and neighbouring frames stay on its side."""
    groups = view_groups(samples)
    declared = any(sample.split == "validation" for sample in samples)
    if declared:
        trained_on = {group for group, sample in zip(groups, samples, strict=True) if sample.split != "validation"}
        return [group not in trained_on for group in groups]
    draws = {group: fraction_from("validation", group) for group in groups}
    # A handful of photos may all draw high, and a checkpoint still has to be chosen on one of them.
    limit = max(VALIDATION_SHARE, min(draws.values())) if len(draws) > 1 else -1
    return [draws[group] <= limit for group in groups]


def view_groups(samples: Sequence[Sample]) -> list[str]:
    """For each sample, the hash of the photo that stands for all with its view: the largest real one."""
    photos = list({sample.image: sample for sample in reversed(samples)}.values())
    photos.sort(key=lambda p: (p.original is not None and not p.edits, -p.width * p.height, p.image))
    leaders = list(range(len(photos)))

    def leader(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
            position = leaders[position]
        return position

    for one, other in same_view_pairs(photos, photos):
        first, second = sorted((leader(one), leader(other)))
        leaders[second] = first
    group_of = {photo.image: photos[leader(position)].image for position, photo in enumerate(photos)}
    return [group_of[sample.image] for sample in samples]
