"""Anyone's COCO boxes against labelled images."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from camoflow.components.datasets.formats.coco import CocoImage
from camoflow.components.datasets.ingest.image_index import ImageIndex
from camoflow.components.datasets.label_names import Labels, as_labels
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import (
    COCO_LIMIT,
    of_kind,
    ranking_limit,
    score_boxes,
    summarise_boxes,
    summarise_kinds,
)
from camoflow.components.scoring.box_sources import Truth, read_predictions, read_truth
from camoflow.components.scoring.scored import Scored, sets_by_folder

_Pair = tuple[Sequence[Box], Sequence[Box]]  # one image's predicted and true boxes


def score_coco(predictions: Path, truth: Path, label: Labels) -> Scored:
    """Score a file of predicted boxes.

    Args:
        predictions: A COCO file, or a list of COCO results.
        truth: A COCO file, or a folder with box labels.
        label: The class or classes to score, by default every true one. Each metric is their mean, as in COCO.
    """
    labelled = read_truth(truth)
    predicted = read_predictions(predictions, labelled)
    found, findings = _by_true_image(predicted, labelled.images)
    if not found:
        raise CamoflowError(f"No image in '{predictions}' has the name of one in '{truth}'.")
    chosen = as_labels(label)
    classes = _classes(labelled.images, predicted, chosen)
    kinds = list(classes)
    pairs = {
        image.file_name: (_renamed(found.get(image.file_name, ()), classes), image.boxes) for image in labelled.images
    }
    scores = {name: score_boxes(*pair, kinds=kinds) for name, pair in pairs.items()}

    metrics = summarise_boxes(list(scores.values()))
    findings += _class_findings(predictions.name, predicted, classes, is_chosen=bool(chosen))
    findings += _limit_findings(pairs, kinds)
    if any(len(own.scores) > COCO_LIMIT for score in scores.values() for own in score.by_kind.values()):
        as_in_coco = summarise_boxes([score_boxes(*pair, limit=COCO_LIMIT, kinds=kinds) for pair in pairs.values()])
        metrics |= {f"{name}_at_{COCO_LIMIT}": as_in_coco[name] for name in ("ap50", "ap")}
    by_set = {}
    for test_set, names in _sets(labelled).items():
        by_set[test_set] = {"images": len(names), **summarise_boxes([scores[name] for name in names])}
    return Scored(
        images=len(scores),
        metrics=metrics,
        findings=(*labelled.findings, *findings),
        per_image={name: score.metrics for name, score in scores.items()},
        by_class=summarise_kinds(list(scores.values())),
        by_set=by_set,
    )


def _by_true_image(
    predicted: Sequence[CocoImage], labelled: Sequence[CocoImage]
) -> tuple[dict[str, tuple[Box, ...]], list[Finding]]:
    index = ImageIndex(image.file_name for image in labelled)
    found: dict[str, tuple[Box, ...]] = {}
    findings = []
    for image in predicted:
        matching = index.named(image.file_name)
        if len(matching) > 1 or (matching and matching[0] in found):
            raise CamoflowError(f"Several images go by the name of '{image.file_name}'. Score one folder at a time.")
        if matching:
            found[matching[0]] = image.boxes
        else:
            findings.append(Finding(image.file_name, "set_aside", "no_truth", "no labelled image has this name"))
    for image in labelled:
        if image.file_name not in found:
            findings.append(Finding(image.file_name, "marked", "no_prediction", "scored as if nothing was found"))
    return found, findings


def _classes(labelled: Sequence[CocoImage], predicted: Sequence[CocoImage], chosen: Sequence[str]) -> dict[str, str]:
    """Each true label to score, with the predicted label that answers it."""
    true_labels, predicted_labels = _labels_in(labelled), _labels_in(predicted)
    for label in chosen:
        if true_labels and label not in true_labels:
            raise unknown("label", label, true_labels)
    wanted = chosen or true_labels or predicted_labels or ["object"]
    share_names = not set(predicted_labels).isdisjoint(true_labels)
    if share_names or not predicted_labels or not (true_labels or chosen):
        return {name: name for name in wanted}
    if len(predicted_labels) > 1:
        raise CamoflowError(
            f"The predictions' labels ({', '.join(predicted_labels)}) are none of the true ones "
            f"({', '.join(true_labels)})."
        )
    if len(wanted) > 1:
        raise CamoflowError(f"The truth has several labels: {', '.join(true_labels)}. Choose one with --label.")
    # A detector with one class of its own naming answers whichever class is asked for.
    return {wanted[0]: predicted_labels[0]}


def _labels_in(images: Sequence[CocoImage]) -> list[str]:
    return sorted({box.label for image in images for box in image.boxes})


def _renamed(predicted: Sequence[Box], classes: dict[str, str]) -> list[Box]:
    """The boxes that answer one of `classes`, under its true label."""
    true_label_of = {answer: true_label for true_label, answer in classes.items()}
    return [replace(box, label=true_label_of[box.label]) for box in predicted if box.label in true_label_of]


def _sets(truth: Truth) -> dict[str, list[str]]:
    """By folder, or else by declared split."""
    by_split = defaultdict(list)
    for name, split in truth.splits.items():
        by_split[split].append(name)
    return sets_by_folder([image.file_name for image in truth.images]) or (by_split if len(by_split) > 1 else {})


def _class_findings(
    file: str, predicted: Sequence[CocoImage], classes: dict[str, str], is_chosen: bool
) -> list[Finding]:
    predicted_labels = _labels_in(predicted)
    findings = []
    for true_label, answer in classes.items():
        if answer not in predicted_labels:
            detail = f"no box is a '{true_label}', so that class scores 0; --label scores one class alone"
            findings.append(Finding(file, "marked", "class_not_predicted", detail))
        elif answer != true_label:
            findings.append(Finding(file, "marked", "class_renamed", f"its '{answer}' was scored as '{true_label}'"))
    unscored = [name for name in predicted_labels if name not in classes.values()]
    if unscored and not is_chosen:
        detail = f"the truth has no object of these classes, so their boxes were not scored: {', '.join(unscored)}"
        findings.append(Finding(file, "marked", "class_not_in_truth", detail))
    return findings


def _limit_findings(pairs: Mapping[str, _Pair], labels: Sequence[str]) -> list[Finding]:
    findings = []
    for label in labels:
        for name, pair in pairs.items():
            predicted, truth = (of_kind(boxes, label) for boxes in pair)
            if len(predicted) <= COCO_LIMIT:
                continue
            counted = min(len(predicted), ranking_limit(truth))
            detail = f"{counted} of its {len(predicted)} '{label}' boxes count towards AP"
            if counted > COCO_LIMIT:
                detail += f"; pycocotools has a cap of {COCO_LIMIT}, and gives ap50_at_{COCO_LIMIT}"
            findings.append(Finding(name, "marked", "many_boxes", detail))
    return findings
