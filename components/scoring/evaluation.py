"""Saved predictions against a dataset's labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from camoflow.components.datasets.blobs import Blobs, load_added, load_mask, load_void
from camoflow.components.datasets.leaks import Leaks
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.images import Pixels, decode_image
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import score_boxes, summarise_boxes, summarise_kinds
from camoflow.components.metrics.masks import (
    MaskScore,
    at_mask_size,
    flagged,
    per_image,
    score_mask,
    summarise,
    without_void,
)
from camoflow.components.scoring.flagged_objects import count_flagged_objects, summarise_flagged
from camoflow.components.scoring.thresholds import ThresholdRow
from camoflow.components.support.progress import track
from camoflow.components.support.threads import FAR_AHEAD, in_threads

Metrics = dict[str, float]


@dataclass(frozen=True, slots=True)
class SavedPrediction:
    map: str | None = None  # hash of an 8-bit PNG
    boxes: tuple[Box, ...] = ()

    @property
    def blobs(self) -> list[str]:
        return [self.map] if self.map else []

    def load_map(self, blobs: Blobs) -> Pixels | None:
        return decode_image(blobs.read(self.map), "L") if self.map else None


@dataclass(frozen=True)
class Scores:
    images: int
    metrics: Metrics
    # The counts and metrics of each kind, if a detector has several. `metrics` is then their mean.
    by_class: dict[str, dict[str, int | float]] = field(default_factory=dict, kw_only=True)


@dataclass(frozen=True)
class DatasetScores(Scores):
    """`images` and `metrics` leave out what the model has seen; `all_images` is the figure that papers give."""

    all_images: Scores
    leaked: dict[str, str]  # sample → what gave it away
    per_image: dict[str, Metrics] = field(repr=False)
    unchecked: dict[str, str] = field(default_factory=dict)  # sample → why it may be a leak; these are left out too
    by_threshold: dict[str, list[ThresholdRow]] = field(default_factory=dict, repr=False)  # of a detector, by kind
    unscored_classes: tuple[str, ...] = ()  # kinds that the detector finds, but that the data has no label of


@dataclass(frozen=True, kw_only=True)
class _MeasuredMap:
    benchmark: MaskScore
    flagged_shares: Metrics


def score_maps(
    samples: Sequence[Sample],
    predicted: Sequence[SavedPrediction],
    blobs: Blobs,
    leaks: Leaks,
    salient: bool = False,
) -> DatasetScores:
    """Score a camouflage model's maps.

    Args:
        samples: The test samples, with masks.
        predicted: A map for each sample, in the same order.
        blobs: Where the maps and masks are.
        leaks: The samples to leave out of the headline.
        salient: Whether the masks show what should not be found, so that a good model scores badly against them.
    """

    def measure(position: int) -> _MeasuredMap:
        return _measure_map(samples[position], predicted[position], blobs, salient)

    results = track(in_threads(measure, range(len(predicted)), ahead=FAR_AHEAD), "Scoring", len(samples))
    measured = list(results)
    unseen = [result for sample, result in zip(samples, measured, strict=True) if leaks.is_clean(sample.name)]
    rows = per_image([result.benchmark for result in measured], headline=[result.benchmark for result in unseen])
    rows_by_name = {}
    for sample, row, result in zip(samples, rows, measured, strict=True):
        rows_by_name[sample.name] = row | result.flagged_shares
    return DatasetScores(
        images=len(unseen),
        metrics=_summarise_maps(unseen),
        all_images=Scores(images=len(samples), metrics=_summarise_maps(measured)),
        leaked=leaks.found,
        per_image=rows_by_name,
        unchecked=leaks.unchecked,
    )


def _measure_map(sample: Sample, prediction: SavedPrediction, blobs: Blobs, salient: bool) -> _MeasuredMap:
    mask = load_mask(sample, blobs)
    probabilities = prediction.load_map(blobs)
    assert probabilities is not None
    probabilities = without_void(at_mask_size(probabilities, mask), load_void(sample, blobs))
    areas = {"salient_flagged" if salient else "hidden_flagged": mask}
    if sample.edits:
        areas["added_flagged"] = load_added(sample, blobs)
        areas["seam_flagged"] = load_added(sample, blobs, kind="seam")
    flagged_shares = {}
    for name, area in areas.items():
        share = flagged(probabilities, area)
        if share is not None:
            flagged_shares[name] = share
    flagged_shares |= count_flagged_objects(sample, probabilities, areas)
    return _MeasuredMap(benchmark=score_mask(probabilities, mask), flagged_shares=flagged_shares)


def _summarise_maps(measured: Sequence[_MeasuredMap]) -> Metrics:
    benchmark = summarise([result.benchmark for result in measured])
    return benchmark | summarise_flagged([result.flagged_shares for result in measured])


def score_detections(
    samples: Sequence[Sample], predicted: Sequence[SavedPrediction], leaks: Leaks, kinds: Sequence[str] = ()
) -> DatasetScores:
    """Score a detector's boxes.

    Args:
        samples: The test samples, with boxes.
        predicted: The boxes for each sample, in the same order.
        leaks: The samples to leave out of the headline.
        kinds: The labels to score apart. Without any, labels are not compared.
    """
    scores = {}
    for sample, prediction in zip(samples, predicted, strict=True):
        scores[sample.name] = score_boxes(prediction.boxes, sample.boxes, kinds=kinds)
    every = list(scores.values())
    unseen = [score for name, score in scores.items() if leaks.is_clean(name)]
    return DatasetScores(
        images=len(unseen),
        metrics=summarise_boxes(unseen),
        by_class=summarise_kinds(unseen),
        all_images=Scores(images=len(scores), metrics=summarise_boxes(every), by_class=summarise_kinds(every)),
        leaked=leaks.found,
        per_image={name: score.metrics for name, score in scores.items()},
        unchecked=leaks.unchecked,
    )


def worst_cases(scores: DatasetScores) -> list[str]:
    """Sample names, from worst to best."""

    def badness(row: Metrics) -> float:
        if "errors" in row:
            return row["errors"]
        if "salient_flagged" in row:
            return row["salient_flagged"]
        return -row["s_measure"]

    return sorted(scores.per_image, key=lambda name: -badness(scores.per_image[name]))
