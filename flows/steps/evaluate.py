"""`evaluate`."""

import logging
import re
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from camoflow.components.datasets.images import Pixels
from camoflow.components.datasets.leaks import find_leaks
from camoflow.components.errors import CamoflowError
from camoflow.components.evaluation import DatasetScores, score_maps, worst_cases
from camoflow.components.files import as_csv
from camoflow.components.hashing import digest
from camoflow.components.pictures import contact_sheet, illustrate
from camoflow.flows.steps.ingest import Data, Sources, open_all, with_distinct_labels
from camoflow.flows.steps.models import Predictor
from camoflow.infra.tracking import Run

log = logging.getLogger(__name__)

ALGORITHM_VERSION = 1
_RESULTS = "evaluation.json"
_SCORES = TypeAdapter(dict[str, DatasetScores])


@dataclass(frozen=True)
class Evaluation:
    model: str
    run_id: str
    reused: bool
    datasets: dict[str, DatasetScores]


def evaluate(
    model: str,
    data: Sources = (),
    salient: Sources | None = None,
    device: str = "auto",
    backbone: str | None = None,
) -> Evaluation:
    """Score a model and log the result to MLflow. A dataset with a test split is scored on that split alone.

    On `salient` photos nothing should be found, and `salient_flagged` says how much was.
    """
    predictor = Predictor(model, device, backbone)
    registered, tracker = predictor.registered, predictor.tracker
    ordinary = open_all(data)
    tests = with_distinct_labels([*ordinary, *open_all(salient or ())])
    if not tests:
        raise CamoflowError("There is nothing to score. Give at least one dataset with --data.")
    for test in tests:
        if test.dataset.kind != registered.task:
            raise CamoflowError(f"{model} is scored against {registered.task}, and '{test.label}' has none.")
    inputs = [(test.label, test.entry.version) for test in tests]
    key = digest("evaluate", ALGORITHM_VERSION, registered.run_id, registered.name, inputs, len(ordinary))
    run = earlier = tracker.finished(registered.task, key)
    if run is None:
        # With its model's settings on it, an evaluation can be compared with another in one table.
        parameters = {**tracker.client.get_run(registered.run_id).data.params, "model": registered.reference}
        with tracker.run(registered.task, "evaluate", f"{registered.name}: evaluate", key, parameters) as run:
            scores = {
                test.label: _score_and_log(predictor, test, position >= len(ordinary), run)
                for position, test in enumerate(tests)
            }
            run.log_file(_RESULTS, _SCORES.dump_json(scores))
    scores = _SCORES.validate_json(run.read_file(_RESULTS))
    return Evaluation(registered.reference, run.id, earlier is not None, scores)


def score_dataset(predictor: Predictor, test: Data, salient: bool = False) -> DatasetScores:
    blobs, samples = predictor.workspace.store.blobs, test.dataset.samples
    return score_maps(
        samples, predictor.on_samples(samples), blobs, find_leaks(samples, predictor.seen, blobs), salient
    )


def _score_and_log(predictor: Predictor, test: Data, salient: bool, run: Run) -> DatasetScores:
    test = replace(test, dataset=test.dataset.for_testing())
    scores = score_dataset(predictor, test, salient)
    if not scores.images:
        log.warning("The model has seen all of '%s': %s.", test.label, next(iter(scores.leaked.values())))
    label = re.sub(r"[^\w.-]+", "_", test.label).strip(".") or "_"
    run.log_dataset(test.entry, "salient" if salient else "test")
    run.log_metrics({f"{label}/{name}": value for name, value in scores.metrics.items()})
    run.log_metrics({f"{label}/images": scores.images, f"{label}/leaked": len(scores.leaked)})
    if scores.leaked:
        run.log_metrics({f"{label}/all_images/{name}": value for name, value in scores.all_images.metrics.items()})
    rows = [{"sample": name, **row, "leaked": scores.leaked.get(name)} for name, row in scores.per_image.items()]
    run.log_file(f"scores/{label}.csv", as_csv(rows).encode())
    run.log_picture(f"pictures/{label}_worst.jpg", worst_cases_sheet(predictor, test, scores))
    return scores


def worst_cases_sheet(predictor: Predictor, test: Data, scores: DatasetScores, count: int = 12) -> Pixels:
    blobs = predictor.workspace.store.blobs
    samples = {sample.name: sample for sample in test.dataset.samples}
    worst = [samples[name] for name in worst_cases(scores)[:count]]
    predicted = zip(worst, predictor.on_samples(worst), strict=True)
    pictures = [illustrate(sample, blobs, saved.load_map(blobs), saved.boxes) for sample, saved in predicted]
    return contact_sheet(pictures, min(count, 6), captions=[sample.stem for sample in worst])
