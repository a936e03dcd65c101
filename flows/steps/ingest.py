"""`ingest`."""

from functools import partial
from os import PathLike
from pathlib import Path

from camoflow.components.datasets.built import Built, Outcome
from camoflow.components.datasets.ingest.folder import read_folder, reading_key
from camoflow.components.datasets.ingest.layout import Entry
from camoflow.components.datasets.ingest.reading import reader
from camoflow.components.datasets.names import as_text
from camoflow.components.datasets.sample import Dataset, some_of_each
from camoflow.components.errors import CamoflowError, require
from camoflow.components.imaging.video import check_every, is_video_file
from camoflow.components.support.resumable import Work
from camoflow.flows.execution.processes import on_cores
from camoflow.flows.inputs.publishing import Published, publish
from camoflow.infra.store.datasets import DatasetVersion, check_name
from camoflow.infra.store.locations import is_remote
from camoflow.infra.store.mirror import mirror
from camoflow.infra.workspace import Workspace, uses_store

Source = str | PathLike[str]  # a dataset's name, name@version, or a folder


@uses_store
def ingest(
    workspace: Workspace,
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
    root = _local_copy(workspace, path)
    if root.is_file() and not is_video_file(root.name):
        raise CamoflowError(f"'{path}' is a file. Give a video or a folder of images, and unpack an archive first.")
    if every is not None or root.is_file():
        require(format in ("auto", "images"), "format", format, "'images', as the frames of a video have no labels")
        format = "images"
    built = _read(workspace, root, format, split, keep_non_camouflaged, every)
    if not built.dataset.samples:
        reasons = [f"\n- {finding.file}: {finding.detail}" for finding in some_of_each(built.findings, 4)]
        raise CamoflowError(f"'{path}' holds no usable image, so nothing was published.{''.join(reasons)}")

    def check(dataset: Dataset) -> tuple[str, ...]:
        from camoflow.data_contracts.contracts import check_ingested

        return check_ingested(dataset, workspace.store.blobs, decoded=True)

    settings: dict[str, object] = {"format": format, "split": split, "keep_non_camouflaged": keep_non_camouflaged}
    settings |= {"every": every} if every else {}
    origin = {"step": "ingest", "path": path if is_remote(path) else as_text(str(root)), "settings": settings}
    return publish(workspace.store, name, built, origin, check)


@uses_store
def read_source_again(workspace: Workspace, entry: DatasetVersion) -> Built:
    """What the folder of an ingested version holds now. Its files are stored, and nothing is published."""
    return _read(workspace, _local_copy(workspace, entry.origin["path"]), **entry.origin["settings"])


def _local_copy(workspace: Workspace, path: Source) -> Path:
    return mirror(str(path), workspace.cache("sources")) if is_remote(path) else Path(path).expanduser().resolve()


def _read(
    workspace: Workspace,
    root: Path,
    format: str,
    split: str | None,
    keep_non_camouflaged: bool,
    every: float | None = None,
) -> Built:
    store, seconds = workspace.store, check_every(every)
    journal = store.journal(reading_key(root), Outcome)
    run = on_cores(workspace, partial(_reader, root.parent if root.is_file() else root, seconds))
    return read_folder(root, store.blobs, journal, format, split, keep_non_camouflaged, seconds, run)


def _reader(root: Path, every: float, workspace: Workspace) -> Work[Entry, Outcome]:
    return reader(root, every, workspace.store.blobs)
