"""Work spread over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import cv2

from camoflow.components.errors import require

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_CORES = 16
FAR_AHEAD = 256  # for small results, so that one huge image does not leave the other threads waiting


def cores() -> int:
    """`CAMOFLOW_CORES`, else OpenCV's count, which heeds a container's quota and `taskset`."""
    given = os.environ.get("CAMOFLOW_CORES") or str(min(cv2.getNumberOfCPUs(), _MAX_CORES))
    require(given.isdecimal() and int(given) > 0, "CAMOFLOW_CORES", given, "a whole number from 1")
    return int(given)


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None, ahead: int = 0
) -> Iterator[Result]:
    """Map in order. Only a few results wait at a time, or `ahead` of them, because they are often whole images."""
    workers = workers or cores()
    if workers == 1 and not ahead:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > max(2 * workers, ahead):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
