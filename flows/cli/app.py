"""The `camoflow` command itself, and what all of its commands share."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated

from typer import Exit, Option, Typer, confirm

import camoflow
from camoflow.flows.cli.output import as_json

app = Typer(
    help="Make the training data you cannot afford to collect, train on it, and see whether it helped.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"camoflow {camoflow.__version__}")
        raise Exit


_Version = Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")]


@app.callback()
def _before_any_command(version: _Version = False) -> None:
    pass


def report[Result](json: bool, work: Callable[[], Result], show: Callable[[Result], None]) -> Result:
    """Do a command's `work`, and print its result: for people by `show`, or with `json` for programs."""
    # Standard output belongs to the result, whatever the libraries print.
    with redirect_stdout(sys.stderr):
        result = work()
    if json:
        print(as_json(result))
    else:
        show(result)
    return result


def agrees_to_delete(yes: bool) -> bool:
    """Without a terminal to ask on, only --yes does."""
    return yes or (sys.stdin.isatty() and confirm("Delete these?", err=True))
