"""Progress bars on standard error, and work spread over the cores."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from os import cpu_count
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKERS = min(cpu_count() or 1, 16)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Show progress and time left. Quick work shows nothing, and a log file gets a line now and then."""
    pause = 0.5 if sys.stderr.isatty() else 30
    yield from tqdm(items, description, total, leave=False, delay=pause, mininterval=pause, maxinterval=2 * pause)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], workers: int = WORKERS) -> Iterator[Result]:
    """Map in order. Only a few results wait at a time, because they are often whole images."""
    with ThreadPoolExecutor(workers) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
