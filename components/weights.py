"""Pretrained weights, named by a hub id or a folder. Missing weights are an error, never a substitute."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from camoflow.components.errors import CamoflowError
from camoflow.components.hashing import digest

WEIGHT_SUFFIXES = (".safetensors", ".bin")
CONFIG_ONLY = ("config.json",)


def locate_weights(source: str, setting: str, files: Sequence[str] = ("config.json", "model*.safetensors*")) -> Path:
    """The folder that holds `source`, downloading `files` from the hub if they are not cached."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not (_weight_files(folder) or files == CONFIG_ONLY):
            raise CamoflowError(f"The setting '{setting}' is '{source}', but that folder holds no weights.")
        return folder
    try:
        return _download(source, tuple(files))
    except (OSError, ValueError) as error:
        raise CamoflowError(
            f"The setting '{setting}' is '{source}', which is not a folder and could not be fetched from the "
            f"Hugging Face hub ({str(error).splitlines()[0]}). Check the name and the network, or give a local folder."
        ) from error


def weights_fingerprint(folder: Path) -> str:
    return digest([_file_hash(file, file.stat().st_mtime_ns) for file in _weight_files(folder)])


@cache
def _download(hub_id: str, files: tuple[str, ...]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    folder = Path(snapshot_download(hub_id, allow_patterns=list(files)))
    if not (_weight_files(folder) or files == CONFIG_ONLY):
        raise FileNotFoundError(f"it has no {', '.join(files)}")
    return folder


def _weight_files(folder: Path) -> list[Path]:
    return (
        [folder] if folder.is_file() else sorted(file for file in folder.rglob("*") if file.suffix in WEIGHT_SUFFIXES)
    )


@cache
def _file_hash(file: Path, modified_ns: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
