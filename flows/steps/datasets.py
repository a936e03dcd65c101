"""`datasets`."""

from camoflow.flows.inputs.data import open_data
from camoflow.flows.inputs.ingestion import Source
from camoflow.infra.store.datasets import DatasetVersion
from camoflow.infra.workspace import Workspace


def datasets(workspace: Workspace, data: Source | None = None) -> list[DatasetVersion]:
    """Every dataset's newest version; or one dataset's versions, ending with the one that `data` means."""
    store = workspace.store
    if data is None:
        return [store.find(name) for name in store.names()]
    meant = open_data(workspace, data).entry
    return [*(entry for entry in store.versions(meant.name) if entry.version != meant.version), meant]
