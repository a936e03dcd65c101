"""What people tagged in FiftyOne, as it reaches later runs."""

import logging
import os

from camoflow.components.datasets.built import Built
from camoflow.components.datasets.reviews import reviewed_boxes
from camoflow.flows.inputs.publishing import Published, publish
from camoflow.infra.services.lifecycle import find_service
from camoflow.infra.services.mongodb import NoDatabase
from camoflow.infra.store.reviews import all_reviews
from camoflow.infra.viewer.connection import connected
from camoflow.infra.workspace import Workspace, uses_store

log = logging.getLogger(__name__)


def collect_reviews(workspace: Workspace, start_database: bool = True) -> None:
    """Copy people's work from FiftyOne into the store, and show it in every view.

    Args:
        start_database: start the workspace's own MongoDB if it is not running. Nothing new can be in a stopped one
            unless it was killed, as `browse` and `down` collect before they stop it.
    """
    own = (workspace.root / "mongodb").exists() if start_database else find_service(workspace, "mongodb")
    if own or os.environ.get("FIFTYONE_DATABASE_URI"):
        from camoflow.infra.viewer.tags import exchange_reviews

        try:
            with connected(workspace):
                exchange_reviews(workspace)
        except NoDatabase as error:
            log.warning("Tags that are only in FiftyOne could not be read, and wait for a later run: %s", error)


@uses_store
def publish_reviewed_boxes(workspace: Workspace, name: str, *labels: str) -> Published | None:
    """Detections tagged right or wrong, as a dataset. None if there are none."""
    store = workspace.store
    dataset = reviewed_boxes(all_reviews(store), *labels)
    if not dataset.samples:
        return None
    from camoflow.data_contracts.contracts import check_ingested

    built = Built(
        dataset, (), len(dataset.samples), {"boxes": sum(not b.crowd for s in dataset.samples for b in s.boxes)}
    )
    origin = {"step": "review", "label": ", ".join(labels)}
    return publish(store, name, built, origin, lambda checked: check_ingested(checked, store.blobs))
