"""Mending what a killed flow or server leaves in Prefect: runs that never end, and slots that nobody holds."""

import socket
from datetime import UTC, datetime, timedelta

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.states import Crashed

from camoflow.infra.processes import find_process, identify
from camoflow.infra.services.prefect_server import POOL

_OWNER = "camoflow.process:"
_UNFINISHED = {"state": {"type": {"any_": ["RUNNING", "PENDING", "CANCELLING"]}}}
_TIME_TO_CLAIM = timedelta(minutes=30)  # from a worker taking a night to the night's process tagging it


def owner_tag() -> str:
    """For a flow run of this process, so that it can be told from an abandoned one."""
    return f"{_OWNER}{socket.gethostname()}:{identify()}"


def close_abandoned_runs(client: SyncPrefectClient) -> list[FlowRun]:
    """A flow that was killed on this machine, or lost in a power cut, would show as running for ever."""
    unfinished = client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(_UNFINISHED))
    abandoned = [run for run in unfinished if _is_abandoned(client, run)]
    for run in abandoned:
        client.set_flow_run_state(run.id, Crashed(message="Its process is gone."), force=True)
    orphans = client.read_task_runs(
        flow_filter=FlowFilter.model_validate({"name": {"any_": ["camdiff", "discovery", "nightly"]}}),
        flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": ["CRASHED", "FAILED"]}}}),
        task_run_filter=TaskRunFilter.model_validate(_UNFINISHED),
    )
    for task in orphans:
        client.set_task_run_state(task.id, Crashed(message="Its flow has ended."), force=True)
    return abandoned


def free_lost_slots(client: SyncPrefectClient, deployment: DeploymentResponse) -> None:
    """Prefect counts slots apart from their leases. One whose lease is lost would cancel every later night."""
    limit = deployment.global_concurrency_limit
    # A limit that the user shares between deployments has holders that we do not see.
    if limit is None or limit.name != f"deployment:{deployment.id}":
        return
    its_unfinished = FlowRunFilter.model_validate(_UNFINISHED | {"deployment_id": {"any_": [deployment.id]}})
    holders = len(client.read_flow_runs(flow_run_filter=its_unfinished))
    if limit.active_slots > holders:
        client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=holders))


def is_night(client: SyncPrefectClient, run: FlowRun) -> bool:
    return "recipe" in run.parameters and client.read_flow(run.flow_id).name == "nightly"


def _is_abandoned(client: SyncPrefectClient, run: FlowRun) -> bool:
    for tag in run.tags:
        if tag.startswith(_OWNER):
            host, _, identity = tag.removeprefix(_OWNER).partition(":")
            return host == socket.gethostname() and not find_process(identity)
    # Without a tag, its worker may have died while starting it.
    is_overdue = run.state is not None and datetime.now(UTC) - run.state.timestamp > _TIME_TO_CLAIM
    return is_overdue and run.work_pool_name == POOL and is_night(client, run)
