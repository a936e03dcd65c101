"""`datasets` and `export`."""

from dataclasses import dataclass
from pathlib import Path

from camoflow.components.datasets.export import FORMATS, export_dataset
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError, unknown
from camoflow.flows.inputs.data import open_data
from camoflow.flows.steps.ingest import Source
from camoflow.infra.store.datasets import DatasetVersion
from camoflow.infra.workspace import Workspace, reads_store


@dataclass(frozen=True)
class Exported:
    out: Path
    samples: int
    findings: list[Finding]


def datasets(workspace: Workspace, data: Source | None = None) -> list[DatasetVersion]:
    """Every dataset's newest version; or one dataset's versions, ending with the one that `data` means."""
    store = workspace.store
    if data is None:
        return [store.find(name) for name in store.names()]
    meant = open_data(workspace, data).entry
    return [*(entry for entry in store.versions(meant.name) if entry.version != meant.version), meant]


@reads_store
def export(workspace: Workspace, data: Source, out: Source, format: str | None = None) -> Exported:
    """Write a dataset as whole files. By default boxes become `coco`, and all else `masks`."""
    if format is not None and format not in FORMATS:
        raise unknown("export format", format, FORMATS)
    dataset = open_data(workspace, data).dataset
    natural = "coco" if dataset.kind == "boxes" else "masks"
    if dataset.kind != "images" and (format or natural) not in (("coco", "yolo") if natural == "coco" else ("masks",)):
        raise CamoflowError(f"'{data}' holds {dataset.kind}, which {format} cannot hold. Try --format {natural}.")
    findings = export_dataset(dataset, workspace.store.blobs, Path(out), format or natural)
    return Exported(Path(out), len(dataset.samples), findings)
