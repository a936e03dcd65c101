"""What all detectors share: one label, a threshold, and validation by AP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor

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
    label: str = "object"


SettingsType = TypeVar("SettingsType", bound=DetectorSettings)


class Detector(Model[SettingsType]):
    """A subclass gives `detect`."""

    task = "boxes"
    finds: ClassVar[str] = "many objects"
    threshold: Tensor

    def __init__(self, settings: SettingsType) -> None:
        super().__init__(settings)
        self.register_buffer("threshold", torch.zeros(()))

    def detect(self, image: Pixels) -> Detections:
        raise NotImplementedError

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        return [Prediction(None, self.as_boxes(*self.detect(image))) for image in images]

    def as_boxes(self, xyxy: Floats, scores: Floats) -> tuple[Box, ...]:
        ranked = sorted(
            zip(scores.astype(float).round(4).tolist(), xyxy.astype(float).round(2).tolist(), strict=True), reverse=True
        )
        threshold = float(self.threshold)
        return tuple(
            Box((left, top, right, bottom), self.settings.label, score, kept=score >= threshold)
            for score, (left, top, right, bottom) in ranked
            if score >= MIN_LISTED_SCORE and right > left and bottom > top
        )

    def validate(self, data: TrainingData) -> dict[str, float]:
        return {"ap50": summarise_boxes(self.scored(data.validation, data)).get("ap50", 0.0)}

    def calibrate(self, data: TrainingData) -> dict[str, float]:
        self.threshold.fill_(best_threshold(self.scored(data.validation, data)))
        return {"threshold": float(self.threshold)}

    def scored(self, samples: Sequence[Sample], data: TrainingData) -> list[BoxScore]:
        predicted = predict_samples(self, samples, data.blobs)
        return [score_boxes(found.boxes, sample.boxes) for found, sample in zip(predicted, samples, strict=True)]


def best_threshold(images: Sequence[BoxScore]) -> float:
    """The cut with the best F1 at IoU 0.5, halfway between the scores on either side of it."""
    scores = np.concatenate([image.scores for image in images])
    order = np.argsort(-scores, kind="stable")
    hits = np.cumsum(np.concatenate([image.outcomes[0] for image in images])[order] == HIT)
    if not hits.any():
        return 0.5
    last = int((hits / (np.arange(1, len(hits) + 1) + sum(image.objects for image in images))).argmax())
    return float(np.append(scores[order], 0)[last : last + 2].mean())


def suppress(xyxy: Floats, scores: Floats, overlap: float) -> Detections:
    """Of boxes that overlap by more than this IoU, only the best stays."""
    kept = distinct(xyxy, scores, overlap)
    return xyxy[kept], scores[kept]


def distinct(xyxy: Floats, scores: Floats, overlap: float) -> Floats:
    """The positions that `suppress` keeps, best first."""
    from torchvision.ops import nms

    return np.asarray(nms(torch.from_numpy(xyxy).float(), torch.from_numpy(scores).float(), overlap)[:MAX_DETECTIONS])
