"""A table of text, and its forms. Whatever users named stays text in each of them."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""


def as_markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    lines = [line(table.columns), "|" + "---|" * len(table.columns), *map(line, table.rows)]
    return "\n".join([f"### {_markdown_text(table.title)}", "", *lines, "", _markdown_text(table.note), ""])


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&!#])", r"\\\1", " ".join(text.split()))
