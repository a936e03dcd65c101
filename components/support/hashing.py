"""Content hashes, and random numbers that depend on identity instead of order."""

import hashlib
import json
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np


_SEED_HEX_DIGITS = 12  # 48 bits survive JSON readers that parse every number as a double


def content_hash(data: bytes) -> str:
    """SHA-256, in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def file_hash(file: Path) -> str:
    """The `content_hash` of a file. One that has not changed is read only once in a process."""
    status = file.stat()
    state = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _hash_of_file(file, state)


def digest(*parts: object) -> str:
    """Hash JSON-like values the same way in every process."""
    return content_hash(json.dumps(parts, sort_keys=True).encode())


def seed_from(*parts: object) -> int:
    """A seed that depends on these JSON-like values and on nothing else."""
    return int(digest(*parts)[:_SEED_HEX_DIGITS], 16)


def fraction_from(*parts: object) -> float:
    """A uniformly distributed number in [0, 1) that depends on these values and on nothing else."""
    seed_count: int = 16**_SEED_HEX_DIGITS
    return seed_from(*parts) / seed_count


def pick[Item](items: Sequence[Item], rng: "np.random.Generator") -> Item:
    """One of the items at random. Unlike `rng.choice`, this does not turn them into an array."""
    return items[int(rng.integers(len(items)))]


def log_uniform(low: float, high: float, rng: "np.random.Generator") -> float:
    """A random factor between `low` and `high`, whose logarithm is uniform."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


@cache
def _hash_of_file(file: Path, state: tuple[int, int, int]) -> str:
    """`state` is only part of the cache's key, so that a changed file is read again."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
