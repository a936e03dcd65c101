"""Videos of coloured squares on grey water, and a detector that finds them by their colour."""

from dataclasses import dataclass

import cv2
import numpy as np

from camoflow.components.architectures import ARCHITECTURES
from camoflow.components.discovery.detector import Detector, DetectorSettings
from camoflow.components.model import Prediction
from tests.helpers import video

WIDTH, HEIGHT, SIDE, RATE = 320, 180, 12, 10
BOTTLE, BAG, FAINT_BOTTLE = (255, 40, 40), (40, 40, 255), (150, 40, 40)


@dataclass(frozen=True)
class ColourSettings(DetectorSettings):
    kinds: tuple[str, ...] = ("bottle", "bag")


class Colours(Detector):
    """Red is a bottle and blue a bag. Dark red scores under the threshold."""

    Settings = ColourSettings
    needs_training = False
    tells_kinds_apart = True
    thread_safe = True

    def __init__(self, settings):
        super().__init__(settings)
        self.threshold.fill_(0.6)

    def predict(self, images):
        return [Prediction(boxes=self.as_boxes(*self._find(image))) for image in images]

    def _find(self, image):
        corners, scores, kinds = [], [], []
        for kind, channel in enumerate((0, 2)):
            strength = cv2.subtract(image[..., channel], image[..., 1])
            _, _, blobs, _ = cv2.connectedComponentsWithStats((strength > 70).view(np.uint8))
            for left, top, width, height, _ in blobs[1:]:
                corners.append((left, top, left + width, top + height))
                scores.append(strength[top : top + height, left : left + width].max() / 255)
                kinds.append(kind)
        return np.array(corners).reshape(-1, 4), np.array(scores), np.array(kinds, int)


def register(patch):
    patch.setitem(ARCHITECTURES, "colours", f"{__name__}:Colours")


def water(width=WIDTH, height=HEIGHT, seed=0):
    ripples = np.random.default_rng(seed).integers(70, 150, (height // 6, width // 6), np.uint8)
    return np.dstack([cv2.resize(ripples, (width, height), interpolation=cv2.INTER_CUBIC)] * 3)


def with_squares(background, squares):
    """Each square is its centre's x and y, and its colour."""
    frame = background.copy()
    for x, y, colour in squares:
        left, top = round(x - SIDE / 2), round(y - SIDE / 2)
        cv2.rectangle(frame, (left, top), (left + SIDE - 1, top + SIDE - 1), colour, cv2.FILLED)
    return frame


def river(squares_at, seconds=4, **options):
    """A video from a fixed camera. `squares_at` gives the squares at a time."""
    background = water()
    frames = [with_squares(background, squares_at(number / RATE)) for number in range(round(seconds * RATE))]
    return video(frames, RATE, **options)


def drifting(bottles=2, bags=1, **options):
    """They pass from left to right, one after another."""
    colours = [BOTTLE] * bottles + [BAG] * bags
    return river(
        lambda time: [(100 * time - 40 * n, 30 + 25 * n, colour) for n, colour in enumerate(colours)], **options
    )
