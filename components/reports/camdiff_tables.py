"""The CamDiff paper's tables from a study's cells, and the tables that it lacks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from camoflow.components.reports import published
from camoflow.components.reports.changes import NOTICEABLE_S, Change, change_between, change_with_added_objects
from camoflow.components.reports.metric_names import heading
from camoflow.components.reports.results import (
    BASELINE,
    GENERATED,
    SALIENT,
    SIMPLER_SETS,
    Cell,
    Row,
    by_row,
    figure,
    generated,
    per_image_means,
)
from camoflow.components.reports.tables import NO_FIGURE, Table

_PAPER_METRICS = ("mae", "max_f", "s_measure", "max_e")
_SIZES = {"small": (0, 0.05), "medium": (0.05, 0.2), "large": (0.2, 1.01)}  # as shares of the image
_MIN_SLICE = 5
_ALL_IMAGES = "Over all images, as in the paper, including any that training saw. ± is the spread over seeds."

Rows = Mapping[Row, Sequence[Cell]]


@dataclass(frozen=True)
class Traits:
    """Of one test image."""

    object_share: float
    category: str | None


def paper_tables(cells: Sequence[Cell], tests: Sequence[str]) -> Iterator[Table]:
    """The paper's Tables 3, 4 and 5."""
    rows = by_row(cells)
    yield _distraction_table(rows, tests)
    yield _training_table(rows, tests)
    yield _salient_table(rows)


def inception_table(scores: Mapping[str, tuple[int, float, float]]) -> Table:
    """`scores` gives each dataset's size, mean and spread."""
    return Table(
        "Inception Score (the paper's Table 2)",
        ["test set", "images", "Inception Score ↑"],
        [[name, str(images), f"{mean:.2f} ± {spread:.2f}"] for name, (images, mean, spread) in scores.items()],
        "Inception-v3 with torchvision's weights, 299 pixels, ten shuffled splits; ± is the spread over splits. "
        "A score cannot exceed a tenth of the images, so compare only sets of one size.",
    )


def differences_table(cells: Sequence[Cell], tests: Sequence[str]) -> Table:
    """Each row from clean to generated photos, against the rows that trained on less, and against the first method."""
    rows = by_row(cells)
    lines = []
    for row, seeds in rows.items():
        for test in tests:
            for metric in _PAPER_METRICS:
                change = change_with_added_objects(seeds, test, metric)
                comparison = f"{row.method}, {row.training_set}: generated against clean images"
                lines += _difference_lines(comparison, generated(test), metric, change)
        for dataset in seeds[0].datasets:
            metrics = ("salient_flagged", *_PAPER_METRICS) if dataset == SALIENT else _PAPER_METRICS
            for comparison, rival in _rivals(row, rows).items():
                for metric in metrics:
                    change = change_between(rows[rival], seeds, [dataset], metric)
                    lines += _difference_lines(comparison, dataset, metric, change)
    return Table(
        "Differences, with paired bootstrap intervals",
        ["comparison", "test set", "metric", "difference", "low", "high", "images", "beyond noise"],
        lines,
        "Low and high bound the 95% interval from resampling test images, after averaging each image over seeds. "
        "With several seeds, a difference beyond noise is also twice its standard error over them. "
        "Images that training saw are left out. Max F and max E keep each model's best threshold fixed.",
    )


def slices_table(cells: Sequence[Cell], traits: Mapping[str, Mapping[str, Traits]]) -> Table:
    """`traits` holds those of each image, by test set and name."""
    rows = by_row(cells)
    lines = []
    for test, images in traits.items():
        scores_by_row = [per_image_means(seeds, [test], "s_measure") for seeds in rows.values()]
        for label, names in _slices(images).items():
            in_slice = [[s for (_, name), s in scores.items() if name in names] for scores in scores_by_row]
            if any(in_slice):
                means = [f"{np.mean(values):.3f}" if values else NO_FIGURE for values in in_slice]
                lines.append([test, label, str(max(map(len, in_slice))), *means])
    return Table(
        "Structure score (S) by object size and class",
        ["test set", "slice", "images", *(f"{row.method}, {row.training_set} ↑" for row in rows)],
        lines,
        f"Small is under 5% of the image, large over 20%. A class (from COD10K's names) needs {_MIN_SLICE} images.",
    )


def published_table(tests: Sequence[str], with_salient: bool) -> Table:
    """The paper's own figures for the test sets that share a name with its."""
    lines = []

    def add(dataset: str, trained_on: str, metric_heading: str, figures: Sequence[float]) -> None:
        lines.append([dataset, trained_on, metric_heading, *(f"{value:.3f}" for value in figures)])

    inception_scores = []
    for test in tests:
        for metric, (clean, distracted, retrained) in published.ROBUSTNESS.get(test.lower(), {}).items():
            add(test, BASELINE, heading(metric), clean)
            add(generated(test), BASELINE, heading(metric), distracted)
            add(generated(test), GENERATED, heading(metric), retrained)
        if test.lower() in published.INCEPTION_SCORES:
            of_clean, of_generated = published.INCEPTION_SCORES[test.lower()]
            inception_scores.append(f"{test} {of_clean:.2f} to {of_generated:.2f}")
    if with_salient:
        for metric, (before, after) in published.ECSSD.items():
            add("ECSSD", BASELINE, heading(metric, salient=True), before)
            add("ECSSD", GENERATED, heading(metric, salient=True), after)

    note = "From Luo et al., 2023: 4,040 training images, objects added by diffusion. Test sets are matched by name."
    if inception_scores:
        note += f" Published Inception Scores, in an unstated convention: {'; '.join(inception_scores)}."
    columns = ["test set", "trained on", "metric", *(f"{method} (published)" for method in published.METHODS)]
    return Table("Published figures, not measured here", columns, lines, note)


