"""Anyone's COCO boxes against labelled images."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from camoflow.components.datasets.formats.coco import CocoImage
from camoflow.components.datasets.ingest.image_index import ImageIndex
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import COCO_LIMIT, BoxScore, ranking_limit, score_boxes, summarise_boxes
from camoflow.components.metrics.means import mean_by_name
from camoflow.components.scoring.box_sources import Truth, read_predictions, read_truth
from camoflow.components.scoring.evaluation import Metrics
from camoflow.components.scoring.scored import Scored, sets_by_folder

_Pair = tuple[list[Box], list[Box]]  # one image's predicted and true boxes of one class


def score_coco(predictions: Path, truth: Path, label: str | None) -> Scored:
    """Score a file of predicted boxes.

    Args:
        predictions: A COCO file, or a list of COCO results.
        truth: A COCO file, or a folder with box labels.
        label: The one class to score. By default every true class is, and each metric is their mean, as in COCO.
    """
    labelled = read_truth(truth)
    predicted = read_predictions(predictions, labelled)
    found, findings = _by_true_image(predicted, labelled.images)
    if not found:
        raise CamoflowError(f"No image in '{predictions}' has the name of one in '{truth}'.")
    classes = _classes(labelled.images, predicted, label)
    pairs: dict[str, dict[str, _Pair]] = {}  # by class, and then by image
    for true_label, predicted_label in classes.items():
        pairs[true_label] = {
            image.file_name: (_of(found.get(image.file_name, ()), predicted_label), _of(image.boxes, true_label))
            for image in labelled.images
        }
    scores = _score(pairs)
    names = [image.file_name for image in labelled.images]

    metrics = _mean_over_classes(scores, names)
    findings += _class_findings(predictions.name, predicted, classes, is_chosen=label is not None)
    findings += _limit_findings(pairs)
    if any(len(score.scores) > COCO_LIMIT for by_image in scores.values() for score in by_image.values()):
        as_in_coco = _mean_over_classes(_score(pairs, COCO_LIMIT), names)
        metrics |= {f"{name}_at_{COCO_LIMIT}": as_in_coco[name] for name in ("ap50", "ap")}
    return Scored(
        images=len(names),
        metrics=metrics,
        findings=(*labelled.findings, *findings),
        per_image={name: _sum([by_image[name] for by_image in scores.values()]) for name in names},
        by_class={name: _class_metrics(list(by_image.values())) for name, by_image in scores.items()},
        by_set={name: {"images": len(own), **_mean_over_classes(scores, own)} for name, own in _sets(labelled).items()},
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


def _classes(labelled: Sequence[CocoImage], predicted: Sequence[CocoImage], label: str | None) -> dict[str, str]:
    """Each true label to score, with the predicted label that answers it."""
    true_labels, predicted_labels = _labels_in(labelled), _labels_in(predicted)
    if label is not None and true_labels and label not in true_labels:
        raise unknown("label", label, true_labels)
    wanted = [label] if label else true_labels or predicted_labels or ["object"]
    share_names = not set(predicted_labels).isdisjoint(true_labels)
    if share_names or not predicted_labels or not (true_labels or label):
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


def _of(boxes: Sequence[Box], label: str) -> list[Box]:
    return [box for box in boxes if box.label == label]


def _score(pairs: dict[str, dict[str, _Pair]], limit: int | None = None) -> dict[str, dict[str, BoxScore]]:
    scores = {}
    for label, by_image in pairs.items():
        scores[label] = {name: score_boxes(predicted, truth, limit) for name, (predicted, truth) in by_image.items()}
    return scores


def _mean_over_classes(scores: dict[str, dict[str, BoxScore]], names: Sequence[str]) -> Metrics:
    return mean_by_name([summarise_boxes([by_image[name] for name in names]) for by_image in scores.values()])


def _class_metrics(scores: Sequence[BoxScore]) -> Metrics:
    return {"objects": sum(score.objects for score in scores), **summarise_boxes(scores)}


def _sum(scores: Sequence[BoxScore]) -> Metrics:
    return {name: sum(score.metrics[name] for score in scores) for name in scores[0].metrics}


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


def _limit_findings(pairs: dict[str, dict[str, _Pair]]) -> list[Finding]:
    findings = []
    for label, by_image in pairs.items():
        for name, (predicted, truth) in by_image.items():
            if len(predicted) <= COCO_LIMIT:
                continue
            counted = min(len(predicted), ranking_limit(truth))
            detail = f"{counted} of its {len(predicted)} '{label}' boxes count towards AP"
            if counted > COCO_LIMIT:
                detail += f"; pycocotools has a cap of {COCO_LIMIT}, and gives ap50_at_{COCO_LIMIT}"
            findings.append(Finding(name, "marked", "many_boxes", detail))
    return findings
