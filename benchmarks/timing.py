"""Timing a command or a call, and printing it beside its peer."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HEADER = "| Step | camoflow | Peer | Speed-up | Peak MB |\n|---|---|---|---|---|"
ROOT = Path(__file__).parent.parent
_MEMORY_POLL_SECONDS = 0.1
_EXIT_POLL_SECONDS = 0.01


@dataclass(frozen=True, order=True)
class Cost:
    """Time and peak memory. The `min` of several costs is the quickest."""

    seconds: float
    megabytes: float | None = None


@dataclass(frozen=True)
class Row:
    """A line of the table under `HEADER`. The peer is what people would use for the same step without camoflow."""

    step: str
    ours: Cost
    peer_seconds: float | None = None

    def __str__(self) -> str:
        peer = speed_up = "–"
        if self.peer_seconds:
            peer = duration(self.peer_seconds)
            speed_up = f"{self.peer_seconds / self.ours.seconds:.2f}×"
        memory = round(self.ours.megabytes or 0) or "–"
        return f"| {self.step} | {duration(self.ours.seconds)} | {peer} | {speed_up} | {memory} |"


def duration(seconds: float) -> str:
    """Such as "12.3 ms" or "4.56 s"."""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def time_call(call: Callable[[], object], repeats: int = 1) -> float:
    """The seconds that the quickest of `repeats` calls took."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def wait_for_gpu() -> None:
    """A GPU is still working when a call returns, so a timing must end with this."""
    import torch

    if torch.cuda.is_available():
        torch.cuda.synchronize()


def time_on_device(call: Callable[[], object]) -> Cost:
    """The time of one call, with the GPU's peak memory if there is a GPU."""
    import torch

    def call_and_wait() -> None:
        call()
        wait_for_gpu()

    gc.collect()
    if not torch.cuda.is_available():
        return Cost(time_call(call))
    torch.cuda.reset_peak_memory_stats()
    seconds = time_call(call_and_wait)
    return Cost(seconds, megabytes=torch.cuda.max_memory_allocated() / 1e6)


def time_python(*arguments: object, home: Path | None = None, one_core: bool = False) -> Cost:
    """Time a fresh interpreter, start-up included. If it fails, the benchmark ends with its errors.

    Args:
        arguments: What follows `python` on the command line.
        home: The workspace that it uses.
        one_core: Whether to confine it to one core.

    Returns:
        The time, and the peak memory of the process and its children together.
    """
    import psutil

    environment = dict(os.environ)
    if home:
        environment["CAMOFLOW_HOME"] = str(home)
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            env=environment,
            cwd=ROOT,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            preexec_fn=_keep_to_one_core if one_core else None,
        )
        peak_bytes = _peak_memory_until_exit(process)
        seconds = time.perf_counter() - start
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{arguments} failed:\n{errors.read().decode()}")
    return Cost(seconds, megabytes=peak_bytes / 1e6)


def time_command(home: Path, *arguments: object, one_core: bool = False) -> Cost:
    """`time_python` for the `camoflow` command with these arguments."""
    return time_python("-m", "camoflow", *arguments, home=home, one_core=one_core)


def _keep_to_one_core() -> None:
    first_core = min(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [first_core])


def _peak_memory_until_exit(process: Any) -> int:
    import psutil

    peak_bytes = 0
    next_reading = time.perf_counter()
    while process.poll() is None:
        # Reading the memory takes time of its own, so it is done less often than looking for the exit.
        if time.perf_counter() > next_reading:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
                next_reading += _MEMORY_POLL_SECONDS
        time.sleep(_EXIT_POLL_SECONDS)
    return peak_bytes
