"""From areas of a patch grid to boxes."""

import cv2
import numpy as np

from camoflow.components.discovery.detector import Detections
from camoflow.components.imaging.images import Floats, Mask, Pixels
from camoflow.components.imaging.masks import bounding_box


def components(foreground: Mask) -> list[Mask]:
    """4-connected, largest first."""
    count, labels = cv2.connectedComponents(np.ascontiguousarray(foreground).view(np.uint8), connectivity=4)
    return sorted((labels == label for label in range(1, count)), key=lambda area: -area.sum())


def component_at(foreground: Mask, patch: int) -> Mask | None:
    return next((area for area in components(foreground) if area.flat[patch]), None)


def as_detections(found: list[tuple[Mask, float]], patch_size: tuple[float, float], image: Pixels) -> Detections:
    corners: Floats = np.array([bounding_box(area) for area, _ in found], np.float64).reshape(-1, 4)
    return (corners * np.tile(patch_size, 2)).clip(0, np.tile(image.shape[1::-1], 2)), np.array([s for _, s in found])
