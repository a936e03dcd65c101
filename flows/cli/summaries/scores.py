"""Summaries of scores."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from camoflow.flows.cli.output import grid, say, show_findings

if TYPE_CHECKING:
    from camoflow.components.reports.tables import Table
    from camoflow.components.scoring.map_files import Scored
    from camoflow.flows.steps.evaluate import Evaluation


def show_table(table: "Table") -> None:
    say("", table.title, grid(table.columns, table.rows), table.note)


def show_metrics(columns: Mapping[str, Mapping[str, float]]) -> None:
    names = dict.fromkeys(name for metrics in columns.values() for name in metrics)
    say(grid(["", *columns], [[name, *(metrics.get(name) for metrics in columns.values())] for name in names]))


def show_evaluation(evaluation: "Evaluation") -> None:
    columns = {}
    for label, scores in evaluation.datasets.items():
        columns[label] = {"images": scores.images, **scores.metrics}
        if scores.leaked or scores.unchecked:
            columns[f"{label} with {'leaks' if scores.leaked else 'unchecked images'}"] = {
                "images": scores.all_images.images,
                **scores.all_images.metrics,
            }
    show_metrics(columns)
    say(f"Scores for each image of {evaluation.model}, and its worst cases, are in MLflow run {evaluation.run_id}.")


def show_scored(scored: "Scored") -> None:
    show_findings(scored.findings)
    show_metrics({"score": {"images": scored.images, **scored.metrics}})
    if "s_measure" in scored.metrics:
        say("As the benchmark demands, each map was stretched to the full range first.")
