"""Which format a folder's box labels are in, and which image each belongs to."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from camoflow.components.datasets.formats.coco import MAX_COCO_BYTES, parse_coco
from camoflow.components.datasets.formats.dota import parse_dota
from camoflow.components.datasets.formats.labels import BadLabel, Labels, read_label_file
from camoflow.components.datasets.formats.voc import parse_voc
from camoflow.components.datasets.formats.yolo import NAME_FILES, class_names, parse_yolo
from camoflow.components.datasets.ingest.layout import LABEL_SUFFIXES, Entry, Layout, recognise_images
from camoflow.components.datasets.ingest.listing import MAX_DEPTH
from camoflow.components.datasets.names import as_text, folder_role, split_of, stem_of
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError

BOX_FORMATS = ("coco", "yolo", "dota", "voc")  # where a folder has several, the earliest is used
_FILES_SNIFFED = 20

# A label file, the images that it may be for, and what it says or why it cannot be read.
_Claim = tuple[str, list[Entry], Labels | str]


class ImageIndex:
    """Finds images by the paths that label files give. Only listed images can be found, so none comes from outside."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        # Videos' frames share their stems between thousands of folders, so a stem alone is too wide a key.
        self.by_ending: defaultdict[tuple[str, ...], list[Entry]] = defaultdict(list)
        self.by_place: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
        for entry in entries:
            for ending in _endings(entry.image_file):
                self.by_ending[ending].append(entry)
            self.by_place[_place_of(entry.image_file)].append(entry)

    def named(self, path: str, label_file: str = "") -> list[Entry]:
        """The best matches: by the longest shared end of the path, then by nearness to the label file."""
        candidates = next(filter(None, map(self.by_ending.get, _endings(path.replace("\\", "/")))), [])
        near = set(label_file.lower().replace("_", "/").replace(".", "/").split("/"))
        nearness = [
            (_shared_start(own.split("/"), label_file.split("/")), len(near.intersection(own.lower().split("/"))))
            for own in (entry.image_file for entry in candidates)
        ]
        nearest = max(nearness, default=None)
        return [entry for entry, found in zip(candidates, nearness, strict=True) if found == nearest]

    def beside(self, label_file: str) -> list[Entry]:
        """The images that a file of one image's labels is for."""
        place = _place_of(label_file)
        namesakes = self.by_ending.get(("", place[1]), [])
        # A label in one split's folder is never for an image in another's.
        return self.by_place.get(place) or [e for e in namesakes if split_of(label_file) in (None, e.split)]


def _endings(path: str) -> list[tuple[str, ...]]:
    """From the longest to the file's name, and then its stem."""
    parts = as_text(path).lower().split("/")[-MAX_DEPTH - 2 :]
    return [*(tuple(parts[start:]) for start in range(len(parts)) if parts[start]), ("", stem_of(parts[-1]))]


def _place_of(file: str) -> tuple[str, str]:
    return as_text(folder_role(file.rpartition("/")[0])[0]).lower(), as_text(stem_of(file)).lower()


def recognise_boxes(root: Path, files: Sequence[str], format: str = "auto") -> Layout | None:
    """None if `format` is auto and the folder holds no box labels. An image with no labels is a background image."""
    images = recognise_images(files)
    index = ImageIndex(images.entries)
    for candidate in BOX_FORMATS if format == "auto" else (format,):
        claims = list(
            _coco_claims(root, files, index)
            if candidate == "coco"
            else _file_claims(root, files, index, candidate, format != "auto")
        )
        if claims:
            return _apply(images, claims, candidate)
    if format != "auto":
        raise CamoflowError(f"'{root}' holds no {format} labels for its images. Try without --format.")
    return None


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(takewhile(bool, (a == b for a, b in zip(one, other, strict=False))))


