"""What an evaluation leaves in its MLflow run."""

import re
from collections.abc import Iterable

from pydantic import TypeAdapter, ValidationError

from camoflow.components.datasets.illustration import illustrate
from camoflow.components.datasets.sample import Dataset
from camoflow.components.errors import DamagedFile
from camoflow.components.imaging.drawing import contact_sheet
from camoflow.components.imaging.images import Pixels
from camoflow.components.reports.answers import dataset_answer
from camoflow.components.reports.tables import markdown_text
from camoflow.components.scoring.evaluation import DatasetScores, worst_cases
from camoflow.components.support.files import as_csv
from camoflow.flows.inputs.data import Data
from camoflow.flows.inputs.predictor import Predictor
from camoflow.infra.tracking.cards import headline_metrics, note_evaluation
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Run, Tracker

_WORST_SHOWN = 6
_RESULTS = "evaluation.json"
_SCORES = TypeAdapter(dict[str, DatasetScores])


def log_scores(run: Run, predictor: Predictor, test: Data, scores: DatasetScores, salient: bool) -> None:
    """One test set's metrics, a table of each image's, and a picture of the worst cases."""
    label = _as_metric_name(test.label)
    run.log_dataset(test.entry, "salient" if salient else "test")
    metrics = {**scores.metrics, "images": scores.images, "leaked": len(scores.leaked)}
    if scores.leaked or scores.unchecked:
        metrics |= {f"all_images/{name}": value for name, value in scores.all_images.metrics.items()}
    run.log_metrics({f"{label}/{name}": value for name, value in metrics.items()})
    run.log_metrics(headline_metrics(label, scores.metrics))
    rows = [{"sample": name, **row, "leaked": scores.leaked.get(name)} for name, row in scores.per_image.items()]
    run.log_file(f"scores/{label}.csv", as_csv(rows).encode())
    run.log_picture(worst_cases_file(test.label), _worst_cases_sheet(predictor, test.dataset, scores))


def save_results(run: Run, predictor: Predictor, scores: dict[str, DatasetScores]) -> None:
    noun = predictor.parameters.get("label")
    answers = [f"{label}: {dataset_answer(found, str(noun) if noun else None)}" for label, found in scores.items()]
    run.describe("\n".join(f"- {markdown_text(answer)}" for answer in answers))
    run.log_file(_RESULTS, _SCORES.dump_json(scores))


def show_on_model(run: Run, predictor: Predictor, labels: Iterable[str]) -> None:
    """So that a registered version's page leads to its scores on these test sets."""
    if predictor.registered:
        registry = Registry(Tracker(predictor.workspace))
        note_evaluation(registry, predictor.registered, run, [_as_metric_name(label) for label in labels])


def results_of(run: Run) -> dict[str, DatasetScores]:
    """By the test set's label."""
    return _SCORES.validate_json(run.read_file(_RESULTS))


def has_final_results(run: Run) -> bool:
    """Scores that left images unchecked are not final, as the files to check them may be back."""
    try:
        results = results_of(run)
    except (DamagedFile, ValidationError):
        return False
    return not any(scores.unchecked for scores in results.values())


def worst_cases_file(label: str) -> str:
    return f"pictures/{_as_metric_name(label)}_worst.jpg"


def _worst_cases_sheet(predictor: Predictor, dataset: Dataset, scores: DatasetScores) -> Pixels:
    blobs = predictor.workspace.store.blobs
    by_name = {sample.name: sample for sample in dataset.samples}
    worst = [by_name[name] for name in worst_cases(scores)[:_WORST_SHOWN]]
    pictures = [
        illustrate(sample, blobs, prediction.load_map(blobs), prediction.boxes)
        for sample, prediction in zip(worst, predictor.on_samples(worst), strict=True)
    ]
    columns, cell = (3, 512) if dataset.kind == "boxes" else (6, 256)
    return contact_sheet(pictures, columns, cell, [sample.stem for sample in worst])


def _as_metric_name(label: str) -> str:
    """MLflow restricts the characters in a metric's name."""
    return re.sub(r"[^\w.-]+", "_", label).strip(".") or "_"
