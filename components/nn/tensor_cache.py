"""A folder of what networks made of images, one file each. Any file may be deleted at any time."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from camoflow.components.support.files import write_whole

type Tensors = dict[str, Tensor]


def read_or_make[Item](
    cache: Path, items: Sequence[Item], key_of: Callable[[Item], str], make: Callable[[list[Item]], Iterable[Tensors]]
) -> list[Tensors]:
    """The tensors of each item. One call of `make` gives all that the cache lacks, and they are then stored."""
    keys = [key_of(item) for item in items]
    stored = {key: read_tensors(cache, key) for key in keys}
    ready = {key: tensors for key, tensors in stored.items() if tensors is not None}
    missing = {key: item for key, item in zip(keys, items, strict=True) if key not in ready}
    if missing:
        for key, tensors in zip(missing, make(list(missing.values())), strict=True):
            write_tensors(cache, key, tensors)
            ready[key] = tensors
    return [ready[key] for key in keys]


def read_tensors(cache: Path, key: str) -> Tensors | None:
    """The tensors stored under `key`, or None if they are missing or damaged."""
    file = _file_of(cache, key)
    try:
        os.utime(file)  # a cache of limited size drops what was used longest ago
        return load_file(file)
    except (FileNotFoundError, SafetensorError):
        return None


def write_tensors(cache: Path, key: str, tensors: Tensors) -> None:
    write_whole(_file_of(cache, key), save({name: tensor.contiguous() for name, tensor in tensors.items()}))


def _file_of(cache: Path, key: str) -> Path:
    return cache / f"{key}.safetensors"
