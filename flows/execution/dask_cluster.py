"""Shards of work on Dask workers, which share only the store."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from camoflow.components.errors import CamoflowError
from camoflow.components.support.resumable import Work
from camoflow.components.support.runtime import WORKER_NUMBER
from camoflow.components.support.threads import batches
from camoflow.infra.workspace import Workspace


@dataclass(frozen=True)
class _Cluster:
    runner: Any  # Prefect's task runner
    workers: int


_cluster: ContextVar[_Cluster | None] = ContextVar("cluster", default=None)
# On a worker: the last work that it set up, by key. So a model is loaded once, and not for every shard.
_last_setup: dict[str, tuple[Workspace, Work[Any, Any]]] = {}


@contextmanager
def open_cluster(workers: int, address: str | None) -> Iterator[None]:
    """Within the block, work goes to the scheduler at `address`, or else to `workers` processes of this machine.

    One worker and no address means no cluster.
    """
    if workers == 1 and not address:
        yield
        return
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError as error:
        raise CamoflowError(
            "`workers` and `dask_address` need Dask. In a clone of camoflow: pip install '.[dask]'"
        ) from error
    on_this_machine = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "memory_limit": 0,
    }
    with DaskTaskRunner(address=address, cluster_kwargs=None if address else on_this_machine) as runner:
        token = _cluster.set(_Cluster(runner, workers))
        try:
            yield
        finally:
            _cluster.reset(token)


def has_cluster() -> bool:
    return _cluster.get() is not None


def run_on_cluster[Job, Result](
    workspace: Workspace,
    setup: Callable[[Workspace], Work[Job, Result]],
    jobs: Sequence[Job],
    key: str,
    shard_size: int,
) -> Iterator[Result]:
    """Each job's result, in order. `key` stands for what `setup` builds."""
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    cluster = _cluster.get()
    assert cluster is not None
    shard_task = task(name="shard", cache_policy=NO_CACHE, persist_result=False)(_run_shard)
    workspace.store.blobs.flush()
    running: deque[Any] = deque()
    for shard in batches(jobs, shard_size):
        # One shard per worker at a time bounds what a crash loses.
        if len(running) == cluster.workers:
            yield from running.popleft().result()
        arguments = {"setup": setup, "key": key, "store": workspace.store_location, "shard": _Shard(shard)}
        running.append(cluster.runner.submit(shard_task, arguments))
    while running:
        yield from running.popleft().result()


class _Shard:
    """Prefect and Dask would walk through a plain list, and rebuild every field of every job."""

    def __init__(self, jobs: Sequence[Any]) -> None:
        self.jobs = jobs


def _note_own_number() -> None:
    """A local cluster names its workers by number. On another, each worker is started with the GPU that it may use."""
    from distributed import get_worker

    if isinstance(number := get_worker().name, int):
        os.environ[WORKER_NUMBER] = str(number)


def _run_shard(setup: Callable[[Workspace], Work[Any, Any]], key: str, store: str, shard: _Shard) -> list[Any]:
    if key not in _last_setup:
        _note_own_number()
        _last_setup.clear()
        workspace = replace(Workspace.current(), store_location=store)
        _last_setup[key] = workspace, setup(workspace)
    workspace, work = _last_setup[key]
    results = list(work(shard.jobs))
    workspace.store.blobs.flush()
    return results
