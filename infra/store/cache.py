"""Keeping the local caches within a size."""

import os
from collections.abc import Iterable
from pathlib import Path

from camoflow.components.errors import CamoflowError
from camoflow.infra.store.disk import DiskStorage

DEFAULT_GIGABYTES = 50


def cache_limit() -> int:
    """In bytes."""
    given = os.environ.get("CAMOFLOW_CACHE_GB") or str(DEFAULT_GIGABYTES)
    try:
        return int(float(given) * 1e9)
    except (ValueError, OverflowError):
        raise CamoflowError(f"CAMOFLOW_CACHE_GB is '{given}'; expected a number of gigabytes.") from None


def trim(root: Path, folders: Iterable[str], limit: int) -> None:
    """Delete the files that were used longest ago. Whoever uses a cached file touches it."""
    storage = DiskStorage(root)
    files = [file for folder in folders for file in storage.listing(folder)]
    total = 0
    for file in sorted(files, key=lambda file: file.modified, reverse=True):
        total += file.size
        if total > limit:
            storage.delete(file.key)
