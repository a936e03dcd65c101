"""A model's scores on a stored dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from camoflow.components.datasets.label_names import Labels, as_labels
from camoflow.components.datasets.leaks import Leaks
from camoflow.components.datasets.sample import Dataset
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.metrics.boxes import of_kind
from camoflow.components.pseudo.request import choose_label
from camoflow.components.scoring.evaluation import DatasetScores, SavedPrediction, score_detections, score_maps
from camoflow.components.scoring.thresholds import ThresholdRow, threshold_of, threshold_table
from camoflow.flows.inputs.predictor import Predictor
from camoflow.infra.workspace import Workspace


@dataclass(frozen=True)
class Truth:
    """What a model is scored against."""

    dataset: Dataset
    kinds: tuple[str, ...] = ()  # those that are scored apart; none for a detector of one kind
    unscored_kinds: tuple[str, ...] = ()  # those that were asked for, but that the dataset has no label of


def truth_for(predictor: Predictor, dataset: Dataset, label: Labels) -> Truth:
    """`dataset` with only the boxes that a detector is scored against: those of `label`, by default its own."""
    if dataset.kind != "boxes":
        return Truth(dataset)
    labels = as_labels(label)
    if predictor.kinds:
        return _truth_by_kind(predictor, dataset, asked=labels or predictor.kinds)
    if len(labels) > 1:
        raise CamoflowError(
            f"{predictor.reference} finds one kind of object, and got the labels {', '.join(labels)}. Give one --label."
        )
    (own_label,) = predictor.labels
    return Truth(dataset.with_label(choose_label(dataset, labels[0] if labels else None, own_label)))


def score_dataset(workspace: Workspace, predictor: Predictor, truth: Truth, salient: bool = False) -> DatasetScores:
    """With `salient`, the dataset's masks show what should not be found."""
    samples = truth.dataset.samples
    predictions, leaks = predictor.on_samples(samples), predictor.leaks_in(samples)
    if truth.dataset.kind != "boxes":
        return score_maps(samples, predictions, workspace.store.blobs, leaks, salient)
    return replace(
        score_detections(samples, predictions, leaks, truth.kinds),
        by_threshold=_threshold_tables(predictor, truth, predictions, leaks),
        unscored_classes=truth.unscored_kinds,
    )


def _truth_by_kind(predictor: Predictor, dataset: Dataset, asked: Sequence[str]) -> Truth:
    """A kind that has no label is left out, because nobody may have looked for it."""
    for kind in asked:
        if kind not in predictor.kinds:
            raise unknown("kind", kind, predictor.kinds, searched=predictor.reference)
    labelled = dataset.labels or asked  # photos without any box are known to be empty
    kinds = tuple(kind for kind in asked if kind in labelled)
    if not kinds:
        raise CamoflowError(
            f"The data has no box of {', '.join(asked)} to score {predictor.reference} against; its labels are "
            f"{', '.join(labelled)}. Kinds are matched by name, so name them alike."
        )
    return Truth(dataset.with_label(*kinds), kinds, unscored_kinds=tuple(kind for kind in asked if kind not in kinds))


def _threshold_tables(
    predictor: Predictor, truth: Truth, predictions: Sequence[SavedPrediction], leaks: Leaks
) -> dict[str, list[ThresholdRow]]:
    """By the detector's name for each kind. Like the headline, they leave out what it has seen."""
    predicted, labelled = [], []
    for sample, prediction in zip(truth.dataset.samples, predictions, strict=True):
        if leaks.is_clean(sample.name):
            predicted.append(prediction.boxes)
            labelled.append(sample.boxes)
    if not predicted:
        return {}

    tables = {}
    for kind in truth.kinds or predictor.labels:
        tables[kind] = threshold_table(
            [of_kind(boxes, kind) for boxes in predicted] if truth.kinds else predicted,
            [of_kind(boxes, kind) for boxes in labelled] if truth.kinds else labelled,
            own=predictor.own_threshold,
            chosen=threshold_of(kind, predictor.chosen_threshold),
        )
    return tables
