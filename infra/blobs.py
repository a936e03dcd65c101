"""Content-addressed files on a `Storage`. Each is checked against its hash whenever it is read."""

import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from camoflow.components.datasets.sample import Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.hashing import content_hash
from camoflow.components.parallel import in_threads
from camoflow.components.progress import track
from camoflow.infra.cache import cache_limit, trim
from camoflow.infra.storage import TRANSFERS, DiskStorage, Storage, keys


def blob_key(blob: str) -> str:
    return f"blobs/{blob[:2]}/{blob}"


class StoredBlobs:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def add(self, data: bytes) -> str:
        blob = content_hash(data)
        self._store(blob, data)
        return blob

    def read(self, blob: str) -> bytes:
        if (data := _sound_copy(self.storage, blob)) is not None:
            return data
        # With the bad copy gone and no record of finished work, repeating the step stores the file again.
        for key in [blob_key(blob), *keys(self.storage, "journals")]:
            self.storage.delete(key)
        raise CamoflowError(
            f"The stored file {blob_key(blob)} is missing or corrupt. To restore it, repeat the `ingest` or "
            "`generate` command that made this dataset."
        )

    def flush(self) -> None:
        """Wait until all that was added is stored. Call it before anything refers to those files."""

    def prefetch(self, samples: Iterable[Sample]) -> None:
        """These will be read soon."""

    def _store(self, blob: str, data: bytes) -> None:
        if not self.storage.exists(blob_key(blob)):
            self.storage.write(blob_key(blob), data)


class RemoteBlobs(StoredBlobs):
    """Uploads run in the background, many at once, and a bounded folder keeps what was used last."""

    def __init__(self, storage: Storage, cache: Path) -> None:
        super().__init__(storage)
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

    def read(self, blob: str) -> bytes:
        if (data := _sound_copy(self.local, blob)) is None:
            self.flush()
            self._keep(blob, data := super().read(blob))
        with suppress(FileNotFoundError):
            os.utime(self.local.root / blob_key(blob))
        return data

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


def _sound_copy(storage: Storage, blob: str) -> bytes | None:
    with suppress(FileNotFoundError):
        data = storage.read(blob_key(blob))
        if content_hash(data) == blob:
            return data
    return None
