"""A folder, as a `Storage`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from camoflow.components.support.files import scratch_beside, write_whole
from camoflow.infra.store.storage import Stored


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
