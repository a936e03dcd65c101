"""The Prefect server that a flow runs against, and mending what killed flows left on it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from uuid import UUID

from prefect import get_client, tags
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import PrefectHTTPStatusError
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.runtime import flow_run
from prefect.settings import get_current_settings, temporary_settings

from camoflow.components.errors import CamoflowError
from camoflow.flows.execution.notifications import notify_of_failure, watch_for_cancellations
from camoflow.flows.execution.prefect_tasks import keeping_task_history
from camoflow.infra.services.lifecycle import (
    UNTIL_DOWN,
    Service,
    find_service,
    is_kept_up,
    join,
    running,
    stop_if_outdated,
)
from camoflow.infra.services.mlflow_server import without_credentials
from camoflow.infra.services.prefect_deployments import follow_workspace, recipe_file, scheduled_nights
from camoflow.infra.services.prefect_login import prefect_login
from camoflow.infra.services.prefect_runs import close_abandoned_runs, free_lost_slots, is_night, owner_tag
from camoflow.infra.services.prefect_server import MAX_RETRIES, RETRIED_STATUS, prefect_service, worker_service
from camoflow.infra.services.records import read_record
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)


@contextmanager
def prefect_server(workspace: Workspace) -> Iterator[None]:
    """The user's server if they have one, else the workspace's, for as long as the block runs."""
    _keep_prefect_off_the_console()
    retrying = temporary_settings(
        set_defaults={"client.max_retries": MAX_RETRIES, "client.retry_extra_codes": {RETRIED_STATUS}}
    )
    with retrying, ExitStack() as stack:
        if uses_own_server(workspace):
            stack.enter_context(_own_server(workspace))
        else:
            _mend_users_server(workspace)
        with tags(owner_tag()):
            yield


def uses_own_server(workspace: Workspace) -> bool:
    """Also when PREFECT_API_URL holds the address that `up` printed, as it does for Prefect's own commands."""
    api_url = get_current_settings().api.url
    if not api_url:
        return True
    server = read_record(workspace, "prefect")
    return server is not None and api_url.rstrip("/") == f"{server.address}/api"


def current_worker(workspace: Workspace) -> Service:
    """A worker for the server of the enclosing `prefect_server` block."""
    api = get_current_settings().api
    login = api.auth_string.get_secret_value() if api.auth_string else None
    return worker_service(workspace, api_url=str(api.url), login=login)


def claim_run(workspace: Workspace) -> None:
    """For a flow that a worker started, what `prefect_server` does for the others."""
    with get_client(sync_client=True) as client:
        client.update_flow_run(UUID(flow_run.get_id()), tags={*flow_run.get_tags(), owner_tag()})
        mend_runs(workspace, client)


def mend_runs(workspace: Workspace, client: SyncPrefectClient) -> None:
    """Close the runs whose process is gone, tell whom their recipes name, and free what they held."""
    for run in close_abandoned_runs(client):
        if is_night(client, run):
            recipe = recipe_file(workspace, run.parameters["recipe"])
            notify_of_failure(workspace, recipe, run, reason="Its process is gone, as after a kill or a power cut.")
    for deployment in scheduled_nights(client):
        free_lost_slots(client, deployment)


@contextmanager
def _own_server(workspace: Workspace) -> Iterator[None]:
    with (
        running(workspace, prefect_service(workspace)) as address,
        temporary_settings({"api.url": f"{address}/api", "api.auth_string": prefect_login(workspace)}),
    ):
        _mend_own_server(workspace)
        with keeping_task_history():
            yield


def _mend_own_server(workspace: Workspace) -> None:
    # A worker may be left with an old address, password or workspace. It takes no night until all is in order.
    has_worker = is_kept_up(workspace, "prefect") and find_service(workspace, "worker") is not None
    if has_worker:
        stop_if_outdated(workspace, current_worker(workspace))
    with get_client(sync_client=True) as client:
        for deployment in scheduled_nights(client):
            follow_workspace(workspace, client, deployment)
        for deployment in scheduled_nights(client):
            recipe = recipe_file(workspace, deployment.parameters["recipe"])
            watch_for_cancellations(workspace, client, deployment.id, recipe)
        mend_runs(workspace, client)
    if has_worker:
        join(workspace, current_worker(workspace), UNTIL_DOWN)


def _mend_users_server(workspace: Workspace) -> None:
    try:
        with get_client(sync_client=True) as client:
            mend_runs(workspace, client)
    except PrefectHTTPStatusError as error:
        if error.response.status_code != HTTPStatus.UNAUTHORIZED:
            raise
        address = without_credentials(str(get_current_settings().api.url))
        raise CamoflowError(
            f"The Prefect server at {address} refused the login. Set PREFECT_API_AUTH_STRING to its name:password."
        ) from error


def _keep_prefect_off_the_console() -> None:
    """Its log, tracebacks included, still goes to the server. Its handler also prints other libraries' chatter."""
    for name in ("", "prefect"):
        for handler in logging.getLogger(name).handlers:
            if isinstance(handler, PrefectConsoleHandler):
                handler.addFilter(
                    lambda record: record.levelno >= logging.WARNING and not record.name.startswith("prefect")
                )
