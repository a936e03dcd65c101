"""`models` and `export-model`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from camoflow.components.errors import CamoflowError
from camoflow.flows.inputs.predictor import open_model
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace


@dataclass(frozen=True)
class Catalogue:
    architectures: dict[str, dict[str, Any]]  # name → task, parameters, and how many objects a detector finds
    registered: list[RegisteredModel]


@dataclass(frozen=True)
class ExportedModel:
    out: Path
    input_side: int
    largest_difference: float  # from PyTorch, in probability


def models(workspace: Workspace) -> Catalogue:
    """The architectures, and every registered version. `parameters` leaves out frozen backbones."""
    from camoflow.components.architectures import known_architectures, model_class, parameter_count
    from camoflow.components.discovery.detector import Detector

    def count(architecture: str) -> int | None:
        try:
            return parameter_count(architecture)
        except CamoflowError:  # it depends on a backbone or an extra that is not at hand
            return None

    registry = Registry(Tracker(workspace))
    architectures: dict[str, dict[str, Any]] = {}
    for name in known_architectures():
        kind = model_class(name)
        architectures[name] = {"task": kind.task, "parameters": count(name)}
        architectures[name] |= {"finds": kind.finds} if issubclass(kind, Detector) else {}
    return Catalogue(architectures, [model for name in registry.names() for model in registry.versions(name)])


def export_model(
    workspace: Workspace, model: str, out: str | PathLike[str], backbone: str | None = None
) -> ExportedModel:
    """Write a COD model as an ONNX file, once onnxruntime has been seen to agree with PyTorch."""
    from camoflow.components.cod.onnx_export import export_onnx
    from camoflow.components.cod.segmenter import Segmenter

    file = Path(out) / f"{model.partition('@')[0]}.onnx" if Path(out).suffix.lower() != ".onnx" else Path(out)
    if file.exists():
        raise CamoflowError(f"'{file}' already exists. Remove it, or choose another --out.")
    network = open_model(workspace, model, "cpu", backbone).model
    if not isinstance(network, Segmenter):
        raise CamoflowError(f"'{model}' is a detector. Only camouflage models can be exported.")
    return ExportedModel(file, network.input_side, export_onnx(network, file))
