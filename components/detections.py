"""Predictions on a folder, written as masks, overlays, a COCO file and a table."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.datasets.images import (
    Pixels,
    UnreadableImage,
    decode_image,
    encode_jpeg,
    encode_png,
    read_source,
)
from camoflow.components.datasets.layout import LABEL_SUFFIXES, MAPS_LEFT_OUT, recognise_images
from camoflow.components.datasets.listing import as_text, list_files
from camoflow.components.datasets.names import without_suffix
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.components.files import as_csv, refuse_clashes, write_whole
from camoflow.components.model import Model, Prediction, predictions
from camoflow.components.parallel import in_threads
from camoflow.components.pictures import overlay
from camoflow.components.progress import track

OUTPUTS = ("masks", "overlays", "detections.json", "detections.csv")


@dataclass(frozen=True)
class Photo:
    name: str  # what its outputs are called
    file_name: str  # what the tables call it
    read: Callable[[], Pixels]


@dataclass(frozen=True)
class Predicted:
    out: Path
    images: int
    objects: int
    findings: tuple[Finding, ...] = field(repr=False)


def photos_at(path: Path) -> tuple[list[Photo], list[Finding]]:
    """One image file, or every photo under a folder."""
    root, (files, findings) = (path.parent, ([path.name], [])) if path.is_file() else (path, list_files(path))
    layout = recognise_images(file for file in files if not file.lower().endswith(LABEL_SUFFIXES))
    # Beside masks, the image folder is only the layout. Anywhere else it is part of the path to mirror.
    in_dataset = any(finding.fault == MAPS_LEFT_OUT for finding in layout.findings)
    photos = [
        Photo(
            entry.name if in_dataset else as_text(without_suffix(entry.image_file)),
            as_text(entry.image_file),
            partial(_read_photo, root / entry.image_file),
        )
        for entry in layout.entries
    ]
    if not photos:
        raise CamoflowError(f"'{path}' holds no images.")
    return photos, findings + layout.findings


def write_predictions(
    model: Model[Any], photos: Sequence[Photo], out: Path, findings: Sequence[Finding] = ()
) -> Predicted:
    refuse_clashes(out, OUTPUTS, (photo.name for photo in photos))
    unreadable: list[Finding] = []

    def read(photo: Photo) -> tuple[Photo, Pixels] | None:
        try:
            return photo, photo.read()
        except UnreadableImage as error:
            unreadable.append(Finding(photo.file_name, "set_aside", "undecodable", str(error)))
            return None

    def write(result: tuple[tuple[Photo, Pixels], Prediction]) -> CocoImage:
        (photo, image), prediction = result
        if prediction.map is not None:
            write_whole(out / "masks" / f"{photo.name}.png", encode_png(prediction.map))
        write_whole(
            out / "overlays" / f"{photo.name}.jpg", encode_jpeg(overlay(image, prediction.map, prediction.boxes))
        )
        return CocoImage(photo.file_name, image.shape[1], image.shape[0], prediction.boxes)

    waiting: deque[tuple[Photo, Pixels]] = deque()

    def images() -> Iterator[Pixels]:
        for loaded in filter(None, in_threads(read, photos)):
            waiting.append(loaded)
            yield loaded[1]

    results = ((waiting.popleft(), prediction) for prediction in predictions(model, images()))
    found = list(track(in_threads(write, results), "Predicting", len(photos)))
    if not found:
        raise CamoflowError(f"None of the images could be read. '{unreadable[0].file}': {unreadable[0].detail}.")
    write_whole(out / "detections.json", as_coco(found))
    write_whole(out / "detections.csv", as_csv(list(_as_rows(found))).encode())
    kept = sum(box.kept for image in found for box in image.boxes)
    return Predicted(out, len(found), kept, (*findings, *sorted(unreadable, key=repr)))


def _read_photo(file: Path) -> Pixels:
    return decode_image(read_source(file))


def _as_rows(found: Sequence[CocoImage]) -> Iterator[dict[str, object]]:
    """A row per kept box. An image with none still gets one row, so that its count of 0 is on record."""
    edges = ("left", "top", "right", "bottom")
    for image in found:
        kept = [box for box in image.boxes if box.kept]
        row = {"file": image.file_name, "count": len(kept), **dict.fromkeys(("label", "score", *edges))}
        for box in kept:
            corners = {edge: round(value, 1) for edge, value in zip(edges, box.xyxy, strict=True)}
            yield row | {"label": box.label, "score": box.score, **corners}
        if not kept:
            yield row
