"""A COD model as an ONNX file, checked against PyTorch before it is written."""

import logging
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


class _Portable(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image.permute(0, 3, 1, 2))  # type: ignore[no-any-return]


def export_onnx(model: Segmenter[Any], file: Path) -> float:
    """Write the model, and return the largest difference from PyTorch on drawn images.

    The input `image` is 1 × side × side × RGB in uint8; the output `probability` is 1 × 1 × rows × columns.
    """
    import onnxruntime

    portable = _Portable(model.as_plain_network()).eval()
    images = [model.squash(draw_creature(np.random.default_rng(n), hidden=n == 0)[0])[None] for n in range(2)]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with scratch_beside(file) as scratch, warnings.catch_warnings(action="ignore"), torch.no_grad():
        names: dict[str, Any] = {"input_names": ["image"], "output_names": ["probability"]}
        torch.onnx.export(
            portable, (torch.from_numpy(images[0]),), scratch, external_data=False, verbose=False, **names
        )
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        difference = max(
            float(np.abs(session.run(None, {"image": image})[0] - portable(torch.from_numpy(image)).numpy()).max())
            for image in images
        )
        if not difference <= TOLERANCE:
            raise CamoflowError(f"The ONNX model differs from PyTorch by {difference:.4f}, so it was not written.")
        scratch.replace(file)
    return difference
