"""A flow's steps as Prefect tasks."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from uuid import UUID

from prefect import get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
from prefect.context import TagsContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.runtime import task_run

from camoflow.infra.services.prefect_runs import owner_tag

_HISTORY_TIMEOUT = 30


log = logging.getLogger(__name__)

_last_task: list[UUID] = []


def step[**Arguments, Result](
    title: str, function: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call `function` as a Prefect task. Prefect caches nothing: each step knows best what it can reuse."""

    @task(name=function.__name__, task_run_name=title, cache_policy=NO_CACHE, persist_result=False)
    def call() -> Result:
        _last_task[:] = [UUID(task_run.get_id())]
        return function(*args, **kwargs)

    log.info("%s", title)
    # Tasks inherit tags, and Prefect takes a lease for each task that has one.
    with TagsContext(current_tags=TagsContext.get().current_tags - {owner_tag()}):
        return call()


@contextmanager
def keeping_task_history() -> Iterator[None]:
    """Task records reach the database a moment after their tasks end, and stopping the server would lose them."""
    _last_task.clear()
    try:
        yield
    finally:
        _wait_for_history()


def _wait_for_history() -> None:
    EventsWorker.drain_all()
    APILogWorker.drain_all()
    deadline = time.monotonic() + _HISTORY_TIMEOUT
    with get_client(sync_client=True) as client:
        while _last_task and time.monotonic() < deadline:
            last = client.read_task_runs(task_run_filter=TaskRunFilter(id=TaskRunFilterId(any_=_last_task)))
            if last and last[0].state and last[0].state.is_final():
                return
            time.sleep(0.2)
