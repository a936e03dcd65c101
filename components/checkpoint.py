"""A trained model as a folder that explains itself: JSON and safetensors, never pickle."""

import json
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from camoflow.components.architectures import model_class, plugin_fingerprint
from camoflow.components.errors import CamoflowError
from camoflow.components.model import Model, ModelSettings
from camoflow.components.nn.weights import (
    WEIGHT_SUFFIXES,
    all_weight_files,
    config_fingerprint,
    files_fingerprint,
    hub_revision,
    locate_weights,
    weights_fingerprint,
)
from camoflow.components.support import checksums
from camoflow.components.training.probe import answers_as_saved, save_probe

FORMAT = 2
_DESCRIPTION = "model.json"
_WEIGHTS = "weights.safetensors"

Description = dict[str, Any]


class CodeChanged(CamoflowError):
    """A plug-in's code no longer computes what its trained weights were made for."""


def save_checkpoint(model: Model[Any], architecture: str, folder: Path) -> None:
    """Write `model`, which is of this `architecture`, to `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        saved = model.for_saving(Path(scratch))
        network_folders = _copy_local_networks(saved, folder)
        write_checkpoint(saved, architecture, folder, settings=asdict(saved.settings), network_folders=network_folders)


def write_checkpoint(
    model: Model[Any], architecture: str, folder: Path, *, settings: dict[str, Any], network_folders: dict[str, str]
) -> None:
    """Complete a checkpoint whose pretrained networks are in place, and seal it.

    Args:
        model: As `for_saving` gives it.
        architecture: Its name in the table of models.
        folder: The checkpoint's.
        settings: What to record as the model's settings.
        network_folders: For each setting whose pretrained network is within `folder`, the name of its subfolder.
    """
    sources = {setting: settings[setting] for setting in model.frozen_networks}
    sources |= {setting: str(folder / name) for setting, name in network_folders.items() if setting in sources}
    frozen = {setting: locate_weights(source, setting) for setting, source in sources.items()}
    description = {
        "format": FORMAT,
        "architecture": architecture,
        "settings": settings,
        "folders": network_folders,
        "fingerprints": {setting: weights_fingerprint(network) for setting, network in frozen.items()},
        "configs": {setting: config_fingerprint(network) for setting, network in frozen.items()},
        "revisions": {setting: hub_revision(sources[setting], network) for setting, network in frozen.items()},
        "code": plugin_fingerprint(architecture),
    }
    (folder / _DESCRIPTION).write_text(json.dumps(description, indent=2))
    save_file({name: tensor.contiguous() for name, tensor in model.state_dict().items()}, folder / _WEIGHTS)
    if description["code"]:
        save_probe(model, folder)
    checksums.seal(folder)


def load_checkpoint(folder: Path, device: torch.device, backbone: str | None = None) -> Model[Any]:
    """The model in `folder`, ready to predict. `backbone` says where else its pretrained weights can be found."""
    checksums.verify(folder)
    description = read_description(folder)
    model_type = model_class(description["architecture"])
    code_changed = description.get("code") not in (None, plugin_fingerprint(description["architecture"]))
    try:
        settings = _settings_of(model_type, description, folder, backbone)
        _check_frozen_networks(settings, description)
        model = model_type(settings)
        weights = load_file(folder / _WEIGHTS)
        model.load_state_dict(model.weights_from_format_1(weights) if description["format"] == 1 else weights)
    except (RuntimeError, TypeError) as error:
        if code_changed:
            raise _code_changed(description, "its weights no longer fit") from error
        raise
    model = model.placed_on(device).eval()
    if code_changed and not answers_as_saved(model, folder):
        raise _code_changed(description, "its weights would now give other predictions")
    return model


def read_description(folder: Path) -> Description:
    """What the checkpoint in `folder` says of itself. One from a newer camoflow is refused."""
    description: Description = json.loads((folder / _DESCRIPTION).read_bytes())
    if description["format"] > FORMAT:
        raise CamoflowError(f"This model has format {description['format']}, from a newer camoflow. Upgrade to use it.")
    return description


def pretrained_settings(model_type: type[Model[Any]]) -> list[str]:
    """The names of the settings that name a pretrained network. The frozen ones come first."""
    return list(dict.fromkeys((*model_type.frozen_networks, "backbone")))


def _copy_local_networks(model: Model[Any], folder: Path) -> dict[str, str]:
    """A hub id means the same on every machine. A folder does not, so what is needed of it travels along, once."""
    network_folders = {}
    copied: dict[Path, str] = {}
    for setting in pretrained_settings(type(model)):
        given = getattr(model.settings, setting)
        source = Path(given).expanduser()
        if not (given and source.is_dir()):
            continue
        if source not in copied:
            unneeded = [".*"]
            if setting not in model.frozen_networks:  # its weights are among the model's own
                unneeded += [f"*{suffix}" for suffix in WEIGHT_SUFFIXES]
            shutil.copytree(source, folder / setting, ignore=shutil.ignore_patterns(*unneeded))
            copied[source] = setting
        network_folders[setting] = copied[source]
    return network_folders


def _settings_of(
    model_type: type[Model[Any]], description: Description, folder: Path, backbone: str | None
) -> ModelSettings:
    """The saved settings, with each pretrained network where it can be found now."""
    values = dict(model_type.settings_of_format_1) if description["format"] == 1 else {}
    values |= {name: tuple(x) if isinstance(x, list) else x for name, x in description["settings"].items()}
    for setting, revision in description.get("revisions", {}).items():
        if revision:
            hub_id = str(values[setting]).partition("@")[0]
            values[setting] = f"{hub_id}@{revision}"
    for setting in pretrained_settings(model_type):
        network = folder / description.get("folders", {}).get(setting, setting)
        if network.is_dir():
            values[setting] = str(network)
    if backbone:
        values["backbone"] = backbone
    settings: ModelSettings = model_type.Settings(**values)
    return settings


def _check_frozen_networks(settings: ModelSettings, description: Description) -> None:
    for setting, expected in description["fingerprints"].items():
        source = getattr(settings, setting)
        folder = locate_weights(source, setting)
        # Checkpoints without "configs" hashed every weight file in the folder, loaded or not.
        same_weights = (
            weights_fingerprint(folder) == expected or files_fingerprint(all_weight_files(folder)) == expected
        )
        same_config = description.get("configs", {}).get(setting) in (None, config_fingerprint(folder))
        if not (same_weights and same_config):
            difference = "config.json of '{}' is not the one" if same_weights else "weights of '{}' are not those"
            raise CamoflowError(
                f"The {difference.format(source)} that this model was trained on. "
                "Point --backbone at a copy of the original."
            )


def _code_changed(description: Description, consequence: str) -> CodeChanged:
    return CodeChanged(
        f"The code of '{description['architecture']}' has changed since this model was trained, and {consequence}. "
        "Train it again, or put the earlier code back."
    )
