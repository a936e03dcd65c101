"""Anyone's COCO boxes against labelled images."""

import json
from collections.abc import Sequence
from pathlib import Path

from camoflow.components.datasets.formats.coco import MAX_COCO_BYTES, CocoImage, parse_coco
from camoflow.components.datasets.formats.labels import BadLabel, read_label_file
from camoflow.components.datasets.ingest.box_layout import ImageIndex
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.ingest.layout import Entry
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError, DamagedFile, unknown
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import score_boxes, summarise_boxes
from camoflow.components.scoring.evaluation import mean_by_name
from camoflow.components.scoring.map_files import Scored
from camoflow.components.support.hashing import content_hash


class _Unkept:
    """Scoring needs the images' sizes, and never their pixels again."""

    def add(self, data: bytes) -> str:
        return content_hash(data)

    def read(self, blob: str) -> bytes:
        raise DamagedFile("Scoring keeps no files.")


def score_coco(predictions: Path, truth: Path, label: str | None) -> Scored:
    """With several classes on both sides and no `label`, each metric is the mean over classes, as in COCO."""
    labelled, findings = _truth(truth)
    predicted = _coco_file(predictions, truth)
    index = ImageIndex([Entry(image.file_name, image.file_name, None) for image in labelled])
    found: dict[str, tuple[Box, ...]] = {}
    for image in predicted:
        matching = index.named(image.file_name)
        if len(matching) > 1 or (matching and matching[0].name in found):
            raise CamoflowError(f"Several images go by the name of '{image.file_name}'. Score one folder at a time.")
        if matching:
            found[matching[0].name] = image.boxes
        else:
            findings.append(Finding(image.file_name, "set_aside", "no_truth", "no labelled image has this name"))
    if not found:
        raise CamoflowError(f"No image in '{predictions}' has the name of one in '{truth}'.")
    absent = (image.file_name for image in labelled if image.file_name not in found)
    findings += [Finding(name, "marked", "no_prediction", "scored as if nothing was found") for name in absent]

    by_class = []
    for true_label, predicted_label in _classes(labelled, predicted, label).items():
        by_class.append([
            score_boxes(_of(found.get(image.file_name, ()), predicted_label), _of(image.boxes, true_label))
            for image in labelled
        ])  # fmt: skip
    rows = {
        image.file_name: {name: sum(score.metrics[name] for score in scores) for name in scores[0].metrics}
        for image, scores in zip(labelled, zip(*by_class, strict=True), strict=True)
    }
    return Scored(len(labelled), mean_by_name([summarise_boxes(scores) for scores in by_class]), tuple(findings), rows)


def _classes(labelled: Sequence[CocoImage], predicted: Sequence[CocoImage], label: str | None) -> dict[str, str]:
    """Each true label to score, with the predicted label that answers it."""
    true, said = (sorted({box.label for image in images for box in image.boxes}) for images in (labelled, predicted))
    if label is not None and true and label not in true:
        raise unknown("label", label, true)
    if len(said) > 1 and set(said) & set(true):
        return {name: name for name in ([label] if label else true)}
    if len(said) > 1:
        raise CamoflowError(
            f"The predictions' labels ({', '.join(said)}) are none of the true ones ({', '.join(true)})."
        )
    answer = next(iter(said), "")
    if label is None and answer not in true and len(true) > 1:
        raise CamoflowError(f"The truth has several labels: {', '.join(true)}. Choose one with --label.")
    # A detector with one class of its own naming answers whichever class is asked for.
    wanted = label or (answer if answer in true or not true else true[0])
    return {wanted: wanted if answer in true else answer}


def _of(boxes: Sequence[Box], label: str) -> list[Box]:
    return [box for box in boxes if box.label == label]


def _truth(path: Path) -> tuple[list[CocoImage], list[Finding]]:
    if path.is_file():
        return _coco_file(path), []
    built = read_folder(path, _Unkept())
    if built.dataset.kind != "boxes":
        raise CamoflowError(f"'{path}' holds no box labels to score against.")
    images = [CocoImage(s.name + s.suffix, s.width, s.height, s.boxes) for s in built.dataset.samples]
    return images, [finding for finding in built.findings if finding.kind == "set_aside"]


def _coco_file(file: Path, ids_from: Path | None = None) -> list[CocoImage]:
    try:
        data = read_label_file(file, MAX_COCO_BYTES)
        images = parse_coco(data)
        if images is None and ids_from and ids_from.is_file() and isinstance(results := json.loads(data), list):
            # COCO's results format is a bare list, whose ids are those of the truth.
            images = parse_coco(json.dumps(json.loads(ids_from.read_bytes()) | {"annotations": results}).encode())
        if images is None:
            raise BadLabel("expected `images` and `annotations`; a bare list of results needs a COCO file as the truth")
        for image in images:
            if image.fault:
                raise BadLabel(f"{image.file_name}: {image.fault}")
    except BadLabel as error:
        raise CamoflowError(f"'{file}' cannot be scored: {error}.") from error
    return images
