"""Pretrained weights, named by a hub id or a folder. Missing weights are an error, never a substitute."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from camoflow.components.errors import CamoflowError
from camoflow.components.support.hashing import digest, file_hash

WEIGHT_SUFFIXES = (".safetensors", ".bin")
CONFIG_ONLY = ("config.json",)
ALL_CONFIGS = ("*.json", "*.txt")  # with those of tokenisers, image processors and schedulers
# In the order in which the libraries look for them.
_WEIGHT_NAMES = ("model*.safetensors", "*.safetensors", "pytorch_model*.bin", "*.bin")
_SAVING_NOTES = ("_name_or_path", "transformers_version", "_diffusers_version")  # they change with every new save


def locate_weights(source: str, setting: str, files: Sequence[str] = ("config.json", "model*.safetensors*")) -> Path:
    """The folder that holds `source`, downloading `files` from the hub if they are not cached.

    `source` is a folder, a hub id, or `hub id@revision`. `setting` is what an error calls it.
    """
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not (all_weight_files(folder) or files == CONFIG_ONLY):
            raise CamoflowError(f"The setting '{setting}' is '{source}', but that folder holds no weights.")
        return folder
    try:
        return _download(source, tuple(files))
    except (OSError, ValueError) as error:
        raise CamoflowError(
            f"The setting '{setting}' is '{source}', which is not a folder and could not be fetched from the "
            f"Hugging Face hub ({str(error).splitlines()[0]}). Check the name and the network, or give a local folder."
        ) from error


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
    return files_fingerprint([file for part in _parts_of(folder) for file in _loaded_weights(part, variant)])


def config_fingerprint(folder: Path, configs: Sequence[str] = CONFIG_ONLY) -> str:
    files = {file for part in (folder, *_parts_of(folder)) for pattern in configs for file in part.glob(pattern)}
    # An index only says which file holds which weight.
    return digest({file.relative_to(folder).as_posix(): _content(file) for file in files if ".index." not in file.name})


def files_fingerprint(files: Sequence[Path]) -> str:
    return digest([file_hash(file) for file in files])


def all_weight_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.suffix in WEIGHT_SUFFIXES)


def _parts_of(folder: Path) -> list[Path]:
    """A diffusers pipeline has a folder for each of its networks."""
    index = folder / "model_index.json"
    if not index.is_file():
        return [folder]
    return [folder / name for name in sorted(json.loads(index.read_bytes())) if (folder / name).is_dir()]


def _loaded_weights(folder: Path, variant: str | None) -> list[Path]:
    for pattern in _WEIGHT_NAMES:
        if files := sorted(folder.glob(pattern)):
            of_variant = [file for file in files if variant and f".{variant}" in file.name]
            plain = [file for file in files if len(file.suffixes) == 1]
            return of_variant or plain or files
    return []


def _content(config: Path) -> object:
    if config.suffix != ".json":
        return file_hash(config)
    try:
        values = json.loads(config.read_bytes())
    except ValueError as error:
        raise CamoflowError(f"'{config}' is not valid JSON: {error}. Fetch that model again.") from error
    if isinstance(values, dict):
        return {key: value for key, value in values.items() if key not in _SAVING_NOTES}
    return values


@cache
def _download(source: str, files: tuple[str, ...]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    hub_id, _, revision = source.partition("@")
    folder = Path(snapshot_download(hub_id, revision=revision or None, allow_patterns=list(files)))
    if not (all_weight_files(folder) or files == CONFIG_ONLY):
        raise FileNotFoundError(f"it has no {', '.join(files)}")
    return folder
