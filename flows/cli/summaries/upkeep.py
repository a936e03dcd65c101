"""Summaries of services, checks and deletions."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from camoflow.flows.cli.output import grid, say

if TYPE_CHECKING:
    from camoflow.flows.steps.check import Checked
    from camoflow.flows.steps.doctor import Check
    from camoflow.flows.steps.gc import Collected
    from camoflow.flows.steps.remove import Removed
    from camoflow.flows.steps.services import ServiceStatus


def show_services(services: Mapping[str, "ServiceStatus"]) -> None:
    rows = [(name, s.state, s.address, s.memory_mb, s.log) for name, s in services.items()]
    say(grid(["service", "state", "address", "MB", "log"], rows))
    for title, link in services["mlflow"].pages.items():
        say(f"MLflow's runs of {title}: {link}")
    prefect = services["prefect"]
    if prefect.login:
        say(f"To log in to Prefect, paste the whole of {prefect.login}.")
        say("Its commands, such as `prefect deploy`, take the same text as PREFECT_API_AUTH_STRING.")
    elif prefect.state == "running":
        say("Prefect is running without a password. `camoflow up` restarts it with one.")
    for name, service in services.items():
        if service.state == "died":
            say(f"{name} has died; see {service.log}. `camoflow up` starts it again.")
    if any(service.state == "moved" for service in services.values()):
        say("The workspace has moved, and its services still use the old place. `camoflow up` restarts them here.")


def show_checks(checks: Mapping[str, "Check"]) -> None:
    rows = [(name, "ok" if c.ok else "FAILED" if c.essential else "missing", c.detail) for name, c in checks.items()]
    say(grid(["check", "result", ""], rows))


def show_plan(plan: "Collected") -> None:
    sizes = f"{plan.files} stored files ({_megabytes(plan.store_bytes)}) and {_megabytes(plan.cache_bytes)} of caches"
    say("These can go:", *(f"  {version}" for version in plan.versions), f"  {sizes}")
    _show_kept(plan.kept)
    if plan.unreadable:
        say(
            f"All stored photos stay, because {', '.join(plan.unreadable)} cannot be read and may need any of them. "
            "`camoflow check` says what to do."
        )


def show_removal(plan: "Removed") -> None:
    if plan.versions:
        files = "with their training runs and weights" if plan.kind == "model" else _megabytes(plan.store_bytes)
        say(f"These versions of the {plan.kind} would go ({files}):", *(f"  {version}" for version in plan.versions))
    _show_kept(plan.kept)


def show_removed(removed: "Removed") -> None:
    if removed.deleted:
        say("Deleted.")
    else:
        say("Nothing was deleted; --yes does it." if removed.versions else "Nothing can be deleted.")


def show_checked(checked: "Checked") -> None:
    for heading, damages in (("Repaired:", checked.repaired), ("Lost:", checked.lost)):
        if damages:
            say(heading, *(f"  {damage.item}: {damage.problem} {damage.remedy}" for damage in damages))
    outcome = f"{len(checked.lost)} damaged" if checked.lost else "all are whole"
    say(f"Checked {checked.datasets} dataset versions and {checked.models} model versions: {outcome}.")


def _show_kept(kept: Mapping[str, str]) -> None:
    if kept:
        say("These stay:", *(f"  {version}: {reason}" for version, reason in kept.items()))


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
