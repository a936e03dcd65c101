"""Losses that several COD models share. Logits are enlarged to the mask's size, and computed in float32."""

from torch import Tensor
from torch.nn import functional as F


def at_size_of(logits: Tensor, like: Tensor, align_corners: bool = False) -> Tensor:
    return F.interpolate(logits, like.shape[-2:], mode="bilinear", align_corners=align_corners)


def bce_loss(logits: Tensor, mask: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits.float(), mask)


def iou_loss(logits: Tensor, mask: Tensor, weight: Tensor | float = 1.0, smoothing: float = 0.0) -> Tensor:
    probabilities = logits.float().sigmoid()
    overlap = (weight * probabilities * mask).sum((2, 3))
    union = (weight * (probabilities + mask)).sum((2, 3)) - overlap
    return (1 - (overlap + smoothing) / (union + smoothing).clamp(min=1e-12)).mean()


def boundary_weight(mask: Tensor, window: int = 31) -> Tensor:
    # Two one-dimensional averages equal the square one at a fifteenth of the cost.
    rows = F.avg_pool2d(mask, (window, 1), 1, (window // 2, 0))
    return 1 + 5 * (F.avg_pool2d(rows, (1, window), 1, (0, window // 2)) - mask).abs()


def structure_loss(logits: Tensor, mask: Tensor, weight: Tensor, smoothing: float) -> Tensor:
    """Plain BCE plus weighted IoU. The published code means to weight the BCE too, but its scores come from this."""
    return bce_loss(logits, mask) + iou_loss(logits, mask, weight, smoothing)
