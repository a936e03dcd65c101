"""Which photos `paste` may cut objects from, so that no cut-out reaches two of training, validation and test."""

from collections.abc import Sequence

from camoflow.components.camdiff.generation import Side, sides_of
from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.leaks import find_leaks
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.datasets.splits import view_groups
from camoflow.components.support.hashing import fraction_from

TEST_SHARE = 0.2


def cutout_pools(objects: Dataset, blobs: Blobs) -> dict[Side, list[Sample]]:
    """The photos of `objects`, in a pool for each side.

    The test pool is the dataset's test split, without photos that are among its training photos too. If that leaves
    none, about `TEST_SHARE` of the training photos are reserved instead.
    """
    test_photos = [sample for sample in objects.samples if sample.split == "test"]
    other_photos = objects.for_training().samples
    if test_photos:
        leaks = find_leaks(test_photos, other_photos, blobs)
        test_photos = [sample for sample in test_photos if leaks.is_clean(sample.name)]

    sides = sides_of(objects.only(other_photos))
    if not test_photos:
        sides = _reserve_some_for_test(other_photos, sides)
    pools: dict[Side, list[Sample]] = {"train": [], "validation": [], "test": test_photos}
    for sample, side in zip(other_photos, sides, strict=True):
        pools[side].append(sample)
    return pools


def _reserve_some_for_test(photos: Sequence[Sample], sides: Sequence[Side]) -> list[Side]:
    """They are chosen by hash, so that a photo stays put as data grows. Views of one photo move together."""
    groups = view_groups(photos)
    draws = {group: fraction_from("test", group) for group, side in zip(groups, sides, strict=True) if side == "train"}
    ranked = sorted(draws, key=lambda group: draws[group])
    # However few there are, the last group stays for training, and the first of the others goes to the test pool.
    eligible = ranked[:-1]
    reserved = {group for group in eligible if draws[group] < TEST_SHARE}
    reserved.update(eligible[:1])
    return ["test" if group in reserved else side for group, side in zip(groups, sides, strict=True)]
