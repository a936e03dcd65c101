"""The one storage interface: whole objects under slash-separated keys."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from filelock import FileLock

from camoflow.components.files import scratch_beside, write_whole

TRANSFERS = 32  # at once, to a remote storage


@dataclass(frozen=True, slots=True)
class Stored:
    key: str
    size: int
    modified: float
    etag: str = ""


class Storage(Protocol):
    def read(self, key: str) -> bytes:
        """Raises `FileNotFoundError` for a missing key."""

    def write(self, key: str, data: bytes) -> None:
        """Readers see the old object or the new one, never a part."""

    def create(self, key: str, data: bytes) -> bool:
        """Write only if the key is new. Of several racing writers, exactly one gets True."""

    def exists(self, key: str) -> bool: ...

    def listing(self, folder: str) -> Iterator[Stored]:
        """All below `folder`, in any order."""

    def delete(self, key: str) -> None: ...


class DiskStorage:
    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, key: str) -> bytes:
        # Joining and opening through pathlib takes longer than reading a small file.
        with open(f"{self.root}/{key}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()

    def write(self, key: str, data: bytes) -> None:
        write_whole(self.root / key, data)

    def create(self, key: str, data: bytes) -> bool:
        path = self.root / key
        with scratch_beside(path) as scratch:
            with scratch.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            # A hard link would need no lock, but exFAT and many network mounts have none.
            with FileLock(path.parent / ".lock"):
                is_new = not path.exists()
                if is_new:
                    scratch.replace(path)
        return is_new

    def exists(self, key: str) -> bool:
        return os.access(f"{self.root}/{key}", os.F_OK)

    def modified(self, key: str) -> float | None:
        """None for a missing key."""
        try:
            return os.stat(f"{self.root}/{key}").st_mtime  # noqa: PTH116
        except FileNotFoundError:
            return None

    def listing(self, folder: str) -> Iterator[Stored]:
        for parent, _, names in os.walk(self.root / folder):
            prefix = Path(parent).relative_to(self.root).as_posix()
            for name in (name for name in names if not name.startswith(".")):
                with suppress(FileNotFoundError):  # deleted meanwhile
                    status = Path(parent, name).stat()
                    yield Stored(f"{prefix}/{name}", status.st_size, status.st_mtime)

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)


def is_remote(location: object) -> bool:
    return isinstance(location, str) and location.startswith("s3://")


def open_storage(location: str) -> Storage:
    if is_remote(location):
        from camoflow.infra.s3 import S3Storage

        return S3Storage(location)
    return DiskStorage(Path(location))


def keys(storage: Storage, folder: str) -> list[str]:
    return sorted(item.key for item in storage.listing(folder))


def append(storage: Storage, folder: str, data: bytes) -> None:
    """Add the next numbered entry to a log. A writer that loses the race for a number takes the one after."""
    while True:
        last = max((int(Path(key).stem) for key in keys(storage, folder)), default=0)
        if storage.create(f"{folder}/{last + 1:08}.json", data):
            return
