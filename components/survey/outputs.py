"""A survey's predictions, written as masks, overlays, a COCO file, a table and a map."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.datasets.ingest.listing import FOR_LABELLING
from camoflow.components.datasets.names import without_suffix
from camoflow.components.datasets.sample import Finding
from camoflow.components.discovery.detector import Detector
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.drawing import overlay
from camoflow.components.imaging.images import encode_jpeg, encode_png
from camoflow.components.imaging.location import Location, location_of
from camoflow.components.imaging.video import video_and_time
from camoflow.components.model import Model, Prediction
from camoflow.components.scoring.thresholds import Threshold, kept_at
from camoflow.components.support.files import write_whole
from camoflow.components.support.output_folder import whole_output
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads
from camoflow.components.survey.labelling import LabellingFolder
from camoflow.components.survey.photos import Survey
from camoflow.components.survey.running import DecodedPhoto, StoredBoxes, predict_survey
from camoflow.components.survey.tables import as_geojson, as_spreadsheet, counts_by_kind, object_count

OUTPUTS = ("masks", "overlays", "detections.json", "detections.csv", "detections.geojson", FOR_LABELLING)


@dataclass(frozen=True)
class Predicted:
    out: Path
    images: int
    objects: int
    findings: tuple[Finding, ...] = field(repr=False)
    by_class: dict[str, int] = field(default_factory=dict)  # the objects of each kind, if the detector has several
    frames: int = 0  # those of the images that are a video's
    sightings: int = 0  # those of the objects that are in frames, where one item is seen again and again


def write_predictions(
    model: Model[Any],
    survey: Survey,
    out: Path,
    extra_files: Mapping[str, bytes] | None = None,
    *,
    threshold: Threshold | None = None,
    format: str | None = None,
    stored_boxes: StoredBoxes | None = None,
) -> Predicted:
    """Run a model on a survey, and write what it finds. All the files appear together, or none does.

    Args:
        model: A detector, or a model that gives maps.
        survey: The photos and videos. One that cannot be decoded is set aside.
        out: The folder to write to.
        extra_files: Other files to put there, by name.
        threshold: Replaces a detector's own.
        format: "coco" or "yolo", to write a detector's kept boxes for a labelling tool too.
        stored_boxes: What the detector has found before. It is not run on those photos again.

    Returns:
        How many images were read and objects found, and what was set aside.
    """
    extra_files = extra_files or {}
    kinds = model.settings.kinds if isinstance(model, Detector) else ()
    with whole_output(out, [*OUTPUTS, *extra_files], survey.names) as folder:
        for_labelling = LabellingFolder(folder / FOR_LABELLING, format, model.settings.labels) if format else None
        writer = _PhotoWriter(folder=folder, kinds=kinds, threshold=threshold, for_labelling=for_labelling)
        written = in_threads(writer.write, predict_survey(model, survey, stored_boxes or {}))
        images = list(track(written, "Predicting", total=None if survey.videos else len(survey.photos)))
        findings = tuple(sorted(survey.findings, key=astuple))
        if not images:
            first = next(finding for finding in findings if finding.fault == "undecodable")
            raise CamoflowError(f"None of the images could be read. '{first.file}': {first.detail}.")

        write_whole(folder / "detections.json", as_coco(images, classes=tuple(enumerate(kinds, start=1))))
        write_whole(folder / "detections.csv", as_spreadsheet(images, kinds))
        if writer.locations:
            write_whole(folder / "detections.geojson", as_geojson(images, writer.locations, kinds))
        if for_labelling:
            for_labelling.finish()
        for name, data in extra_files.items():
            write_whole(folder / name, data)
    frames = [image for image in images if video_and_time(without_suffix(image.file_name))]
    return Predicted(
        out=out,
        images=len(images),
        objects=sum(map(object_count, images)),
        findings=findings,
        by_class=counts_by_kind(images, kinds),
        frames=len(frames),
        sightings=sum(map(object_count, frames)),
    )


@dataclass(frozen=True, kw_only=True)
class _PhotoWriter:
    """Writes the files that each photo has to itself."""

    folder: Path
    kinds: Sequence[str]
    threshold: Threshold | None
    for_labelling: LabellingFolder | None
    locations: dict[str, Location] = field(default_factory=dict)  # of the photos so far, by file name

    def write(self, result: tuple[DecodedPhoto, Prediction]) -> CocoImage:
        decoded, prediction = result
        photo = decoded.photo
        boxes = kept_at(prediction.boxes, self.threshold)
        if location := photo.location or location_of(decoded.data):
            self.locations[photo.file_name] = location
        if prediction.map is not None:
            write_whole(self.folder / "masks" / f"{photo.name}.png", encode_png(prediction.map))
        picture = overlay(decoded.pixels, prediction.map, boxes, self.kinds)
        write_whole(self.folder / "overlays" / f"{photo.name}.jpg", encode_jpeg(picture))
        if self.for_labelling:
            self.for_labelling.add(photo.sample_name, decoded.data, boxes)
        height, width = decoded.pixels.shape[:2]
        return CocoImage(photo.file_name, width, height, boxes)
