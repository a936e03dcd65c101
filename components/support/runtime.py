"""Settings of the process itself that image work is slow without.

They affect all code in the process, so they are only for processes that camoflow starts itself.
"""

import ctypes
import gc
import platform
from functools import cache

WORKER_NUMBER = "CAMOFLOW_WORKER_NUMBER"  # an environment variable, by which a machine's workers share out its GPUs

# The options of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
_MEGABYTE = 2**20


@cache
def reuse_freed_memory() -> None:
    """Make glibc keep freed memory for the next image. With another C library, this does nothing.

    By default it hands each image-sized buffer back to the system, and fetching it again costs a fifth of the time.
    """
    library_name, _ = platform.libc_ver()
    if library_name != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 * _MEGABYTE)  # smaller buffers come from the heap
    mallopt(_M_TRIM_THRESHOLD, 256 * _MEGABYTE)  # the heap shrinks only once this much of it is free
    mallopt(_M_TOP_PAD, 64 * _MEGABYTE)  # and grows by this much more than is asked for


def collect_garbage_rarely() -> None:
    """Run Python's garbage collector less often. Loading the libraries makes millions of objects, but no garbage."""
    gc.set_threshold(100_000, 20, 20)
