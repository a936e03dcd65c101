"""Ctrl-C, `kill` and a closed terminal all unwind as KeyboardInterrupt, so that servers are stopped on the way out."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

HANG_UP = [signal.SIGHUP] if hasattr(signal, "SIGHUP") else []  # Windows has none
ALL_STOPS = [signal.SIGINT, signal.SIGTERM, *HANG_UP]


@contextmanager
def interrupted_once(signals: Iterable[signal.Signals]) -> Iterator[None]:
    """The first of these signals raises KeyboardInterrupt. Later ones do nothing, so they cannot cut the tidying short.

    A signal that is ignored, as under `nohup`, stays so. Only the main thread gets signals, so others are left alone.
    """
    is_stopping = False

    def interrupt(*_: object) -> None:
        nonlocal is_stopping
        if not is_stopping:
            is_stopping = True
            raise KeyboardInterrupt

    before = {}
    if threading.current_thread() is threading.main_thread():
        heeded = [number for number in signals if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
