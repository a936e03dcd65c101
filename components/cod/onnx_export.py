"""A COD model as an ONNX file, checked against PyTorch before it is written."""

import logging
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from camoflow.components.cod.segmenter import Segmenter
from camoflow.components.datasets.demo_images import draw_creature
from camoflow.components.errors import CamoflowError
from camoflow.components.support.files import scratch_beside

TOLERANCE = 2e-3  # in probability


class _ChannelsLastInput(nn.Module):
    """Takes images as they are decoded: batch × height × width × RGB."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        probability: Tensor = self.network(image.permute(0, 3, 1, 2))
        return probability


def export_onnx(model: Segmenter[Any], file: Path) -> float:
    """Write `model` to `file`, unless ONNX Runtime's result differs from PyTorch's by more than `TOLERANCE`.

    The input `image` is 1 × side × side × RGB in uint8; the output `probability` is 1 × 1 × rows × columns.

    Returns:
        The largest difference in probability, on drawn images.
    """
    network = _ChannelsLastInput(model.as_plain_network()).eval()
    inputs = [_drawn_input(model, seed=0, hidden=True), _drawn_input(model, seed=1, hidden=False)]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with scratch_beside(file) as scratch, warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network,
            (inputs[0],),
            scratch,
            input_names=["image"],
            output_names=["probability"],
            external_data=False,
            verbose=False,
        )
        difference = _largest_difference(scratch, network, inputs)
        if math.isnan(difference) or difference > TOLERANCE:
            raise CamoflowError(f"The ONNX model differs from PyTorch by {difference:.4f}, so it was not written.")
        scratch.replace(file)
    return difference


def _drawn_input(model: Segmenter[Any], *, seed: int, hidden: bool) -> Tensor:
    image, _ = draw_creature(np.random.default_rng(seed), hidden=hidden)
    return torch.from_numpy(model.squash(image)[None])


def _largest_difference(onnx_file: Path, network: nn.Module, inputs: list[Tensor]) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(onnx_file, providers=["CPUExecutionProvider"])
    differences = []
    for image in inputs:
        (exported,) = session.run(["probability"], {"image": image.numpy()})
        differences.append(np.abs(exported - network(image).numpy()))
    return float(np.max(differences))
