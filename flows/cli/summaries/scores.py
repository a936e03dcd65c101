"""Summaries of scores."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from camoflow.components.reports.answers import answer, dataset_answer
from camoflow.components.reports.metric_names import heading, in_reading_order
from camoflow.flows.cli.output import grid, paragraph, say, show_findings

if TYPE_CHECKING:
    from camoflow.components.reports.tables import Table
    from camoflow.components.scoring.scored import Scored
    from camoflow.flows.steps.evaluate import Evaluation

_NAME_COLUMNS = 2  # a study's tables start with two columns that say whose figures a row holds
_FIGURES_ACROSS = 4  # as many as fit a terminal of 80 characters
_MAIN_METRICS = ("images", "objects", "ap50", "ap", "recall", "s_measure", "weighted_f", "mean_e", "mae")


def show_table(table: "Table") -> None:
    """A study's table is wider than a terminal, so a short one is turned on its side and a long one cut into parts."""
    say("", table.title)
    if len(table.rows) < _FIGURES_ACROSS:
        first, *others = zip(table.columns, *table.rows, strict=True)
        say(grid(first, others))
    else:
        for start in range(_NAME_COLUMNS, len(table.columns), _FIGURES_ACROSS):
            shown = slice(start, start + _FIGURES_ACROSS)
            columns, *rows = [[*line[:_NAME_COLUMNS], *line[shown]] for line in (table.columns, *table.rows)]
            say(grid(columns, rows), "")
    say(paragraph(table.note))


def show_metrics(columns: Mapping[str, Mapping[str, float]], salient: bool = False) -> None:
    """A row for each metric, with its plain name. With `salient`, the figures are against what should not be found."""
    keys = in_reading_order(dict.fromkeys(key for metrics in columns.values() for key in metrics))
    rows = [[heading(key, salient=salient), *(metrics.get(key) for metrics in columns.values())] for key in keys]
    say(grid(["", *columns], rows))


def show_evaluation(evaluation: "Evaluation") -> None:
    for label, scores in evaluation.datasets.items():
        say(paragraph(f"{label}: {dataset_answer(scores, evaluation.label)}"))
    # On salient photos the arrows point the other way, so those get a table of their own.
    for salient in (False, True):
        columns = {}
        for label, scores in evaluation.datasets.items():
            if salient != ("salient_flagged" in scores.all_images.metrics):
                continue
            columns[label] = {"images": scores.images, **scores.metrics}
            if scores.leaked or scores.unchecked:
                title = f"{label} with {'leaks' if scores.leaked else 'unchecked images'}"
                columns[title] = {"images": scores.all_images.images, **scores.all_images.metrics}
        if columns:
            say("")
            show_metrics(columns, salient)
    say("", f"Each image's scores from {evaluation.model}, and the worst cases, after `camoflow up`: {evaluation.link}")


def show_scored(scored: "Scored", label: str | None = None) -> None:
    say(paragraph(answer(scored.metrics, list(scored.per_image.values()), label)))
    show_findings(scored.findings)
    say("")
    show_metrics({"all sets together" if scored.by_set else "score": {"images": scored.images, **scored.metrics}})
    for title, parts in (("Test set", scored.by_set), ("Class", scored.by_class)):
        if parts:
            keys = [key for key in _MAIN_METRICS if any(key in metrics for metrics in parts.values())]
            rows = [[name, *map(metrics.get, keys)] for name, metrics in parts.items()]
            say("", grid([title, *map(heading, keys)], rows))
    if len(scored.by_class) > 1:
        say(f"The first table is the mean over these {len(scored.by_class)} classes.")
    if "s_measure" in scored.metrics:
        say("As the benchmark demands, each map was stretched to the full range first.")
