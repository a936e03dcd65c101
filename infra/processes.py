"""Telling whether a process that we once knew is still there. An id alone may have been given to another."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "CAMOFLOW_SERVICE"


def identify(pid: int | None = None) -> str:
    process = psutil.Process(pid or os.getpid())
    # Counted from boot, because setting the clock moves the start time that the system reports.
    return f"{process.pid}:{process.create_time() - psutil.boot_time():.1f}"


def find_process(identity: str) -> psutil.Process | None:
    pid, _, started = identity.partition(":")
    with suppress(psutil.Error):
        process = psutil.Process(int(pid))
        same = abs(float(identify(process.pid).partition(":")[2]) - float(started)) < 1.5
        if same and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def memory_of(identity: str) -> int:
    """Resident bytes, with those of its children."""
    with suppress(psutil.Error):
        if process := find_process(identity):
            return sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
    return 0


def environment_of(identity: str) -> dict[str, str]:
    """Empty if the process is gone, or is another account's."""
    with suppress(psutil.Error):
        if process := find_process(identity):
            return process.environ()
    return {}


def folder_of(identity: str) -> Path | None:
    """Its working folder, under the name that this has now. None if the process is gone, or is another account's."""
    with suppress(psutil.Error):
        if process := find_process(identity):
            return Path(process.cwd())
    return None


def processes_with(variable: str, value: str) -> list[psutil.Process]:
    """Those of this user's processes that were started with such an environment."""
    everyone = psutil.process_iter(["environ"])
    return [process for process in everyone if (process.info["environ"] or {}).get(variable) == value]


def stop_process(identity: str, mark: str, patience: float = 20) -> None:
    """Ask a process to end; then end it and all that inherited its `MARK`, even if it had died before them."""
    if process := find_process(identity):
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            _wait_until(lambda: find_process(identity) is None, patience)
    family = processes_with(MARK, mark)
    identities = []
    for member in (*family, *filter(None, [find_process(identity)])):
        with suppress(psutil.NoSuchProcess):
            identities.append(identify(member.pid))
            member.kill()
    _wait_until(lambda: not any(map(find_process, identities)), 5)


def _wait_until(done: Callable[[], bool], seconds: float) -> None:
    # psutil's own wait never ends for a zombie that is not our child.
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:
        time.sleep(0.05)
