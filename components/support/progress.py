"""Progress bars on standard error."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

# For a flow's log. It stays off the terminal, which has the bars.
detail_log = logging.getLogger("camoflow.detail")
detail_log.propagate = False
detail_log.setLevel(logging.INFO)
detail_log.addHandler(logging.NullHandler())

_SECONDS_BETWEEN_REDRAWS = 0.5
_SECONDS_BETWEEN_LINES = 30


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and show progress and time left.

    Quick work shows nothing, and a log gets a line now and then.

    Args:
        items: The work.
        description: The words before the bar.
        total: The number of items, if they have no length.
    """
    pause = _SECONDS_BETWEEN_REDRAWS if sys.stderr.isatty() else _SECONDS_BETWEEN_LINES
    bar = tqdm(items, desc=description, total=total, leave=False, delay=pause, mininterval=pause, maxinterval=2 * pause)
    start = last_line = time.monotonic()
    for done, item in enumerate(bar, start=1):
        yield item
        now = time.monotonic()
        if now - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = now
            detail_log.info("%s: %s", description, _progress_in_words(done, bar.total, now - start))


def _progress_in_words(done: int, total: int | None, seconds: float) -> str:
    if not total:
        return f"{done:,} so far"
    return f"{done:,} of {total:,}, with about {tqdm.format_interval(seconds / done * (total - done))} left"
