"""Timing a command or a call, and printing it beside its peer."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

HEADER = "| Step | camoflow | Peer | Speed-up | Peak MB |\n|---|---|---|---|---|"
ROOT = Path(__file__).parent.parent
_POLL_SECONDS = 0.1

Result = TypeVar("Result")


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float | None = None


@dataclass(frozen=True)
class Row:
    step: str
    ours: Cost
    peer_seconds: float | None = None

    def __str__(self) -> str:
        ours, peer = self.ours.seconds, self.peer_seconds
        beside = f"{duration(peer)} | {peer / ours:.2f}×" if peer else "– | –"
        return f"| {self.step} | {duration(ours)} | {beside} | {round(self.ours.megabytes or 0) or '–'} |"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def time_call(call: Callable[[], object], repeats: int = 1) -> float:
    """The best of `repeats`."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def finished(result: Result) -> Result:
    """Wait for the GPU, which is still working when a call returns."""
    import torch

    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result


def time_python(*arguments: object, home: Path | None = None, one_core: bool = False) -> Cost:
    """A fresh interpreter, start-up included. Memory is the peak of it and its children together."""
    import psutil

    start = time.perf_counter()
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | ({"CAMOFLOW_HOME": str(home)} if home else {}),
        cwd=ROOT,
        stdout=subprocess.DEVNULL,
        stderr=(errors := tempfile.TemporaryFile()),  # noqa: SIM115
        preexec_fn=(lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])) if one_core else None,
    )
    peak, next_poll = 0, start
    while process.poll() is None:
        if time.perf_counter() > next_poll:
            try:
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            except psutil.NoSuchProcess:
                continue
            next_poll += _POLL_SECONDS
        time.sleep(0.01)
    if process.returncode:
        errors.seek(0)
        sys.exit(f"{arguments} failed:\n{errors.read().decode()}")
    return Cost(time.perf_counter() - start, peak / 1e6)


def time_command(home: Path, *arguments: object, one_core: bool = False) -> Cost:
    return time_python("-m", "camoflow", *arguments, home=home, one_core=one_core)