def _apply(images: Layout, claims: list[_Claim], format: str) -> Layout:
    entries = {entry.image_file: entry for entry in images.entries}
    claimed_by: dict[str, str] = {}
    findings = []

    def set_aside(image_file: str, fault: str, detail: str) -> None:
        if entries.pop(image_file, None):
            findings.append(Finding(image_file, "set_aside", fault, detail))

    for label_file, found, labels in claims:
        if not found:
            findings.append(Finding(label_file, "set_aside", "unpaired_label", "no image has this name"))
        for entry in found:
            if isinstance(labels, str):
                set_aside(entry.image_file, "bad_label", f"{label_file}: {labels}")
            elif len(found) > 1:
                set_aside(entry.image_file, "ambiguous_name", f"{label_file} could be for several images; rename one")
            elif entry.image_file not in claimed_by and entry.image_file in entries:
                entries[entry.image_file] = replace(entry, boxes=labels.boxes, frame=labels.frame)
            elif entry.image_file in entries and entries[entry.image_file].boxes != labels.boxes:
                set_aside(
                    entry.image_file,
                    "ambiguous_name",
                    f"{claimed_by[entry.image_file]} and {label_file} label it differently",
                )
            claimed_by.setdefault(entry.image_file, label_file)
    backgrounds = (file for file, entry in entries.items() if not entry.boxes)
    findings += [Finding(file, "marked", "background", "it has no labels; kept as background") for file in backgrounds]
    used = {label_file.partition(" → ")[0] for label_file, _, _ in claims}
    unused = [f for f in images.findings if f.file not in used and f.file.rpartition("/")[2].lower() not in NAME_FILES]
    others = [f.file for f in unused if f.file.lower().endswith(LABEL_SUFFIXES)]
    if others:
        detail = f"the {format} labels were read, and {len(others)} other files such as this were not; --format chooses"
        findings.append(Finding(others[0], "marked", "other_labels", detail))
    skipped = set(others)
    return Layout("boxes", list(entries.values()), findings + [f for f in unused if f.file not in skipped])


def _coco_claims(root: Path, files: Sequence[str], index: ImageIndex) -> Iterator[_Claim]:
    for file in (file for file in files if file.lower().endswith(".json")):
        try:
            images = parse_coco(read_label_file(root / file, MAX_COCO_BYTES)) or []
        except BadLabel as error:
            # Without it, every image would pass for a background image.
            raise CamoflowError(f"'{root / file}' cannot be read: {error}. Repair it, or choose --format.") from error
        for image in images:
            labels = Labels(image.boxes, (image.width, image.height) if min(image.width, image.height) > 1 else None)
            yield f"{file} → {image.file_name}", index.named(image.file_name, file), image.fault or labels


def _file_claims(root: Path, files: Sequence[str], index: ImageIndex, format: str, chosen: bool) -> Iterator[_Claim]:
    suffix = ".xml" if format == "voc" else ".txt"
    own = [
        file for file in files if file.lower().endswith(suffix) and file.rpartition("/")[2].lower() not in NAME_FILES
    ]
    paired = {file: found for file in own if (found := index.beside(file))}
    folders: defaultdict[str, list[str]] = defaultdict(list)
    for file in paired:
        folders[file.rpartition("/")[0]].append(file)
    formats = {folder: "voc" if format == "voc" else _text_format(root, inside) for folder, inside in folders.items()}
    if format not in formats.values() and not chosen:
        return
    parsers: dict[str, Callable[[bytes], Labels]] = {"voc": parse_voc, "dota": parse_dota}
    parse = parsers.get(format) or partial(parse_yolo, names=class_names(root, files))
    for file in own:
        # A folder of empty or unreadable files could be either format, so it counts as the one being read.
        if formats.get(file.rpartition("/")[0], "none") in (format, None):
            try:
                yield file, paired.get(file, []), parse(read_label_file(root / file))
            except BadLabel as error:
                yield file, paired.get(file, []), str(error)


def _text_format(root: Path, files: Sequence[str]) -> str | None:
    """What a folder of text labels is in. None if the first that hold anything are in neither format."""

    def contents() -> Iterator[bytes]:
        for file in files:
            with suppress(BadLabel):
                if (data := read_label_file(root / file)).strip():
                    yield data

    parsers: dict[str, Callable[[bytes], Labels]] = {"yolo": partial(parse_yolo, names={}), "dota": parse_dota}
    for data in islice(contents(), _FILES_SNIFFED):
        for format, parse in parsers.items():
            with suppress(BadLabel):
                if parse(data).boxes:
                    return format
    # A folder that is named for labels is read as such, so that its faults are reported line by line.
    return {"labels": "yolo", "labeltxt": "dota"}.get(folder_role(files[0].rpartition("/")[0])[1])
