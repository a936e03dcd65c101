"""Which files of a folder are photos, videos and masks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from camoflow.components.datasets.ingest.listing import is_image_file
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
    split_of,
    without_suffix,
)
from camoflow.components.datasets.sample import DatasetKind, Finding, Split
from camoflow.components.imaging.shapes import Box
from camoflow.components.imaging.video import is_video_file

MAPS_LEFT_OUT = "maps_left_out"
LABEL_SUFFIXES = (".txt", ".xml", ".json", ".yaml", ".yml")
_A_VIDEO = "it is a video; `ingest --every` reads it"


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
    layout = recognise_images(f for f in files if not (f.lower().endswith(LABEL_SUFFIXES) or is_video_file(f)))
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
    matches, entries = match_masks(photos, masks), []
    for photo in photos:
        if (match := matches.get(photo)) is None:
            findings.append(Finding(photo.file, "set_aside", "unpaired_image", "no mask has this image's name"))
        elif match.contested or len(match.best) > 1:
            detail = f"more than one image or mask has this name ({', '.join(m.file for m in match.best)}); rename one"
            findings.append(Finding(photo.file, "set_aside", "ambiguous_name", detail))
        else:
            entries.append(Entry(photo.name, photo.file, split_of(photo.name), match.best[0].file))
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


def _sort_files(files: Iterable[str]) -> tuple[list[Place], list[Place], list[Finding]]:
    places, findings = _places(files)
    masks = _masks_among(places)
    rest = sorted(set(places) - set(masks), key=lambda place: place.file)
    photos, others = ([p for p in rest if (p.role in OTHER_MAP_WORDS) == is_map] for is_map in (False, True))
    looks_like_a_dataset = masks and any(photo.role == "image" for photo in photos)
    if (masks or others) and not looks_like_a_dataset and not match_masks(photos, masks + others):
        # Folders such as "face masks" or "river edge" that label nothing hold photos.
        return [Place(place.file, as_text(without_suffix(place.file)), "") for place in places], [], findings
    return photos, masks, findings + _left_out(others, "edge, instance or other maps")


def _masks_among(places: list[Place]) -> list[Place]:
    """Those in a mask folder, and those named as another's mask."""
    names = {name.lower() for place in places for name in (place.name, without_photo_suffix(place.name))}
    return [
        place
        for place in places
        if place.role in MASK_WORDS
        or ((bare := without_mask_suffix(place.name)) != place.name and bare.lower() in names)
    ]


def _left_out(maps: list[Place], what: str) -> list[Finding]:
    detail = f"{len(maps)} files such as this one were taken for {what}, and not read"
    return [Finding(first.file, "marked", MAPS_LEFT_OUT, detail) for first in maps[:1]]


def _places(files: Iterable[str]) -> tuple[list[Place], list[Finding]]:
    places, findings = [], []
    for file in files:
        if is_image_file(file):
            folder, _, leaf = file.rpartition("/")
            prefix, role = folder_role(folder)
            places.append(Place(file, as_text(prefix + without_suffix(leaf)), role))
        else:
            detail = _A_VIDEO if is_video_file(file) else "its suffix is not that of an image"
            findings.append(Finding(file, "set_aside", "not_an_image", detail))
    return places, findings
