"""From a map of logits to separate objects, and from those to a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from camoflow.components.datasets.images import Floats, Mask, Pixels
from camoflow.components.datasets.masks import bounding_box
from camoflow.components.datasets.sample import Box
from camoflow.components.model import MIN_LISTED_SCORE, Prediction

LABEL = "camouflaged"
MAX_OBJECTS = 32


@dataclass(frozen=True)
class Objects:
    logits: Floats
    areas: list[Mask]  # at the size of the logits, largest first

    def as_prediction(self, image: Pixels, camouflage: Sequence[float] | None = None) -> Prediction:
        """`camouflage` is each object's chance of being hidden. It scales the map wherever that object is nearest."""
        size = image.shape[1::-1]
        probabilities = _sigmoid(cv2.resize(self.logits, size, interpolation=cv2.INTER_LINEAR))
        if camouflage and self.areas:
            distances = [cv2.distanceTransform((~area).view(np.uint8), cv2.DIST_L2, 3) for area in self.areas]
            weights = np.array(camouflage, np.float32)[np.argmin(distances, axis=0)]
            probabilities *= cv2.resize(weights, size, interpolation=cv2.INTER_LINEAR)
        scale = np.tile(np.divide(size, self.logits.shape[::-1]), 2)
        boxes = []
        for area, chance in zip(self.areas, camouflage or [1.0] * len(self.areas), strict=True):
            score = round(chance * float(_sigmoid(self.logits[area]).mean()), 4)
            left, top, right, bottom = (scale * (bounding_box(area) or 0)).tolist()
            if score >= MIN_LISTED_SCORE:
                boxes.append(Box((left, top, right, bottom), LABEL, score, kept=score > 0.5))
        return Prediction(cv2.convertScaleAbs(probabilities, alpha=255), tuple(boxes))


def find_objects(logits: Floats) -> Objects:
    _, labels, statistics, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
    largest_first = 1 + np.argsort(-statistics[1:, cv2.CC_STAT_AREA], kind="stable")[:MAX_OBJECTS]
    return Objects(logits, [labels == label for label in largest_first])


def _sigmoid(logits: Floats) -> Floats:
    return torch.from_numpy(logits).sigmoid().numpy()
