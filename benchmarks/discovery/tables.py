"""The benchmark's results as Markdown."""

from collections.abc import Callable, Mapping, Sequence
from math import nan
from statistics import mean, stdev
from typing import Any

from benchmarks.discovery.requests import Request
from benchmarks.discovery.trial import ANSWERS
from benchmarks.tables import markdown_table

Result = Mapping[str, Any]
Results = Mapping[Request, Mapping[int, Result]]  # by request, and then by draw

_COLUMNS: dict[str, Callable[[Result], float]] = {
    "AP50": lambda result: result["scores"]["ap50"],
    "AP": lambda result: result["scores"]["ap"],
    "Recall": lambda result: result["scores"]["recall"],
    "Precision": lambda result: result["scores"]["corloc_all"],
    f"AP50 gained by {ANSWERS} answers": lambda result: (
        result["after_answers"].get("ap50", 0) - result["scores"].get("ap50", 0)
    ),
    "Count bias": lambda result: result["scores"]["count_bias"],
    "Count bias after answers": lambda result: result["after_answers"]["count_bias"],
}


def requests_table(requests: Sequence[Request], results: Results) -> str:
    """Means over the draws, with their standard deviations. Only a site's first run pays to encode its scenes."""
    rows = []
    finished = [request for request in requests if results[request]]
    for request in finished:
        draws = list(results[request].values())
        figures = [_with_spread([column(result) for result in draws]) for column in _COLUMNS.values()]
        minutes = max(_minutes(draws), default=nan)
        refit_seconds = max(result["refit_seconds"] for result in draws)
        rows.append([request.name, str(len(draws)), *figures, f"{minutes:.1f}", f"{refit_seconds:.0f}"])

    common_draws = sorted(set.intersection(*(set(results[request]) for request in requests)))
    if common_draws:
        means = [
            _with_spread([mean(column(results[request][draw]) for request in requests) for draw in common_draws])
            for column in _COLUMNS.values()
        ]
        rows.append(["Mean", str(len(common_draws)), *means, "", ""])
    return markdown_table(["Request", "Draws", *_COLUMNS, "Most CPU minutes", "Most CPU seconds to refit"], rows)


def kinds_table(requests: Sequence[Request], results: Results) -> str:
    """Each request of several kinds beside a detector for each, on the draws that all of them have."""
    rows = []
    for request in requests:
        draws = set(results[request]).intersection(*(results[alone] for alone in request.kinds_alone))
        if not draws:
            continue
        together = [results[request][draw] for draw in draws]
        separate = [[results[alone][draw] for alone in request.kinds_alone] for draw in draws]
        rows.append(
            [
                request.name,
                str(len(draws)),
                _with_spread([result["scores"]["ap50"] for result in together]),
                _with_spread([mean(result["scores"]["ap50"] for result in of_draw) for of_draw in separate]),
                f"{_mean_minutes(together):.1f}",
                f"{sum(map(_mean_minutes, zip(*separate, strict=True))):.1f}",
            ]
        )
    headings = ["Request", "Draws", "AP50 together", "AP50 apart", "CPU minutes together", "CPU minutes apart"]
    return markdown_table(headings, rows)


def students_table(students: Results, teachers: Results) -> str:
    """Each request's small detectors beside their teachers, and the share of the AP50 that they keep."""

    def figures(requests: Sequence[Request]) -> list[str]:
        def mean_of(results: Results, score: str) -> float:
            return mean(result["scores"][score] for request in requests for result in results[request].values())

        ap50, teachers_ap50 = mean_of(students, "ap50"), mean_of(teachers, "ap50")
        scores = (teachers_ap50, ap50, mean_of(teachers, "ap"), mean_of(students, "ap"))
        minutes = max(_minutes([result for request in requests for result in students[request].values()]))
        return [*(f"{score:.3f}" for score in scores), f"{ap50 / (teachers_ap50 or nan):.0%}", f"{minutes:.1f}"]

    rows = [[request.name, *figures([request])] for request in students]
    headings = ["Request", "Teacher's AP50", "AP50", "Teacher's AP", "AP", "AP50 kept", "Most minutes"]
    return markdown_table(headings, [*rows, ["Mean", *figures(list(students))]])


def _minutes(results: Sequence[Result]) -> list[float]:
    """Of those that ran undisturbed."""
    return [result["seconds"] / 60 for result in results if result["seconds"]]


def _mean_minutes(results: Sequence[Result]) -> float:
    return mean(_minutes(results) or [nan])


def _with_spread(values: Sequence[float]) -> str:
    spread = f" ± {stdev(values):.3f}" if len(values) > 1 else ""
    return f"{mean(values):.3f}{spread}"
