"""The cells of a study, and the tables that a run ends with."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from camoflow.components.reports.answers import total, unseen_rows
from camoflow.components.reports.metric_names import direction, heading, plain_name
from camoflow.components.reports.tables import NO_FIGURE, Table
from camoflow.components.reports.wording import as_count, listed
from camoflow.components.scoring.evaluation import DatasetScores

# Training sets
BASELINE = "original"
GENERATED = "generated"
ONLY_SALIENT = "original+salient"
WITH_SALIENT = "generated+salient"
ITS_OWN_DATA = "its own data"  # of a model that the study did not train
# What each is compared with. The first that a study has decides what an effect is credited to.
SIMPLER_SETS = {GENERATED: [BASELINE], ONLY_SALIENT: [BASELINE], WITH_SALIENT: [ONLY_SALIENT, GENERATED, BASELINE]}
USE_GENERATED_DATA = (GENERATED, WITH_SALIENT)
USE_SALIENT_PHOTOS = (ONLY_SALIENT, WITH_SALIENT)
# The test set of real salient photos
SALIENT = "salient"

FLAGGED_NOTE = (
    "A pixel is flagged if the map is above 0.5 there, and an object if most of it is. "
    "A model should find hidden objects and flag nothing else."
)

_UNCHECKED_MARK = "†"
_DETECTION_METRICS = ("ap50", "ap", "recall", "corloc_all", "corloc_multi", "miou", "corloc_single", "count_error")
_DETECTION_COUNTS = ("hits", "misses", "false_alarms")


@dataclass(frozen=True)
class Cell:
    """One trained model, scored on every test set."""

    method: str  # an architecture, marked if it has another backbone than its own; or a name for saved maps
    training_set: str
    seed: int
    datasets: dict[str, DatasetScores]
    model: str | None = None
    run_id: str | None = None  # of its evaluation


class Row(NamedTuple):
    """What the cells in one row of a table share. They differ only in their seed."""

    method: str
    training_set: str


# A test set's place in a list of them, and an image's name. It pairs a photo with its generated copy too.
Photo = tuple[int, str]


def generated(test: str) -> str:
    """The name of a test set's copy with added objects."""
    return f"{test}-generated"


def by_row(cells: Sequence[Cell]) -> dict[Row, list[Cell]]:
    """The seeds of each method and training set."""
    rows: dict[Row, list[Cell]] = {}
    for cell in cells:
        rows.setdefault(Row(cell.method, cell.training_set), []).append(cell)
    return rows


def per_image_means(seeds: Sequence[Cell], datasets: Sequence[str], metric: str) -> dict[Photo, float]:
    """Each image's score, averaged over seeds, without the images that training may have seen."""
    values = defaultdict(list)
    for position, dataset in enumerate(datasets):
        for scores in _scores_on(seeds, dataset):
            for name, row in unseen_rows(scores).items():
                if metric in row:
                    values[position, name].append(row[metric])
    return {image: sum(found) / len(found) for image, found in values.items()}


def mean_total(seeds: Sequence[Cell], dataset: str, count: str) -> float:
    """A `count` such as "hits", summed over the dataset's images and averaged over seeds."""
    totals = [total(list(unseen_rows(scores).values()), count) for scores in _scores_on(seeds, dataset)]
    return float(np.mean(totals))


def figure(seeds: Sequence[Cell], dataset: str, metric: str, all_images: bool = False) -> str:
    """The mean over seeds, with their standard deviation if there are several."""
    of_seeds = _scores_on(seeds, dataset)
    is_marked = not all_images and any(map(_is_all_unchecked, of_seeds))
    values = []
    for scores in of_seeds:
        metrics = scores.all_images.metrics if all_images or is_marked else scores.metrics
        if metric in metrics:
            values.append(metrics[metric])
    return _mean_and_spread(values) + (_UNCHECKED_MARK if is_marked and values else "")


