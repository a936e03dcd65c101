"""From a map of logits to separate objects, and from those to a prediction.

The steps are tensor operations of fixed shape, so that an exported model treats objects exactly as `predict` does.
"""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import MIN_LISTED_SCORE, Prediction

LABEL = "camouflaged"
MAX_OBJECTS = 16
_MERGING_ROUNDS = 12  # each round at least halves the number of pieces that an object is still in
_COARSEST_SIDE = 128
_REACH = 1 / 32  # of the side: how fast an object's say over its surroundings fades


def separate(logits_hw: Tensor) -> Tensor:
    """The largest connected areas above 0, as `MAX_OBJECTS` × height × width of 0 and 1. Unused ones are empty."""
    foreground = (logits_hw > 0).flatten()
    pixels = torch.arange(1, len(foreground) + 1, device=logits_hw.device)
    # Each pixel points at a pixel of its object; the background points at entry 0.
    parent = F.pad(pixels * foreground, (1, 0))
    for _ in range(_MERGING_ROUNDS):
        nearby = F.max_pool2d(parent[1:].view(1, 1, *logits_hw.shape).float(), 3, 1, 1).flatten().long() * foreground
        parent = parent.scatter_reduce(0, parent[1:], nearby, "amax")
        for _ in range(3):
            parent = parent[parent]
    sizes = torch.zeros_like(parent).scatter_add(0, parent[1:], foreground.long())
    # The pixel's number breaks ties, which runtimes would otherwise break differently.
    roots = (sizes * len(parent) + F.pad(pixels, (1, 0))).topk(MAX_OBJECTS).indices
    return ((parent[1:] == roots[:, None]) & foreground).float().view(-1, *logits_hw.shape)


def spread(areas: Tensor, chances: Tensor) -> Tensor:
    """Height × width: each object's chance on the object, and that of the nearest objects elsewhere."""
    steps = torch.arange(areas.shape[-1], device=areas.device) / areas.shape[-1]
    fading = torch.exp(-(steps[:, None] - steps).abs() / _REACH)
    influence = torch.where(areas.sum(0) > 0, areas, fading @ areas @ fading)
    total = influence.sum(0)
    return torch.where(total > 0, (influence * chances[:, None, None]).sum(0) / total, 1.0)


def probabilities(logits_hw: Tensor, weights_hw: Tensor | None, size_hw: tuple[int, ...]) -> Tensor:
    enlarged = F.interpolate(logits_hw[None, None], size_hw, mode="bilinear").sigmoid()
    return (
        enlarged if weights_hw is None else enlarged * F.interpolate(weights_hw[None, None], size_hw, mode="bilinear")
    )


def as_prediction(image: Pixels, logits_hw: Tensor, scored: tuple[Tensor, Tensor] | None = None) -> Prediction:
    """`scored` holds the areas that `separate` gave, and each one's chance of being hidden."""
    height, width = image.shape[:2]
    found = probabilities(logits_hw, spread(*scored) if scored else None, (height, width))[0, 0].cpu().numpy()
    if scored is None:
        logits_hw = F.adaptive_avg_pool2d(logits_hw[None], min(_COARSEST_SIDE, len(logits_hw)))[0]
        scored = separate(logits_hw), logits_hw.new_ones(MAX_OBJECTS)
    areas, chances = scored
    scores = chances * (areas * logits_hw.sigmoid()).sum((1, 2)) / areas.sum((1, 2)).clamp(min=1)
    scale = np.tile((width, height), 2) / len(logits_hw)
    boxes = []
    for area, score in zip(areas.bool().cpu().numpy(), scores.tolist(), strict=True):
        if score >= MIN_LISTED_SCORE and (edges := bounding_box(area)):
            left, top, right, bottom = (scale * edges).round(2).tolist()
            boxes.append(Box((left, top, right, bottom), LABEL, round(score, 4), kept=score > 0.5))
    return Prediction(cv2.convertScaleAbs(found, alpha=255), tuple(boxes))
