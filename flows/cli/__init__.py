"""The command line. Each command is a thin call to a function of the `camoflow` package."""

import gc
import logging
import signal
import sys
from io import TextIOWrapper

from camoflow.components.errors import CamoflowError
from camoflow.components.support.runtime import collect_garbage_rarely, reuse_freed_memory
from camoflow.flows.cli.commands import app
from camoflow.flows.cli.options import spread_lists
from camoflow.flows.execution.signals import HANG_UP, interrupted_once

_OUTSIDE = ("boto3", "botocore", "distributed", "httpx", "mlflow", "pymongo", "sqlalchemy", "sqlite3")


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a scheduler's locale may be plain ASCII
    log = logging.getLogger("camoflow")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    # Unwinding as for Ctrl-C stops our servers and marks open runs as killed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # This process is ours to tune. One that calls the Python functions is not.
    collect_garbage_rarely()
    reuse_freed_memory()
    try:
        # A terminal that closes hangs up twice: once itself, and once through its shell.
        with interrupted_once(HANG_UP):
            app(spread_lists(sys.argv[1:]), prog_name="camoflow")
    except Exception as error:
        if not _is_the_users_to_fix(error):
            raise
        sys.exit(f"Error: {error}")
    finally:
        # This spares the exit a search for garbage. Triton, which comes with PyTorch, would then report leaks.
        if "triton" not in sys.modules:
            gc.freeze()


def _is_the_users_to_fix(error: Exception) -> bool:
    """Such as a full disk or a server that went away, whichever library met it."""
    library = type(error).__module__.partition(".")[0]
    return isinstance(error, CamoflowError | OSError) or library in _OUTSIDE
