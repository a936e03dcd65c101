"""A survey's predictions, written as masks, overlays, a COCO file, a table and a map."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.drawing import overlay
from camoflow.components.imaging.images import Pixels, UnreadableImage, decode_image, encode_jpeg, encode_png
from camoflow.components.imaging.location import Location, location_of
from camoflow.components.model import Model, Prediction, predictions
from camoflow.components.support.files import write_whole
from camoflow.components.support.output_folder import whole_output
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads
from camoflow.components.survey.photos import Photo, Survey
from camoflow.components.survey.tables import as_geojson, as_spreadsheet, object_count

OUTPUTS = ("masks", "overlays", "detections.json", "detections.csv", "detections.geojson")


@dataclass(frozen=True)
class Predicted:
    out: Path
    images: int
    objects: int
    findings: tuple[Finding, ...] = field(repr=False)


@dataclass(frozen=True)
class _Decoded:
    photo: Photo
    pixels: Pixels
    location: Location | None


def write_predictions(
    model: Model[Any], survey: Survey, out: Path, extra_files: Mapping[str, bytes] | None = None
) -> Predicted:
    """Run a model on a survey, and write what it finds. All the files appear together, or none does.

    Args:
        model: A detector, or a model that gives maps.
        survey: The photos and videos. One that cannot be decoded is set aside.
        out: The folder to write to.
        extra_files: Other files to put there, by name.

    Returns:
        How many images were read and objects found, and what was set aside.
    """
    extra_files = extra_files or {}
    with whole_output(out, [*OUTPUTS, *extra_files], survey.names) as folder:
        images, locations = _write_pictures(model, survey, folder)
        findings = tuple(sorted(survey.findings, key=astuple))
        if not images:
            first = next(finding for finding in findings if finding.fault == "undecodable")
            raise CamoflowError(f"None of the images could be read. '{first.file}': {first.detail}.")
        write_whole(folder / "detections.json", as_coco(images))
        write_whole(folder / "detections.csv", as_spreadsheet(images))
        if locations:
            write_whole(folder / "detections.geojson", as_geojson(images, locations))
        for name, data in extra_files.items():
            write_whole(folder / name, data)
    return Predicted(out=out, images=len(images), objects=sum(map(object_count, images)), findings=findings)


def _write_pictures(model: Model[Any], survey: Survey, folder: Path) -> tuple[list[CocoImage], dict[str, Location]]:
    """Write each photo's overlay and map. Gives the boxes of each, and the locations of those that have one."""
    locations = {}

    def write(result: tuple[_Decoded, Prediction]) -> CocoImage:
        decoded, prediction = result
        photo = decoded.photo
        if decoded.location:
            locations[photo.file_name] = decoded.location
        if prediction.map is not None:
            write_whole(folder / "masks" / f"{photo.name}.png", encode_png(prediction.map))
        picture = overlay(decoded.pixels, prediction.map, prediction.boxes)
        write_whole(folder / "overlays" / f"{photo.name}.jpg", encode_jpeg(picture))
        height, width = decoded.pixels.shape[:2]
        return CocoImage(photo.file_name, width, height, prediction.boxes)

    total = None if survey.videos else len(survey.photos)
    images = list(track(in_threads(write, _predict(model, survey)), "Predicting", total))
    return images, locations


def _predict(model: Model[Any], survey: Survey) -> Iterator[tuple[_Decoded, Prediction]]:
    """The model reads ahead to fill a batch, so each photo waits in a queue until its prediction comes."""
    waiting: deque[_Decoded] = deque()

    def pixels_of_photos() -> Iterator[Pixels]:
        for decoded in in_threads(partial(_decode, survey), survey):
            if decoded is not None:
                waiting.append(decoded)
                yield decoded.pixels

    for prediction in predictions(model, pixels_of_photos()):
        yield waiting.popleft(), prediction


def _decode(survey: Survey, photo: Photo) -> _Decoded | None:
    try:
        data = photo.read()
        pixels = decode_image(data)
    except UnreadableImage as error:
        survey.set_aside(photo.file_name, error)
        return None
    return _Decoded(photo, pixels, location_of(data))
