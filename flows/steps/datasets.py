"""`datasets` and `export`."""

from dataclasses import dataclass
from pathlib import Path

from camoflow.components.datasets.export import export_masks
from camoflow.components.errors import unknown
from camoflow.flows.steps.ingest import Source, open_data
from camoflow.infra.store import DatasetVersion
from camoflow.infra.workspace import Workspace

EXPORTERS = {"masks": export_masks}


@dataclass(frozen=True)
class Exported:
    out: Path
    samples: int


def datasets(data: Source | None = None) -> list[DatasetVersion]:
    """Every dataset's newest version; or one dataset's versions, ending with the one that `data` means."""
    store = Workspace.current().store
    if data is None:
        return [store.find(name) for name in store.names()]
    meant = open_data(data).entry
    return [*(entry for entry in store.versions(meant.name) if entry.version != meant.version), meant]


def export(data: Source, out: Source, format: str = "masks") -> Exported:
    """Write a dataset as whole files."""
    if format not in EXPORTERS:
        raise unknown("export format", format, EXPORTERS)
    dataset = open_data(data).dataset
    EXPORTERS[format](dataset, Workspace.current().store.blobs, Path(out))
    return Exported(Path(out), len(dataset.samples))
