"""A checkpoint that holds every pretrained network it needs, and names nothing outside its own folder."""

import os
import tempfile
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import torch

from camoflow.components.architectures import model_class, plugin_fingerprint
from camoflow.components.checkpoint import (
    Description,
    load_checkpoint,
    pretrained_settings,
    read_description,
    write_checkpoint,
)
from camoflow.components.errors import CamoflowError
from camoflow.components.model import Model
from camoflow.components.nn.plain_networks import (
    names_a_location,
    require_plain,
    write_plain_config,
    write_plain_weights,
)
from camoflow.components.nn.timm_models import skeleton_config
from camoflow.components.nn.weights import backbone_config, locate_weights, pretrained_fingerprint
from camoflow.components.training.probe import answers_as_saved

_LABEL_SETTINGS = ("label", "kinds")  # people's words, such as "cup/lid", which are never opened


def save_self_contained(model: Model[Any], architecture: str, folder: Path) -> None:
    """Write `model` to `folder` with its pretrained networks, each once, and check that it loads from there."""
    with tempfile.TemporaryDirectory() as scratch:
        saved = model.for_saving(Path(scratch))
        network_folders = _write_networks(saved, folder)
        settings = asdict(saved.settings) | dict.fromkeys(saved.training_files, "") | network_folders
        write_checkpoint(saved, architecture, folder, settings=settings, network_folders=network_folders)
    loaded = load_self_contained(folder)
    if plugin_fingerprint(architecture) and not answers_as_saved(loaded, folder):
        raise CamoflowError(
            f"Loaded from the file, '{architecture}' would give other predictions. Keep all that it learns in "
            "parameters or buffers, and list its frozen pretrained networks in `frozen_networks`."
        )


def load_self_contained(folder: Path) -> Model[Any]:
    """The model in `folder`, on the CPU. If anything in it points elsewhere, it is refused before it is built."""
    description = read_description(folder)
    model_type = model_class(description["architecture"])
    _require_own_networks(model_type, description, folder)
    for setting, value in description["settings"].items():
        if setting in _LABEL_SETTINGS:
            _require_text(setting, value)
        elif setting not in pretrained_settings(model_type) and (names_a_location(value) or _is_a_file_here(value)):
            raise _points_outside(setting, value)
    return load_checkpoint(folder, torch.device("cpu"))


def _write_networks(model: Model[Any], folder: Path) -> dict[str, str]:
    """Gives each setting's subfolder. Settings that name the same network share one."""
    network_folders = {}
    written: dict[str, str] = {}  # subfolders, by the fingerprint of their network
    for setting in model.frozen_networks:
        source = locate_weights(getattr(model.settings, setting), setting)
        fingerprint = pretrained_fingerprint(source)
        if fingerprint not in written:
            write_plain_config(backbone_config(str(source)), folder / setting)
            write_plain_weights(source, folder / setting)
            written[fingerprint] = setting
        network_folders[setting] = written[fingerprint]
    if model.settings.backbone and "backbone" not in network_folders:
        # Its weights are among the model's own, so only its shape is needed.
        write_plain_config(skeleton_config(model.settings.backbone), folder / "backbone")
        network_folders["backbone"] = "backbone"
    return network_folders


def _require_own_networks(model_type: type[Model[Any]], description: Description, folder: Path) -> None:
    """Each setting that names a pretrained network must name a plain one within `folder`."""
    for key in ("fingerprints", "revisions"):  # loading looks up whatever the settings under these keys name
        if set(description[key]) != set(model_type.frozen_networks):
            raise CamoflowError(f"Its {key} are not those of the networks of {description['architecture']}.")
    networks = pretrained_settings(model_type)
    defaults = {setting.name: setting.default for setting in fields(model_type.Settings)}
    for setting in networks:
        source = description["settings"].get(setting, defaults[setting])
        is_frozen = setting in model_type.frozen_networks
        is_unused = not (source or defaults[setting] or is_frozen)
        if is_unused and setting not in description["folders"]:
            continue
        if source not in networks or description["folders"].get(setting) != source:
            raise _points_outside(setting, source)
        require_plain(folder / source, with_weights=is_frozen)


def _is_a_file_here(value: object) -> bool:
    return isinstance(value, str) and os.path.isfile(value)  # noqa: PTH113 (a Path raises for long text)


def _require_text(setting: str, value: object) -> None:
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names):
        raise CamoflowError(f"Its setting '{setting}' is {value!r:.100}; expected text.")


def _points_outside(setting: str, value: object) -> CamoflowError:
    return CamoflowError(
        f"Its setting {setting!r:.100} is {value!r:.200}, which points outside the file. "
        "A model file must hold all that it needs, and name no path, hub id or address."
    )
