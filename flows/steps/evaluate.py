"""`evaluate`."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from camoflow.components.datasets.label_names import Labels, as_labels
from camoflow.components.datasets.leaks import NO_RECORD
from camoflow.components.errors import CamoflowError
from camoflow.components.reports.worst_cases import draw_case
from camoflow.components.scoring.evaluation import DatasetScores
from camoflow.components.scoring.thresholds import Threshold
from camoflow.components.support.hashing import digest
from camoflow.components.support.source_code import code_fingerprint
from camoflow.flows.inputs.data import Data, Sources, open_all, with_distinct_labels
from camoflow.flows.inputs.predictor import Predictor, open_model
from camoflow.flows.judging.evaluation_log import has_final_results, log_scores, results_of, save_results, show_on_model
from camoflow.flows.judging.scores import score_dataset, truth_for
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace, reads_store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    model: str
    run_id: str
    reused: bool
    datasets: dict[str, DatasetScores]
    link: str  # to its run in MLflow
    label: str | None = None  # of the boxes that a detector was scored against


@reads_store
def evaluate(
    workspace: Workspace,
    /,
    model: str,
    data: Sources = (),
    salient: Sources | None = None,
    label: Labels = None,
    device: str = "auto",
    backbone: str | None = None,
    threshold: Threshold | None = None,
    **settings: Any,
) -> Evaluation:
    """Score a model, and log the result to MLflow.

    Args:
        model: A name, name@alias or name@version; or a method that needs no training.
        data: Labelled datasets or folders. One with a test split is scored on that split alone.
        salient: Photos of obvious objects, with masks. Nothing should be found there.
        label: The class of boxes that a detector is scored against, by default its own. A list chooses among the
            kinds of a detector that has several.
        device: "auto", "cpu", "cuda" or "cuda:1".
        backbone: Another place to find the pretrained weights that the model was trained on.
        threshold: The lowest score of a box that counts, in place of the detector's own; or a dict of those by kind.
        settings: For a method that needs no training.

    Returns:
        The scores on each dataset, by its label. They leave out the images that the model has seen.
    """
    predictor = open_model(workspace, model, device, backbone, **settings).with_threshold(threshold)
    ordinary = open_all(workspace, data)
    opened = with_distinct_labels([*ordinary, *open_all(workspace, salient or ())])
    if not opened:
        raise CamoflowError("There is nothing to score. Give at least one dataset with --data.")
    for test in opened:
        if test.dataset.kind != predictor.task:
            raise CamoflowError(f"{model} is scored against {predictor.task}, and '{test.label}' has none.")
    truths = {test.label: truth_for(predictor, test.dataset.for_testing(), label) for test in opened}
    tests = [replace(test, dataset=truths[test.label].dataset) for test in opened]
    salient_labels = [test.label for test in tests[len(ordinary) :]]

    choices = _choices(predictor, label)
    key = _key(predictor, tests, salient_labels, choices)
    tracker = Tracker(workspace)
    run = earlier_run = tracker.finished(predictor.task, key, is_sound=has_final_results)
    if run is None:
        title = predictor.registered.title if predictor.registered else predictor.name
        with tracker.run(predictor.task, "evaluate", title, key, _parameters(predictor) | choices) as run:
            results = {}
            for test in tests:
                is_salient = test.label in salient_labels
                scores = results[test.label] = score_dataset(workspace, predictor, truths[test.label], is_salient)
                _warn_of_images_left_out(test.label, scores)
                log_scores(run, predictor, test, scores, is_salient)
            save_results(run, predictor, results)
    if not choices:  # a version's page describes the model as it is served
        show_on_model(run, predictor, [test.label for test in tests])
    box_labels = {name for test in tests for name in test.dataset.labels} or set(as_labels(label))
    return Evaluation(
        model=predictor.reference,
        run_id=run.id,
        reused=earlier_run is not None,
        datasets=results_of(run),
        link=tracker.link(run.id),
        label=box_labels.pop() if len(box_labels) == 1 else None,
    )


def _choices(predictor: Predictor, label: Labels) -> dict[str, object]:
    """Where the user departs from the detector's own threshold and kinds."""
    choices: dict[str, object] = {}
    if predictor.chosen_threshold is not None:
        choices["chosen_threshold"] = predictor.chosen_threshold
    chosen_kinds = as_labels(label)
    if chosen_kinds and set(chosen_kinds) < set(predictor.kinds):
        choices["chosen_kinds"] = ", ".join(chosen_kinds)
    return choices


def _key(predictor: Predictor, tests: list[Data], salient_labels: list[str], choices: dict[str, object]) -> str:
    inputs = [(test.label, test.entry.version, test.dataset.labels) for test in tests]
    code = code_fingerprint(DatasetScores, draw_case)
    return digest("evaluate", code, predictor.key, predictor.name, inputs, salient_labels, choices)


def _parameters(predictor: Predictor) -> dict[str, object]:
    """With its model's settings on it, an evaluation can be compared with another in one table."""
    parameters = {**predictor.parameters, "model": predictor.reference}
    if predictor.task == "masks":
        parameters["maps_stretched"] = "for the benchmark metrics, and not for those that end in _flagged"
    return parameters


def _warn_of_images_left_out(label: str, scores: DatasetScores) -> None:
    if scores.unchecked:
        name, reason = next(iter(scores.unchecked.items()))
        remedy = (
            "Its maker can export it with --thumbprints" if reason == NO_RECORD else "Ingest the training photos again"
        )
        log.warning(
            f"{len(scores.unchecked)} images of '{label}' could not be checked for leaks, and count only in "
            f"`all_images`. For {name}, {reason}. {remedy} to have them checked."
        )
    elif not scores.images:
        log.warning("The model has seen all of '%s': %s.", label, next(iter(scores.leaked.values())))
