"""The command line. Each command is a thin call to a function of the `camoflow` package."""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from gc import freeze
from io import TextIOWrapper
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Exit, Option, Typer, confirm

import camoflow
from camoflow.components.errors import CamoflowError
from camoflow.components.support.runtime import collect_garbage_rarely
from camoflow.flows.cli import display
from camoflow.flows.cli import options as o
from camoflow.flows.cli.commands import app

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
    collect_garbage_rarely()
    try:
        app(o.spread_lists(sys.argv[1:]), prog_name="camoflow")
    except Exception as error:
        # A full disk or a server that went away is the user's to fix, whichever library met it.
        if not isinstance(error, CamoflowError | OSError) and type(error).__module__.partition(".")[0] not in _OUTSIDE:
            raise
        sys.exit(f"Error: {error}")
    finally:
        freeze()  # spares the exit a search for garbage, which takes over a second with torch loaded
