"""Checkpoints that the authors' own code for the four baselines has saved, such as the released ones."""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from camoflow.components.architectures import model_class
from camoflow.components.cod.baselines.official_names import RULES, official_name
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.model import Model
from camoflow.components.nn.old_torch_files import load_old_torch_file

_ZIP_START = b"PK"
_MALFORMED = (
    pickle.PickleError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
_NESTING_KEYS = ("state_dict", "model", "net")  # under which training scripts put the weights, beside the optimiser's
_UNUSED = ("resnet.fc.weight", "resnet.fc.bias")  # C2FNet keeps its backbone's classifier
_STEP_COUNTER = "num_batches_tracked"  # old files lack it, and no prediction depends on it

Weights = dict[str, Tensor]


def read_official_checkpoint(file: Path, architecture: str, device: torch.device) -> Model[Any]:
    """The model in `file`, which predicts as the official script does. No code in it runs, and nothing is fetched."""
    if architecture not in RULES:
        raise unknown("architecture with official checkpoints called", architecture, RULES)
    weights = _read_weights(file)
    model = _blank(architecture)
    if misfit := _misfit(weights, model, architecture):
        with torch.device("meta"):  # only the shapes are needed
            fitting = [other for other in RULES if not _misfit(weights, _blank(other), other)]
        advice = f"It is {fitting[0]}'s." if fitting else "It must come from the authors' code, with their backbone."
        raise CamoflowError(f"'{file}' is no checkpoint of {architecture}: {misfit}. {advice}")
    renamed = {name: weights.get(official_name(architecture, name), own) for name, own in model.state_dict().items()}
    if not all(weight.isfinite().all() for weight in renamed.values()):
        raise CamoflowError(f"'{file}' has weights that are no numbers, so its training has diverged.")
    model.load_state_dict(renamed)
    return model.placed_on(device).eval()


def _blank(architecture: str) -> Model[Any]:
    model_type = model_class(architecture)
    return model_type(replace(model_type.Settings(), full_precision=True))


def _read_weights(file: Path) -> Weights:
    try:
        with file.open("rb") as opened:
            if opened.peek(len(_ZIP_START)).startswith(_ZIP_START):
                content = torch.load(opened, map_location="cpu", weights_only=True)
            else:
                content = load_old_torch_file(opened)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise CamoflowError(f"'{file}' cannot be read: {error.strerror}.") from error
    except _MALFORMED as error:
        raise CamoflowError(
            f"'{file}' is damaged, is no PyTorch checkpoint, or holds code, which is never run. Download it again, or "
            "save only the weights: torch.save(model.state_dict(), file). A .camoflow file needs no --architecture."
        ) from error
    for key in _NESTING_KEYS:
        if isinstance(content, Mapping):
            content = content.get(key, content)
    if not (isinstance(content, Mapping) and all(isinstance(value, Tensor) for value in content.values())):
        raise CamoflowError(f"'{file}' holds no weights. Save them with torch.save(model.state_dict(), file).")
    return {str(name).removeprefix("module."): weight for name, weight in content.items()}


def _misfit(weights: Weights, model: Model[Any], architecture: str) -> str | None:
    """In words, the first thing that keeps `weights` from being those of `model`."""
    shapes = {official_name(architecture, name): weight.shape for name, weight in model.state_dict().items()}
    for name, shape in shapes.items():
        if name not in weights and not name.endswith(_STEP_COUNTER):
            return f"it lacks '{name}'"
        if name in weights and weights[name].shape != shape:
            return f"its '{name}' has the shape {list(weights[name].shape)} instead of {list(shape)}"
    return next((f"it also has '{name}'" for name in weights if name not in shapes and name not in _UNUSED), None)
