"""From a map of logits to separate objects, and from those to a prediction.

Maps are square. A tensor's name ends in its dimensions: k objects, h rows, w columns.
"""

from dataclasses import dataclass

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
_SHORTCUTS_PER_ROUND = 3
_MAX_SIDE_FOR_BOXES = 128
_FADING_DISTANCE = 1 / 32  # of the map's side: over this distance, an object's influence falls by a factor of e
_MIN_KEPT_SCORE = 0.5


@dataclass(frozen=True, kw_only=True)
class ScoredObjects:
    """The objects in one image, and how likely each is to be hidden rather than obvious."""

    masks_khw: Tensor  # as `object_masks` gives them
    hidden_probabilities_k: Tensor


def object_masks(logits_hw: Tensor) -> Tensor:
    """The largest connected areas with logits above 0, largest first.

    Returns:
        `MAX_OBJECTS` masks of 0 and 1. If there are fewer objects, the last masks are empty.
    """
    foreground = (logits_hw > 0).flatten()
    labels = _label_connected_components(foreground, logits_hw.shape)
    all_labels = torch.arange(len(labels) + 1, device=labels.device)
    sizes = torch.zeros_like(all_labels).scatter_add(0, labels, foreground.long())
    # The label breaks ties in size, which PyTorch and ONNX would otherwise break differently.
    largest_labels = (sizes * len(all_labels) + all_labels).topk(MAX_OBJECTS).indices
    masks = (labels == largest_labels[:, None]) & foreground
    return masks.float().view(-1, *logits_hw.shape)


def _label_connected_components(foreground: Tensor, size_hw: torch.Size) -> Tensor:
    """For each pixel of a flattened mask, a label that its 8-connected area shares. The background's is 0."""
    # This is union-find in tensors of fixed shape. SciPy's `ndimage.label` cannot run inside an exported ONNX model,
    # and `predict` uses the same code as the export so that both find the same objects.
    pixel_numbers = torch.arange(1, len(foreground) + 1, device=foreground.device)
    parent = F.pad(pixel_numbers * foreground, (1, 0))  # entry 0 is the background; each pixel starts as its own parent
    for _ in range(_MERGING_ROUNDS):
        labels = parent[1:]
        label_map = labels.view(1, 1, *size_hw).float()
        highest_neighbour = F.max_pool2d(label_map, kernel_size=3, stride=1, padding=1).flatten().long() * foreground
        # Each piece joins the highest-numbered piece that it touches.
        parent = parent.scatter_reduce(0, labels, highest_neighbour, reduce="amax")
        for _ in range(_SHORTCUTS_PER_ROUND):
            parent = parent[parent]
    return parent[1:]


def object_weight_map(objects: ScoredObjects) -> Tensor:
    """Height × width: how much of each pixel's probability to keep.

    On an object, that is its probability of being hidden. Elsewhere it is a mean in which near objects count most,
    so that an obvious object's faint fringe fades with it. With no objects it is 1.
    """
    masks = objects.masks_khw
    side = masks.shape[-1]
    positions = torch.arange(side, device=masks.device) / side
    distances = (positions[:, None] - positions).abs()
    fading = torch.exp(-distances / _FADING_DISTANCE)
    blurred_masks = fading @ masks @ fading  # along the columns, then along the rows

    is_on_object = masks.sum(dim=0) > 0
    influence = torch.where(is_on_object, masks, blurred_masks)
    total_influence = influence.sum(dim=0)
    weighted_sum = (influence * objects.hidden_probabilities_k[:, None, None]).sum(dim=0)
    return torch.where(total_influence > 0, weighted_sum / total_influence, 1.0)


def probability_map(logits_hw: Tensor, objects: ScoredObjects | None, size_hw: tuple[int, ...]) -> Tensor:
    """Probabilities as 1 × 1 × `size_hw`, lowered on those of `objects` that look obvious."""
    probabilities = F.interpolate(logits_hw[None, None], size_hw, mode="bilinear").sigmoid()
    if objects is None:
        return probabilities
    weights_hw = object_weight_map(objects)
    return probabilities * F.interpolate(weights_hw[None, None], size_hw, mode="bilinear")


def as_prediction(image: Pixels, logits_hw: Tensor, objects: ScoredObjects | None = None) -> Prediction:
    """A map at the image's size, and a box for each object.

    Args:
        image: The photo, before it was squashed.
        logits_hw: The network's output for it.
        objects: The objects in those logits, if the model scores them. Otherwise every object counts as hidden.
    """
    return Prediction(map=map_of(image, logits_hw, objects), boxes=boxes_in(image, logits_hw, objects))


def map_of(image: Pixels, logits_hw: Tensor, objects: ScoredObjects | None = None) -> Pixels:
    """Probabilities in 0-255 at the image's size. The arguments are those of `as_prediction`."""
    probabilities = probability_map(logits_hw, objects, image.shape[:2])[0, 0].cpu().numpy()
    return cv2.convertScaleAbs(probabilities, alpha=255)


def boxes_in(image: Pixels, logits_hw: Tensor, objects: ScoredObjects | None = None) -> tuple[Box, ...]:
    """A box for each object. The arguments are those of `as_prediction`."""
    height, width = image.shape[:2]
    if objects is None:
        # Labelling takes time for each pixel, and a small map is fine enough for boxes.
        side = min(_MAX_SIDE_FOR_BOXES, len(logits_hw))
        logits_hw = F.adaptive_avg_pool2d(logits_hw[None], side)[0]
        objects = ScoredObjects(
            masks_khw=object_masks(logits_hw), hidden_probabilities_k=logits_hw.new_ones(MAX_OBJECTS)
        )
    return _boxes_around(objects, logits_hw, width=width, height=height)


def _boxes_around(objects: ScoredObjects, logits_hw: Tensor, *, width: int, height: int) -> tuple[Box, ...]:
    """A box's score is the mean probability on its object, times the probability that the object is hidden."""
    masks = objects.masks_khw
    probability_sums = (masks * logits_hw.sigmoid()).sum(dim=(1, 2))
    sizes = masks.sum(dim=(1, 2)).clamp(min=1)
    scores = objects.hidden_probabilities_k * probability_sums / sizes

    map_to_image = np.array([width, height, width, height]) / len(logits_hw)
    boxes = []
    for mask, score in zip(masks.bool().cpu().numpy(), scores.tolist(), strict=True):
        edges = bounding_box(mask)
        if edges is not None and score >= MIN_LISTED_SCORE:
            left, top, right, bottom = (map_to_image * edges).round(2).tolist()
            xyxy = (left, top, right, bottom)
            boxes.append(Box(xyxy, label=LABEL, score=round(score, 4), kept=score > _MIN_KEPT_SCORE))
    return tuple(boxes)
