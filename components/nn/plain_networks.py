"""A pretrained network in its plainest form: one configuration, one safetensors file, and no word of other places."""

import json
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from camoflow.components.errors import CamoflowError
from camoflow.components.nn.weights import loaded_weights

_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
# With these, a configuration makes transformers or timm read other files, fetch something, or run other code.
_KEYS_THAT_LEAD_ELSEWHERE = frozenset(
    {
        "_attn_implementation",
        "_name_or_path",
        "attn_implementation",
        "auto_map",
        "cache_dir",
        "checkpoint_path",
        "configuration_files",
        "custom_pipelines",
        "file",
        "hf_hub_filename",
        "hf_hub_id",
        "pretrained",
        "quantization_config",
        "transformers_weights",
        "url",
    }
)


def write_plain_config(config: dict[str, Any], folder: Path) -> None:
    """Write a network's configuration to `folder`, without whatever names another place."""
    folder.mkdir(exist_ok=True)
    (folder / _CONFIG).write_text(json.dumps(_without_locations(config), indent=2))


def write_plain_weights(source: Path, folder: Path) -> None:
    """Write the weights of the network in `source` to `folder`. Shards are joined, and pickles converted."""
    weights: dict[str, Tensor] = {}
    for file in loaded_weights(source):
        weights |= load_file(file) if file.suffix == ".safetensors" else _unpickled(file)
    save_file(weights, folder / _WEIGHTS, metadata={"format": "pt"})


def require_plain(folder: Path, *, with_weights: bool) -> None:
    """Refuse a network whose configuration names another place, or whose weights are missing or unreadable."""
    config = json.loads((folder / _CONFIG).read_bytes())
    plain_config = _without_locations(config)
    for key, value in config.items():
        if key not in plain_config or plain_config[key] != value:
            raise CamoflowError(f"The entry {key!r:.100} of its {folder.name}/{_CONFIG} points outside the file.")
    if with_weights:
        safe_open(folder / _WEIGHTS, framework="pt")


def names_a_location(value: object) -> bool:
    """Whether a setting's value is or holds a path, a hub id or an address."""
    if isinstance(value, dict):
        return any(map(names_a_location, value.values()))
    if isinstance(value, list | tuple):
        return any(map(names_a_location, value))
    return isinstance(value, str) and ("/" in value or "\\" in value)


def _without_locations(config: dict[str, Any]) -> dict[str, Any]:
    plain = {}
    for key, value in config.items():
        if key in _KEYS_THAT_LEAD_ELSEWHERE:
            continue
        if isinstance(value, dict):
            plain[key] = _without_locations(value)
        elif not names_a_location(value):
            plain[key] = value
    return plain


def _unpickled(file: Path) -> dict[str, Tensor]:
    from timm.models import load_state_dict  # it reads only tensors, and finds them inside a training checkpoint

    try:
        weights = load_state_dict(str(file), weights_only=True)
    except (UnpicklingError, RuntimeError) as error:
        raise CamoflowError(f"'{file}' holds more than weights. Save that network as safetensors.") from error
    # safetensors refuses tensors that share their memory.
    return {name: weight.contiguous().clone() for name, weight in weights.items()}
