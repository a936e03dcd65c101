"""Saved predictions against a dataset's labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_added, load_mask
from camoflow.components.datasets.leaks import Leaks
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.images import Pixels, decode_image
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import score_boxes, summarise_boxes
from camoflow.components.metrics.masks import MaskScore, at_mask_size, flagged, per_image, score_mask, summarise
from camoflow.components.scoring.flagged_objects import count_flagged_objects, summarise_flagged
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


@dataclass(frozen=True)
class DatasetScores(Scores):
    """`images` and `metrics` leave out what the model has seen; `all_images` is the figure that papers give."""

    all_images: Scores
    leaked: dict[str, str]  # sample → what gave it away
    per_image: dict[str, Metrics] = field(repr=False)
    unchecked: dict[str, str] = field(default_factory=dict)  # sample → why it may be a leak; these are left out too


def score_maps(
    samples: Sequence[Sample],
    predicted: Sequence[SavedPrediction],
    blobs: Blobs,
    leaks: Leaks,
    salient: bool = False,
) -> DatasetScores:
    """With `salient`, the masks show what should not be found, so a good model scores badly against them."""

    def measure(pair: tuple[Sample, SavedPrediction]) -> tuple[MaskScore, Metrics]:
        sample, prediction = pair
        probabilities, mask = prediction.load_map(blobs), load_mask(sample, blobs)
        assert probabilities is not None
        probabilities = at_mask_size(probabilities, mask)
        areas = {"salient_flagged" if salient else "hidden_flagged": mask}
        if sample.edits:
            areas |= {"added_flagged": load_added(sample, blobs), "seam_flagged": load_added(sample, blobs, "seam")}
        shares = {name: flagged(probabilities, area) for name, area in areas.items()}
        shares |= count_flagged_objects(sample, probabilities, areas)
        return score_mask(probabilities, mask), {name: x for name, x in shares.items() if x is not None}

    pairs = zip(samples, predicted, strict=True)
    measured = list(track(in_threads(measure, pairs, ahead=FAR_AHEAD), "Scoring", len(samples)))
    unseen = [result for sample, result in zip(samples, measured, strict=True) if leaks.is_clean(sample.name)]

    def summary(results: Sequence[tuple[MaskScore, Metrics]]) -> Metrics:
        return summarise([score for score, _ in results]) | summarise_flagged([shares for _, shares in results])

    rows = per_image([score for score, _ in measured], [score for score, _ in unseen])
    by_name = {sample.name: row | shares for sample, row, (_, shares) in zip(samples, rows, measured, strict=True)}
    return DatasetScores(
        len(unseen), summary(unseen), Scores(len(samples), summary(measured)), leaks.found, by_name, leaks.unchecked
    )


def score_detections(samples: Sequence[Sample], predicted: Sequence[SavedPrediction], leaks: Leaks) -> DatasetScores:
    scores = {s.name: score_boxes(prediction.boxes, s.boxes) for s, prediction in zip(samples, predicted, strict=True)}
    unseen = [score for name, score in scores.items() if leaks.is_clean(name)]
    everything = Scores(len(scores), summarise_boxes(list(scores.values())))
    rows = {name: score.metrics for name, score in scores.items()}
    return DatasetScores(len(unseen), summarise_boxes(unseen), everything, leaks.found, rows, leaks.unchecked)


def mean_by_name(rows: Sequence[Metrics]) -> Metrics:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


def worst_cases(scores: DatasetScores) -> list[str]:
    """Sample names, from worst to best."""

    def badness(row: Metrics) -> float:
        return row["errors"] if "errors" in row else row.get("salient_flagged", -row["s_measure"])

    return sorted(scores.per_image, key=lambda name: -badness(scores.per_image[name]))
