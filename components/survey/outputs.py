"""A survey's predictions, written as masks, overlays, a COCO file, a table and a map."""

import json
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.datasets.names import without_suffix
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.drawing import overlay
from camoflow.components.imaging.images import Pixels, UnreadableImage, decode_image, encode_jpeg, encode_png
from camoflow.components.imaging.location import Location, location_of
from camoflow.components.imaging.video import video_and_time
from camoflow.components.model import Model, Prediction, predictions
from camoflow.components.support.files import as_csv, write_whole
from camoflow.components.support.output_folder import whole_output
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads
from camoflow.components.survey.photos import Photo, Survey

OUTPUTS = ("masks", "overlays", "detections.json", "detections.csv", "detections.geojson")


@dataclass(frozen=True)
class Predicted:
    out: Path
    images: int
    objects: int
    findings: tuple[Finding, ...] = field(repr=False)


def write_predictions(
    model: Model[Any], survey: Survey, out: Path, extra_files: Mapping[str, bytes] | None = None
) -> Predicted:
    """Write what `model` finds in `survey` to the folder `out`, with any `extra_files` by name. All appear together."""
    extra_files = extra_files or {}
    with whole_output(out, [*OUTPUTS, *extra_files], survey.names) as folder:
        predicted = _write(model, survey, folder)
        for name, data in extra_files.items():
            write_whole(folder / name, data)
    return replace(predicted, out=out)


def _write(model: Model[Any], survey: Survey, out: Path) -> Predicted:
    locations: dict[str, Location] = {}

    def read(photo: Photo) -> tuple[Photo, Pixels] | None:
        try:
            image = decode_image(data := photo.read())
        except UnreadableImage as error:
            survey.set_aside(photo.file_name, error)
            return None
        if location := location_of(data):
            locations[photo.file_name] = location
        return photo, image

    def write(result: tuple[tuple[Photo, Pixels], Prediction]) -> CocoImage:
        (photo, image), prediction = result
        if prediction.map is not None:
            write_whole(out / "masks" / f"{photo.name}.png", encode_png(prediction.map))
        picture = overlay(image, prediction.map, prediction.boxes)
        write_whole(out / "overlays" / f"{photo.name}.jpg", encode_jpeg(picture))
        return CocoImage(photo.file_name, image.shape[1], image.shape[0], prediction.boxes)

    waiting: deque[tuple[Photo, Pixels]] = deque()

    def images() -> Iterator[Pixels]:
        for loaded in filter(None, in_threads(read, survey)):
            waiting.append(loaded)
            yield loaded[1]

    results = ((waiting.popleft(), prediction) for prediction in predictions(model, images()))
    found = list(track(in_threads(write, results), "Predicting", None if survey.videos else len(survey.photos)))
    findings = tuple(sorted(survey.findings, key=astuple))
    if not found:
        first = next(finding for finding in findings if finding.fault == "undecodable")
        raise CamoflowError(f"None of the images could be read. '{first.file}': {first.detail}.")
    write_whole(out / "detections.json", as_coco(found))
    write_whole(out / "detections.csv", as_csv(list(_as_rows(found))).encode())
    if locations:
        write_whole(out / "detections.geojson", _as_geojson(found, locations))
    return Predicted(out, len(found), sum(map(_count, found)), findings)


def _count(image: CocoImage) -> int:
    return sum(box.kept for box in image.boxes)


def _as_rows(found: Sequence[CocoImage]) -> Iterator[dict[str, object]]:
    """A row per kept box. An image with none still gets one row, so that its count of 0 is on record."""
    edges = ("left", "top", "right", "bottom")
    for image in found:
        row = {"file": image.file_name, "count": _count(image), **dict.fromkeys(("label", "score", *edges))}
        if frame := video_and_time(without_suffix(image.file_name)):
            row["file"], row["seconds"] = frame
        for box in (box for box in image.boxes if box.kept):
            corners = {edge: round(value, 1) for edge, value in zip(edges, box.xyxy, strict=True)}
            yield row | {"label": box.label, "score": box.score, **corners}
        if not row["count"]:
            yield row


def _as_geojson(found: Sequence[CocoImage], locations: dict[str, Location]) -> bytes:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": locations[image.file_name]},
            "properties": {"file": image.file_name, "count": _count(image)},
        }
        for image in found
        if image.file_name in locations
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()
