"""Progress bars on standard error, and the numbered stages of a long job."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tqdm import tqdm

log = logging.getLogger(__name__)

# For a flow's log. It stays off the terminal, which has the bars.
detail_log = logging.getLogger("camoflow.detail")
detail_log.propagate = False
detail_log.setLevel(logging.INFO)
detail_log.addHandler(logging.NullHandler())

_SECONDS_BETWEEN_REDRAWS = 0.5
_SECONDS_BETWEEN_LINES = 30


@dataclass
class _Stages:
    titles: Sequence[str]
    prefix: str = ""  # says which one has begun


_stages: ContextVar[_Stages | None] = ContextVar("stages", default=None)


@contextmanager
def in_stages(titles: Sequence[str]) -> Iterator[None]:
    """A job whose stages have these titles. A stage's number is its place here, so one that is reused still counts."""
    token = _stages.set(_Stages(titles))
    try:
        yield
    finally:
        _stages.reset(token)


def begin_stage(title: str) -> None:
    """Log that a stage of the current job begins. Until the next one, every bar carries its number.

    Outside `in_stages` this does nothing, so a step can call it whether it runs alone or as part of a job.
    """
    stages = _stages.get()
    if stages is not None:
        number, count = stages.titles.index(title) + 1, len(stages.titles)
        stages.prefix = f"[{number}/{count}] "
        log.info("Stage %d of %d: %s", number, count, title)


def track[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and show progress and time left.

    Quick work shows nothing, and a log gets a line now and then.

    Args:
        items: The work.
        description: The words before the bar.
        total: The number of items, if they have no length.
    """
    if stages := _stages.get():
        description = stages.prefix + description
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
