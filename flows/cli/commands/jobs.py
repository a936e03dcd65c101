"""The commands that run a whole job, now or on a schedule."""

from typing import Annotated

from typer import Argument, Option, Typer

import camoflow
from camoflow.flows.cli import options
from camoflow.flows.cli.app import report
from camoflow.flows.cli.output import say
from camoflow.flows.cli.summaries.jobs import show_discovery, show_result, show_scheduled, show_study, show_unscheduled

_HEADING = "Whole jobs"
commands = Typer()
command = commands.command(rich_help_panel=_HEADING)


@command
def demo(
    job: Annotated[str | None, Argument(help="camdiff or discovery; by default both.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    backbone: options.Backbone = None,
    json: options.Json = False,
) -> None:
    """Run the whole chain in minutes, on images that it draws itself."""
    settings = options.settings_from(None, backbone=backbone)
    report(json, lambda: camoflow.demo(job, seed, device, **settings), lambda jobs: show_study(*jobs.values()))


@command
def discover(
    scenes: options.Scenes,
    name: options.Name,
    out: options.Out,
    examples: options.ExamplesOrDrawn = None,
    label: options.Labels = None,
    shots: options.Shots = None,
    look_alikes: options.LookAlikes = None,
    every: options.Every = None,
    corrected: Annotated[str | None, Option(metavar="DATA", help="Real images with boxes that you checked.")] = None,
    sheet_only: Annotated[
        bool, Option("--sheet-only", help="Stop after examples.jpg, which shows how the examples are cut out.")
    ] = False,
    preset: options.Preset = "default",
    seed: options.Seed = 0,
    device: options.Device = "auto",
    backbone: options.Backbone = None,
    pairs: options.Set = None,
    json: options.Json = False,
) -> None:
    """Turn about ten examples and unlabelled photos into a detector, and run it on those photos."""
    settings = options.settings_from(
        pairs, backbone=backbone, label=label, shots=shots, look_alikes=look_alikes, every=every
    )
    settings |= {"corrected": corrected, "preset": preset, "seed": seed, "device": device}
    report(
        json, lambda: camoflow.discover(examples, scenes, name, out, sheet_only=sheet_only, **settings), show_discovery
    )


@command
def init(
    template: Annotated[str, Argument(help="camdiff, discovery, count, camdiff-study or discovery-study.")],
    out: Annotated[str | None, Option(metavar="FILE", help="By default TEMPLATE.yaml.")] = None,
    json: options.Json = False,
) -> None:
    """Write a commented recipe."""
    report(
        json,
        lambda: {"recipe": camoflow.init(template, out)},
        lambda result: say(f"Point it at your data, then: camoflow run {result['recipe']}"),
    )


@command
def run(recipe: options.Recipe, json: options.Json = False) -> None:
    """Run a recipe as a Prefect flow. Unchanged steps are reused."""
    report(json, lambda: camoflow.run(recipe), show_result)


@command
def night(
    recipe: options.Recipe,
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="Seeds the variants; by default today.")] = None,
    json: options.Json = False,
) -> None:
    """Run one night now: fresh variants, a new model, and a decision about promoting it."""
    report(json, lambda: camoflow.night(recipe, date), show_result)


@command
def schedule(
    recipe: options.Recipe,
    cron: Annotated[str, Option(help="When, such as '0 2 * * *'.")],
    timezone: Annotated[str, Option(help="Such as Europe/Lisbon.")] = "UTC",
    resume: Annotated[bool, Option("--resume", help="Also if its schedule was paused in Prefect.")] = False,
    json: options.Json = False,
) -> None:
    """Run a recipe's night on a schedule."""
    report(json, lambda: camoflow.schedule(recipe, cron, timezone, resume), show_scheduled)


@command
def unschedule(
    recipe: Annotated[str, Argument(help="A recipe's file, or its name.")], json: options.Json = False
) -> None:
    """End a recipe's schedule. Its past nights stay."""
    report(json, lambda: camoflow.unschedule(recipe), show_unscheduled)
