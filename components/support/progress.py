"""Progress bars on standard error."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_TERMINAL_SECONDS = 0.5
_LOG_FILE_SECONDS = 30


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and show progress and time left.

    Quick work shows nothing, and a log file gets a line now and then.

    Args:
        items: The work.
        description: The words before the bar.
        total: The number of items, if they have no length.
    """
    seconds_between_updates = _TERMINAL_SECONDS if sys.stderr.isatty() else _LOG_FILE_SECONDS
    yield from tqdm(
        items,
        desc=description,
        total=total,
        leave=False,
        delay=seconds_between_updates,
        mininterval=seconds_between_updates,
        maxinterval=2 * seconds_between_updates,
    )
