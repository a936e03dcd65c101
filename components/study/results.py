"""The cells of a study, and the table that a run ends with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from camoflow.components.evaluation import DatasetScores
from camoflow.components.study.tables import Table


@dataclass(frozen=True)
class Cell:
    """One trained model, scored on every test set."""

    architecture: str
    training_set: str
    seed: int
    model: str
    datasets: dict[str, DatasetScores]


def by_row(cells: Sequence[Cell]) -> dict[tuple[str, str], list[Cell]]:
    """The seeds of each architecture and training set."""
    rows: dict[tuple[str, str], list[Cell]] = {}
    for cell in cells:
        rows.setdefault((cell.architecture, cell.training_set), []).append(cell)
    return rows


def figure(seeds: Sequence[Cell], dataset: str, metric: str, all_images: bool = False) -> str:
    """The mean over seeds, with their standard deviation if there are several."""
    scores = [cell.datasets[dataset] for cell in seeds if dataset in cell.datasets]
    found = [(score.all_images if all_images else score).metrics.get(metric) for score in scores]
    values = [value for value in found if value is not None]
    if not values:
        return "–"
    return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else "")


def headline_table(cells: Sequence[Cell], tests: Sequence[str]) -> Table:
    columns = {}
    for test in tests:
        columns |= {f"{test} S": (test, "s_measure"), f"{test} generated S": (f"{test}-generated", "s_measure")}
    columns["hidden flagged"] = (tests[0], "hidden_flagged")
    columns["added flagged"] = (f"{tests[0]}-generated", "added_flagged")
    if "salient" in cells[0].datasets:
        columns["salient flagged"] = ("salient", "salient_flagged")
    rows = [[*row, *(figure(seeds, *column) for column in columns.values())] for row, seeds in by_row(cells).items()]
    note = (
        f"S is the S-measure. Flagged is the share of an object's pixels above 0.5; hidden and added are on {tests[0]}."
    )
    leaks = {test: count for test in tests if (count := len(cells[0].datasets[test].leaked))}
    if leaks:
        note += f" Left out, as training saw them: {', '.join(f'{n} of {test}' for test, n in leaks.items())}."
    return Table("Did generated data help?", ["model", "trained on", *columns], rows, note)
