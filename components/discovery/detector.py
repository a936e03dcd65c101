"""What all detectors share: their labels, a threshold, and validation by AP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.imaging.images import Floats, Pixels
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import HIT, BoxScore, score_boxes, summarise_boxes
from camoflow.components.model import MIN_LISTED_SCORE, Model, ModelSettings, Prediction, predict_samples

MAX_DETECTIONS = 1000
Detections = tuple[Floats, Floats]  # boxes × (left, top, right, bottom) in the image's pixels, and a score for each


@dataclass(frozen=True)
class DetectorSettings(ModelSettings):
    label: str = "object"  # the name that its boxes are given
    kinds: tuple[str, ...] = ()  # if it tells several kinds apart, their names; each box then has one of these

    @property
    def labels(self) -> tuple[str, ...]:
        """The names that its boxes can have."""
        return self.kinds or (self.label,)


class Detector[SettingsType: DetectorSettings](Model[SettingsType]):
    """The base of every model that finds boxes. A subclass gives `detect`, and `examples` and `loss` if it trains."""

    task = "boxes"
    finds: ClassVar[str] = "many objects"
    tells_kinds_apart: ClassVar[bool] = False  # whether it takes the setting `kinds`
    learns_from_answers: ClassVar[bool] = False  # whether it gives `refit`
    threshold: Tensor  # a box that scores at least this is kept, which means counted

    def __init__(self, settings: SettingsType) -> None:
        super().__init__(settings)
        self.register_buffer("threshold", torch.zeros(()))

    def detect(self, image: Pixels) -> Detections:
        """All candidate boxes in an RGB image, in any order, with scores from 0 to 1."""
        raise NotImplementedError

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        return [Prediction(boxes=self.as_boxes(*self.detect(image))) for image in images]

    def as_boxes(self, xyxy: Floats, scores: Floats, kinds: Floats | None = None) -> tuple[Box, ...]:
        """Detections as they are reported: rounded, best first, and without empty or negligible ones.

        `kinds` gives each box's position in the model's labels, if it has several.
        """
        labels = [self.settings.labels[kind] for kind in (np.zeros(len(scores), int) if kinds is None else kinds)]
        rounded_scores = scores.astype(float).round(4).tolist()
        rounded_xyxy = xyxy.astype(float).round(2).tolist()
        threshold = float(self.threshold)
        boxes = []
        for score, corners, label in sorted(zip(rounded_scores, rounded_xyxy, labels, strict=True), reverse=True):
            left, top, right, bottom = corners
            if score >= MIN_LISTED_SCORE and right > left and bottom > top:
                boxes.append(Box(tuple(corners), label, score=score, kept=score >= threshold))
        return tuple(boxes)

    def validate(self, data: TrainingData) -> dict[str, float]:
        summary = summarise_boxes(self.scored(data.validation, data))
        return {"ap50": summary.get("ap50", 0.0)}

    def calibrate(self, data: TrainingData) -> dict[str, float]:
        self.threshold.fill_(best_threshold(self.scored(data.validation, data)))
        return {"threshold": float(self.threshold)}

    def refit(self, photos: Sequence[Sample], blobs: Blobs) -> dict[str, float]:
        """Quickly learn from photos with answers or complete labels, in place of any earlier ones.

        Returns:
            What is worth logging.
        """
        raise NotImplementedError

    def scored(self, samples: Sequence[Sample], data: TrainingData) -> list[BoxScore]:
        """For each sample, how the model's boxes compare with its labels."""
        predicted = predict_samples(self, samples, data.blobs)
        return [
            score_boxes(found.boxes, sample.boxes, kinds=self.settings.kinds)
            for found, sample in zip(predicted, samples, strict=True)
        ]


def kind_of(box: Box, labels: Sequence[str]) -> int:
    """The box's position in a model's `labels`. With only one, the box may go by any name."""
    return labels.index(box.label) if len(labels) > 1 else 0


def best_threshold(images: Sequence[BoxScore]) -> float:
    """The threshold with the best F1 at IoU 0.5, halfway between the scores on either side, or 0.5 if none hits."""
    scores = np.concatenate([image.scores for image in images])
    is_hit = np.concatenate([image.outcomes[0] for image in images]) == HIT  # the first IoU threshold is 0.5
    if not is_hit.any():
        return 0.5
    best_first = np.argsort(-scores, kind="stable")
    # Entry n is for a threshold that keeps the best n + 1 boxes.
    hits = np.cumsum(is_hit[best_first])
    kept_boxes = np.arange(1, len(hits) + 1)
    objects = sum(image.objects for image in images)
    f1 = 2 * hits / (kept_boxes + objects)
    last_kept = int(f1.argmax())
    ranked_scores = np.append(scores[best_first], 0)
    return float(ranked_scores[last_kept : last_kept + 2].mean())


def suppress(xyxy: Floats, scores: Floats, overlap: float) -> Detections:
    """Non-maximum suppression: of boxes whose IoU is above `overlap`, only the best stays. The best come first."""
    kept = distinct(xyxy, scores, overlap)
    return xyxy[kept], scores[kept]


def distinct(xyxy: Floats, scores: Floats, overlap: float) -> Floats:
    """The positions of the boxes that `suppress` keeps, best first."""
    from torchvision.ops import nms  # slow to import, and several detectors never need it

    kept = nms(torch.from_numpy(xyxy).float(), torch.from_numpy(scores).float(), iou_threshold=overlap)
    return np.asarray(kept[:MAX_DETECTIONS])


def rescale_boxes(xyxy: Floats, *, found_in: Pixels, image: Pixels) -> Floats:
    """Boxes that were `found_in` a resized copy of `image`, in the image's own pixels and within its edges."""
    limits = corner_limits(image)
    return np.asarray((xyxy * limits / corner_limits(found_in)).clip(0, limits))


def corner_limits(image: Pixels) -> Floats:
    """The most that left, top, right and bottom can be in this image."""
    height, width = image.shape[:2]
    return np.array([width, height, width, height])
