"""`up`, `status` and `down`."""

import logging
import os
from dataclasses import dataclass, field
from pathlib import Path

from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.infra.processes import memory_of
from camoflow.infra.services.lifecycle import (
    UNTIL_DOWN,
    Service,
    find_service,
    is_kept_up,
    join,
    leave,
    log_file,
    stop_if_outdated,
    wait_for,
)
from camoflow.infra.services.mlflow_server import (
    experiment_links,
    is_served,
    mlflow_service,
    tracking_uri,
    without_credentials,
)
from camoflow.infra.services.mongodb import NoDatabase, mongodb_service
from camoflow.infra.services.prefect_login import where_login_is
from camoflow.infra.services.prefect_server import ensure_pool, prefect_service
from camoflow.infra.viewer.connection import app_service
from camoflow.infra.viewer.media import may_have_moved
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)

SERVICES = ("worker", "fiftyone", "mlflow", "prefect", "mongodb")  # in the order of stopping
_USERS_OWN = {"prefect": "PREFECT_API_URL", "mlflow": "MLFLOW_TRACKING_URI", "mongodb": "FIFTYONE_DATABASE_URI"}


@dataclass(frozen=True)
class ServiceStatus:
    state: str  # running, stopped, yours, died, or moved: running with the paths from before the workspace moved
    address: str | None = None
    memory_mb: int | None = None
    log: Path | None = None
    login: str | None = None  # the file or variable that holds its password, if it has one
    pages: dict[str, str] = field(default_factory=dict)  # where to start in its UI, by title

    @property
    def needs_restart(self) -> bool:
        return self.state in ("died", "moved")


def up(workspace: Workspace) -> dict[str, ServiceStatus]:
    """Start Prefect and a worker, the MLflow UI, MongoDB and the FiftyOne App, except where you have your own."""
    from prefect import get_client

    from camoflow.flows.execution.prefect_session import current_worker, mend_runs, prefect_server, uses_own_server
    from camoflow.infra.tracking.runs import Tracker

    started = []

    def start(service: Service) -> str:
        started.append((service, join(workspace, service, UNTIL_DOWN)))
        return wait_for(workspace, *started[-1]) if service.name == "mongodb" else ""

    if uses_own_server(workspace):
        start(prefect_service(workspace))
    # This also makes MLflow's tables, which its server would race us for.
    Tracker(workspace).close_abandoned()
    if not is_served(tracking_uri(workspace)):
        start(mlflow_service(workspace))
    try:
        if may_have_moved(workspace):
            collect_reviews(workspace)  # connecting points the views at their files' new place
        start(app_service(os.environ.get("FIFTYONE_DATABASE_URI") or start(mongodb_service(workspace))))
    except NoDatabase as error:
        log.warning("FiftyOne was not started. %s", error)
    with prefect_server(workspace), get_client(sync_client=True) as client:
        ensure_pool(client)
        worker = current_worker(workspace)
        # A dead worker's night ends here, and must give up its slot before the next one asks for it.
        stop_if_outdated(workspace, worker)
        mend_runs(workspace, client)
        start(worker)
    for service, instance in started:
        wait_for(workspace, service, instance)
    return status(workspace)


def status(workspace: Workspace) -> dict[str, ServiceStatus]:
    """Each service's state, address, memory and log."""
    return {name: _status_of(workspace, name) for name in SERVICES}


def down(workspace: Workspace) -> dict[str, ServiceStatus]:
    """Stop what `up` started. A server that a running command still uses stops when that command ends."""
    try:
        if find_service(workspace, "fiftyone"):
            collect_reviews(workspace)
    finally:
        for name in SERVICES:
            leave(workspace, name, UNTIL_DOWN)
    return status(workspace)


def _status_of(workspace: Workspace, name: str) -> ServiceStatus:
    if instance := find_service(workspace, name):
        return ServiceStatus(
            state="running" if instance.was_started_in(workspace) else "moved",
            address=instance.address,
            memory_mb=memory_of(instance.process) // 2**20,
            log=log_file(workspace, name),
            login=where_login_is(workspace) if name == "prefect" else None,
            pages=experiment_links(workspace) if name == "mlflow" else {},
        )
    if is_kept_up(workspace, name):
        return ServiceStatus(state="died", log=log_file(workspace, name))
    if users_own := os.environ.get(_USERS_OWN.get(name, "")):
        return ServiceStatus(state="yours", address=without_credentials(users_own))
    return ServiceStatus(state="stopped")
