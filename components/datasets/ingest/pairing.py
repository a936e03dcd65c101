"""Which mask belongs to which photo. It goes by name, and never by position."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from camoflow.components.datasets.names import MASK_WORDS, split_named, split_of

DIFF_COD_SUFFIX = "-0"
# Some tools keep the photo's own suffix in its mask's name.
_MASK_SUFFIX = re.compile(r"([-_. ](masks?|gt|seg|segmentation|labels?)|\.(jpe?g|png|tiff?))+$", re.IGNORECASE)
_MASK_PREFIX = re.compile(r"^(mask|gt|label)([-_ ]|(?=\d))")
_PHOTO_SUFFIX = re.compile(rf"([-_. ](img|image|rgb)|{DIFF_COD_SUFFIX})$", re.IGNORECASE)
_PHOTO_PREFIX = re.compile(r"^[a-z]+([-_ ]|(?=\d))")


@dataclass(frozen=True)
class Place:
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
    matches = _by_path(photos, masks)
    taken = {mask for match in matches.values() for mask in match.masks}
    return matches | _between_neighbours([p for p in photos if p not in matches], [m for m in masks if m not in taken])


def without_mask_suffix(name: str) -> str:
    return _MASK_SUFFIX.sub("", name)


def without_photo_suffix(name: str) -> str:
    return _PHOTO_SUFFIX.sub("", name)


def best_ranked(masks: Sequence[Place]) -> list[Place]:
    ranks = [MASK_WORDS.index(mask.role) if mask.role in MASK_WORDS else len(MASK_WORDS) for mask in masks]
    best = min(ranks, default=None)
    return [mask for mask, rank in zip(masks, ranks, strict=True) if rank == best]


def _by_path(photos: Sequence[Place], masks: Sequence[Place]) -> dict[Place, Match]:
    by_name = defaultdict(list)
    for mask in masks:
        for name in {mask.name.lower(), without_mask_suffix(mask.name).lower()}:
            by_name[name].append(mask)
    claims = Counter(name for photo in photos for name in _with_and_without_split(photo.name))
    matches = {}
    for photo in photos if masks else ():
        names = (
            name for own in (photo.name, without_photo_suffix(photo.name)) for name in _with_and_without_split(own)
        )
        if shared := next(filter(by_name.__contains__, names), None):
            matches[photo] = Match(by_name[shared], claims[shared] > 1)
    return matches


def _with_and_without_split(name: str) -> list[str]:
    """CAMO keeps Images/Train and Images/Test beside one GT folder, so a mask may lack its image's split."""
    *folders, stem = name.lower().split("/")
    return list(dict.fromkeys([name.lower(), "/".join([*(f for f in folders if not split_named(f)), stem])]))


def _between_neighbours(photos: Sequence[Place], masks: Sequence[Place]) -> dict[Place, Match]:
    """In two folders side by side: ECSSD's ground_truth_mask/1, or CHAMELEON's animals/animal-1 and masks/mask-1."""

    def where(place: Place) -> tuple[object, ...]:
        return *place.file.split("/")[:-2], split_of(place.name)

    by_key = defaultdict(list)
    # JPEGs in a folder such as "face masks" are photos, whose numbers may well recur next door.
    for mask in (mask for mask in masks if not mask.file.lower().endswith((".jpg", ".jpeg"))):
        stem = without_mask_suffix(mask.name).rpartition("/")[2].lower()
        by_key[where(mask), _MASK_PREFIX.sub("*", stem)].append(mask)
    keys = {}
    for photo in photos if by_key else ():
        stem = photo.name.rpartition("/")[2].lower()
        offered = ((where(photo), name) for name in (stem, f"*{stem}", _PHOTO_PREFIX.sub("*", stem)))
        if key := next(filter(by_key.__contains__, offered), None):
            keys[photo] = key
    claims = Counter(keys.values())
    return {photo: Match(by_key[key], claims[key] > 1) for photo, key in keys.items()}
