"""Prefect's server and worker for the workspace. Its temporary server loses task records, so flows get a real one."""

import socket
import sys
from contextlib import suppress
from typing import Any

from camoflow.infra.processes import find_process, identify
from camoflow.infra.services import LOOPBACK, Service
from camoflow.infra.workspace import Workspace

POOL = "camoflow"
_PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]
_OWNER = "camoflow.process:"


def prefect_service(workspace: Workspace) -> Service:
    environment = {
        "PREFECT_HOME": str(workspace.folder("prefect")),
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


def owner_tag() -> str:
    """For a flow run of this process, so that it can be told from an abandoned one."""
    return f"{_OWNER}{socket.gethostname()}:{identify()}"


def close_abandoned_runs(client: Any) -> None:
    """A flow that was killed on this machine, or lost in a power cut, would show as running for ever."""
    from prefect.client.schemas.filters import FlowFilter, FlowRunFilter, TaskRunFilter
    from prefect.states import Crashed

    unfinished = {"state": {"type": {"any_": ["RUNNING", "PENDING", "CANCELLING"]}}}
    for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(unfinished)):
        if _is_abandoned(run):
            client.set_flow_run_state(run.id, Crashed(message="Its process is gone."), force=True)
    ended = FlowRunFilter.model_validate({"state": {"type": {"any_": ["CRASHED", "FAILED"]}}})
    ours = FlowFilter.model_validate({"name": {"any_": ["camdiff", "discovery", "nightly"]}})
    for task in client.read_task_runs(
        flow_filter=ours, flow_run_filter=ended, task_run_filter=TaskRunFilter.model_validate(unfinished)
    ):
        client.set_task_run_state(task.id, Crashed(message="Its flow has ended."), force=True)


def _is_abandoned(run: Any) -> bool:
    for tag in run.tags:
        if tag.startswith(_OWNER):
            host, _, identity = tag.removeprefix(_OWNER).partition(":")
            return host == socket.gethostname() and not find_process(identity)
    return False
