"""A folder's files, sealed with their hashes so that damage shows."""

import json
from pathlib import Path

from camoflow.components.errors import DamagedFile
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import file_hash

_CHECKSUMS = "checksums.json"


def seal(folder: Path) -> None:
    """Record the hash of each file below `folder`."""
    write_whole(folder / _CHECKSUMS, json.dumps(hashes_below(folder), indent=2).encode())


def hashes_below(folder: Path) -> dict[str, str]:
    """The hash of each file, by its relative path. Hidden files and the seal itself are left out."""
    files = sorted(file for file in folder.rglob("*") if file.is_file() and not file.name.startswith("."))
    return {file.relative_to(folder).as_posix(): file_hash(file) for file in files if file != folder / _CHECKSUMS}


def differences(folder: Path) -> list[str]:
    """The files that were changed, added or removed since `folder` was sealed. Nothing outside it is read."""
    try:
        sealed = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError, RecursionError):
        return [_CHECKSUMS]
    found = hashes_below(folder)
    return [name for name in found | sealed if name not in found or found[name] != sealed.get(name)]


def is_sealed(folder: Path) -> bool:
    return (folder / _CHECKSUMS).exists()


def verify(folder: Path) -> None:
    """Raise `DamagedFile` if a file of a sealed folder is missing or has changed."""
    if not is_sealed(folder):
        return
    try:
        hashes = json.loads((folder / _CHECKSUMS).read_bytes())
    except ValueError as error:
        raise DamagedFile(f"'{folder / _CHECKSUMS}' is corrupt.") from error
    for name, expected in hashes.items():
        file = folder / name
        if not file.is_file() or file_hash(file) != expected:
            raise DamagedFile(f"'{file}' is missing or corrupt.")
