"""A model's scores on a stored dataset."""

from camoflow.components.datasets.sample import Dataset
from camoflow.components.pseudo.request import choose_label
from camoflow.components.scoring.evaluation import DatasetScores, score_detections, score_maps
from camoflow.flows.inputs.predictor import Predictor
from camoflow.infra.workspace import Workspace


def truth_for(predictor: Predictor, dataset: Dataset, label: str | None) -> Dataset:
    """`dataset` with only the boxes that a detector is scored against: those of `label`, by default its own."""
    if dataset.kind != "boxes":
        return dataset
    own_label = str(predictor.parameters.get("label"))
    return dataset.with_label(choose_label(dataset, label, own_label))


def score_dataset(workspace: Workspace, predictor: Predictor, dataset: Dataset, salient: bool = False) -> DatasetScores:
    """With `salient`, the dataset's masks show what should not be found."""
    samples = dataset.samples
    predictions, leaks = predictor.on_samples(samples), predictor.leaks_in(samples)
    if dataset.kind == "boxes":
        return score_detections(samples, predictions, leaks)
    return score_maps(samples, predictions, workspace.store.blobs, leaks, salient)
