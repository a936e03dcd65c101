"""From areas of a patch grid to boxes."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.discovery.detector import Detections, corner_limits
from camoflow.components.imaging.images import Mask, Pixels
from camoflow.components.imaging.masks import bounding_box


def connected_components(foreground: Mask) -> list[Mask]:
    """A mask for each 4-connected part of the foreground, largest first."""
    count, labels = cv2.connectedComponents(np.ascontiguousarray(foreground).view(np.uint8), connectivity=4)
    components = [labels == label for label in range(1, count)]
    return sorted(components, key=lambda component: -component.sum())


def component_at(foreground: Mask, patch: int) -> Mask | None:
    """The connected part that holds `patch`, counted row by row. None if that patch is background."""
    for component in connected_components(foreground):
        if component.flat[patch]:
            return component
    return None


def contrast(keys_nc: Tensor, inside_n: Tensor) -> float:
    """How unlike the rest of its image an area is, from 0 to 1. `inside_n` is the share of each patch that it takes."""
    inside_n = inside_n.to(keys_nc)
    inside_c, outside_c = torch.stack([inside_n, 1 - inside_n]) @ keys_nc
    return float(1 - F.cosine_similarity(inside_c, outside_c, dim=0).clamp(-1, 1)) / 2


def as_detections(
    components: Sequence[Mask], scores: Sequence[float], *, patch_size: tuple[float, float], image: Pixels
) -> Detections:
    """The box around each component, in the pixels of `image`. `patch_size` is a patch's width and height there."""
    in_patches = np.array([bounding_box(component) for component in components], np.float64).reshape(-1, 4)
    in_pixels = in_patches * np.tile(patch_size, 2)
    return in_pixels.clip(0, corner_limits(image)), np.array(scores)
