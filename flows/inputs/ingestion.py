"""From a folder, a video or an s3:// prefix to a published dataset version."""

from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from camoflow.components.datasets.built import Built, Outcome
from camoflow.components.datasets.ingest.folder import read_folder, reading_key
from camoflow.components.datasets.ingest.layout import Entry
from camoflow.components.datasets.ingest.reading import reader
from camoflow.components.datasets.names import as_text
from camoflow.components.datasets.sample import Dataset, some_of_each
from camoflow.components.errors import CamoflowError, require
from camoflow.components.imaging.video import check_every, is_video_file
from camoflow.components.support.hashing import digest
from camoflow.components.support.resumable import Work
from camoflow.flows.execution.workers import on_workers
from camoflow.flows.inputs.publishing import Published, publish
from camoflow.infra.store.datasets import DatasetVersion, check_name
from camoflow.infra.store.locations import is_remote
from camoflow.infra.store.mirror import mirror
from camoflow.infra.workspace import Workspace, uses_store

Source = str | PathLike[str]  # a dataset's name, name@version, a folder or an s3:// prefix
_REASONS_SHOWN = 4  # of each fault


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """The options of `ingest`. They are stored with the version, so that its source can be read again alike."""

    format: str = "auto"
    split: str | None = None
    keep_non_camouflaged: bool = False
    every: float | None = None
    unlabelled: str | None = None
    trust: bool = False

    def as_stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "every" or value}


@uses_store
def ingest_source(workspace: Workspace, source: Source, name: str, options: ReadingOptions) -> Published:
    """Read `source`, check it against its contract, and store it as a version of `name`."""
    check_name(name)
    root = local_path(workspace, source)
    if root.is_file() and not is_video_file(root.name):
        raise CamoflowError(f"'{source}' is a file. Give a video or a folder of images, and unpack an archive first.")
    if options.every is not None or root.is_file():
        expected = "'images', as the frames of a video have no labels"
        require(options.format in ("auto", "images"), "format", options.format, expected)
        options = replace(options, format="images")
    built = _read(workspace, root, options)
    if not built.dataset.samples:
        findings = some_of_each(built.findings, _REASONS_SHOWN)
        reasons = "".join(f"\n- {finding.file}: {finding.detail}" for finding in findings)
        raise CamoflowError(f"'{source}' holds no usable image, so nothing was published.{reasons}")

    def contract(dataset: Dataset) -> tuple[str, ...]:
        from camoflow.data_contracts.contracts import check_ingested

        doubts = None if options.trust else built.doubts
        return check_ingested(dataset, workspace.store.blobs, decoded=True, doubts=doubts)

    path = source if is_remote(source) else as_text(str(root))
    origin = {"step": "ingest", "path": path, "settings": options.as_stored()}
    if built.dataset.numbering.classes:
        # Ids are no part of the version, so this is what publishes a source in which only they have changed.
        origin["ids"] = digest(vars(built.dataset.numbering))[:16]
    return publish(workspace.store, name, built, origin, contract)


@uses_store
def read_source_again(workspace: Workspace, entry: DatasetVersion) -> Built:
    """What the folder of an ingested version holds now. Its files are stored, and nothing is published."""
    root = local_path(workspace, entry.origin["path"])
    # A version that was stored without this setting took every unlabelled image for background.
    settings = {"unlabelled": "background", **entry.origin["settings"]}
    return _read(workspace, root, ReadingOptions(**settings))


def local_path(workspace: Workspace, source: Source) -> Path:
    """A source on S3 is mirrored into the workspace first."""
    if is_remote(source):
        return mirror(str(source), workspace.cache("sources"))
    return Path(source).expanduser().resolve()


def _read(workspace: Workspace, root: Path, options: ReadingOptions) -> Built:
    seconds = check_every(options.every)
    folder = root.parent if root.is_file() else root
    return read_folder(
        root,
        workspace.store.blobs,
        journal=workspace.store.journal(reading_key(root), Outcome),
        format=options.format,
        split=options.split,
        keep_non_camouflaged=options.keep_non_camouflaged,
        every=seconds,
        unlabelled=options.unlabelled,
        run=on_workers(workspace, partial(_reader, folder, seconds)),
    )


def _reader(folder: Path, every: float, workspace: Workspace) -> Work[Entry, Outcome]:
    return reader(folder, every, workspace.store.blobs)
