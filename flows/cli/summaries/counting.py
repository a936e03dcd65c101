"""The summary of a count."""

import shlex
from typing import TYPE_CHECKING

from camoflow.components.reports.wording import as_count, count_of, listed
from camoflow.flows.cli.output import grid, say, show_findings

if TYPE_CHECKING:
    from camoflow.components.counting.folder import Counted


def show_counted(counted: "Counted") -> None:
    show_findings(counted.findings)
    say(f"Counted {count_of(counted.items, 'item')} in {_footage_in_words(counted)}.")
    if not counted.new_files:
        say("There was no new footage.")
    elif counted.new_files < counted.photos + counted.videos:
        say(f"This run counted {count_of(counted.new_files, 'file')}, with {count_of(counted.new_items, 'item')}.")
    if counted.by_direction:
        crossings = [f"{items:,} going {direction}" for direction, items in counted.by_direction.items()]
        say(f"Across the line: {listed(crossings)}.")
    if counted.items:
        _show_kinds(counted)
    else:
        say("If there are items to be seen, `camoflow predict` shows what the detector finds. Try a lower --threshold.")
    say(
        f"The results are in {counted.out}.",
        "This total is uncorrected: a detector misses some items and invents others.",
        f"Next, check a sample to get a total with a margin: camoflow sample {shlex.quote(str(counted.out))}",
    )


def _show_kinds(counted: "Counted") -> None:
    if counted.items_per_hour:
        rows = [(kind, items, as_count(counted.items_per_hour[kind])) for kind, items in counted.by_kind.items()]
        say(grid(["kind", "items", "per hour of video"], rows))
    elif len(counted.by_kind) > 1:
        say(grid(["kind", "items"], counted.by_kind.items()))


def _footage_in_words(counted: "Counted") -> str:
    parts = []
    if counted.videos:
        parts.append(f"{count_of(counted.videos, 'video')} ({_length_in_words(counted.seconds)})")
    if counted.photos:
        parts.append(count_of(counted.photos, "photo"))
    return listed(parts)


def _length_in_words(seconds: float) -> str:
    if seconds < 120:
        return count_of(round(seconds, 1), "second")
    return count_of(round(seconds / 60, 1), "minute") if seconds < 7200 else count_of(round(seconds / 3600, 1), "hour")
