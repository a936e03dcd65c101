"""`evaluate`."""

import logging
import re
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from camoflow.components.datasets.illustration import illustrate
from camoflow.components.datasets.leaks import find_leaks
from camoflow.components.datasets.sample import Dataset
from camoflow.components.errors import CamoflowError, DamagedFile
from camoflow.components.imaging.drawing import contact_sheet
from camoflow.components.imaging.images import Pixels
from camoflow.components.pseudo.request import choose_label
from camoflow.components.scoring.evaluation import DatasetScores, score_detections, score_maps, worst_cases
from camoflow.components.support.files import as_csv
from camoflow.components.support.hashing import digest
from camoflow.components.support.source_code import code_fingerprint
from camoflow.flows.inputs.data import Data, Sources, open_all, with_distinct_labels
from camoflow.flows.inputs.predictor import Predictor, open_model
from camoflow.infra.tracking.runs import Run, Tracker
from camoflow.infra.workspace import Workspace, reads_store

log = logging.getLogger(__name__)

_RESULTS = "evaluation.json"
_SCORES = TypeAdapter(dict[str, DatasetScores])


@dataclass(frozen=True)
class Evaluation:
    model: str
    run_id: str
    reused: bool
    datasets: dict[str, DatasetScores]


@reads_store
def evaluate(
    workspace: Workspace,
    /,
    model: str,
    data: Sources = (),
    salient: Sources | None = None,
    label: str | None = None,
    device: str = "auto",
    backbone: str | None = None,
    **settings: Any,
) -> Evaluation:
    """Score a model and log the result to MLflow. A dataset with a test split is scored on that split alone.

    On `salient` photos nothing should be found, and `salient_flagged` says how much was. A detector is scored against
    the boxes of `label`, by default its own. `settings` are for a method that needs no training.
    """
    predictor = open_model(workspace, model, device, backbone, **settings)
    ordinary = open_all(workspace, data)
    opened = with_distinct_labels([*ordinary, *open_all(workspace, salient or ())])
    if not opened:
        raise CamoflowError("There is nothing to score. Give at least one dataset with --data.")
    for test in opened:
        if test.dataset.kind != predictor.task:
            raise CamoflowError(f"{model} is scored against {predictor.task}, and '{test.label}' has none.")
    tests = [replace(test, dataset=truth_for(predictor, test.dataset.for_testing(), label)) for test in opened]
    inputs = [(test.label, test.entry.version, test.dataset.labels) for test in tests]
    code = code_fingerprint(score_maps, find_leaks, illustrate)
    key = digest("evaluate", code, predictor.key, predictor.name, inputs, len(ordinary))
    tracker = Tracker(workspace)
    run = earlier = tracker.finished(predictor.task, key, is_sound=_has_final_scores)
    if run is None:
        # With its model's settings on it, an evaluation can be compared with another in one table.
        parameters = {**predictor.parameters, "model": predictor.reference}
        if predictor.task == "masks":
            parameters["maps_stretched"] = "for the benchmark metrics, and not for those that end in _flagged"
        with tracker.run(predictor.task, "evaluate", predictor.name, key, parameters) as run:
            scores = {
                test.label: _score_and_log(workspace, predictor, test, position >= len(ordinary), run)
                for position, test in enumerate(tests)
            }
            run.log_file(_RESULTS, _SCORES.dump_json(scores))
    return Evaluation(predictor.reference, run.id, earlier is not None, _SCORES.validate_json(run.read_file(_RESULTS)))


def truth_for(predictor: Predictor, dataset: Dataset, label: str | None) -> Dataset:
    if dataset.kind != "boxes":
        return dataset
    return dataset.with_label(choose_label(dataset, label, str(predictor.parameters.get("label"))))


def score_dataset(workspace: Workspace, predictor: Predictor, dataset: Dataset, salient: bool = False) -> DatasetScores:
    blobs, samples = workspace.store.blobs, dataset.samples
    predicted, leaks = predictor.on_samples(samples), predictor.leaks_in(samples)
    if dataset.kind == "boxes":
        return score_detections(samples, predicted, leaks)
    return score_maps(samples, predicted, blobs, leaks, salient)


def worst_cases_file(label: str) -> str:
    return f"pictures/{_safe(label)}_worst.jpg"


def _has_final_scores(run: Run) -> bool:
    """Scores that left images unchecked are not final, as the files to check them may be back."""
    try:
        scores = _SCORES.validate_json(run.read_file(_RESULTS))
    except (DamagedFile, ValidationError):
        return False
    return not any(dataset.unchecked for dataset in scores.values())


def _score_and_log(workspace: Workspace, predictor: Predictor, test: Data, salient: bool, run: Run) -> DatasetScores:
    scores = score_dataset(workspace, predictor, test.dataset, salient)
    if scores.unchecked:
        name, reason = next(iter(scores.unchecked.items()))
        log.warning(
            "%d images of '%s' could not be checked for leaks, and count only in `all_images`. For %s, %s. "
            "Ingest the training photos again to have them checked.",
            len(scores.unchecked),
            test.label,
            name,
            reason,
        )
    elif not scores.images:
        log.warning("The model has seen all of '%s': %s.", test.label, next(iter(scores.leaked.values())))
    label = _safe(test.label)
    run.log_dataset(test.entry, "salient" if salient else "test")
    run.log_metrics({f"{label}/{name}": value for name, value in scores.metrics.items()})
    run.log_metrics({f"{label}/images": scores.images, f"{label}/leaked": len(scores.leaked)})
    if scores.leaked or scores.unchecked:
        run.log_metrics({f"{label}/all_images/{name}": value for name, value in scores.all_images.metrics.items()})
    rows = [{"sample": name, **row, "leaked": scores.leaked.get(name)} for name, row in scores.per_image.items()]
    run.log_file(f"scores/{label}.csv", as_csv(rows).encode())
    run.log_picture(worst_cases_file(test.label), _worst_cases_sheet(workspace, predictor, test.dataset, scores))
    return scores


def _worst_cases_sheet(workspace: Workspace, predictor: Predictor, dataset: Dataset, scores: DatasetScores) -> Pixels:
    blobs = workspace.store.blobs
    samples = {sample.name: sample for sample in dataset.samples}
    worst = [samples[name] for name in worst_cases(scores)[:6]]
    predicted = zip(worst, predictor.on_samples(worst), strict=True)
    pictures = [illustrate(sample, blobs, saved.load_map(blobs), saved.boxes) for sample, saved in predicted]
    columns, cell = (3, 512) if dataset.kind == "boxes" else (6, 256)
    return contact_sheet(pictures, columns, cell, [sample.stem for sample in worst])


def _safe(label: str) -> str:
    """MLflow restricts the characters in a metric's name."""
    return re.sub(r"[^\w.-]+", "_", label).strip(".") or "_"
