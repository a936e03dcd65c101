"""What an evaluation leaves in its MLflow run."""

import re
from collections.abc import Iterable

from pydantic import TypeAdapter, ValidationError

from camoflow.components.errors import DamagedFile
from camoflow.components.imaging.images import encode_jpeg
from camoflow.components.reports.answers import dataset_answer
from camoflow.components.reports.tables import markdown_text
from camoflow.components.reports.worst_cases import SHOWN, cases_with_errors, draw_case, key_to, sheet_of_cases
from camoflow.components.scoring.evaluation import DatasetScores
from camoflow.components.support.files import as_csv
from camoflow.flows.inputs.data import Data
from camoflow.flows.inputs.predictor import Predictor
from camoflow.infra.tracking.cards import headline_metrics, note_evaluation
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Run, Tracker

_CASE_QUALITY = 80  # a report holds dozens of these
_RESULTS = "evaluation.json"
_SCORES = TypeAdapter(dict[str, DatasetScores])


def log_scores(run: Run, predictor: Predictor, test: Data, scores: DatasetScores, salient: bool) -> None:
    """One test set's metrics, tables of each image's and each threshold's, and pictures of the worst cases."""
    label = _as_metric_name(test.label)
    run.log_dataset(test.entry, "salient" if salient else "test")
    headline = headline_metrics(label, scores.metrics)
    run.log_metrics(headline)
    Tracker(predictor.workspace).show_as_columns(predictor.task, headline)
    metrics = {**scores.metrics, "images": scores.images, "leaked": len(scores.leaked)}
    if scores.leaked or scores.unchecked:
        metrics |= {f"all_images/{name}": value for name, value in scores.all_images.metrics.items()}
    for kind, own in scores.by_class.items():
        metrics |= {f"by_class/{_as_metric_name(kind)}/{name}": value for name, value in own.items()}
    run.log_metrics({f"{label}/{name}": value for name, value in metrics.items()})
    rows = [{"sample": name, **row, "leaked": scores.leaked.get(name)} for name, row in scores.per_image.items()]
    run.log_file(f"scores/{label}.csv", as_csv(rows).encode())
    by_threshold = [{"kind": kind, **vars(row)} for kind, table in scores.by_threshold.items() for row in table]
    if by_threshold:
        run.log_file(f"thresholds/{label}.csv", as_csv(by_threshold).encode())
    _log_worst_cases(run, predictor, test, scores, salient)


def save_results(run: Run, predictor: Predictor, scores: dict[str, DatasetScores]) -> None:
    noun = None if predictor.kinds else predictor.parameters.get("label")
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


def worst_case_picture(run: Run, label: str, rank: int) -> bytes:
    """The JPEG of one of a test set's worst cases. The very worst has rank 1."""
    return run.read_file(_case_file(label, rank))


def _log_worst_cases(run: Run, predictor: Predictor, test: Data, scores: DatasetScores, salient: bool) -> None:
    """A sheet with a key to look at in MLflow, and each picture alone for reports. With no errors there are none."""
    cases = cases_with_errors(scores)[:SHOWN]
    if not cases:
        return
    by_name = {sample.name: sample for sample in test.dataset.samples}
    samples = [by_name[case.name] for case in cases]
    pictures = [
        draw_case(sample, prediction, predictor.workspace.store.blobs, salient, kinds=list(scores.all_images.by_class))
        for sample, prediction in zip(samples, predictor.on_samples(samples), strict=True)
    ]
    sheet = sheet_of_cases(cases, pictures, key_to(scores))
    run.log_picture(f"pictures/{_as_metric_name(test.label)}_worst.jpg", sheet)
    for rank, picture in enumerate(pictures, start=1):
        run.log_file(_case_file(test.label, rank), encode_jpeg(picture, _CASE_QUALITY))


def _case_file(label: str, rank: int) -> str:
    return f"report_parts/{_as_metric_name(label)}_{rank}.jpg"


def _as_metric_name(label: str) -> str:
    """MLflow restricts the characters in a metric's name."""
    return re.sub(r"[^\w.-]+", "_", label).strip(".") or "_"
