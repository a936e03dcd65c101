"""A local copy of a source on S3, so that it is ingested like any folder."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from camoflow.components.errors import CamoflowError
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import digest
from camoflow.components.support.progress import track
from camoflow.infra.store.locations import open_storage
from camoflow.infra.store.storage import TRANSFERS


def mirror(url: str, cache: Path) -> Path:
    """Fetch what is new or changed, and drop what is gone."""
    source = open_storage(url)
    home = cache / digest(url.rstrip("/"))[:16]
    folder, index = home / "files", home / "etags.json"
    # A key may hold anything, and must not lead out of the folder.
    etags = {
        item.key: item.etag
        for item in source.listing("")
        if not {"", ".", ".."} & set(item.key.replace("\\", "/").split("/"))
    }
    if not etags:
        raise CamoflowError(f"There is nothing under {url}.")
    with FileLock(home.with_suffix(".lock")):
        known = json.loads(index.read_bytes()) if index.exists() else {}
        for file in [file for file in folder.rglob("*") if file.is_file()]:
            if known.get(key := file.relative_to(folder).as_posix()) != etags.get(key):
                file.unlink()
        # Every file that is there from now on is current, so an interrupted download resumes.
        write_whole(index, json.dumps(etags).encode())
        missing = [key for key in etags if not (folder / key).exists()]
        with ThreadPoolExecutor(TRANSFERS) as pool:
            list(
                track(
                    pool.map(lambda key: write_whole(folder / key, source.read(key)), missing),
                    "Downloading",
                    len(missing),
                )
            )
    return folder
