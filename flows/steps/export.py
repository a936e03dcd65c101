"""`export`."""

from dataclasses import dataclass
from pathlib import Path

from camoflow.components.datasets.export import FORMATS, export_dataset
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError, unknown
from camoflow.flows.inputs.data import open_data
from camoflow.flows.inputs.ingestion import Source
from camoflow.infra.workspace import Workspace, reads_store

# For each kind of dataset, the formats that can hold it. The first is the default.
_FORMATS_FOR = {"images": ("masks", "coco", "yolo"), "masks": ("masks",), "boxes": ("coco", "yolo")}


@dataclass(frozen=True)
class Exported:
    out: Path
    samples: int
    findings: list[Finding]


@reads_store
def export(workspace: Workspace, data: Source, out: Source, format: str | None = None) -> Exported:
    """Write a dataset as whole files that other programs read.

    Args:
        data: A dataset's name, name@version, or a folder.
        out: The folder to write to.
        format: "masks", "coco" or "yolo". By default boxes become "coco", and all else "masks".

    Returns:
        How many samples were written, and a finding for each that lost something to the format.
    """
    if format is not None and format not in FORMATS:
        raise unknown("export format", format, FORMATS)
    dataset = open_data(workspace, data).dataset
    suitable = _FORMATS_FOR[dataset.kind]
    if format is not None and format not in suitable:
        raise CamoflowError(f"'{data}' holds {dataset.kind}, which {format} cannot hold. Try --format {suitable[0]}.")
    folder = Path(out).expanduser()
    findings = export_dataset(dataset, workspace.store.blobs, folder, format or suitable[0])
    return Exported(folder, len(dataset.samples), findings)
