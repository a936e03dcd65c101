"""Telling whether a process that we once knew is still there. An id alone may have been given to another."""

import os
from contextlib import suppress

import psutil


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


def stop_process(identity: str, patience: float = 20) -> None:
    """Ask a process to end, and then end it and whatever it started."""
    process = find_process(identity)
    if process is None:
        return
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        process.terminate()
        psutil.wait_procs([process], timeout=patience)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        psutil.wait_procs(family, timeout=2)
