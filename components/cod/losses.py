"""Losses that several COD models share, computed in float32.

Logits and masks are batch × 1 × height × width and of one size; `at_size_of` makes them so. Masks run from 0 to 1.
Each loss is a scalar, averaged over the batch.
"""

from torch import Tensor
from torch.nn import functional as F

_BOUNDARY_EMPHASIS = 5


def at_size_of(logits: Tensor, like: Tensor, align_corners: bool = False) -> Tensor:
    """`logits`, resized bilinearly to the height and width of `like`."""
    return F.interpolate(logits, like.shape[-2:], mode="bilinear", align_corners=align_corners)


def bce_loss(logits: Tensor, mask: Tensor) -> Tensor:
    """Binary cross-entropy (BCE), averaged over pixels."""
    return F.binary_cross_entropy_with_logits(logits.float(), mask)


def iou_loss(logits: Tensor, mask: Tensor, weight: Tensor | float = 1.0, smoothing: float = 0.0) -> Tensor:
    """One minus each image's soft intersection over union (IoU).

    Args:
        logits: The prediction, before the sigmoid.
        mask: The label.
        weight: How much each pixel counts, such as `boundary_weight(mask)`.
        smoothing: Added to intersection and union, so that an empty prediction of an empty mask costs nothing.
    """
    probabilities = logits.float().sigmoid()
    intersection = (weight * probabilities * mask).sum(dim=(2, 3))
    union = (weight * (probabilities + mask)).sum(dim=(2, 3)) - intersection
    iou = (intersection + smoothing) / (union + smoothing).clamp(min=1e-12)
    return (1 - iou).mean()


def boundary_weight(mask: Tensor, window: int = 31) -> Tensor:
    """A weight from 1 to 6 for each pixel, highest where it differs from the `window` × `window` square around it."""
    # Two one-dimensional averages equal the square one at a fifteenth of the cost.
    vertical_mean = F.avg_pool2d(mask, (window, 1), stride=1, padding=(window // 2, 0))
    local_mean = F.avg_pool2d(vertical_mean, (1, window), stride=1, padding=(0, window // 2))
    return 1 + _BOUNDARY_EMPHASIS * (local_mean - mask).abs()


def structure_loss(logits: Tensor, mask: Tensor, weight: Tensor, smoothing: float) -> Tensor:
    """Plain BCE plus weighted IoU, with the arguments of `iou_loss`.

    The published code means to weight the BCE too, but does not, and its scores come from this form.
    """
    return bce_loss(logits, mask) + iou_loss(logits, mask, weight, smoothing)
