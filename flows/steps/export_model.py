"""`export-model`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from camoflow.components.errors import CamoflowError
from camoflow.flows.inputs.predictor import MODEL_FILE_SUFFIX, Predictor, open_model
from camoflow.infra.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class ExportedModel:
    out: Path
    format: str  # "camoflow" or "onnx"
    bytes: int
    input_side: int | None = None  # of the square that an ONNX camouflage model takes
    largest_difference: float | None = None  # of an ONNX model from PyTorch


def export_model(
    workspace: Workspace,
    model: str | PathLike[str],
    out: str | PathLike[str],
    backbone: str | None = None,
    thumbprints: bool = False,
) -> ExportedModel:
    """Write a model as one file that works on another machine, offline.

    Args:
        model: A name, name@alias or name@version; or a .camoflow file.
        out: A .camoflow file, which `predict`, `import_model` and `load` accept. Or, for a camouflage model or a
            distilled detector, an .onnx file or a folder to put one in. That is written once onnxruntime has been seen
            to agree with PyTorch.
        backbone: Another place to find the pretrained weights that the model was trained on.
        thumbprints: Put a thumbprint of each training photo into the .camoflow file, so that evaluation elsewhere can
            check for leaks. A thumbprint shows as much as a grey picture of 16 × 16 pixels.

    Returns:
        The file and its size. For ONNX, also how far it is from PyTorch, and the side of a camouflage model's input.
    """
    file = Path(out).expanduser()
    is_portable = file.suffix.lower() == MODEL_FILE_SUFFIX
    if thumbprints and not is_portable:
        raise CamoflowError(f"--thumbprints is for {MODEL_FILE_SUFFIX} files, and --out is '{out}'. Leave it out.")
    predictor = open_model(workspace, model, "cpu", backbone)
    if not is_portable and file.suffix.lower() != ".onnx":
        file /= f"{predictor.name}.onnx"
    if file.exists():
        raise CamoflowError(f"'{file}' already exists. Remove it, or choose another --out.")
    return _as_model_file(predictor, file, thumbprints) if is_portable else _as_onnx(predictor, file)


def _as_model_file(predictor: Predictor, file: Path, thumbprints: bool) -> ExportedModel:
    from camoflow.components.model_file import write_model_file

    write_model_file(predictor.model, predictor.architecture, file, seen=predictor.seen if thumbprints else None)
    return ExportedModel(out=file, format="camoflow", bytes=file.stat().st_size)


def _as_onnx(predictor: Predictor, file: Path) -> ExportedModel:
    from camoflow.components.cod import onnx_export as segmenter_export
    from camoflow.components.cod.segmenter import Segmenter
    from camoflow.components.discovery.student import onnx_export as student_export
    from camoflow.components.discovery.student.model import Student

    network = predictor.model
    if isinstance(network, Segmenter):
        input_side, difference = network.input_side, segmenter_export.export_onnx(network, file)
    elif isinstance(network, Student):
        input_side, difference = None, student_export.export_onnx(network, file)
    else:
        raise CamoflowError(
            f"{predictor.reference} has the architecture {predictor.architecture}, which cannot be written as ONNX. "
            "`camoflow distil` makes a small detector of it that can. Or take it as it is, in one file for camoflow: "
            f"--out {predictor.name}{MODEL_FILE_SUFFIX}"
        )
    return ExportedModel(
        out=file, format="onnx", bytes=file.stat().st_size, input_side=input_side, largest_difference=difference
    )
