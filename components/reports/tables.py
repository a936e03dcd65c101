"""A table of text, and its forms. Whatever users named stays text in each of them."""

import re
import textwrap
from dataclasses import dataclass
from html import escape

from camoflow.components.support.files import as_csv

NO_FIGURE = "–"

_LATEX_HEADING_WIDTH = 12
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "−": "$-$",
    "–": "--",
    "“": "``",
    "”": "''",
}


@dataclass(frozen=True)
class Table:
    """Each row has a text for each column. The note explains how to read them."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""


def as_markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    lines = [line(table.columns), "|" + "---|" * len(table.columns), *map(line, table.rows)]
    return "\n".join([f"### {markdown_text(table.title)}", "", *lines, "", markdown_text(table.note), ""])


def as_html(table: Table) -> str:
    """The table and its note, without the title. Each cell names its column, for screens that show rows as lists."""
    # An arrow stays on the line of the word before it.
    columns = [re.sub(" ([↑↓])$", "\N{NO-BREAK SPACE}\\1", escape(column)) for column in table.columns]
    headings = "".join(f"<th>{column}</th>" for column in columns)
    rows = []
    for row in table.rows:
        cells = [f"<td data-column='{column}'>{escape(cell)}</td>" for column, cell in zip(columns, row, strict=True)]
        rows.append(f"<tr>{''.join(cells)}</tr>")
    body = f"<table><thead><tr>{headings}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
    return f"<div class='wide'>{body}</div><p class='note'>{escape(table.note)}</p>"


def as_latex(table: Table) -> str:
    """Needs the booktabs package."""
    title = table.title if table.title.endswith("?") else f"{table.title}."
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_latex_text(f'{title} {table.note}')}}}",
        rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}",
        r"\toprule",
        " & ".join(map(_latex_heading, table.columns)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_latex_text, row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_spreadsheet(table: Table) -> str:
    return as_csv([dict(zip(table.columns, row, strict=True)) for row in table.rows])


def markdown_text(text: str) -> str:
    """One line, in which nothing is markup."""
    return re.sub(r"([\\`*_\[\]<>|&!#])", r"\\\1", " ".join(text.split()))


def _latex_heading(column: str) -> str:
    """Plain names are long, and LaTeX does not wrap a cell by itself."""
    lines = textwrap.wrap(column, _LATEX_HEADING_WIDTH, break_long_words=False)
    stacked = r" \\ ".join(map(_latex_text, lines))
    return rf"\shortstack[l]{{{stacked}}}" if len(lines) > 1 else stacked


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
