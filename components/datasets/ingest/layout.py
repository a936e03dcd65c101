"""Which files of a folder are photos, videos and masks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from camoflow.components.datasets.formats.labels import Labels
from camoflow.components.datasets.ingest.pairing import (
    Place,
    best_ranked,
    match_masks,
    without_mask_suffix,
    without_photo_suffix,
)
from camoflow.components.datasets.names import (
    MASK_WORDS,
    OTHER_MAP_WORDS,
    as_text,
    folder_role,
    is_image_file,
    split_of,
    without_suffix,
)
from camoflow.components.datasets.sample import DatasetKind, Finding, Split
from camoflow.components.imaging.shapes import Box
from camoflow.components.imaging.video import is_video_file

MAPS_LEFT_OUT = "maps_left_out"
LABEL_SUFFIXES = (".txt", ".xml", ".json", ".csv", ".tsv", ".yaml", ".yml")
_A_VIDEO = "it is a video; `ingest --every` reads it"
_NO_LABELS = "it is no image, and no labels were read from it"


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
    """What a folder holds, and a finding for each file that has no part in it."""

    kind: DatasetKind
    entries: list[Entry]
    findings: list[Finding] = field(default_factory=list)
    format: str | None = None  # of its box labels
    labels: dict[str, Labels] = field(default_factory=dict)  # by image file
    declared: list[tuple[str, Split]] = field(default_factory=list)  # image files, with the split that labels give

    def without_findings_on(self, files: Iterable[str]) -> Self:
        settled = set(files)
        return replace(self, findings=[finding for finding in self.findings if finding.file not in settled])


def recognise_images(files: Iterable[str]) -> Layout:
    """The photos of a folder, leaving out any masks that lie beside them."""
    photos, masks, findings = _sort_files(files)
    entries = [
        Entry(name=name, image_file=photo.file, split=split_of(name))
        for name, photo in zip(_distinct_names(photos), photos, strict=True)
    ]
    return Layout("images", entries, findings + _left_out(masks, "masks"))


def recognise_unlabelled(files: Sequence[str]) -> Layout:
    """Photos and videos. Whether labels lie beside them makes no difference, not even to the findings."""
    not_labels = [file for file in files if not file.lower().endswith(LABEL_SUFFIXES)]
    layout = recognise_images(file for file in not_labels if not is_video_file(file))
    photos = {without_suffix(entry.image_file).lower() for entry in layout.entries}
    for file in filter(is_video_file, files):
        if file.lower().endswith(".mov") and without_suffix(file).lower() in photos:
            detail = "it is taken for the moving part of a Live Photo; rename it to have it read"
            layout.findings.append(Finding(file, "set_aside", "live_photo", detail))
        else:
            layout.entries.append(Entry(name=as_text(file), image_file=file, split=split_of(file)))
    return layout


def recognise_masks(files: Iterable[str]) -> Layout | None:
    """Pair images and masks by name. None if the folder holds no masks."""
    photos, masks, findings = _sort_files(files)
    if not masks:
        return None
    matches = match_masks(photos, masks)
    entries = []
    for photo in photos:
        match = matches.get(photo)
        if match is None:
            findings.append(Finding(photo.file, "set_aside", "unpaired_image", "no mask has this image's name"))
        elif match.contested or len(match.best) > 1:
            namesakes = ", ".join(mask.file for mask in match.best)
            detail = f"more than one image or mask has this name ({namesakes}); rename one"
            findings.append(Finding(photo.file, "set_aside", "ambiguous_name", detail))
        else:
            split = split_of(photo.name) or split_of(match.best[0].name)
            entries.append(Entry(name=photo.name, image_file=photo.file, split=split, mask_file=match.best[0].file))
    paired = {mask.file for match in matches.values() for mask in match.masks}
    unpaired = (mask.file for mask in masks if mask.file not in paired)
    findings += [Finding(file, "set_aside", "unpaired_mask", "no image has this mask's name") for file in unpaired]
    return Layout("masks", entries, findings)


def maps_by_name(files: Iterable[str]) -> tuple[dict[str, list[str]], list[Finding]]:
    """The grey maps of a folder: its masks if it tells any apart, else all its images."""
    places, findings = _places(files)
    masks = _masks_among(places)
    by_name = defaultdict(list)
    for place in best_ranked(masks) or places:
        by_name[without_mask_suffix(place.name)].append(place.file)
    return dict(by_name), findings


def _distinct_names(photos: Sequence[Place]) -> list[str]:
    """a.jpg and a.png are two photos, and only their suffixes tell them apart. Failing that, their whole paths do."""
    uses = Counter(photo.name for photo in photos)
    names = []
    for photo in photos:
        suffix = photo.file[photo.file.rfind(".") :]
        names.append(photo.name if uses[photo.name] == 1 else photo.name + suffix)
    uses = Counter(names)
    return [name if uses[name] == 1 else as_text(photo.file) for name, photo in zip(names, photos, strict=True)]


def _sort_files(files: Iterable[str]) -> tuple[list[Place], list[Place], list[Finding]]:
    """The photos, the masks, and findings on the rest."""
    places, findings = _places(files)
    masks = _masks_among(places)
    rest = sorted(set(places) - set(masks), key=lambda place: place.file)
    photos = [place for place in rest if place.role not in OTHER_MAP_WORDS]
    other_maps = [place for place in rest if place.role in OTHER_MAP_WORDS]
    looks_like_a_dataset = masks and any(photo.role == "image" for photo in photos)
    if (masks or other_maps) and not looks_like_a_dataset and not match_masks(photos, masks + other_maps):
        # Folders such as "face masks" or "river edge" that label nothing hold photos.
        photos = [Place(file=place.file, name=as_text(without_suffix(place.file)), role="") for place in places]
        return photos, [], findings
    return photos, masks, findings + _left_out(other_maps, "edge, instance or other maps")


def _masks_among(places: list[Place]) -> list[Place]:
    """Those in a mask folder, and those named as another's mask."""
    names = {name.lower() for place in places for name in (place.name, without_photo_suffix(place.name))}

    def is_named_as_a_mask(place: Place) -> bool:
        photo_name = without_mask_suffix(place.name)
        return photo_name != place.name and photo_name.lower() in names

    return [place for place in places if place.role in MASK_WORDS or is_named_as_a_mask(place)]


def _left_out(maps: list[Place], what: str) -> list[Finding]:
    if not maps:
        return []
    detail = f"{len(maps)} files such as this one were taken for {what}, and not read"
    return [Finding(maps[0].file, "marked", MAPS_LEFT_OUT, detail)]


def _places(files: Iterable[str]) -> tuple[list[Place], list[Finding]]:
    places, findings = [], []
    for file in files:
        if is_image_file(file):
            folder, _, leaf = file.rpartition("/")
            prefix, role = folder_role(folder)
            places.append(Place(file=file, name=as_text(prefix + without_suffix(leaf)), role=role))
        else:
            findings.append(Finding(file, "set_aside", "not_an_image", _why_no_image(file)))
    return places, findings


def _why_no_image(file: str) -> str:
    if is_video_file(file):
        return _A_VIDEO
    return _NO_LABELS if file.lower().endswith(LABEL_SUFFIXES) else "its suffix is not that of an image"
