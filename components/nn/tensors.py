"""Images as networks take them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from camoflow.components.imaging.images import Pixels

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def normalise(pixels_bchw: Tensor) -> Tensor:
    """RGB in 0-255 to what ImageNet backbones expect."""
    mean = torch.tensor(IMAGENET_MEAN, device=pixels_bchw.device).view(3, 1, 1) * 255
    std = torch.tensor(IMAGENET_STD, device=pixels_bchw.device).view(3, 1, 1) * 255
    return (pixels_bchw.float() - mean) / std


def to_device(values: Pixels | Tensor, device: torch.device) -> Tensor:
    """The values as a tensor on `device`. Going through pinned memory, a copy to a GPU waits for none of its work."""
    tensor = torch.as_tensor(values)
    is_upload = tensor.is_cpu and device.type == "cuda"
    return tensor.pin_memory().to(device, non_blocking=True) if is_upload else tensor.to(device)


def as_batch(images: Sequence[Pixels], device: torch.device) -> Tensor:
    """Images of one size to batch × channels × height × width on `device`, still as bytes."""
    return to_device(np.asarray(images), device).permute(0, 3, 1, 2)
