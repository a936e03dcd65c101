"""`browse`."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from time import sleep
from urllib.parse import quote

from camoflow.components.datasets.label_names import Labels, as_labels
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.scoring.evaluation import SavedPrediction
from camoflow.components.support.hashing import digest
from camoflow.components.support.source_code import code_fingerprint
from camoflow.flows.execution.signals import ALL_STOPS, interrupted_once
from camoflow.flows.inputs.data import open_data
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.predictor import Predictor, open_model
from camoflow.flows.judging.scores import Truth, score_dataset, truth_for
from camoflow.infra.services.lifecycle import running
from camoflow.infra.viewer.connection import app_service, connected
from camoflow.infra.viewer.fields import GENERATED, ORIGINAL
from camoflow.infra.viewer.samples import Result, Shown
from camoflow.infra.viewer.tags import exchange_reviews
from camoflow.infra.viewer.views import Row, build_view
from camoflow.infra.workspace import Workspace, uses_store

log = logging.getLogger(__name__)

# Of the boxes under a model's threshold, a photo shows the best few that come anywhere near it.
_MAX_UNDER_THRESHOLD = 20
_LOWEST_SHARE_OF_THRESHOLD = 0.25


@dataclass(frozen=True)
class Browsed:
    dataset: str  # its name in FiftyOne
    samples: int


def browse(
    workspace: Workspace,
    data: Source,
    models: Sequence[str] = (),
    label: Labels = None,
    serve: bool = True,
    device: str = "auto",
) -> Browsed:
    """Load a dataset into FiftyOne, or bring it up to date there. Tags, drawn boxes and saved views stay.

    Args:
        data: a stored dataset or a folder.
        models: those whose predictions are shown. Without any, the ones that were shown last stay.
        label: the class of the dataset's boxes that a detector is judged against, or several of its kinds.
        serve: run the App until Ctrl-C, and then store the reviews.
        device: where predictions that are not stored yet are made.

    Returns:
        The dataset's name in FiftyOne, and its number of samples.
    """
    opened = open_data(workspace, data)
    workspace.store.blobs.prefetch(opened.dataset.samples)
    opened_models = [open_model(workspace, model, device) for model in models]
    predictors = {predictor.reference: predictor for predictor in opened_models}
    model_keys = [(reference, predictor.key) for reference, predictor in predictors.items()]
    key = digest(code_fingerprint(build_view), opened.entry.version, model_keys, as_labels(label))

    with interrupted_once(ALL_STOPS if serve else ()), connected(workspace) as database_uri:
        name = build_view(
            workspace,
            stored_name=opened.entry.name,
            key=key,
            references=list(predictors),
            make_rows=lambda: _rows(workspace, opened.dataset, predictors, label),
        )
        if serve:
            try:
                serve_app(workspace, database_uri, name)
            finally:
                exchange_reviews(workspace)
    return Browsed(name, opened.entry.samples)


def serve_app(workspace: Workspace, database_uri: str, name: str) -> None:
    """Run the App until an interrupt."""
    with suppress(KeyboardInterrupt), running(workspace, app_service(database_uri)) as address:
        log.info("FiftyOne is at %s/datasets/%s (Ctrl-C stops it).", address, quote(name))
        try:
            while True:
                sleep(1)
        finally:
            log.info("Stopping FiftyOne and storing the reviews.")


@uses_store
def _rows(workspace: Workspace, dataset: Dataset, predictors: Mapping[str, Predictor], label: Labels) -> list[Row]:
    """A row for each sample and each rejected candidate. In generated data, its original stands beside it."""
    candidates = [*dataset.samples, *dataset.rejected]
    by_name = {sample.name: sample for sample in dataset.samples}
    originals = [_original_of(sample, by_name) for sample in candidates]

    # An original and its first variant share a name, so models' results go by identity.
    predicted = {sample.identity: replace(sample, name=sample.identity) for sample in (*originals, *dataset.samples)}
    results = {}
    for reference, predictor in predictors.items():
        results[reference] = _results(workspace, predictor, dataset.only(predicted.values()), label)

    def with_results(sample: Sample) -> Shown:
        return Shown(sample=sample, results={model: found[sample.identity] for model, found in results.items()})

    shown = [with_results(sample) for sample in dataset.samples]
    shown += [Shown(sample=sample, results={}, rejected=True) for sample in dataset.rejected]
    pairs = list(zip(originals, shown, strict=True))
    if all(original.identity == candidate.sample.identity for original, candidate in pairs):
        return [{ORIGINAL: candidate} for candidate in shown]
    return [{ORIGINAL: with_results(original), GENERATED: candidate} for original, candidate in pairs]


def _original_of(sample: Sample, by_name: Mapping[str, Sample]) -> Sample:
    if sample.edits:
        return replace(sample, name=str(sample.original), original=None, edits=(), note=None)
    # The authors' Diff-COD images are whole files, whose originals lie beside them.
    return replace(by_name.get(sample.original or "", sample), note=None)


def _results(workspace: Workspace, predictor: Predictor, dataset: Dataset, label: Labels) -> dict[str, Result]:
    """By the sample's name."""
    is_labelled = dataset.kind == predictor.task
    truth = truth_for(predictor, dataset, label) if is_labelled else Truth(dataset)
    scores = score_dataset(workspace, predictor, truth).per_image if is_labelled else {}
    leaks = predictor.leaks_in(dataset.samples).found
    predictions = without_faint_boxes(predictor.on_samples(dataset.samples))
    results = {}
    for sample, prediction in zip(truth.dataset.samples, predictions, strict=True):
        results[sample.name] = Result(
            prediction=prediction,
            scores=scores.get(sample.name, {}),
            leak=leaks.get(sample.name),
            truth=sample.boxes if is_labelled and dataset.kind == "boxes" else None,
            kinds=truth.kinds if is_labelled else predictor.kinds,
        )
    return results


def without_faint_boxes(predictions: Sequence[SavedPrediction]) -> list[SavedPrediction]:
    """A detector lists up to a thousand boxes a photo, which would bury those that matter."""
    kept_scores = [box.score or 0 for prediction in predictions for box in prediction.boxes if box.kept]
    lowest = _LOWEST_SHARE_OF_THRESHOLD * min(kept_scores, default=0)
    trimmed = []
    for prediction in predictions:
        kept = [box for box in prediction.boxes if box.kept]
        near = [box for box in prediction.boxes if not box.kept and (box.score or 0) >= lowest]
        near.sort(key=lambda box: box.score or 0, reverse=True)
        trimmed.append(replace(prediction, boxes=(*kept, *near[:_MAX_UNDER_THRESHOLD])))
    return trimmed
