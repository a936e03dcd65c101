"""The one storage interface: whole objects under slash-separated keys."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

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


def keys(storage: Storage, folder: str) -> list[str]:
    return sorted(item.key for item in storage.listing(folder))


def append(storage: Storage, folder: str, data: bytes) -> None:
    """Add the next numbered entry to a log. A writer that loses the race for a number takes the one after."""
    while True:
        last = max((int(Path(key).stem) for key in keys(storage, folder)), default=0)
        if storage.create(f"{folder}/{last + 1:08}.json", data):
            return
