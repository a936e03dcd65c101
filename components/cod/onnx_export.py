"""A COD model as an ONNX file, checked against PyTorch before it is written."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from camoflow.components.cod.segmenter import Segmenter
from camoflow.components.datasets.demo_images import draw_creature
from camoflow.components.imaging.images import Pixels
from camoflow.components.nn.onnx_files import write_onnx


class _ChannelsLastInput(nn.Module):
    """Takes images as they are decoded: batch × height × width × RGB."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        probability: Tensor = self.network(image.permute(0, 3, 1, 2))
        return probability


def export_onnx(model: Segmenter[Any], file: Path) -> float:
    """Write `model` to `file`, unless ONNX Runtime's result differs from PyTorch's.

    The input `image` is 1 × side × side × RGB in uint8; the output `probability` is 1 × 1 × rows × columns.

    Returns:
        The largest difference in probability, on drawn images.
    """
    images = [_drawn_image(model, seed=0, hidden=True), _drawn_image(model, seed=1, hidden=False)]
    return write_onnx(
        _ChannelsLastInput(model.as_plain_network()).eval(),
        file,
        traced_image=torch.from_numpy(images[0][None]),
        outputs=["probability"],
        checked_images=images,
        difference=lambda exported, original: float(np.abs(exported[0] - original[0]).max()),
    )


def _drawn_image(model: Segmenter[Any], *, seed: int, hidden: bool) -> Pixels:
    image, _ = draw_creature(np.random.default_rng(seed), hidden=hidden)
    return model.squash(image)
