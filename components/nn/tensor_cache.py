"""A folder of what networks made of images, one file each. Any file may be deleted at any time."""

import os
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from camoflow.components.support.files import write_whole


def read_tensors(cache: Path, key: str) -> dict[str, Tensor] | None:
    """The tensors stored under `key`, or None if they are missing or damaged."""
    file = _file_of(cache, key)
    try:
        os.utime(file)  # a cache of limited size drops what was used longest ago
        return load_file(file)
    except (FileNotFoundError, SafetensorError):
        return None


def write_tensors(cache: Path, key: str, tensors: dict[str, Tensor]) -> None:
    write_whole(_file_of(cache, key), save({name: tensor.contiguous() for name, tensor in tensors.items()}))


def _file_of(cache: Path, key: str) -> Path:
    return cache / f"{key}.safetensors"
