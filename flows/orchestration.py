"""What every flow shares: steps as Prefect tasks, and a server that keeps their history."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import ParamSpec, TypeVar
from uuid import UUID

from prefect import get_client, tags, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.runtime import flow_run, task_run
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from camoflow.infra.prefect_server import close_abandoned_runs, owner_tag, prefect_service
from camoflow.infra.services import running
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_HISTORY_TIMEOUT = 30
_last_task: list[UUID] = []


def step(
    title: str, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call `function` as a Prefect task. Prefect caches nothing: each step knows best what it can reuse."""

    @task(name=function.__name__, task_run_name=title, cache_policy=NO_CACHE, persist_result=False)
    def call() -> Result:
        _last_task[:] = [UUID(task_run.get_id())]
        return function(*args, **kwargs)

    log.info("%s", title)
    return call()


@contextmanager
def prefect_server() -> Iterator[None]:
    """The user's server if they have one, else the workspace's, for as long as the block runs."""
    _keep_prefect_off_the_console()
    with ExitStack() as stack:
        if not get_current_settings().api.url:
            workspace = Workspace.current()
            address = stack.enter_context(running(workspace, prefect_service(workspace)))
            stack.enter_context(temporary_settings({PREFECT_API_URL: f"{address}/api"}))
            stack.callback(_wait_for_history)
            _last_task.clear()
        with get_client(sync_client=True) as client:
            close_abandoned_runs(client)
        with tags(owner_tag()):
            yield


def claim_run() -> None:
    """For a flow that a worker started, what `prefect_server` does for the others."""
    with get_client(sync_client=True) as client:
        client.update_flow_run(UUID(flow_run.get_id()), tags={*flow_run.get_tags(), owner_tag()})
        close_abandoned_runs(client)


def _wait_for_history() -> None:
    """Task records reach the database a moment after their tasks end, and stopping the server would lose them."""
    EventsWorker.drain_all()
    APILogWorker.drain_all()
    deadline = time.monotonic() + _HISTORY_TIMEOUT
    with get_client(sync_client=True) as client:
        while _last_task and time.monotonic() < deadline:
            last = client.read_task_runs(task_run_filter=TaskRunFilter(id=TaskRunFilterId(any_=_last_task)))
            if last and last[0].state and last[0].state.is_final():
                return
            time.sleep(0.2)


def _keep_prefect_off_the_console() -> None:
    """Its log, tracebacks included, still goes to the server. Its handler also prints other libraries' chatter."""
    for name in ("", "prefect"):
        for handler in logging.getLogger(name).handlers:
            if isinstance(handler, PrefectConsoleHandler):
                handler.addFilter(
                    lambda record: record.levelno >= logging.WARNING and not record.name.startswith("prefect")
                )
