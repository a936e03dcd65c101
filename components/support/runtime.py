"""Settings of the process itself that image work is slow without."""

import ctypes
import gc
import platform
from functools import cache

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # glibc's numbers for them


@cache
def reuse_freed_memory() -> None:
    """By default glibc hands each image-sized buffer back to the system, and faulting it in again costs a fifth."""
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in ((_MMAP_THRESHOLD, 32), (_TRIM_THRESHOLD, 256), (_TOP_PAD, 64)):
            ctypes.CDLL(None).mallopt(option, megabytes * 2**20)


def collect_garbage_rarely() -> None:
    """For a process of our own. Loading the libraries makes millions of objects, and none of them is garbage."""
    gc.set_threshold(100_000, 20, 20)
