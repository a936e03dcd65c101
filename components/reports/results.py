"""The cells of a study, and the table that a run ends with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from camoflow.components.reports.tables import Table
from camoflow.components.scoring.evaluation import DatasetScores

BASELINE = "original"
SALIENT = "salient"


@dataclass(frozen=True)
class Cell:
    """One trained model, scored on every test set."""

    method: str  # an architecture, marked if it has another backbone than its own; or a name for saved maps
    training_set: str
    seed: int
    datasets: dict[str, DatasetScores]
    model: str | None = None
    run_id: str | None = None  # of its evaluation


def generated(test: str) -> str:
    return f"{test}-generated"


def per_image_means(seeds: Sequence[Cell], dataset: str, metric: str) -> dict[str, float]:
    """Each image's score, averaged over seeds, without the images that training saw."""
    values: dict[str, list[float]] = {}
    for scores in (cell.datasets[dataset] for cell in seeds if dataset in cell.datasets):
        for name, row in scores.per_image.items():
            if metric in row and name not in scores.leaked:
                values.setdefault(name, []).append(row[metric])
    return {name: float(np.mean(found)) for name, found in values.items()}


def by_row(cells: Sequence[Cell]) -> dict[tuple[str, str], list[Cell]]:
    """The seeds of each method and training set."""
    rows: dict[tuple[str, str], list[Cell]] = {}
    for cell in cells:
        rows.setdefault((cell.method, cell.training_set), []).append(cell)
    return rows


def figure(seeds: Sequence[Cell], dataset: str, metric: str, all_images: bool = False) -> str:
    """The mean over seeds, with their standard deviation if there are several."""
    scores = [cell.datasets[dataset] for cell in seeds if dataset in cell.datasets]
    found = [(score.all_images if all_images else score).metrics.get(metric) for score in scores]
    values = [value for value in found if value is not None]
    return mean_and_spread(values)


def mean_and_spread(values: Sequence[float]) -> str:
    if not values:
        return "–"
    return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else "")


def headline_table(cells: Sequence[Cell], tests: Sequence[str]) -> Table:
    columns: dict[str, tuple[str, str]] = {}
    for test in tests:
        columns |= {f"{test} S": (test, "s_measure"), f"{test} generated S": (generated(test), "s_measure")}
    columns["hidden flagged"] = (tests[0], "hidden_flagged")
    columns["added flagged"] = (generated(tests[0]), "added_flagged")
    if SALIENT in cells[0].datasets:
        columns["salient flagged"] = (SALIENT, "salient_flagged")
    rows = [[*row, *(figure(seeds, *column) for column in columns.values())] for row, seeds in by_row(cells).items()]
    note = (
        f"S is the S-measure. Flagged is the share of an object's pixels above 0.5; hidden and added are on {tests[0]}."
    )
    leaks = {test: count for test in tests if (count := len(cells[0].datasets[test].leaked))}
    if leaks:
        note += f" Left out, as training saw them: {', '.join(f'{n} of {test}' for test, n in leaks.items())}."
    return Table("Did generated data help?", ["model", "trained on", *columns], rows, note)


def detection_table(title: str, cells: Sequence[Cell]) -> Table:
    metrics = ("ap50", "ap", "recall", "corloc_all", "corloc_multi", "miou", "corloc_single", "count_error")
    rows = [
        [method, test, *(figure(seeds, test, metric) for metric in metrics)]
        for test in cells[0].datasets
        for (method, _), seeds in by_row(cells).items()
    ]
    note = "All but AP and corloc_single count the boxes above the threshold. count_error is in objects per image."
    leaks = max(len(scores.leaked) for cell in cells for scores in cell.datasets.values())
    note += f" Up to {leaks} test images are left out, as training saw them." if leaks else ""
    return Table(title, ["", "test set", *metrics], rows, note)
