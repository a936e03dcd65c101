"""A local copy of a source on S3, so that it is ingested like any folder."""

import json
from pathlib import Path

from filelock import FileLock

from camoflow.components.errors import CamoflowError
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import digest
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads
from camoflow.infra.store.locations import open_storage
from camoflow.infra.store.storage import TRANSFERS


def mirror(url: str, cache: Path) -> Path:
    """Fetch what is new or changed, and drop what is gone."""
    source = open_storage(url)
    home = cache / digest(url.rstrip("/"))[:16]
    folder, index = home / "files", home / "etags.json"
    etags = {item.key: item.etag for item in source.listing("") if _stays_in_the_folder(item.key)}
    if not etags:
        raise CamoflowError(f"There is nothing under {url}.")

    def download(key: str) -> None:
        write_whole(folder / key, source.read(key))

    with FileLock(home.with_suffix(".lock")):
        mirrored_etags = json.loads(index.read_bytes()) if index.exists() else {}
        for file in list(folder.rglob("*")):
            key = file.relative_to(folder).as_posix()
            if file.is_file() and mirrored_etags.get(key) != etags.get(key):
                file.unlink()
        # Every file that is there from now on is current, so an interrupted download resumes.
        write_whole(index, json.dumps(etags).encode())
        missing = [key for key in etags if not (folder / key).exists()]
        list(track(in_threads(download, missing, TRANSFERS), "Downloading", len(missing)))
    return folder


def _stays_in_the_folder(key: str) -> bool:
    """A key may hold anything, such as `../`."""
    return {"", ".", ".."}.isdisjoint(key.replace("\\", "/").split("/"))
