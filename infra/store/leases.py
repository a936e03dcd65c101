"""Keeping `gc` and all other work on a store apart, across machines.

Each side first announces itself and then looks for the other, so at least one of them sees the other and gives way.
"""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from secrets import token_hex

from camoflow.components.errors import CamoflowError
from camoflow.components.support.hashing import digest
from camoflow.infra.processes import find_process, identify
from camoflow.infra.store.storage import Storage, Stored

log = logging.getLogger(__name__)

_RENEWAL_SECONDS = 60
_EXPIRY_SECONDS = 900


@contextmanager
def working(storage: Storage) -> Iterator[None]:
    with _lease(storage, "work"):
        if _is_held(storage, "gc"):
            log.info("Waiting for `gc` to finish.")
            while _is_held(storage, "gc"):
                time.sleep(1)
        yield


@contextmanager
def collecting(storage: Storage) -> Iterator[None]:
    with _lease(storage, "gc"):
        if _is_held(storage, "work"):
            raise CamoflowError(
                "Other work is using the store, so nothing was deleted. Try again when it has finished."
            )
        yield


@contextmanager
def _lease(storage: Storage, kind: str) -> Iterator[None]:
    # An empty file, with all that it says in its name, can be created even on a full disk.
    process = identify().replace(":", "+")
    key = f"leases/{kind}_{_this_host()}_{process}_{token_hex(4)}"
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(_RENEWAL_SECONDS):
            with suppress(CamoflowError, OSError):
                storage.write(key, b"")

    storage.write(key, b"")
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        with suppress(CamoflowError, OSError):  # it then expires
            storage.delete(key)


def _is_held(storage: Storage, kind: str) -> bool:
    for lease in list(storage.listing("leases")):
        if lease.key.startswith(f"leases/{kind}"):
            if _is_alive(lease):
                return True
            storage.delete(lease.key)
    return False


def _is_alive(lease: Stored) -> bool:
    _, is_here, rest = lease.key.partition(f"_{_this_host()}_")
    if is_here:
        return find_process(rest.partition("_")[0].replace("+", ":")) is not None
    return time.time() < lease.modified + _EXPIRY_SECONDS


def _this_host() -> str:
    return digest(socket.gethostname())[:12]
