"""Which mask belongs to which photo. It goes by name, and never by position."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from camoflow.components.datasets.names import MASK_WORDS, folder_of, folder_role, split_named, split_of

DIFF_COD_SUFFIX = "-0"
# Some tools keep the photo's own suffix in its mask's name.
_MASK_SUFFIX = re.compile(r"([-_. ](masks?|gt|seg|segmentation|labels?)|\.(jpe?g|png|tiff?))+$", re.IGNORECASE)
_MASK_PREFIX = re.compile(r"^(mask|gt|label)([-_ ]|(?=\d))")
_PHOTO_SUFFIX = re.compile(rf"([-_. ](img|image|rgb)|{DIFF_COD_SUFFIX})$", re.IGNORECASE)
_PHOTO_PREFIX = re.compile(r"^[a-z]+([-_ ]|(?=\d))")


@dataclass(frozen=True)
class Place:
    """An image file, and what its path says about it."""

    file: str
    name: str  # its path without the folder that names its role, and without its suffix
    role: str  # as `folder_role` gives it


@dataclass(frozen=True)
class Match:
    masks: list[Place]  # of any kind: objects, classes and so on
    contested: bool  # another photo goes by the same name

    @property
    def best(self) -> list[Place]:
        return best_ranked(self.masks)


def match_masks(photos: Sequence[Place], masks: Sequence[Place]) -> dict[Place, Match]:
    """For each photo that has any. A mask with the photo's own name and folders comes before a looser match."""
    matches: dict[Place, Match] = {}
    for match in (_by_path, _between_neighbours, _in_subfolders):
        taken = {mask for found in matches.values() for mask in found.masks}
        photos_left = [photo for photo in photos if photo not in matches]
        matches |= match(photos_left, [mask for mask in masks if mask not in taken])
    return matches


def without_mask_suffix(name: str) -> str:
    return _MASK_SUFFIX.sub("", name)


def without_photo_suffix(name: str) -> str:
    return _PHOTO_SUFFIX.sub("", name)


def best_ranked(masks: Sequence[Place]) -> list[Place]:
    """Those of `masks` whose folder is the likeliest to hold object masks."""

    def rank(mask: Place) -> int:
        return MASK_WORDS.index(mask.role) if mask.role in MASK_WORDS else len(MASK_WORDS)

    best = min(map(rank, masks), default=None)
    return [mask for mask in masks if rank(mask) == best]


def _by_path(photos: Sequence[Place], masks: Sequence[Place]) -> dict[Place, Match]:
    if not masks:
        return {}
    masks_by_name = defaultdict(list)
    for mask in masks:
        for name in {mask.name.lower(), without_mask_suffix(mask.name).lower()}:
            masks_by_name[name].append(mask)
    photos_per_name = Counter(name for photo in photos for name in _with_and_without_split(photo.name))
    matches = {}
    for photo in photos:
        for name in _names_for_mask(photo):
            if name in masks_by_name:
                matches[photo] = Match(masks=masks_by_name[name], contested=photos_per_name[name] > 1)
                break
    return matches


def _names_for_mask(photo: Place) -> Iterator[str]:
    """From the closest to the loosest."""
    yield from _with_and_without_split(photo.name)
    yield from _with_and_without_split(without_photo_suffix(photo.name))


def _with_and_without_split(name: str) -> list[str]:
    """CAMO keeps Images/Train and Images/Test beside one GT folder, so a mask may lack its image's split."""
    name = name.lower()
    *folders, stem = name.split("/")
    other_folders = [folder for folder in folders if not split_named(folder)]
    without_split = "/".join([*other_folders, stem])
    return [name] if without_split == name else [name, without_split]


def _between_neighbours(photos: Sequence[Place], masks: Sequence[Place]) -> dict[Place, Match]:
    """In two folders side by side: ECSSD's ground_truth_mask/1, or CHAMELEON's animals/animal-1 and masks/mask-1.

    A leading word is written as *, so that `animal-1` and `mask-1` both become `*1`.
    """
    masks_by_key = defaultdict(list)
    for mask in masks:
        # JPEGs in a folder such as "face masks" are photos, whose numbers may well recur next door.
        if not mask.file.lower().endswith((".jpg", ".jpeg")):
            stem = without_mask_suffix(mask.name).rpartition("/")[2].lower()
            masks_by_key[_neighbourhood(mask), _MASK_PREFIX.sub("*", stem)].append(mask)
    if not masks_by_key:
        return {}
    keys = {}
    for photo in photos:
        stem = photo.name.rpartition("/")[2].lower()
        for pattern in (stem, f"*{stem}", _PHOTO_PREFIX.sub("*", stem)):
            key = (_neighbourhood(photo), pattern)
            if key in masks_by_key:
                keys[photo] = key
                break
    photos_per_key = Counter(keys.values())
    return {photo: Match(masks=masks_by_key[key], contested=photos_per_key[key] > 1) for photo, key in keys.items()}


def _in_subfolders(photos: Sequence[Place], masks: Sequence[Place]) -> dict[Place, Match]:
    """Masks one folder further down than their photos, as `annotations/trimaps/a.png` is for `images/a.jpg`."""
    lifted = {}
    for mask in masks:
        folder, _, stem = mask.name.rpartition("/")
        if folder and folder_role(folder_of(folder_of(mask.file)))[1] in MASK_WORDS:
            lifted[replace(mask, name=f"{folder_of(folder)}/{stem}".removeprefix("/"))] = mask
    matches = {}
    for photo, match in _by_path(photos, list(lifted)).items():
        own = [lifted[mask] for mask in match.masks]
        split = split_of(photo.name)
        if split:
            # A mask in one split's folder is never for a photo in another's.
            own = [mask for mask in own if split_of(mask.name) in (None, split)]
        if own:
            matches[photo] = replace(match, masks=own)
    return matches


def _neighbourhood(place: Place) -> tuple[object, ...]:
    """What the files of two neighbouring folders have in common: the folder above, and their split."""
    return *place.file.split("/")[:-2], split_of(place.name)
