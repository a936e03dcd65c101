"""Progress bars on standard error."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Show progress and time left. Quick work shows nothing, and a log file gets a line now and then."""
    pause = 0.5 if sys.stderr.isatty() else 30
    yield from tqdm(items, description, total, leave=False, delay=pause, mininterval=pause, maxinterval=2 * pause)
