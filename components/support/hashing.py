"""Content hashes, and random numbers that depend on identity instead of order."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import numpy as np

Item = TypeVar("Item")


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_hash(file: Path) -> str:
    """A file that has not changed is read only once in a process."""
    status = file.stat()
    return _hash_of_file(file, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def digest(*parts: object) -> str:
    """Hash JSON-like values the same way in every process."""
    return content_hash(json.dumps(parts, sort_keys=True).encode())


def seed_from(*parts: object) -> int:
    # 48 bits survive JSON readers that parse every number as a double.
    return int(digest(*parts)[:12], 16)


def fraction_from(*parts: object) -> float:
    """A fixed, uniformly spread number in [0, 1)."""
    return seed_from(*parts) / 16**12


def pick(items: Sequence[Item], rng: "np.random.Generator") -> Item:
    return items[int(rng.integers(len(items)))]


@cache
def _hash_of_file(file: Path, state: tuple[int, int, int]) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
