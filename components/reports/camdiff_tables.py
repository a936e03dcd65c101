"""The CamDiff paper's tables from a study's cells, and the tables that it lacks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from camoflow.components.metrics.bootstrap import Difference, paired_difference
from camoflow.components.reports import published
from camoflow.components.reports.results import BASELINE, SALIENT, Cell, by_row, figure, generated, per_image_means
from camoflow.components.reports.tables import Table

_PAPER_METRICS = {"mae": "MAE", "max_f": "max F", "s_measure": "S", "max_e": "max E"}
_SIZES = {"small": (0, 0.05), "medium": (0.05, 0.2), "large": (0.2, 1.01)}
_MIN_SLICE = 5
_ALL_IMAGES = "Over all images, as in the paper, including any that training saw. ± is the spread over seeds."


@dataclass(frozen=True)
class Traits:
    """Of one test image."""

    object_share: float
    category: str | None


def paper_tables(cells: Sequence[Cell], tests: Sequence[str]) -> Iterator[Table]:
    rows = by_row(cells)

    def scores(seeds: Sequence[Cell], dataset: str) -> list[str]:
        return [figure(seeds, dataset, metric, all_images=True) for metric in _PAPER_METRICS]

    def header(*first: str, inverted: bool = False) -> list[str]:
        return [*first, *(f"{name} {'↓' if (name == 'MAE') != inverted else '↑'}" for name in _PAPER_METRICS.values())]

    before = {row: seeds for row, seeds in rows.items() if not row[1].startswith("generated")}
    yield Table(
        "Added objects distract models that never saw any (the paper's Table 3)",
        header("model", "test set"),
        [
            [row[0], name, *scores(seeds, name)]
            for row, seeds in before.items()
            for test in tests
            for name in (test, generated(test))
            if name in seeds[0].datasets
        ],
        _ALL_IMAGES,
    )
    yield Table(
        "Training with generated data, scored on generated test sets (the paper's Table 4)",
        header("model", "trained on", "test set"),
        [
            [*row, name, *scores(seeds, name)]
            for name in map(generated, tests)
            for row, seeds in rows.items()
            if name in seeds[0].datasets
        ],
        _ALL_IMAGES,
    )
    yield Table(
        "Scores against the masks of salient objects (the paper's Table 5)",
        header("model", "trained on", inverted=True),
        [[*row, *scores(seeds, SALIENT)] for row, seeds in rows.items() if SALIENT in seeds[0].datasets],
        "A camouflage model should not find these objects, so a worse score is better. These metrics stretch each map "
        "to the full range, which undoes a low camouflage score: read them beside the shortcut check.",
    )


def inception_table(scores: Mapping[str, tuple[int, float, float]]) -> Table:
    """`scores` gives each dataset's size, mean and spread."""
    return Table(
        "Inception Score (the paper's Table 2)",
        ["test set", "images", "score ↑"],
        [[name, str(images), f"{mean:.2f} ± {spread:.2f}"] for name, (images, mean, spread) in scores.items()],
        "Inception-v3 with torchvision's weights, 299 pixels, ten shuffled splits; ± is the spread over splits. "
        "A score cannot exceed a tenth of the images, so compare only sets of one size.",
    )


def differences_table(cells: Sequence[Cell], tests: Sequence[str]) -> Table:
    rows = by_row(cells)
    first = next(iter(rows))
    lines = []

    def compare(what: str, after: tuple[tuple[str, str], str], before: tuple[tuple[str, str], str]) -> None:
        for metric in ("salient_flagged", *_PAPER_METRICS) if after[1] == SALIENT else _PAPER_METRICS:
            found = paired_difference(*(per_image_means(rows[row], name, metric) for row, name in (after, before)))
            if found:
                lines.append([what, after[1], metric, *_interval(found)])

    for row, seeds in rows.items():
        method, training_set = row
        for test in tests:
            compare(f"{method}, {training_set}: generated against clean images", (row, generated(test)), (row, test))
        for name in seeds[0].datasets:
            if training_set != BASELINE and (method, BASELINE) in rows:
                compare(f"{method}: {training_set} against {BASELINE}", (row, name), ((method, BASELINE), name))
            rival = (first[0], training_set) if (first[0], training_set) in rows else first
            if method != first[0]:
                compare(f"{method} against {rival[0]}, {rival[1]}", (row, name), (rival, name))
    return Table(
        "Differences, with paired bootstrap intervals",
        ["comparison", "test set", "metric", "difference", "low", "high", "images", "beyond noise"],
        lines,
        "95% intervals from resampling test images, after averaging each image over seeds; they do not cover the luck "
        "of the seed. Images that training saw are left out. Max F and max E keep each model's best threshold fixed.",
    )


def slices_table(cells: Sequence[Cell], traits: Mapping[str, Mapping[str, Traits]]) -> Table:
    rows = by_row(cells)
    lines = []
    for test, images in traits.items():
        classes = Counter(image.category for image in images.values() if image.category)
        groups = {
            f"{size} objects": {name for name, image in images.items() if low <= image.object_share < high}
            for size, (low, high) in _SIZES.items()
        }
        groups |= {
            category: {name for name, image in images.items() if image.category == category}
            for category, count in classes.most_common()
            if count >= _MIN_SLICE
        }
        scores = [per_image_means(seeds, test, "s_measure") for seeds in rows.values()]
        for label, names in groups.items():
            values = [[score[name] for name in names & score.keys()] for score in scores]
            if any(values):
                lines.append(
                    [test, label, str(max(map(len, values))), *(f"{np.mean(v):.3f}" if v else "–" for v in values)]
                )
    return Table(
        "S-measure by object size and class",
        ["test set", "slice", "images", *(", ".join(row) for row in rows)],
        lines,
        f"Small is under 5% of the image, large over 20%. A class (from COD10K's names) needs {_MIN_SLICE} images.",
    )


def published_table(tests: Sequence[str], with_salient: bool) -> Table:
    lines = []
    for test in (test for test in tests if test.lower() in published.ROBUSTNESS):
        for metric, stages in published.ROBUSTNESS[test.lower()].items():
            for (trained_on, name), figures in zip(
                ((BASELINE, test), (BASELINE, generated(test)), ("generated", generated(test))), stages, strict=True
            ):
                lines.append([name, trained_on, metric, *(f"{x:.3f}" for x in figures)])
    for metric, before_and_after in published.ECSSD.items() if with_salient else ():
        for trained_on, figures in zip((BASELINE, "generated"), before_and_after, strict=True):
            lines.append(["ECSSD", trained_on, metric, *(f"{x:.3f}" for x in figures)])
    scores = [
        f"{test} {a:.2f} to {b:.2f}"
        for test, (a, b) in published.INCEPTION_SCORES.items()
        if test in map(str.lower, tests)
    ]
    return Table(
        "Published figures, not measured here",
        ["test set", "trained on", "metric", *(f"{method} (published)" for method in published.METHODS)],
        lines,
        "From Luo et al., 2023: 4,040 training images, objects added by diffusion. Test sets are matched by name."
        + (f" Published Inception Scores, in an unstated convention: {'; '.join(scores)}." if scores else ""),
    )


def _interval(found: Difference) -> list[str]:
    numbers = [f"{value:+.3f}" for value in (found.mean, found.low, found.high)]
    return [*numbers, str(found.images), "yes" if found.low > 0 or found.high < 0 else "no"]
