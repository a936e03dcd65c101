"""Prefect's server and worker for the workspace. Its temporary server loses task records, so flows get a real one."""

import sys
from contextlib import suppress
from typing import Any

from camoflow.infra.services import LOOPBACK, Service
from camoflow.infra.workspace import Workspace

POOL = "camoflow"
_PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]


def prefect_service(workspace: Workspace) -> Service:
    environment = {
        "PREFECT_HOME": str(workspace.folder("prefect")),
        # In memory, a lease would die with the server, while the slot that it should free stays taken in the database.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        # The page then asks whichever port served it.
        "PREFECT_SERVER_UI_API_URL": "/api",
        # By default any web page that the user visits could call this server, and through it run commands.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{LOOPBACK}",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    }
    start = [*_PREFECT, "server", "start", "--host", LOOPBACK]
    return Service("prefect", 4200, lambda port: [*start, "--port", str(port)], environment)


def worker_service(workspace: Workspace, api_url: str) -> Service:
    start = [*_PREFECT, "worker", "start", "--pool", POOL, "--type", "process", "--install-policy", "never"]
    environment = {"PREFECT_HOME": str(workspace.folder("prefect")), "PREFECT_API_URL": api_url}
    return Service("worker", None, lambda port: start, environment)


def ensure_pool(client: Any) -> None:
    """Through the API, because the command for it makes the server look up worker types on GitHub."""
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.exceptions import ObjectAlreadyExists
    from prefect.workers.process import ProcessWorker

    with suppress(ObjectAlreadyExists):
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=POOL, type="process", base_job_template=template))
