"""Content-addressed files on a `Storage`. Each is checked against its hash whenever it is read."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from camoflow.components.datasets.sample import Sample
from camoflow.components.errors import DamagedFile
from camoflow.components.support.hashing import content_hash
from camoflow.components.support.progress import track
from camoflow.components.support.threads import cores, in_threads
from camoflow.infra.store.cache import cache_limit, trim
from camoflow.infra.store.damage import DamageNotes
from camoflow.infra.store.disk import DiskStorage
from camoflow.infra.store.storage import TRANSFERS, Storage


def blob_key(blob: str) -> str:
    return f"blobs/{blob[:2]}/{blob}"


class StoredBlobs:
    def __init__(self, storage: Storage, cache: Path) -> None:
        self.storage = storage
        self.damage = DamageNotes(cache)

    def add(self, data: bytes) -> str:
        blob = content_hash(data)
        self._store(blob, data)
        return blob

    def read(self, blob: str) -> bytes:
        if (data := self.find(blob)) is not None:
            return data
        self.damage.add(blob)
        raise DamagedFile(
            f"The stored file {blob_key(blob)} is missing or corrupt. `camoflow check --repair` says what is lost and "
            "restores what it can; so does repeating the `ingest` or `generate` that made this dataset."
        )

    def find(self, blob: str) -> bytes | None:
        """Like `read`, for a file that may rightly be gone."""
        return sound_copy(self.storage, blob)

    def is_sound(self, blob: str) -> bool:
        """Whether the store itself, and not just a cache, holds this file unharmed."""
        return sound_copy(self.storage, blob) is not None

    def damaged_among(self, saved_at: Mapping[str, float]) -> set[str]:
        """Which of these files cannot be reused. Each comes with a time by which it had been stored.

        Reading them all would make every rerun as slow as a first run. So unless damage is known, only files that
        are gone or were touched since then are looked at.
        """
        suspects = list(saved_at) if self.damage.blobs() else self._touched(saved_at)
        return self.verify(suspects)

    def verify(self, blobs: Sequence[str]) -> set[str]:
        """Read these files from the store, and give those that are missing or corrupt. The notes follow suit."""
        verdicts = track(in_threads(self.is_sound, blobs, self.readers), "Verifying", len(blobs))
        damaged = {blob for blob, is_sound in zip(blobs, verdicts, strict=True) if not is_sound}
        for blob in damaged:
            self.damage.add(blob)
        for blob in self.damage.blobs().intersection(blobs) - damaged:
            self.damage.discard(blob)
        return damaged

    def restore_from_cache(self) -> None:
        """Store again each damaged file of which this machine has a sound copy."""

    def flush(self) -> None:
        """Wait until all that was added is stored. Call it before anything refers to those files."""

    def prefetch(self, samples: Iterable[Sample]) -> None:
        """These will be read soon."""

    @property
    def readers(self) -> int:
        """How many files are best read at once."""
        return cores()

    def _touched(self, saved_at: Mapping[str, float]) -> list[str]:
        assert isinstance(self.storage, DiskStorage)
        touched = []
        for blob, time in saved_at.items():
            modified = self.storage.modified(blob_key(blob))
            if modified is None or modified > time:
                touched.append(blob)
        return touched

    def _store(self, blob: str, data: bytes) -> None:
        if not self.is_sound(blob):
            self.storage.write(blob_key(blob), data)
            self.damage.discard(blob)


class RemoteBlobs(StoredBlobs):
    """Uploads run in the background, many at once, and a bounded folder keeps what was used last."""

    def __init__(self, storage: Storage, cache: Path) -> None:
        super().__init__(storage, cache)
        self.began_with_damage = bool(self.damage.blobs())
        self.local = DiskStorage(cache)
        self.pool = ThreadPoolExecutor(TRANSFERS)
        self.uploads: dict[str, Future[None]] = {}
        self.lock = threading.Lock()
        self.limit = cache_limit() // 2  # the rest is for features and FiftyOne's files
        self.added_since_trim = self.limit

    def add(self, data: bytes) -> str:
        blob = content_hash(data)
        self._keep(blob, data)
        with self.lock:
            if blob not in self.uploads:
                self.uploads[blob] = self.pool.submit(self._store, blob, data)
            self._wait_until_at_most(4 * TRANSFERS)
        return blob

    def find(self, blob: str) -> bytes | None:
        if (data := sound_copy(self.local, blob)) is None:
            self.flush()
            if (data := super().find(blob)) is None:
                return None
            self._keep(blob, data)
        with suppress(FileNotFoundError):
            os.utime(self.local.root / blob_key(blob))
        return data

    def restore_from_cache(self) -> None:
        for blob in self.damage.blobs():
            if (data := sound_copy(self.local, blob)) is not None:
                self._store(blob, data)

    def flush(self) -> None:
        with self.lock:
            self._wait_until_at_most(0)

    def prefetch(self, samples: Iterable[Sample]) -> None:
        self.flush()
        blobs = dict.fromkeys(blob for sample in samples for blob in sample.blobs)
        missing = [blob for blob in blobs if not self.local.exists(blob_key(blob))]
        fetched = 0
        for data in track(in_threads(self.read, missing, TRANSFERS), "Downloading", len(missing)):
            if (fetched := fetched + len(data)) > self.limit // 2:
                break  # more would push the first ones out again

    @property
    def readers(self) -> int:
        return TRANSFERS

    def _touched(self, saved_at: Mapping[str, float]) -> list[str]:
        return []  # asking would take a request for each file

    def _store(self, blob: str, data: bytes) -> None:
        # Checking what is there means downloading it, which is worth it only once damage is known.
        if self.began_with_damage or self.damage.has(blob):
            super()._store(blob, data)
        elif not self.storage.exists(blob_key(blob)):
            self.storage.write(blob_key(blob), data)

    def _wait_until_at_most(self, uploads: int) -> None:
        while len(self.uploads) > uploads:
            oldest = next(iter(self.uploads))
            # A failed upload stays in the queue, so that no later flush can pass over it.
            self.uploads[oldest].result()
            del self.uploads[oldest]

    def _keep(self, blob: str, data: bytes) -> None:
        self.local.write(blob_key(blob), data)
        self.added_since_trim += len(data)
        if self.added_since_trim > self.limit // 10:
            self.added_since_trim = 0
            trim(self.local.root, ["blobs"], self.limit * 9 // 10)


def sound_copy(storage: Storage, blob: str) -> bytes | None:
    with suppress(FileNotFoundError):
        data = storage.read(blob_key(blob))
        if content_hash(data) == blob:
            return data
    return None
