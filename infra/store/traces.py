"""What `gc` leaves of a photo that a model learned from: just enough to recognise it among test images."""

from contextlib import suppress

from camoflow.components.datasets.duplicates import trace_of
from camoflow.components.errors import DamagedFile
from camoflow.components.imaging.images import open_image
from camoflow.infra.store.blobs import StoredBlobs
from camoflow.infra.store.storage import Storage

FOLDER = "traces"


def trace_key(blob: str) -> str:
    return f"{FOLDER}/{blob}"


def leave_trace(storage: Storage, blob: str, data: bytes) -> None:
    with open_image(data) as image:
        is_mask = image.mode == "1"
    storage.write(trace_key(blob), data if is_mask else trace_of(data))


class WithTraces:
    """For finding leaks, and nothing else: a file that is gone is read as its trace."""

    def __init__(self, blobs: StoredBlobs) -> None:
        self.blobs = blobs

    def add(self, data: bytes) -> str:
        return self.blobs.add(data)

    def read(self, blob: str) -> bytes:
        if (data := self.blobs.find(blob)) is not None:
            return data
        with suppress(FileNotFoundError):
            return self.blobs.storage.read(trace_key(blob))
        raise DamagedFile(f"The photo {blob} is gone.")
