"""When to save the work so far."""

import time
from collections.abc import Callable

MIN_SECONDS_BETWEEN_SAVES = 3.0
_MAX_SHARE_OF_TIME = 0.02


class NowAndThen:
    """Calls `save` every few seconds, or less often if saving has become slow."""

    def __init__(self, save: Callable[[], None]) -> None:
        self._save = save
        self._due = time.monotonic() + MIN_SECONDS_BETWEEN_SAVES

    def save_if_due(self) -> None:
        start = time.monotonic()
        if start >= self._due:
            self._save()
            end = time.monotonic()
            self._due = end + max(MIN_SECONDS_BETWEEN_SAVES, (end - start) / _MAX_SHARE_OF_TIME)
