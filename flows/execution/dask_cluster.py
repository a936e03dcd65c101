"""Where shards of work run: in this process, or within `on_cluster` on Dask workers that share only the store."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from camoflow.components.errors import CamoflowError
from camoflow.components.support.resumable import Work
from camoflow.components.support.threads import batches
from camoflow.infra.workspace import Workspace

if TYPE_CHECKING:
    from camoflow.flows.recipes.recipe import Recipe

Job = TypeVar("Job")
Result = TypeVar("Result")
# Builds the work, models included, from a workspace. It is sent to workers, so it is a function's partial.
Setup = Callable[[Workspace], Work[Job, Result]]

_cluster: ContextVar[tuple[Any, int] | None] = ContextVar("cluster", default=None)
_set_up: dict[str, Work[Any, Any]] = {}  # on a worker: the last work that it built, by key


@contextmanager
def on_cluster(recipe: "Recipe") -> Iterator[None]:
    if recipe.workers == 1 and not recipe.dask_address:
        yield
        return
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError as error:
        raise CamoflowError(
            "`workers` and `dask_address` need Dask. In a clone of camoflow: pip install '.[dask]'"
        ) from error
    local = {
        "n_workers": recipe.workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "memory_limit": 0,
    }
    with DaskTaskRunner(address=recipe.dask_address, cluster_kwargs=None if recipe.dask_address else local) as runner:
        token = _cluster.set((runner, recipe.workers))
        try:
            yield
        finally:
            _cluster.reset(token)


def spread(
    workspace: Workspace,
    here: Work[Job, Result],
    elsewhere: Callable[[], Setup[Job, Result]],
    key: str,
    shard_size: int,
) -> Work[Job, Result]:
    """The work as `here` does it, unless there is a cluster. `key` stands for what `elsewhere` sets up."""
    cluster = _cluster.get()
    if cluster is None:
        return here
    runner, workers = cluster

    def on_workers(jobs: Sequence[Job]) -> Iterator[Result]:
        from prefect import task
        from prefect.cache_policies import NO_CACHE

        shard_task = task(name="shard", cache_policy=NO_CACHE, persist_result=False)(_run_shard)
        shared = {"setup": elsewhere(), "key": key, "store": workspace.store_location}
        workspace.store.blobs.flush()
        running: deque[Any] = deque()
        for shard in batches(jobs, shard_size):
            # One shard per worker at a time bounds what a crash loses.
            if len(running) == workers:
                yield from running.popleft().result()
            running.append(runner.submit(shard_task, shared | {"jobs": _Opaque(shard)}))
        while running:
            yield from running.popleft().result()

    return on_workers


class _Opaque:
    """Prefect and Dask would otherwise walk through, and rebuild, every field of every job."""

    def __init__(self, jobs: Sequence[Any]) -> None:
        self.jobs = jobs


def _run_shard(setup: Setup[Any, Any], key: str, store: str, jobs: _Opaque) -> list[Any]:
    if key not in _set_up:
        _set_up.clear()
        workspace = replace(Workspace.current(), store_location=store)
        work = setup(workspace)

        def stored(shard: Sequence[Any]) -> list[Any]:
            results = list(work(shard))
            workspace.store.blobs.flush()
            return results

        _set_up[key] = stored
    return list(_set_up[key](jobs.jobs))