def _distraction_table(rows: Rows, tests: Sequence[str]) -> Table:
    lines = []
    changes = []
    for row, seeds in rows.items():
        if row.training_set in SIMPLER_SETS:
            continue
        for test in tests:
            for dataset in (test, generated(test)):
                if dataset in seeds[0].datasets:
                    lines.append([row.method, dataset, *_paper_figures(seeds, dataset)])
            if change := change_with_added_objects(seeds, test, "s_measure", NOTICEABLE_S):
                changes.append(change)
    return Table(
        "Do added objects distract a model that trained without them? (the paper's Table 3)",
        ["model", "test set", *map(heading, _PAPER_METRICS)],
        lines,
        f"{_distraction_answer(changes)} {_ALL_IMAGES}".strip(),
    )


def _distraction_answer(changes: Sequence[Change]) -> str:
    """`changes` holds one for each model and test set."""
    if not changes:
        return ""
    if len(changes) == 1:
        (s,) = changes
        verdict = "Yes" if s.fell else "No" if s.rose else "Not clearly"
        return f"{verdict}: with objects added, S {s.verb} from {s.before:.3f} to {s.after:.3f} ({s.certainty})."
    fell, rose = sum(change.fell for change in changes), sum(change.rose for change in changes)
    return f"With objects added, S fell beyond noise in {fell} of {len(changes)} cases, and rose in {rose}."


def _training_table(rows: Rows, tests: Sequence[str]) -> Table:
    lines = []
    for dataset in map(generated, tests):
        for row, seeds in rows.items():
            if dataset in seeds[0].datasets:
                lines.append([*row, dataset, *_paper_figures(seeds, dataset)])
    return Table(
        "Training with generated data, scored on generated test sets (the paper's Table 4)",
        ["model", "trained on", "test set", *map(heading, _PAPER_METRICS)],
        lines,
        _ALL_IMAGES,
    )


def _salient_table(rows: Rows) -> Table:
    return Table(
        "Scores against the masks of salient objects (the paper's Table 5)",
        ["model", "trained on", *(heading(metric, salient=True) for metric in _PAPER_METRICS)],
        [[*row, *_paper_figures(seeds, SALIENT)] for row, seeds in rows.items() if SALIENT in seeds[0].datasets],
        "A camouflage model should not find these objects, so the arrows are reversed. These metrics stretch each map "
        "to the full range, which undoes a low camouflage score: read them beside the shortcut check.",
    )


def _paper_figures(seeds: Sequence[Cell], dataset: str) -> list[str]:
    return [figure(seeds, dataset, metric, all_images=True) for metric in _PAPER_METRICS]


def _rivals(row: Row, rows: Rows) -> dict[str, Row]:
    """The rows that `row` is compared with, by the comparison's name."""
    rivals = {}
    for training_set in reversed(SIMPLER_SETS.get(row.training_set, [])):
        if Row(row.method, training_set) in rows:
            rivals[f"{row.method}: {row.training_set} against {training_set}"] = Row(row.method, training_set)
    first = next(iter(rows))
    if row.method != first.method:
        trained_alike = Row(first.method, row.training_set)
        rival = trained_alike if trained_alike in rows else first
        rivals[f"{row.method} against {rival.method}, {rival.training_set}"] = rival
    return rivals


def _difference_lines(comparison: str, dataset: str, metric: str, change: Change | None) -> list[list[str]]:
    """One line, or none if there is no interval to give."""
    if change is None or change.interval is None:
        return []
    interval = [f"{value:+.3f}" for value in (change.interval.mean, change.interval.low, change.interval.high)]
    beyond_noise = "too few images" if change.has_too_few_photos else "yes" if change.is_beyond_noise else "no"
    metric_heading = heading(metric, salient=dataset == SALIENT)
    return [[comparison, dataset, metric_heading, *interval, str(change.photos), beyond_noise]]


def _slices(images: Mapping[str, Traits]) -> dict[str, set[str]]:
    """The names of the images of each size, and of each class that has enough."""
    slices = {}
    for size, (low, high) in _SIZES.items():
        slices[f"{size} objects"] = {name for name, image in images.items() if low <= image.object_share < high}
    classes = Counter(image.category for image in images.values() if image.category)
    for category, count in classes.most_common():
        if count >= _MIN_SLICE:
            slices[category] = {name for name, image in images.items() if image.category == category}
    return slices
