"""`ingest`, and what DATA means to every other command."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path

from camoflow.components.datasets.ingestion import read_folder
from camoflow.components.datasets.listing import as_text
from camoflow.components.datasets.sample import Dataset
from camoflow.components.datasets.shards import Outcome
from camoflow.components.errors import CamoflowError
from camoflow.components.hashing import digest
from camoflow.flows.steps.publishing import Published, publish
from camoflow.infra.store import DatasetVersion, check_name
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)

Source = str | PathLike[str]  # a dataset's name, name@version, or a folder
Sources = Source | Sequence[Source] | Mapping[str, Source]  # a mapping's keys label the results


@dataclass(frozen=True)
class Data:
    label: str
    entry: DatasetVersion
    dataset: Dataset


def ingest(
    path: Source, name: str, format: str = "auto", split: str | None = None, keep_non_camouflaged: bool = False
) -> Published:
    """Recognise a folder's layout, check it, and store it as a version of `name`. The folder is only read."""
    check_name(name)
    store = Workspace.current().store
    root = Path(path).expanduser().resolve()
    journal = store.journal(digest("ingest", str(root)), Outcome)
    built = read_folder(root, store.blobs, journal, format, split, keep_non_camouflaged)
    if not built.dataset.samples:
        reasons = [f"\n- {finding.file}: {finding.detail}" for finding in built.findings[:10]]
        raise CamoflowError(f"'{path}' holds no usable image, so nothing was published.{''.join(reasons)}")

    def check() -> tuple[str, ...]:
        from camoflow.data_contracts.contracts import check_ingested

        return check_ingested(built.dataset, store.blobs)

    settings = {"format": format, "split": split, "keep_non_camouflaged": keep_non_camouflaged}
    return publish(store, name, built, {"step": "ingest", "path": as_text(str(root)), "settings": settings}, check)


def open_data(source: Source) -> Data:
    """A stored dataset, or a folder ingested on the spot. A bare word that is both means the dataset."""
    store = Workspace.current().store
    reference = fspath(source)
    folder = Path(reference).expanduser()
    if reference and folder.is_dir() and not (isinstance(source, str) and store.has(reference)):
        label = as_text(folder.resolve().name)
        published = ingest(folder, name_for_folder(folder))
        faults = Counter(finding.kind.replace("_", " ") for finding in published.findings)
        if faults and not published.reused:
            summary = ", ".join(f"{count} {kind}" for kind, count in faults.items())
            log.info("%s: %s. `camoflow datasets %s` lists them.", reference, summary, published.name)
        entry = store.find(published.reference)
    elif folder.is_file() and not store.has(reference):
        raise CamoflowError(f"'{reference}' is a file. Give the folder that holds the images, or a dataset's name.")
    else:
        entry = store.find(reference)
        label = entry.name
    return Data(label, entry, store.load(entry))


def open_all(sources: Sources) -> list[Data]:
    """Each with a label of its own."""
    if isinstance(sources, Mapping):
        return [replace(open_data(source), label=label) for label, source in sources.items()]
    opened = [open_data(source) for source in ([sources] if isinstance(sources, str | PathLike) else sources)]
    return with_distinct_labels(list({data.entry.reference: data for data in opened}.values()))


def with_distinct_labels(opened: Sequence[Data]) -> list[Data]:
    uses = Counter(data.label for data in opened)
    return [data if uses[data.label] == 1 else replace(data, label=data.entry.reference) for data in opened]


def name_for_folder(folder: Path) -> str:
    """Folders called `train` abound, and none may become a new version of a dataset that the user named."""
    path = folder.resolve()
    readable = re.sub(r"[\W_]+", "-", as_text(path.name)).strip("-")[:60] or "folder"
    return f"{readable}-{digest(str(path))[:6]}"
