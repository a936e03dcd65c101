"""Pretrained weights, named by a hub id or a folder. Missing weights are an error, never a substitute."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from camoflow.components.errors import CamoflowError
from camoflow.components.support.hashing import digest, file_hash

WEIGHT_SUFFIXES = (".safetensors", ".bin")
CONFIG_ONLY = ("config.json",)
ALL_CONFIGS = ("*.json", "*.txt")  # with those of tokenisers, image processors and schedulers
# In the order in which the libraries look for them.
_WEIGHT_NAMES = ("model*.safetensors", "*.safetensors", "pytorch_model*.bin", "*.bin")
_MAX_HUB_TIMEOUT = 86_400  # seconds. People set years to mean "never", which overflows in the hub's HTTP client.
_SAVING_NOTES = ("_name_or_path", "transformers_version", "_diffusers_version")  # they change with every new save


def locate_weights(source: str, setting: str, files: Sequence[str] = ("config.json", "model*.safetensors*")) -> Path:
    """Find a pretrained model, and download it if need be.

    Args:
        source: A folder, a hub id, or `hub id@revision`.
        setting: The name of the setting that gave `source`, for an error message.
        files: Patterns for the files to download, if they are not cached.

    Returns:
        The folder that holds the model.
    """
    folder = Path(source).expanduser()
    if folder.is_dir():
        if _lacks_weights(folder, files):
            raise CamoflowError(f"The setting '{setting}' is '{source}', but that folder holds no weights.")
        return folder
    try:
        return _download(source, tuple(files))
    except (OSError, ValueError) as error:
        raise CamoflowError(
            f"The setting '{setting}' is '{source}', which is not a folder and could not be fetched from the "
            f"Hugging Face hub ({str(error).splitlines()[0]}). Check the name and the network, or give a local folder."
        ) from error


def backbone_config(source: str) -> dict[str, Any]:
    """The `config.json` of the backbone that `source` names, or {} if it has none. No weights are fetched."""
    file = locate_weights(source, "backbone", CONFIG_ONLY) / "config.json"
    return json.loads(file.read_bytes()) if file.is_file() else {}


def hub_revision(source: str, folder: Path) -> str | None:
    """The commit that a hub id stood for when `locate_weights` gave `folder`. None if `source` is not a hub id."""
    return None if Path(source).expanduser().exists() else folder.name


def pretrained_fingerprint(folder: Path, configs: Sequence[str] = CONFIG_ONLY, variant: str | None = None) -> str:
    """Stands for all that decides what a pretrained model computes, and not for where it lies."""
    return digest(weights_fingerprint(folder, variant), config_fingerprint(folder, configs))


def weights_fingerprint(folder: Path, variant: str | None = None) -> str:
    """Stands for the weights that get loaded, and not for other formats or variants that lie beside them."""
    if folder.is_file():
        return files_fingerprint([folder])
    files = []
    for network in _network_folders(folder):
        files += loaded_weights(network, variant)
    return files_fingerprint(files)


def config_fingerprint(folder: Path, configs: Sequence[str] = CONFIG_ONLY) -> str:
    """Stands for the content of the files that match `configs`, in `folder` and in those of its networks."""
    contents = {}
    for network in {folder, *_network_folders(folder)}:
        for pattern in configs:
            for file in network.glob(pattern):
                if ".index." not in file.name:  # an index only says which file holds which weight
                    contents[file.relative_to(folder).as_posix()] = _config_content(file)
    return digest(contents)


def files_fingerprint(files: Sequence[Path]) -> str:
    """Stands for the content of these files, in this order."""
    return digest([file_hash(file) for file in files])


def all_weight_files(folder: Path) -> list[Path]:
    """Every file of weights in `folder` or below it, whether or not it gets loaded."""
    return sorted(file for file in folder.rglob("*") if file.suffix in WEIGHT_SUFFIXES)


def _lacks_weights(folder: Path, wanted_files: Sequence[str]) -> bool:
    return wanted_files not in (CONFIG_ONLY, ALL_CONFIGS) and not all_weight_files(folder)


def _network_folders(folder: Path) -> list[Path]:
    """A diffusers pipeline has a folder for each of its networks. Any other model is one network."""
    index = folder / "model_index.json"
    if not index.is_file():
        return [folder]
    names = sorted(json.loads(index.read_bytes()))
    return [folder / name for name in names if (folder / name).is_dir()]


def loaded_weights(folder: Path, variant: str | None = None) -> list[Path]:
    """The files that a library would load: the variant's if there are any, else those of no variant."""
    for pattern in _WEIGHT_NAMES:
        files = sorted(folder.glob(pattern))
        if files:
            of_variant = [file for file in files if variant and f".{variant}" in file.name]
            of_no_variant = [file for file in files if len(file.suffixes) == 1]
            return of_variant or of_no_variant or files
    return []


def _config_content(config: Path) -> object:
    """What a configuration file says, without its layout and its notes on how it was saved."""
    if config.suffix != ".json":
        return file_hash(config)
    try:
        values = json.loads(config.read_bytes())
    except ValueError as error:
        raise CamoflowError(f"'{config}' is not valid JSON: {error}. Fetch that model again.") from error
    if isinstance(values, dict):
        return {key: value for key, value in values.items() if key not in _SAVING_NOTES}
    return values


def prepare_hub() -> None:
    """Call this before asking the hub for anything."""
    from huggingface_hub import constants
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT)


@cache
def _download(source: str, files: tuple[str, ...]) -> Path:
    from huggingface_hub import snapshot_download

    prepare_hub()
    hub_id, _, revision = source.partition("@")
    folder = Path(snapshot_download(hub_id, revision=revision or None, allow_patterns=list(files)))
    if _lacks_weights(folder, files):
        raise FileNotFoundError(f"it has no {', '.join(files)}")
    return folder
