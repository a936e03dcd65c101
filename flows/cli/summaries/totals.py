"""Summaries of a sample and of a total."""

import shlex
from typing import TYPE_CHECKING

from camoflow.components.reports.wording import count_of
from camoflow.flows.cli.output import grid, paragraph, say

if TYPE_CHECKING:
    from camoflow.components.totals.sampling import Sampled
    from camoflow.components.totals.totals import Total
    from camoflow.flows.steps.report import Reported


def show_sampled(sampled: "Sampled") -> None:
    for picture, reason in sampled.without_picture.items():
        say(f"  {picture} could not be drawn: {reason}")
    if sampled.missing_files:
        say(f"Nothing can be drawn from {count_of(sampled.missing_files, 'counted file')}, now gone or changed.")
    if sampled.outdated:
        say(f"Not used any more: {count_of(sampled.outdated, 'check')} of footage that has changed since.")
    say(
        f"Added {count_of(sampled.added, sampled.unit)}. The sample has {sampled.checked + sampled.waiting:,} "
        f"of {sampled.population:,}: {sampled.checked:,} checked and {sampled.waiting:,} to check."
    )
    if sampled.waiting:
        say(f"Open each row's picture, and fill in its true numbers in {sampled.sheet}.")
        say(*map(paragraph, sampled.instructions))
        say("Write 0 for none. Go from the top, and give a hard one your best guess instead of skipping it.")
    say(f"Then: camoflow report {shlex.quote(str(sampled.folder))}")


def show_reported(reported: "Reported") -> None:
    from camoflow.components.totals.wording import caveats

    items, checks = count_of(reported.total, "item"), count_of(reported.checked, reported.unit)
    if not reported.corrected:
        say(f"{items}, uncorrected. The true number may be far higher or lower.")
    elif reported.checks_to_halve:
        say(f"About {items} (95% interval: {_interval(reported)}), after checking {checks}.")
    else:
        say(f"{items}, after checking every {reported.unit} behind this total.")
    if len(reported.kinds) > 1:
        rows = [(kind, f"{total.total:,}", _interval(total)) for kind, total in reported.kinds.items()]
        say(grid(["kind", "total", "95% interval"], rows))
    if reported.corrected:
        say(f"The detector counted {reported.counted - reported.counted_in_newer_files:,}.")
        say(*map(paragraph, caveats(reported, reported.unit)))
    say(*_next_steps(reported), f"The page is {reported.page}.")


def _interval(total: "Total") -> str:
    return f"{total.low:,} to {total.high:,}" if total.corrected else "uncorrected"


def _next_steps(reported: "Reported") -> list[str]:
    from camoflow.components.totals.estimator import FEWEST_CHECKS
    from camoflow.components.totals.sheet import SHEET

    folder = reported.page.parent
    command = f"camoflow sample {shlex.quote(str(folder))}"
    steps = []
    if reported.waiting:
        steps.append(
            f"Still to check in {folder / SHEET}: {count_of(reported.waiting, reported.unit)}. "
            "A row counts once each kind has a number, if only 0."
        )
    if not reported.corrected:
        steps.append(
            f"To correct it, check at least {FEWEST_CHECKS}, or all that there are" + ("." if steps else f": {command}")
        )
    elif reported.newer_files and not reported.waiting:
        steps.append(f"To take in the newer files, check some of them: {command}")
    elif more := reported.checks_to_halve:
        to_draw = more - reported.waiting
        how = f": {command} --size {to_draw}" if to_draw > 0 else "."
        steps.append(f"About {count_of(more, 'more check')} would halve the interval{how}")
    return steps
