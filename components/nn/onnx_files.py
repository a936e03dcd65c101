"""Writing a network that takes an image as an ONNX file, once ONNX Runtime has been seen to agree with PyTorch."""

import logging
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import Floats, Pixels
from camoflow.components.support.files import scratch_beside

TOLERANCE = 2e-3
Outputs = Sequence[Floats]


@torch.no_grad()
def write_onnx(
    network: nn.Module,
    file: Path,
    *,
    traced_image: Tensor,
    outputs: Sequence[str],
    checked_images: Sequence[Pixels],
    difference: Callable[[Outputs, Outputs], float],
    has_any_size: bool = False,
    metadata: Mapping[str, str] | None = None,
) -> float:
    """Write `network` to `file`, unless the two differ by more than `TOLERANCE`. Returns how much they do.

    Args:
        network: Takes `image`, which is 1 × height × width × RGB in uint8.
        file: Where to write it.
        traced_image: An input of the right shape.
        outputs: The names of what the network gives.
        checked_images: Both are run on these.
        difference: Compares the file's outputs for an image with the network's.
        has_any_size: Whether height and width may be other than those of `traced_image`.
        metadata: Texts to store in the file.
    """
    import onnxruntime

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with scratch_beside(file) as scratch, warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (traced_image,),
            input_names=["image"],
            output_names=outputs,
            dynamic_shapes=({1: "height", 2: "width"},) if has_any_size else None,
            verbose=False,
        )
        assert program is not None
        # The exporter notes each operation's line of Python, with this machine's paths.
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()
        program.model.metadata_props.update(metadata or {})
        program.save(scratch, external_data=False)

        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        differences = []
        for image in checked_images:
            original = network(torch.tensor(image[None]))
            as_arrays = [values.numpy() for values in (original if len(outputs) > 1 else [original])]
            differences.append(difference(session.run(outputs, {"image": image[None]}), as_arrays))
        largest = float(np.max(differences))
        if math.isnan(largest) or largest > TOLERANCE:
            raise CamoflowError(f"The ONNX model differs from PyTorch by {largest:.4f}, so it was not written.")
        scratch.replace(file)
    return largest
