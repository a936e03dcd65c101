"""Printing: text and tables for people, and JSON for programs."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from camoflow.components.datasets.sample import Finding, some_of_each

_FINDINGS_SHOWN = 3  # of each fault


_WIDTH_OFF_TERMINAL = 160


def as_json(result: object) -> str:
    """Dataclasses become objects, and paths and times become text."""
    return json.dumps(result, default=lambda value: vars_of(value) if dataclasses.is_dataclass(value) else str(value))


def vars_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def say(*things: object) -> None:
    # Without markup, a file called [red] is printed as such.
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDTH_OFF_TERMINAL
    for thing in things:
        console.print(_printable(thing) if isinstance(thing, str) else thing, soft_wrap=isinstance(thing, str))


def paragraph(text: str) -> Text:
    """Prose for `say`, which wraps between words. Plain strings never wrap, so that paths can be copied."""
    return Text(_printable(text))


def _printable(text: str) -> str:
    """A file's name must not give the terminal orders."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def grid(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> RichTable:
    table = RichTable(box=None, header_style="bold", pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*map(_as_cell, row))
    return table


def show_findings(findings: Sequence[Finding], limit: int | None = _FINDINGS_SHOWN) -> None:
    """The first `limit` findings of each fault, or all, and how many more there are."""
    shown = some_of_each(findings, limit or len(findings))
    for finding in shown:
        say(f"  {finding.kind.replace('_', ' ')}: {finding.file}: {finding.detail}")
    not_shown = Counter(finding.fault for finding in findings) - Counter(finding.fault for finding in shown)
    if not_shown:
        counts = ", ".join(f"{count} more {fault}" for fault, count in not_shown.items())
        say(f"  … and {counts}; --json lists them all")


def _as_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return "–" if value is None else _printable(str(value))
