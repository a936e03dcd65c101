"""Work spread over the cores."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import cv2

from camoflow.components.errors import require

_MAX_CORES = 16
# A value for `ahead` where results are small, so that one huge image does not leave the other threads waiting.
FAR_AHEAD = 256


def cores() -> int:
    """How many cores to use: `CAMOFLOW_CORES`, else OpenCV's count, which heeds a container's quota and `taskset`."""
    given = os.environ.get("CAMOFLOW_CORES")
    if not given:
        return min(cv2.getNumberOfCPUs(), _MAX_CORES)
    require(given.isdecimal() and int(given) > 0, "CAMOFLOW_CORES", given, "a whole number from 1")
    return int(given)


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None, ahead: int = 0
) -> Iterator[Result]:
    """Yield `work(item)` for each item, in order, computed in threads.

    Unlike `Executor.map`, this runs only a little ahead of its reader, because results are often whole images.

    Args:
        work: What to do with one item.
        items: The items, which are read as they are needed.
        workers: The number of threads; by default, `cores()`.
        ahead: How many results may wait for the reader, if that is more than two for each thread.
    """
    workers = workers or cores()
    if workers == 1 and not ahead:
        yield from map(work, items)
        return
    max_waiting = max(2 * workers, ahead)
    pool = ThreadPoolExecutor(workers)
    try:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > max_waiting:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead[Item](items: Iterator[Item], ahead: int = 4) -> Generator[Item, None, None]:
    """The items, which a thread makes while the reader is busy. Close this before closing what they come from."""
    with ThreadPoolExecutor(1) as pool:
        waiting = deque(pool.submit(list, islice(items, 1)) for _ in range(ahead))
        while next_if_any := waiting.popleft().result():
            waiting.append(pool.submit(list, islice(items, 1)))
            yield from next_if_any


def batches[Item](items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """The items in lists of `size`. The last list may be shorter."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
