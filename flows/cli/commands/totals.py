"""The commands that turn a count into a total with a margin."""

from typing import Annotated

from typer import Argument, Option, Typer

import camoflow
from camoflow.flows.cli import options
from camoflow.flows.cli.app import report as run_and_print
from camoflow.flows.cli.summaries.totals import show_reported, show_sampled

_Folder = Annotated[str, Argument(metavar="DIR", help="The --out folder of `count`.")]
_Size = Annotated[
    int | None, Option(min=0, help="How many to add; by default 15, or none if --browse finds some unchecked.")
]

commands = Typer()
command = commands.command(rich_help_panel="Surveys")


@command
def sample(
    folder: _Folder,
    size: _Size = None,
    seed: options.Seed = 0,
    browse: Annotated[bool, Option("--browse", help="Check them in FiftyOne.")] = False,
    json: options.Json = False,
) -> None:
    """Draw photos or clips from a count for you to check. Run it again to add more."""
    run_and_print(json, lambda: camoflow.sample(folder, size, seed=seed, browse=browse), show_sampled)


@command
def report(
    folder: _Folder,
    title: Annotated[str | None, Option(help="The page's heading.")] = None,
    json: options.Json = False,
) -> None:
    """Give a count's total with its margin, and write a page to send to others."""
    run_and_print(json, lambda: camoflow.report(folder, title), show_reported)
