"""A small head that finds object centres and sizes in patch features, with its targets and its loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn_relu
from camoflow.components.dino import PATCH
from camoflow.components.discovery.detector import Detections
from camoflow.components.imaging.images import Floats
from camoflow.components.imaging.shapes import Box
from camoflow.components.nn.tensors import normalise

STRIDE = PATCH // 2
_TYPICAL_SIDE = 32
_RARE = -4.0  # the starting logit: nearly every cell is background


class CentreHead(nn.Module):
    def __init__(self, channels: int, width: int = 128, fine: int = 48) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout2d(0.3), conv_bn_relu(channels, width, 1))
        self.context = nn.ModuleList(conv_bn_relu(width, width, dilation=dilation) for dilation in (1, 3))
        self.unfold = nn.Sequential(nn.Conv2d(width, 4 * fine, 1), nn.PixelShuffle(2))
        self.pixels = nn.Sequential(nn.Conv2d(3, 16, STRIDE, STRIDE), nn.BatchNorm2d(16), nn.ReLU())
        self.mix = conv_bn_relu(fine + 16, fine)
        self.output = nn.Conv2d(fine, 5, 3, padding=1)

    def forward(self, features: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """For each cell of `STRIDE` pixels: the logit that it is a centre, and its box (batch × rows × columns × 4)."""
        hidden = self.project(features)
        for block in self.context:
            hidden = hidden + block(hidden)
        output = self.output(self.mix(torch.cat([self.unfold(hidden), self.pixels(normalise(pixels))], 1)))
        logits, shift, log_size = output.float().permute(0, 2, 3, 1).split([1, 2, 2], -1)
        size = _TYPICAL_SIDE * log_size.clamp(-3, 3).exp()
        centres = torch.from_numpy(_cell_centres(*logits.shape[1:3])).to(logits.device) + shift * size / 4
        return logits[..., 0] + _RARE, torch.cat([centres - size / 2, centres + size / 2], -1)


def targets(boxes: Sequence[Box], cells: int) -> dict[str, Floats]:
    """For a square window. Boxes marked as crowds are places where nothing is known, and nothing is learned."""
    centres = _cell_centres(cells, cells)
    heat, box_weight = np.zeros((2, cells, cells), np.float32)
    known = np.ones((cells, cells), np.float32)
    corners = np.zeros((cells, cells, 4), np.float32)
    # Small objects come last, so that they keep their few cells.
    for box in sorted(boxes, key=lambda box: (not box.crowd, -box.side)):
        low, high = np.reshape(box.xyxy, (2, 2))
        offsets = centres - (low + high) / 2
        if box.crowd:
            known[(np.abs(offsets) < (high - low) / 2 + STRIDE / 2).all(-1)] = 0
            continue
        bump = np.exp(-0.5 * ((offsets / np.maximum((high - low) / 7, STRIDE / 2)) ** 2).sum(-1))
        bump /= max(bump.max(), 1e-6)
        owned = bump > np.maximum(heat, 0.2)
        corners[owned], box_weight[owned], known[owned] = box.xyxy, bump[owned] / max(bump[owned].sum(), 1), 1
        heat = np.maximum(heat, bump, dtype=np.float32)
    return {"heat": heat, "known": known, "corners": corners, "box_weight": box_weight}


def centre_loss(logits: Tensor, boxes: Tensor, wanted: dict[str, Tensor]) -> Tensor:
    """Quality focal loss on the centres, and generalised IoU on the boxes near them."""
    heat, weight = wanted["heat"], wanted["box_weight"]
    focal = F.binary_cross_entropy_with_logits(logits, heat, reduction="none") * (logits.sigmoid() - heat).square()
    found, truth = boxes[weight > 0], wanted["corners"][weight > 0]
    overlap = (torch.minimum(found[:, 2:], truth[:, 2:]) - torch.maximum(found[:, :2], truth[:, :2])).clamp(0).prod(1)
    hull = (torch.maximum(found[:, 2:], truth[:, 2:]) - torch.minimum(found[:, :2], truth[:, :2])).prod(1)
    union = (found[:, 2:] - found[:, :2]).prod(1) + (truth[:, 2:] - truth[:, :2]).prod(1) - overlap
    box_loss = (weight[weight > 0] * (2 - overlap / union - union / hull)).sum()
    return ((focal * wanted["known"]).sum() + 2 * box_loss) / weight.sum().clamp(min=1)


def peaks(logits_hw: Tensor, boxes_hw4: Tensor, min_score: float) -> Detections:
    scores = logits_hw.sigmoid()
    chosen = (scores == F.max_pool2d(scores[None], 3, 1, 1)[0]) & (scores >= min_score)
    return boxes_hw4[chosen].cpu().numpy(), scores[chosen].cpu().numpy()


def _cell_centres(rows: int, columns: int) -> Floats:
    return np.asarray((np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))) + 0.5) * STRIDE, np.float32)
