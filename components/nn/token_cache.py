"""A folder of encoded images, one file each. Any file may be deleted at any time."""

import os
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from camoflow.components.support.files import write_whole


def read_tokens(cache: Path, key: str) -> Tensor | None:
    """The tokens stored under `key`, or None if they are missing or damaged."""
    file = _file_of(cache, key)
    try:
        os.utime(file)  # a cache of limited size drops what was used longest ago
        return load_file(file)["tokens"]
    except (FileNotFoundError, SafetensorError):
        return None


def write_tokens(cache: Path, key: str, tokens: Tensor) -> None:
    write_whole(_file_of(cache, key), save({"tokens": tokens.contiguous()}))


def _file_of(cache: Path, key: str) -> Path:
    return cache / f"{key}.safetensors"
