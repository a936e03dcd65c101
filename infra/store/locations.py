"""From a folder's path or an s3:// address to its `Storage`."""

from pathlib import Path

from camoflow.infra.store.disk import DiskStorage
from camoflow.infra.store.storage import Storage


def is_remote(location: object) -> bool:
    return isinstance(location, str) and location.startswith("s3://")


def open_storage(location: str) -> Storage:
    if is_remote(location):
        from camoflow.infra.store.s3 import S3Storage

        return S3Storage(location)
    return DiskStorage(Path(location))
