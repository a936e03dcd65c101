"""Which files of a folder are images, and which mask belongs to which."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from camoflow.components.datasets.listing import as_text, is_image_file
from camoflow.components.datasets.names import (
    MASK_WORDS,
    OTHER_MAP_WORDS,
    folder_role,
    split_named,
    split_of,
    without_suffix,
)
from camoflow.components.datasets.sample import Box, DatasetKind, Finding, Split
from camoflow.components.datasets.video import is_video_file

DIFF_COD_SUFFIX = "-0"
NORMALISED = (1, 1)
MAPS_LEFT_OUT = "maps_left_out"
LABEL_SUFFIXES = (".txt", ".xml", ".json", ".yaml", ".yml")
_WRITTEN = ("overlays/", "masks/", "detections.", "examples.jpg")

# Some tools keep the photo's own suffix in its mask's name.
_MASK_NAME_SUFFIX = re.compile(r"([-_. ](masks?|gt|seg|segmentation|labels?)|\.(jpe?g|png|tiff?))+$", re.IGNORECASE)
_PHOTO_NAME_SUFFIX = re.compile(rf"([-_. ](img|image|rgb)|{DIFF_COD_SUFFIX})$", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """A sample as the folder offers it, before any file is opened."""

    name: str
    image_file: str
    split: Split | None
    mask_file: str | None = None
    boxes: tuple[Box, ...] = ()
    frame: tuple[int, int] | None = None  # the image size that the boxes assume; NORMALISED for shares of it
    drawn_unturned: bool = False  # its boxes are known to ignore the EXIF orientation


@dataclass
class Layout:
    kind: DatasetKind
    entries: list[Entry]
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class _Place:
    file: str
    name: str
    role: str  # a word from the lists above, "image", or "" outside any such folder


def recognise_images(files: Iterable[str]) -> Layout:
    """The photos of a folder, leaving out any masks that lie beside them."""
    photos, masks, findings = _sort_files(files)
    findings += _left_out(masks, "masks")
    counts = Counter(photo.name for photo in photos)
    # a.jpg and a.png are two photos, and only their suffixes tell them apart.
    names = [p.name if counts[p.name] == 1 else p.name + p.file[p.file.rfind(".") :] for p in photos]
    counts = Counter(names)
    names = [name if counts[name] == 1 else as_text(p.file) for name, p in zip(names, photos, strict=True)]
    return Layout("images", [Entry(n, p.file, split_of(n)) for n, p in zip(names, photos, strict=True)], findings)


def recognise_unlabelled(files: Sequence[str]) -> Layout:
    """Photos and videos. Whether labels lie beside them makes no difference, not even to the findings."""
    # Pictures that `predict` wrote into the survey's folder are no photos of it.
    earlier = [file.removesuffix("detections.json") for file in files if file.endswith("/detections.json")]
    written = tuple(folder + part for folder in earlier for part in _WRITTEN)
    layout = recognise_images(
        f for f in files if not (f.lower().endswith(LABEL_SUFFIXES) or is_video_file(f) or f.startswith(written))
    )
    photos = {without_suffix(entry.image_file).lower() for entry in layout.entries}
    for file in filter(is_video_file, files):
        if file.lower().endswith(".mov") and without_suffix(file).lower() in photos:
            detail = "it is taken for the moving part of a Live Photo; rename it to have it read"
            layout.findings.append(Finding(file, "set_aside", "live_photo", detail))
        else:
            layout.entries.append(Entry(as_text(file), file, split_of(file)))
    return layout


def recognise_masks(files: Iterable[str]) -> Layout | None:
    """Pair images and masks by name. None if the folder holds no masks."""
    photos, masks, findings = _sort_files(files)
    if not masks:
        return None
    masks_by_name: defaultdict[str, list[_Place]] = defaultdict(list)
    for mask in masks:
        for name in {mask.name.lower(), _MASK_NAME_SUFFIX.sub("", mask.name).lower()}:
            masks_by_name[name].append(mask)
    # CAMO keeps Images/Train and Images/Test beside one GT folder, so a mask may lack its image's split.
    claims = Counter(name for photo in photos for name in _names_with_and_without_split(photo.name))

    def masks_named(name: str) -> tuple[str, list[_Place]]:
        return next(
            ((n, masks_by_name[n]) for n in _names_with_and_without_split(name) if n in masks_by_name), ("", [])
        )

    entries = []
    paired: set[str] = set()
    for photo in photos:
        shared_name, found = masks_named(photo.name)
        if not found:
            shared_name, found = masks_named(_PHOTO_NAME_SUFFIX.sub("", photo.name))
        best = [mask for mask in found if _mask_rank(mask) == min(map(_mask_rank, found))]
        paired.update(mask.file for mask in found)
        if not found:
            findings.append(Finding(photo.file, "set_aside", "unpaired_image", "no mask has this image's name"))
        elif len(best) > 1 or claims[shared_name] > 1:
            detail = f"more than one image or mask has this name ({', '.join(m.file for m in best)}); rename one"
            findings.append(Finding(photo.file, "set_aside", "ambiguous_name", detail))
        else:
            entries.append(Entry(photo.name, photo.file, split_of(photo.name), best[0].file))
    unpaired = (mask.file for mask in masks if mask.file not in paired)
    findings += [Finding(file, "set_aside", "unpaired_mask", "no image has this mask's name") for file in unpaired]
    return Layout("masks", entries, findings)


def maps_by_name(files: Iterable[str]) -> tuple[dict[str, list[str]], list[Finding]]:
    """The grey maps of a folder: those in its mask folders if it has any, else all its images."""
    places, findings = _places(files)
    masks = [place for place in places if place.role in MASK_WORDS]
    by_name = defaultdict(list)
    best_rank = min(map(_mask_rank, masks), default=None)
    for place in [mask for mask in masks if _mask_rank(mask) == best_rank] or places:
        by_name[_MASK_NAME_SUFFIX.sub("", place.name)].append(place.file)
    return dict(by_name), findings


def _sort_files(files: Iterable[str]) -> tuple[list[_Place], list[_Place], list[Finding]]:
    places, findings = _places(files)
    names = {name.lower() for place in places for name in (place.name, _PHOTO_NAME_SUFFIX.sub("", place.name))}

    def is_mask(place: _Place) -> bool:
        bare_name = _MASK_NAME_SUFFIX.sub("", place.name)
        return place.role in MASK_WORDS or (bare_name != place.name and bare_name.lower() in names)

    photos = [place for place in places if not is_mask(place) and place.role not in OTHER_MAP_WORDS]
    masks = [place for place in places if is_mask(place)]
    labels = (place for place in places if is_mask(place) or place.role in OTHER_MAP_WORDS)
    labelled = {
        name for label in labels for name in (label.name.lower(), _MASK_NAME_SUFFIX.sub("", label.name).lower())
    }
    bare = (name for photo in photos for name in (photo.name, _PHOTO_NAME_SUFFIX.sub("", photo.name)))
    photo_names = (name for own in bare for name in _names_with_and_without_split(own))
    if not any(photo.role == "image" for photo in photos) and labelled.isdisjoint(photo_names):
        # Folders such as "face masks" or "river edge" that label nothing hold photos.
        return [_Place(place.file, as_text(without_suffix(place.file)), "") for place in places], [], findings
    others = [place for place in places if place.role in OTHER_MAP_WORDS and not is_mask(place)]
    return photos, masks, findings + _left_out(others, "edge, instance or other maps")


def _left_out(maps: list[_Place], what: str) -> list[Finding]:
    detail = f"{len(maps)} files such as this one were taken for {what}, and not read"
    return [Finding(first.file, "marked", MAPS_LEFT_OUT, detail) for first in maps[:1]]


def _places(files: Iterable[str]) -> tuple[list[_Place], list[Finding]]:
    places, findings = [], []
    for file in files:
        if is_image_file(file):
            folder, _, leaf = file.rpartition("/")
            prefix, role = folder_role(folder)
            places.append(_Place(file, as_text(prefix + without_suffix(leaf)), role))
        else:
            detail = "it is a video; --every reads it" if is_video_file(file) else "its suffix is not that of an image"
            findings.append(Finding(file, "set_aside", "not_an_image", detail))
    return places, findings


def _names_with_and_without_split(name: str) -> list[str]:
    *folders, stem = name.lower().split("/")
    return list(dict.fromkeys([name.lower(), "/".join([*(f for f in folders if not split_named(f)), stem])]))


def _mask_rank(mask: _Place) -> int:
    return MASK_WORDS.index(mask.role) if mask.role in MASK_WORDS else len(MASK_WORDS)
