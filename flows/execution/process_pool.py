"""Light work on all of this machine's cores. Threads would wait for each other's turn at the interpreter."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any

from camoflow.components.support.resumable import Work
from camoflow.components.support.runtime import collect_garbage_rarely, reuse_freed_memory
from camoflow.components.support.threads import batches, cores
from camoflow.infra.workspace import Workspace

_SHARD_SIZE = 32
_ONE_THREAD = dict.fromkeys(("CAMOFLOW_CORES", "OPENCV_FOR_THREADS_NUM", "OPENBLAS_NUM_THREADS"), "1")

_work: Work[Any, Any]  # in each of the processes


def run_in_processes[Job, Result](
    workspace: Workspace, setup: Callable[[Workspace], Work[Job, Result]], jobs: Sequence[Job]
) -> Iterator[Result]:
    """Each job's result, in order. Every process calls `setup` once."""
    # Unlike multiprocessing, loky neither forks our threads nor runs the user's script again.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(cores(), initializer=_start, initargs=(setup, workspace, os.getpid()), env=_ONE_THREAD)
    try:
        shards = [pool.submit(_run_shard, shard) for shard in batches(jobs, _SHARD_SIZE)]
        # The contracts are needed next and take seconds to load, so the wait is put to use.
        import_module("camoflow.data_contracts.contracts")
        for shard in shards:
            yield from shard.result()
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown(wait=False)


def _start(setup: Callable[[Workspace], Work[Any, Any]], workspace: Workspace, parent: int) -> None:
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to handle
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    reuse_freed_memory()
    collect_garbage_rarely()
    _work = setup(workspace)


def _end_with(parent: int) -> None:
    """After a `kill -9` of the command, this process would wait on its queues for ever."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _run_shard(jobs: Sequence[Any]) -> list[Any]:
    return list(_work(jobs))