def headline_table(cells: Sequence[Cell], tests: Sequence[str]) -> Table:
    """A camouflage study's main figures, a row for each method and training set."""
    columns = {}  # heading → test set and metric
    for test in tests:
        for dataset in (test, generated(test)):
            columns[f"{plain_name('s_measure')} on {dataset} {direction('s_measure')}"] = (dataset, "s_measure")
    measured_on = {"hidden": tests[0], "added": generated(tests[0])}
    if SALIENT in cells[0].datasets:
        measured_on["salient"] = SALIENT
    for share in ("flagged", "objects_flagged"):
        for kind, dataset in measured_on.items():
            metric = f"{kind}_{share}"
            columns[heading(metric)] = (dataset, metric)

    rows = []
    for row, seeds in by_row(cells).items():
        rows.append([*row, *(figure(seeds, dataset, metric) for dataset, metric in columns.values())])
    note = f"{FLAGGED_NOTE} Hidden objects are those of {tests[0]}, and added ones those of {generated(tests[0])}."
    return Table("Did generated data help?", ["model", "trained on", *columns], rows, note + _caveats(cells))


def detection_table(title: str, cells: Sequence[Cell]) -> Table:
    """A discovery study's figures, a row for each test set and method."""
    rows = []
    for test in cells[0].datasets:
        for row, seeds in by_row(cells).items():
            figures = [figure(seeds, test, metric) for metric in _DETECTION_METRICS]
            counts = [_count_cell(mean_total(seeds, test, count)) for count in _DETECTION_COUNTS]
            rows.append([row.method, test, *figures, *counts])
            rows += _rows_by_kind(row.method, seeds, test)
    columns = ["model", "test set", *map(heading, _DETECTION_METRICS + _DETECTION_COUNTS)]
    note = (
        "A hit is a box that overlaps a labelled object by half or more (IoU). Average precision and best box right "
        "use every box, and the others only boxes above the model's threshold. Count error is in objects per photo."
    )
    if any(scores.by_class for cell in cells for scores in cell.datasets.values()):
        note += " Where a row is followed by its kinds, its metrics are their mean and its counts their sum."
    return Table(title, columns, rows, note + _caveats(cells))


def _rows_by_kind(method: str, seeds: Sequence[Cell], test: str) -> list[list[str]]:
    """The rows of `detection_table` that follow a mean over several kinds."""
    by_kind = defaultdict(list)
    for scores in _scores_on(seeds, test):
        for kind, metrics in scores.by_class.items():
            by_kind[kind].append(metrics)
    rows = []
    for kind, of_seeds in by_kind.items():
        figures = [_mean_and_spread([own[name] for own in of_seeds if name in own]) for name in _DETECTION_METRICS]
        counts = [_count_cell(float(np.mean([own[name] for own in of_seeds]))) for name in _DETECTION_COUNTS]
        rows.append([method, f"{test}: {kind}", *figures, *counts])
    return rows


def _count_cell(count: float) -> str:
    return as_count(count).replace(",", "")


def _mean_and_spread(values: Sequence[float]) -> str:
    if not values:
        return NO_FIGURE
    if len(values) == 1:
        return f"{values[0]:.3f}"
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"


def _is_all_unchecked(scores: DatasetScores) -> bool:
    return bool(scores.unchecked) and not scores.images


def _scores_on(seeds: Sequence[Cell], dataset: str) -> list[DatasetScores]:
    return [cell.datasets[dataset] for cell in seeds if dataset in cell.datasets]


def _caveats(cells: Sequence[Cell]) -> str:
    """What a table's note must add about seeds, and about images and kinds that were left out."""
    text = " ± is the spread over seeds." if len(by_row(cells)) < len(cells) else ""
    left_out = []
    for dataset in cells[0].datasets:
        checked = [scores for scores in _scores_on(cells, dataset) if not _is_all_unchecked(scores)]
        counts = {len(scores.leaked) + len(scores.unchecked) for scores in checked}
        if any(counts):
            left_out.append(f"{'up to ' if len(counts) > 1 else ''}{max(counts)} of {dataset}")
    if left_out:
        text += f" Photos that training may have seen are left out: {listed(left_out)}."
    if any(_is_all_unchecked(scores) for cell in cells for scores in cell.datasets.values()):
        text += f" {_UNCHECKED_MARK} is over all photos, as there is no record of which ones the model trained on."
    for dataset in cells[0].datasets:
        unscored = sorted({kind for scores in _scores_on(cells, dataset) for kind in scores.unscored_classes})
        if unscored:
            text += f" Not scored, as {dataset} has no such label: {', '.join(unscored)}."
    return text
