"""Finding objects by their centres: what a network's output means, its targets and its loss.

The output is a grid of cells, each `stride` pixels wide. A cell has a logit for each kind, and then a box.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.discovery.detector import kind_of
from camoflow.components.imaging.images import Floats
from camoflow.components.imaging.shapes import Box

TARGETS = ("heat", "known", "corners", "box_weight")
BOX_CHANNELS = 4  # a shift in x and y, and a width and height

_TYPICAL_SIDE = 32  # in pixels: the size of a box before anything is learned
_STARTING_LOGIT = -4.0  # nearly every cell is background
_SIGMAS_PER_SIDE = 7  # the Gaussian on an object's centre is this much narrower than its box
_MIN_HEAT_FOR_BOX = 0.2  # cells that are farther from a centre do not learn its box
_BOX_LOSS_WEIGHT = 2


def decode(output_bchw: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """For each cell, the logits that it is a centre (batch × rows × columns × kinds) and its box (… × 4)."""
    output = output_bchw.float().permute(0, 2, 3, 1)
    logits, shift, log_size = output[..., :-4], output[..., -4:-2], output[..., -2:]
    size = _TYPICAL_SIDE * log_size.clamp(-3, 3).exp()
    rows, columns = logits.shape[1:3]
    centres = _cell_centres(rows, columns, stride, logits.device) + shift * size / 4
    return logits + _STARTING_LOGIT, torch.cat([centres - size / 2, centres + size / 2], dim=-1)


def centre_targets(boxes: Sequence[Box], labels: Sequence[str], *, side: int, stride: int) -> dict[str, Floats]:
    """What a network should answer for a square window with these boxes. Its `side` is in pixels.

    Returns:
        The `TARGETS`, each with an entry for every cell:
        `heat` is the wanted score for each of `labels`, a Gaussian on each object's centre;
        `known` is 0 within crowds, where nothing is learned, and 1 elsewhere;
        `corners` is the box of the object that owns the cell;
        `box_weight` says how much the cell's box counts, and adds up to about 1 for each object.
    """
    cells = side // stride
    cell_centres = _cell_centres(cells, cells, stride, torch.device("cpu")).numpy()
    heat = np.zeros((cells, cells, len(labels)), np.float32)
    known = np.ones((cells, cells), np.float32)
    corners = np.zeros((cells, cells, 4), np.float32)
    box_weight = np.zeros((cells, cells), np.float32)

    # Crowds come first and small objects last, so that those keep their few cells.
    for box in sorted(boxes, key=lambda box: (not box.crowd, -box.side)):
        top_left, bottom_right = np.reshape(box.xyxy, (2, 2))
        size = bottom_right - top_left
        offsets = cell_centres - (top_left + bottom_right) / 2
        if box.crowd:
            touches_box = (np.abs(offsets) < size / 2 + stride / 2).all(axis=-1)
            known[touches_box] = 0
            continue
        sigma = np.maximum(size / _SIGMAS_PER_SIDE, stride / 2)
        gaussian = np.exp(-0.5 * ((offsets / sigma) ** 2).sum(axis=-1))
        gaussian /= max(gaussian.max(), 1e-6)
        owned = gaussian > np.maximum(heat.max(axis=-1), _MIN_HEAT_FOR_BOX)
        corners[owned] = box.xyxy
        box_weight[owned] = gaussian[owned] / max(gaussian[owned].sum(), 1)
        known[owned] = 1
        kind = kind_of(box, labels)
        heat[..., kind] = np.maximum(heat[..., kind], gaussian)
    return {"heat": heat, "known": known, "corners": corners, "box_weight": box_weight}


def centre_loss(logits: Tensor, boxes: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """Quality focal loss on the centres, and generalised IoU loss on the boxes near them, for each object.

    `logits` and `boxes` come from `decode`, and `targets` are a batch of `centre_targets`.
    """
    heat, box_weight = targets["heat"], targets["box_weight"]
    cross_entropy = F.binary_cross_entropy_with_logits(logits, heat, reduction="none")
    focal = cross_entropy * (logits.sigmoid() - heat).square()

    has_box = box_weight > 0
    giou_losses = giou_loss(boxes[has_box], targets["corners"][has_box])
    box_loss = (box_weight[has_box] * giou_losses).sum()

    focal_loss = (focal.sum(-1) * targets["known"]).sum()
    objects = box_weight.sum().clamp(min=1)
    return (focal_loss + _BOX_LOSS_WEIGHT * box_loss) / objects


def is_peak(scores_hw: Tensor) -> Tensor:
    """Whether each cell scores no less than any of its eight neighbours."""
    return scores_hw == F.max_pool2d(scores_hw[None], kernel_size=3, stride=1, padding=1)[0]


def giou_loss(found_xyxy: Tensor, true_xyxy: Tensor) -> Tensor:
    """1 − generalised IoU for each pair. torchvision's rounds differently, so a seed would give other weights."""
    found_low, found_high = found_xyxy[:, :2], found_xyxy[:, 2:]
    true_low, true_high = true_xyxy[:, :2], true_xyxy[:, 2:]
    intersection = (torch.minimum(found_high, true_high) - torch.maximum(found_low, true_low)).clamp(min=0).prod(1)
    hull = (torch.maximum(found_high, true_high) - torch.minimum(found_low, true_low)).prod(1)
    union = (found_high - found_low).prod(1) + (true_high - true_low).prod(1) - intersection
    return 2 - intersection / union - union / hull


def _cell_centres(rows: int, columns: int, stride: int, device: torch.device) -> Tensor:
    """Rows × columns × (x, y), in pixels."""
    cells_y, cells_x = torch.meshgrid(
        torch.arange(rows, device=device), torch.arange(columns, device=device), indexing="ij"
    )
    return (torch.stack([cells_x, cells_y], dim=-1) + 0.5) * stride
