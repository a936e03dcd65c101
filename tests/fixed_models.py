"""Models that give the same answer for every photo, so that a test knows what must be on the screen."""

import json
from dataclasses import dataclass

import numpy as np

from camoflow.components.architectures import ARCHITECTURES
from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.discovery.detector import Detector, DetectorSettings
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import Model, ModelSettings, Prediction
from tests.helpers import photo, write

WIDTH, HEIGHT = 320, 240
HIT, FALSE_ALARM, FAINT, MISSED = (20, 30, 80, 90), (120, 30, 180, 90), (220, 30, 280, 90), (20, 140, 80, 200)


class Boxes(Detector):
    Settings = DetectorSettings
    needs_training = False
    found = ((HIT, 0.9), (FALSE_ALARM, 0.55), (FAINT, 0.3), ((220, 140, 280, 200), 0.02))

    def __init__(self, settings):
        super().__init__(settings)
        self.threshold.fill_(0.5)

    def detect(self, image):
        corners, scores = zip(*self.found, strict=True)
        return np.array(corners), np.array(scores)


class OtherBoxes(Boxes):
    found = ((MISSED, 0.8),)


@dataclass(frozen=True)
class KindsSettings(DetectorSettings):
    kinds: tuple[str, ...] = ("bag", "can", "cup")


class Kinds(Boxes):
    """Against `write_kinds`: it finds the can, and takes the cup for a can unless the threshold is 0.6 or more."""

    Settings = KindsSettings
    tells_kinds_apart = True
    found = ((HIT, "can", 0.9), (MISSED, "can", 0.55), (MISSED, "cup", 0.3), (FALSE_ALARM, "bag", 0.7))

    def predict(self, images):
        boxes = [Box(corners, kind, score, kept=score >= self.threshold.item()) for corners, kind, score in self.found]
        return [Prediction(boxes=tuple(boxes)) for _ in images]


class Left(Model):
    task = "masks"
    Settings = ModelSettings
    needs_training = False
    columns = slice(0, 40)

    def predict(self, images):
        maps = [np.zeros(image.shape[:2], np.uint8) for image in images]
        for probabilities in maps:
            probabilities[:, self.columns] = 255
        return [Prediction(probabilities) for probabilities in maps]


class Right(Left):
    columns = slice(-40, None)


def register(patch):
    for name, kind in {"boxes": Boxes, "other": OtherBoxes, "kinds": Kinds, "left": Left, "right": Right}.items():
        patch.setitem(ARCHITECTURES, name, f"{__name__}:{kind.__name__}")


def write_photos(folder, seeds, labelled=False):
    """Dark grey, so that all colour is the App's. With labels, each has an object at HIT and another at MISSED."""
    write(folder, {f"{seed}.png": np.dstack([photo(seed, WIDTH, HEIGHT)[..., 0] // 2] * 3) for seed in seeds})
    if labelled:
        images = [{"id": seed, "file_name": f"{seed}.png", "width": WIDTH, "height": HEIGHT} for seed in seeds]
        boxes = [
            {"id": 2 * seed + number, "image_id": seed, "category_id": 1, "bbox": [left, top, 60, 60]}
            for seed in seeds
            for number, (left, top, _, _) in enumerate((HIT, MISSED))
        ]
        coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "object"}]}
        write(folder, {"annotations.json": json.dumps(coco)})
    return folder


def write_kinds(folder, seeds):
    """Photos that each have a can at HIT and a cup at MISSED."""
    boxes = (Box(HIT, "can"), Box(MISSED, "cup"))
    labels = as_coco([CocoImage(f"{seed}.png", WIDTH, HEIGHT, boxes) for seed in seeds])
    return write(write_photos(folder, seeds), {"annotations.json": labels})
