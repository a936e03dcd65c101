"""`export-model`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from camoflow.components.errors import CamoflowError
from camoflow.flows.inputs.predictor import open_model
from camoflow.infra.workspace import Workspace


@dataclass(frozen=True)
class ExportedModel:
    out: Path
    input_side: int
    largest_difference: float  # from PyTorch, in probability


def export_model(
    workspace: Workspace, model: str, out: str | PathLike[str], backbone: str | None = None
) -> ExportedModel:
    """Write a camouflage model as an ONNX file, once onnxruntime has been seen to agree with PyTorch.

    Args:
        model: A name, name@alias or name@version.
        out: An .onnx file, or a folder to put one in.
        backbone: Another place to find the pretrained weights that the model was trained on.

    Returns:
        The file, the side of the square that it takes, and how far it is from PyTorch.
    """
    from camoflow.components.cod.onnx_export import export_onnx
    from camoflow.components.cod.segmenter import Segmenter

    file = Path(out).expanduser()
    if file.suffix.lower() != ".onnx":
        file /= f"{model.partition('@')[0]}.onnx"
    if file.exists():
        raise CamoflowError(f"'{file}' already exists. Remove it, or choose another --out.")
    network = open_model(workspace, model, "cpu", backbone).model
    if not isinstance(network, Segmenter):
        raise CamoflowError(f"'{model}' is a detector. Only camouflage models can be exported.")
    return ExportedModel(file, network.input_side, export_onnx(network, file))
