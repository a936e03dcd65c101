"""Prefect's server and worker for the workspace. Its temporary server loses task records, so flows get a real one."""

import sys
from contextlib import suppress
from typing import Any

from camoflow.infra.services.lifecycle import LOOPBACK, Service
from camoflow.infra.services.prefect_login import LOGIN_VARIABLE, prefect_login
from camoflow.infra.workspace import Workspace

POOL = "camoflow"
# Beside another writer, SQLite fails most of Prefect's writes at once, whatever its timeout.
# The pauses between tries double, so these wait about four minutes in all, which also outlasts a server's restart.
MAX_RETRIES = 7
RETRIED_STATUS = 500  # besides 503, which Prefect always retries
_PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]


def prefect_service(workspace: Workspace) -> Service:
    environment = {
        "PREFECT_HOME": str(workspace.folder("prefect")),
        LOGIN_VARIABLE: prefect_login(workspace),
        # In memory, a lease would die with the server, while the slot that it should free stays taken in the database.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        # The newer UI asks an analytics service for its configuration on every load, whatever the settings say.
        "PREFECT_SERVER_UI_V2_ENABLED": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # The page then asks whichever port served it.
        "PREFECT_SERVER_UI_API_URL": "/api",
        # By default any web page that the user visits could call this server, and through it run commands.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{LOOPBACK}",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    }
    start = [*_PREFECT, "server", "start", "--host", LOOPBACK]
    return Service("prefect", 4200, lambda port: [*start, "--port", str(port)], environment)


def worker_service(workspace: Workspace, api_url: str, login: str | None) -> Service:
    """The flows that it starts inherit its environment."""
    start = [*_PREFECT, "worker", "start", "--pool", POOL, "--type", "process", "--install-policy", "never"]
    environment = {"PREFECT_HOME": str(workspace.folder("prefect")), "PREFECT_API_URL": api_url}
    if login:
        environment["PREFECT_API_AUTH_STRING"] = login
    retries = {"PREFECT_CLIENT_MAX_RETRIES": str(MAX_RETRIES), "PREFECT_CLIENT_RETRY_EXTRA_CODES": str(RETRIED_STATUS)}
    return Service("worker", None, lambda port: start, environment, defaults=retries)


def ensure_pool(client: Any) -> None:
    """Through the API, because the command for it makes the server look up worker types on GitHub."""
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.exceptions import ObjectAlreadyExists
    from prefect.workers.process import ProcessWorker

    with suppress(ObjectAlreadyExists):
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=POOL, type="process", base_job_template=template))
