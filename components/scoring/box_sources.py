"""The files that boxes are scored from: a COCO file, a list of COCO results, or a labelled folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from camoflow.components.datasets.formats.coco import CocoImage, coco_id, coco_images
from camoflow.components.datasets.formats.label_files import load_json
from camoflow.components.datasets.formats.labels import MAX_DATASET_LABEL_BYTES, BadLabel, following, read_label_file
from camoflow.components.datasets.formats.signatures import format_of_json
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.names import stem_of
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError, DamagedFile
from camoflow.components.support.hashing import content_hash


@dataclass(frozen=True, kw_only=True)
class Truth:
    images: list[CocoImage]
    categories: Any = None  # COCO's list, if the truth numbers its classes as COCO results do
    splits: dict[str, str] = field(default_factory=dict)  # by the image's file name
    findings: list[Finding] = field(default_factory=list)


class _Unkept:
    """Scoring needs the images' sizes, and never their pixels again."""

    def add(self, data: bytes) -> str:
        return content_hash(data)

    def read(self, blob: str) -> bytes:
        raise DamagedFile("Scoring keeps no files.")


def read_truth(path: Path) -> Truth:
    """A COCO file, or a folder with box labels in any format."""
    if path.is_file():
        with _scoring(path):
            document = _load(path)
            return Truth(images=_sound_images(document), categories=document.get("categories") or [])
    built = read_folder(path, _Unkept())
    if built.dataset.kind != "boxes":
        raise CamoflowError(f"'{path}' holds no box labels to score against.")
    numbering = built.dataset.numbering
    images = []
    splits: dict[str, str] = {}
    for sample in built.dataset.samples:
        file_name = sample.name + sample.suffix
        image_id = numbering.images.get(sample.name)
        images.append(CocoImage(file_name, sample.width, sample.height, sample.boxes, id=image_id))
        splits[file_name] = sample.split or "no split"
    has_coco_ids = numbering.images and len(dict(numbering.classes)) == len(numbering.classes)
    return Truth(
        images=images,
        categories=[{"id": number, "name": name} for number, name in numbering.classes] if has_coco_ids else None,
        splits=splits,
        findings=[finding for finding in built.findings if finding.kind == "set_aside"],
    )


def read_predictions(file: Path, truth: Truth) -> list[CocoImage]:
    """A COCO file, or COCO's results: a bare list of boxes, whose ids are those of `truth`."""
    with _scoring(file):
        document = _load(file)
        if isinstance(document, list):
            with following("COCO"):
                document = _results_as_document(document, truth)
        return _sound_images(document)


@contextmanager
def _scoring(file: Path) -> Iterator[None]:
    try:
        yield
    except BadLabel as error:
        raise CamoflowError(f"'{file}' cannot be scored: {error}.") from error


def _load(file: Path) -> Any:
    return load_json(read_label_file(file, MAX_DATASET_LABEL_BYTES))


def _sound_images(document: Any) -> list[CocoImage]:
    format = format_of_json(document)
    if format != "coco":
        raise BadLabel(f"expected COCO's `images` and `annotations`, but found {format or 'other JSON'}")
    images = coco_images(document)
    for image in images:
        if image.fault:
            raise BadLabel(f"{image.file_name}: {image.fault}")
    return images


def _results_as_document(results: list[Any], truth: Truth) -> dict[str, Any]:
    """A row's `file_name` comes before its id, because Ultralytics makes up ids from the names."""
    if truth.categories is None:
        raise BadLabel("a bare list of results needs COCO labels as the truth, to say what its ids mean")
    by_id = {image.id: image for image in truth.images}
    ids_repeat = len(by_id) < len(truth.images)
    by_stem = {stem_of(image.file_name): image for image in truth.images}
    by_name = {image.file_name: image for image in truth.images}

    def file_name_of(row: dict[str, Any]) -> str:
        if row.get("file_name"):
            return str(row["file_name"])
        image_id = coco_id(row["image_id"])
        image = None if ids_repeat else by_id.get(image_id)
        if image is None and isinstance(image_id, str):
            image = by_stem.get(image_id)
        if image is None:
            raise BadLabel(f"a row has no file_name, and its image_id {image_id!s:.40} is not that of one true image")
        return image.file_name

    names = [file_name_of(row) for row in results]
    # Results list only boxes, so an image with no row is one in which nothing was found.
    named_stems = set(map(stem_of, names))
    without_rows = [name for name in by_name if stem_of(name) not in named_stems]
    images = []
    for name in dict.fromkeys(names + without_rows):
        true_image = by_name.get(name) or by_stem.get(stem_of(name))
        size = {"width": true_image.width, "height": true_image.height} if true_image else {}
        images.append({"id": name, "file_name": name, **size})
    annotations = [row | {"image_id": name} for row, name in zip(results, names, strict=True)]
    return {"images": images, "annotations": annotations, "categories": truth.categories}
