"""What DATA means to every command: a stored dataset, or a folder that is ingested on the spot."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path

from camoflow.components.datasets.names import as_text
from camoflow.components.datasets.sample import Dataset
from camoflow.components.errors import CamoflowError, require
from camoflow.components.support.hashing import digest
from camoflow.flows.inputs.ingestion import ReadingOptions, Source, ingest_source, local_path, read_source_again
from camoflow.flows.inputs.publishing import versions_of
from camoflow.infra.store.datasets import DatasetVersion
from camoflow.infra.store.locations import is_remote
from camoflow.infra.workspace import Workspace, reads_store

log = logging.getLogger(__name__)

Sources = Source | Sequence[Source] | Mapping[str, Source]  # a mapping's keys label the results


@dataclass(frozen=True)
class Data:
    label: str  # what results call it
    entry: DatasetVersion
    dataset: Dataset


def source_path(workspace: Workspace, source: Source) -> Path | None:
    """The folder or file that `source` means, or None if it means a stored dataset.

    A bare word that is both means the dataset.
    """
    if is_remote(source):
        return local_path(workspace, source)
    if isinstance(source, str) and workspace.store.has(source.partition("@")[0]):
        return None
    path = Path(source).expanduser()
    return path if fspath(source) and path.exists() else None


@reads_store
def open_data(workspace: Workspace, source: Source, format: str = "auto", every: float | None = None) -> Data:
    """A stored dataset; or a folder, ingested with this `format` and a video frame `every` so many seconds."""
    store = workspace.store
    folder = source_path(workspace, source)
    if folder is None:
        require(every is None, "every", every, f"none, as '{source}' is stored already; give `ingest` the setting")
        entry = store.find(fspath(source))
        _mention_folder_of_that_name(workspace, fspath(source), entry)
        return Data(entry.name, entry, store.load(entry))

    place = Path(source) if is_remote(source) else folder.resolve()
    published = ingest_source(workspace, source, _name_for(place, format), ReadingOptions(format=format, every=every))
    if published.findings and not published.reused:
        kinds = Counter(finding.kind.replace("_", " ") for finding in published.findings)
        summary = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        log.info("%s: %s. `camoflow datasets %s` lists them.", fspath(source), summary, published.name)
    entry = store.find(published.reference)
    return Data(as_text(place.name), entry, store.load(entry))


def open_all(workspace: Workspace, sources: Sources) -> list[Data]:
    """Each dataset once, and each with a label of its own."""
    if isinstance(sources, Mapping):
        return [replace(open_data(workspace, source), label=label) for label, source in sources.items()]
    several = [sources] if isinstance(sources, str | PathLike) else sources
    opened = [open_data(workspace, source) for source in several]
    by_reference = {data.entry.reference: data for data in opened}
    return with_distinct_labels(list(by_reference.values()))


def with_distinct_labels(opened: Sequence[Data]) -> list[Data]:
    """Those that share a label, as two folders called `test` do, get their references instead."""
    uses = Counter(data.label for data in opened)
    return [data if uses[data.label] == 1 else replace(data, label=data.entry.reference) for data in opened]


def _mention_folder_of_that_name(workspace: Workspace, word: str, entry: DatasetVersion) -> None:
    """`site` and `site/` may be different data, and the user must know which they got."""
    folder = Path(word)
    if not folder.is_dir():
        return
    difference = ""
    if entry.origin.get("path") == as_text(str(folder.resolve())):
        with suppress(CamoflowError):  # the folder's own faults are not this command's
            now = read_source_again(workspace, entry)
            if entry.version in versions_of(workspace.store, now):
                return
            difference = f", which has changed since and now holds {len(now.dataset.samples)}"
    log.warning(
        f"'{word}' means the stored dataset {entry.reference} of {entry.samples} samples, and not the folder of that "
        f"name{difference}. Write {word}/ for the folder, or ingest it again."
    )


def _name_for(path: Path, format: str) -> str:
    """Folders called `train` abound, and none may become a new version of a dataset that the user named."""
    readable = re.sub(r"[\W_]+", "-", as_text(path.name)).strip("-")[:60] or "folder"
    return f"{readable}-{digest(str(path), format)[:6]}"
