"""The commands that look after a workspace and its services."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import camoflow
from camoflow.flows.cli import options
from camoflow.flows.cli.app import agrees_to_delete, report
from camoflow.flows.cli.output import say
from camoflow.flows.cli.summaries.upkeep import (
    show_checked,
    show_checks,
    show_plan,
    show_removal,
    show_removed,
    show_services,
)

if TYPE_CHECKING:
    from camoflow.flows.steps.gc import Collected
    from camoflow.flows.steps.remove import Removed

_HEADING = "Services and upkeep"
commands = Typer()
command = commands.command(rich_help_panel=_HEADING)


@command
def up(json: options.Json = False) -> None:
    """Start Prefect with a worker, MLflow and FiftyOne, on loopback."""
    report(json, camoflow.up, show_services)


@command
def status(json: options.Json = False) -> None:
    """Show the services' addresses, memory and logs. Fails if one that `up` started needs starting again."""
    services = report(json, camoflow.status, show_services)
    if any(service.needs_restart for service in services.values()):
        sys.exit(1)


@command
def down(json: options.Json = False) -> None:
    """Stop what `up` started."""
    report(json, camoflow.down, show_services)


@command
def doctor(json: options.Json = False) -> None:
    """Check weights, device, storage and MongoDB, and say how to fix each."""
    checks = report(json, camoflow.doctor, show_checks)
    sys.exit(any(check.essential and not check.ok for check in checks.values()))


@command
def check(
    repair: Annotated[bool, Option("--repair", help="Restore files from the folders that they came from.")] = False,
    json: options.Json = False,
) -> None:
    """Verify all stored data and models, and say what is lost."""
    checked = report(json, lambda: camoflow.check(repair), show_checked)
    sys.exit(bool(checked.lost))


@command
def gc(
    keep: Annotated[int, Option(help="How many versions of each dataset and model keep their data.")] = 3,
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Show old dataset versions and caches, and delete them if you agree."""

    def agreed(plan: "Collected") -> bool:
        show_plan(plan)
        return agrees_to_delete(yes)

    report(
        json,
        lambda: camoflow.gc(keep, agreed),
        lambda done: say("Deleted." if done.deleted else "Nothing was deleted; --yes does it."),
    )


@command
def remove(
    name: Annotated[str, Argument(help="A dataset or a model, or one name@version.", autocompletion=options.any_names)],
    kind: Annotated[str | None, Option(help="dataset or model, if both have this name.")] = None,
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Show what would go with a dataset or a model, and delete it if you agree."""

    def agreed(plan: "Removed") -> bool:
        show_removal(plan)
        return bool(plan.versions) and agrees_to_delete(yes)

    removed = report(json, lambda: camoflow.remove(name, kind, agreed), show_removed)
    sys.exit(not removed.versions)
