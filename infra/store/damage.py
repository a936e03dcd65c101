"""Notes of the stored files that were found missing or corrupt.

While there is one, steps verify every file that they would reuse. The notes lie in the workspace, so that reading
leaves the store as it is.
"""

from contextlib import suppress
from pathlib import Path

from camoflow.infra.store.disk import DiskStorage
from camoflow.infra.store.storage import keys

_FOLDER = "damaged"


class DamageNotes:
    def __init__(self, cache: Path) -> None:
        self.notes = DiskStorage(cache)

    def blobs(self) -> set[str]:
        return {key.removeprefix(f"{_FOLDER}/") for key in keys(self.notes, _FOLDER)}

    def add(self, blob: str) -> None:
        with suppress(OSError):  # a full disk must not hide the error about the damage
            self.notes.write(f"{_FOLDER}/{blob}", b"")

    def has(self, blob: str) -> bool:
        return self.notes.exists(f"{_FOLDER}/{blob}")

    def discard(self, blob: str) -> None:
        self.notes.delete(f"{_FOLDER}/{blob}")

    def keep_only(self, blobs: set[str]) -> None:
        for blob in self.blobs() - blobs:
            self.discard(blob)
