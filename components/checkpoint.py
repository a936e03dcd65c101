"""A trained model as a folder that explains itself: JSON and safetensors, never pickle."""

import json
import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from camoflow.components.architectures import model_class
from camoflow.components.errors import CamoflowError
from camoflow.components.model import Model
from camoflow.components.weights import WEIGHT_SUFFIXES, locate_weights, weights_fingerprint

FORMAT = 1


def save_checkpoint(model: Model[Any], architecture: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _save(model.for_saving(Path(scratch)), architecture, folder)


def _save(model: Model[Any], architecture: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    frozen = {name: locate_weights(getattr(model.settings, name), name) for name in model.frozen_networks}
    for name in dict.fromkeys(("backbone", *frozen)):
        source = getattr(model.settings, name)
        if source and Path(source).expanduser().is_dir():
            # A hub id means the same on every machine; a folder does not, so what is needed of it travels along.
            unneeded = (".*",) if name in frozen else (".*", *(f"*{suffix}" for suffix in WEIGHT_SUFFIXES))
            shutil.copytree(Path(source).expanduser(), folder / name, ignore=shutil.ignore_patterns(*unneeded))
    description = {
        "format": FORMAT,
        "architecture": architecture,
        "settings": asdict(model.settings),
        "fingerprints": {name: weights_fingerprint(weights) for name, weights in frozen.items()},
    }
    (folder / "model.json").write_text(json.dumps(description, indent=2))
    save_file({name: x.contiguous() for name, x in model.state_dict().items()}, folder / "weights.safetensors")


def load_checkpoint(folder: Path, device: torch.device, backbone: str | None = None) -> Model[Any]:
    """`backbone` says where else the same pretrained weights can be found."""
    description = json.loads((folder / "model.json").read_bytes())
    if description["format"] > FORMAT:
        raise CamoflowError(f"This model has format {description['format']}, from a newer camoflow. Upgrade to use it.")
    found = model_class(description["architecture"])
    settings = found.Settings(**{k: tuple(v) if isinstance(v, list) else v for k, v in description["settings"].items()})
    moved = {name: str(folder / name) for name in ("backbone", *found.frozen_networks) if (folder / name).is_dir()}
    settings = replace(settings, **(moved | ({"backbone": backbone} if backbone else {})))
    model = found(settings)
    for name, fingerprint in description["fingerprints"].items():
        if weights_fingerprint(locate_weights(getattr(settings, name), name)) != fingerprint:
            raise CamoflowError(
                f"The weights of '{getattr(settings, name)}' are not those that this model was trained on. "
                "Point --backbone at a copy of the original weights."
            )
    model.load_state_dict(load_file(folder / "weights.safetensors"))
    return model.placed_on(device).eval()
