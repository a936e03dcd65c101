"""Did a model learn that an object is obvious, or only that it was added?"""

from collections.abc import Sequence

import numpy as np

from camoflow.components.metrics.bootstrap import paired_difference
from camoflow.components.reports.results import BASELINE, SALIENT, Cell, by_row, generated, per_image_means
from camoflow.components.reports.tables import Table

_NOTICEABLE = 0.05
_CARRIES_OVER = 0.5  # of the relative fall on added objects, the share that real ones must show too


def shortcut_table(cells: Sequence[Cell], tests: Sequence[str]) -> Table:
    measures = ("hidden_flagged", "added_flagged", "seam_flagged", "salient_flagged")
    rows = [
        [*row, *(f"{_mean(found):.3f}" if (found := _flags(seeds, tests, measure)) else "–" for measure in measures)]
        for row, seeds in by_row(cells).items()
    ]
    return Table(
        "Shortcut check: what does each model flag?",
        ["model", "trained on", "hidden object ↑", "added object ↓", "seam with no object ↓", "real salient object ↓"],
        rows,
        "The share of each thing's pixels above 0.5, never stretched, over all test sets. Only pasting makes seams.",
    )


def verdicts(cells: Sequence[Cell], tests: Sequence[str]) -> list[str]:
    """For each model that trained on generated data, in plain words, whether its gain carries over to real photos."""
    rows = by_row(cells)
    return [
        f"{method}, trained on {training_set}: {_verdict(rows[method, BASELINE], seeds, tests)}"
        for (method, training_set), seeds in rows.items()
        if training_set != BASELINE and (method, BASELINE) in rows
    ]


def _verdict(before: Sequence[Cell], after: Sequence[Cell], tests: Sequence[str]) -> str:
    added_before, added_after = (_mean(_flags(seeds, tests, "added_flagged")) for seeds in (before, after))
    text = f"it flags {added_after:.0%} of added objects, against {added_before:.0%} without"
    real = [_flags(seeds, tests, "salient_flagged") for seeds in (before, after)]
    change = paired_difference(real[1], real[0])
    if change is None:
        return f"{text}. Whether that carries over to real photos is unknown, as the study has no salient_test."
    real_before, real_after = map(_mean, real)
    text += f", and {real_after:.0%} of real salient objects, against {real_before:.0%}."
    if real_before < _NOTICEABLE:
        return f"{text} Real salient objects were hardly flagged to begin with."
    expected_fall = real_before * (1 - added_after / added_before if added_before >= _NOTICEABLE else 1)
    if change.high < 0 and -change.mean >= _CARRIES_OVER * expected_fall:
        return f"{text} The gain carries over to real photos."
    if added_before - added_after < _NOTICEABLE:
        return f"{text} There is no clear gain on either."
    extent = "Most of the gain does" if change.high < 0 else "The gain does"
    return f"{text} {extent} not carry over to real photos: it has learned to spot what was added."


def _flags(seeds: Sequence[Cell], tests: Sequence[str], measure: str) -> dict[str, float]:
    datasets = {"salient_flagged": [SALIENT], "hidden_flagged": tests}.get(measure, [generated(test) for test in tests])
    return {f"{name}/{image}": x for name in datasets for image, x in per_image_means(seeds, name, measure).items()}


def _mean(flags: dict[str, float]) -> float:
    return float(np.mean(list(flags.values()))) if flags else 0.0
