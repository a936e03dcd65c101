"""The one storage interface: whole objects under slash-separated keys."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from camoflow.components.files import scratch_beside, write_whole


class Storage(Protocol):
    def read(self, key: str) -> bytes:
        """Raises `FileNotFoundError` for a missing key."""

    def write(self, key: str, data: bytes) -> None:
        """Readers see the old object or the new one, never a part."""

    def create(self, key: str, data: bytes) -> bool:
        """Write only if the key is new. Of several racing writers, exactly one gets True."""

    def exists(self, key: str) -> bool: ...

    def keys(self, folder: str) -> Iterator[str]:
        """All keys below `folder`, in any order."""

    def delete(self, key: str) -> None: ...


class DiskStorage:
    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def write(self, key: str, data: bytes) -> None:
        write_whole(self.root / key, data)

    def create(self, key: str, data: bytes) -> bool:
        with scratch_beside(self.root / key) as scratch:
            with scratch.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            try:
                (self.root / key).hardlink_to(scratch)
            except FileExistsError:
                return False
        return True

    def exists(self, key: str) -> bool:
        return (self.root / key).exists()

    def keys(self, folder: str) -> Iterator[str]:
        for parent, _, names in os.walk(self.root / folder):
            prefix = Path(parent).relative_to(self.root).as_posix()
            yield from (f"{prefix}/{name}" for name in names if not name.startswith("."))

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)
