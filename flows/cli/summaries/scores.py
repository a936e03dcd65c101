"""Summaries of scores."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from camoflow.components.reports.answers import answer, dataset_answer
from camoflow.components.reports.metric_names import heading, in_reading_order
from camoflow.flows.cli.output import grid, paragraph, say, show_findings

if TYPE_CHECKING:
    from camoflow.components.reports.tables import Table
    from camoflow.components.scoring.evaluation import DatasetScores
    from camoflow.components.scoring.scored import Scored
    from camoflow.components.scoring.thresholds import ThresholdRow
    from camoflow.flows.steps.evaluate import Evaluation

_NAME_COLUMNS = 2  # a study's tables start with two columns that say whose figures a row holds
_FIGURES_ACROSS = 4  # as many as fit a terminal of 80 characters
_MAIN_METRICS = ("images", "objects", "ap50", "ap", "recall", "corloc_all", "s_measure", "weighted_f", "mean_e", "mae")
_THRESHOLDS_NOTE = (
    "Count error is counted minus labelled objects in an average photo. If you choose --threshold by this, "
    "take your final scores from other photos."
)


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
    for label, scores in evaluation.datasets.items():
        if len(scores.by_class) > 1:
            _show_parts(f"{label}, by kind", scores.by_class)
    if any(len(scores.by_class) > 1 for scores in evaluation.datasets.values()):
        say("The first table is the mean over the kinds.")
    _show_thresholds(evaluation.datasets)
    say("", f"Each image's scores from {evaluation.model}, and the worst cases, after `camoflow up`: {evaluation.link}")


def show_scored(scored: "Scored") -> None:
    say(paragraph(answer(scored.metrics, list(scored.per_image.values()), by_class=scored.by_class)))
    show_findings(scored.findings)
    say("")
    show_metrics({"all sets together" if scored.by_set else "score": {"images": scored.images, **scored.metrics}})
    for title, parts in (("Test set", scored.by_set), ("Class", scored.by_class)):
        if parts:
            _show_parts(title, parts)
    if len(scored.by_class) > 1:
        say(f"The first table is the mean over these {len(scored.by_class)} classes.")
    if "s_measure" in scored.metrics:
        say("As the benchmark demands, each map was stretched to the full range first.")


def _show_parts(title: str, parts: Mapping[str, Mapping[str, float]]) -> None:
    """A row with the main metrics of each test set, or of each kind."""
    keys = [key for key in _MAIN_METRICS if any(key in metrics for metrics in parts.values())]
    rows = [[name, *map(metrics.get, keys)] for name, metrics in parts.items()]
    say("", grid([title, *map(heading, keys)], rows))


def _show_thresholds(datasets: Mapping[str, "DatasetScores"]) -> None:
    for label, scores in datasets.items():
        for kind, table in scores.by_threshold.items():
            say("", f"{label}, {kind} by threshold:" if scores.by_class else f"{label} by threshold:")
            rows = [_threshold_cells(row) for row in table if _is_worth_a_line(row)]
            say(grid(["threshold", "precision ↑", "recall ↑", "count error", ""], rows))
    if any(scores.by_threshold for scores in datasets.values()):
        say(paragraph(_THRESHOLDS_NOTE))


def _is_worth_a_line(row: "ThresholdRow") -> bool:
    """`--json` and MLflow have the finer steps, and those that keep no box."""
    is_tenth = row.threshold == round(row.threshold, 1)
    return row.is_models_own or row.is_chosen or (is_tenth and row.precision is not None)


def _threshold_cells(row: "ThresholdRow") -> list[object]:
    marks = [mark for mark, applies in (("the model's own", row.is_models_own), ("yours", row.is_chosen)) if applies]
    return [f"{row.threshold:.3f}", row.precision, row.recall, f"{row.signed_count_error:+.2f}", " and ".join(marks)]
