"""`ingest`, and what DATA means to every other command."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path

from camoflow.components.datasets.ingestion import read_folder
from camoflow.components.datasets.layout import Entry
from camoflow.components.datasets.listing import as_text
from camoflow.components.datasets.reading import reader
from camoflow.components.datasets.sample import Dataset
from camoflow.components.datasets.shards import Outcome, Work
from camoflow.components.datasets.video import check_every, is_video_file
from camoflow.components.errors import CamoflowError, require
from camoflow.components.hashing import digest
from camoflow.flows.cores import on_cores
from camoflow.flows.steps.publishing import Published, publish
from camoflow.infra.mirror import mirror
from camoflow.infra.storage import is_remote
from camoflow.infra.store import DatasetVersion, check_name
from camoflow.infra.workspace import Workspace, uses_store

log = logging.getLogger(__name__)

Source = str | PathLike[str]  # a dataset's name, name@version, or a folder
Sources = Source | Sequence[Source] | Mapping[str, Source]  # a mapping's keys label the results


@dataclass(frozen=True)
class Data:
    label: str
    entry: DatasetVersion
    dataset: Dataset


@uses_store
def ingest(
    path: Source,
    name: str,
    format: str = "auto",
    split: str | None = None,
    keep_non_camouflaged: bool = False,
    every: float | None = None,
) -> Published:
    """Recognise the layout of a folder or an s3:// prefix, check it, and store it as a version of `name`.

    With `every`, or the format `images`, it reads no labels and takes a video's frames, by default one a second.
    """
    check_name(name)
    workspace = Workspace.current()
    store = workspace.store
    root = mirror(workspace, str(path)) if is_remote(path) else Path(path).expanduser().resolve()
    if root.is_file() and not is_video_file(root.name):
        raise CamoflowError(f"'{path}' is a file, but no video. Give the folder that holds the images.")
    if every is not None or root.is_file():
        require(format in ("auto", "images"), "format", format, "'images', as the frames of a video have no labels")
        format = "images"
    journal, seconds = store.journal(digest("ingest", str(root)), Outcome), check_every(every)
    run = on_cores(partial(_reader, root.parent if root.is_file() else root, seconds))
    built = read_folder(root, store.blobs, journal, format, split, keep_non_camouflaged, seconds, run)
    if not built.dataset.samples:
        reasons = [f"\n- {finding.file}: {finding.detail}" for finding in built.findings[:10]]
        raise CamoflowError(f"'{path}' holds no usable image, so nothing was published.{''.join(reasons)}")

    def check(dataset: Dataset) -> tuple[str, ...]:
        from camoflow.data_contracts.contracts import check_ingested

        return check_ingested(dataset, store.blobs, decoded=True)

    settings: dict[str, object] = {"format": format, "split": split, "keep_non_camouflaged": keep_non_camouflaged}
    settings |= {"every": every} if every else {}
    origin = {"step": "ingest", "path": path if is_remote(path) else as_text(str(root)), "settings": settings}
    return publish(store, name, built, origin, check)


def _reader(root: Path, every: float, workspace: Workspace) -> Work[Entry, Outcome]:
    return reader(root, every, workspace.store.blobs)


def source_path(source: Source) -> Path | None:
    """None if `source` means a stored dataset, as a bare word does that is also a folder's name."""
    reference = fspath(source)
    if is_remote(reference):
        return mirror(Workspace.current(), reference)
    if isinstance(source, str) and Workspace.current().store.has(reference.partition("@")[0]):
        return None
    path = Path(reference).expanduser()
    return path if reference and path.exists() else None


@uses_store
def open_data(source: Source, format: str = "auto", every: float | None = None) -> Data:
    """A stored dataset, or a folder ingested on the spot."""
    store = Workspace.current().store
    folder = source_path(source)
    if folder is None:
        require(every is None, "every", every, f"none, as '{source}' is stored already; give `ingest` the setting")
        entry = store.find(fspath(source))
        return Data(entry.name, entry, store.load(entry))
    place = Path(fspath(source)) if is_remote(source) else folder.resolve()
    published = ingest(source if is_remote(source) else folder, _name_for(place, format), format, every=every)
    faults = Counter(finding.kind.replace("_", " ") for finding in published.findings)
    if faults and not published.reused:
        summary = ", ".join(f"{count} {kind}" for kind, count in faults.items())
        log.info("%s: %s. `camoflow datasets %s` lists them.", fspath(source), summary, published.name)
    entry = store.find(published.reference)
    return Data(as_text(place.name), entry, store.load(entry))


def open_all(sources: Sources) -> list[Data]:
    """Each with a label of its own."""
    if isinstance(sources, Mapping):
        return [replace(open_data(source), label=label) for label, source in sources.items()]
    opened = [open_data(source) for source in ([sources] if isinstance(sources, str | PathLike) else sources)]
    return with_distinct_labels(list({data.entry.reference: data for data in opened}.values()))


def with_distinct_labels(opened: Sequence[Data]) -> list[Data]:
    uses = Counter(data.label for data in opened)
    return [data if uses[data.label] == 1 else replace(data, label=data.entry.reference) for data in opened]


def _name_for(path: Path, format: str) -> str:
    """Folders called `train` abound, and none may become a new version of a dataset that the user named."""
    readable = re.sub(r"[\W_]+", "-", as_text(path.name)).strip("-")[:60] or "folder"
    return f"{readable}-{digest(str(path), format)[:6]}"
