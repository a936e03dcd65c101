"""Timing a command or a call, and printing it beside its peer."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

HEADER = "| Step | camoflow | Peer | Speed-up | Peak MB |\n|---|---|---|---|---|"
ROOT = Path(__file__).parent.parent
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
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


def time_python(*arguments: object, environment: Mapping[str, str] = {}, one_core: bool = False) -> Cost:
    """A fresh interpreter, start-up included. Memory is the peak of it and its children together."""
    import psutil

    start = time.perf_counter()
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **environment},
        cwd=ROOT,
        stdout=subprocess.DEVNULL,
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
        sys.exit(f"{arguments} failed")
    return Cost(time.perf_counter() - start, peak / 1e6)


def time_command(home: Path, *arguments: object, one_core: bool = False) -> Cost:
    return time_python("-m", "camoflow", *arguments, environment={"CAMOFLOW_HOME": str(home)}, one_core=one_core)
