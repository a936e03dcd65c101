"""Shards of light work on all of this machine's cores. Threads would wait for each other's turn at the interpreter."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from camoflow.components.support.resumable import Work
from camoflow.components.support.runtime import collect_garbage_rarely, reuse_freed_memory
from camoflow.components.support.threads import batches, cores
from camoflow.flows.execution.dask_cluster import Job, Result, Setup
from camoflow.infra.store.locations import is_remote
from camoflow.infra.workspace import Workspace

MIN_JOBS = 500  # fewer are done before the processes would have started
_SHARD_SIZE = 32
_ONE_THREAD = dict.fromkeys(("CAMOFLOW_CORES", "OPENCV_FOR_THREADS_NUM", "OPENBLAS_NUM_THREADS"), "1")

_work: list[Work[Any, Any]] = []  # in each of the processes


def on_cores(workspace: Workspace, setup: Setup[Job, Result]) -> Work[Job, Result]:
    """The work that `setup` builds, in processes if there is enough of it."""

    def run(jobs: Sequence[Job]) -> Iterator[Result]:
        # With a remote store the uploads set the pace, and they run in threads.
        if len(jobs) < MIN_JOBS or cores() == 1 or is_remote(workspace.store_location):
            yield from setup(workspace)(jobs)
            return
        # Unlike multiprocessing, it neither forks our threads nor runs the user's script again.
        from loky import ProcessPoolExecutor

        arguments = (setup, workspace, os.getpid())
        pool = ProcessPoolExecutor(cores(), initializer=_start, initargs=arguments, env=_ONE_THREAD)
        try:
            shards = [pool.submit(_run_shard, shard) for shard in batches(jobs, _SHARD_SIZE)]
            import_module("camoflow.data_contracts.contracts")  # needed next, and seconds to load
            for shard in shards:
                yield from shard.result()
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown(wait=False)

    return run


def _start(setup: Setup[Any, Any], workspace: Workspace, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to handle
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    reuse_freed_memory()
    collect_garbage_rarely()
    _work.append(setup(workspace))


def _end_with(parent: int) -> None:
    """After a `kill -9` of the command, this process would wait on its queues for ever."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _run_shard(jobs: Sequence[Any]) -> list[Any]:
    return list(_work[0](jobs))
