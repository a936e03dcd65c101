"""A table of text, and its forms. Whatever users named stays text in each of them."""

import re
from dataclasses import dataclass
from html import escape

from camoflow.components.support.files import as_csv

NO_FIGURE = "–"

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
    def line(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    rows = "".join(line("td", row) for row in table.rows)
    body = f"<table><thead>{line('th', table.columns)}</thead><tbody>{rows}</tbody></table>"
    return f"<h2>{escape(table.title)}</h2><div class='wide'>{body}</div><p class='note'>{escape(table.note)}</p>"


def as_latex(table: Table) -> str:
    """Needs the booktabs package."""

    def line(cells: list[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + r" \\"

    caption = _latex_text(f"{table.title}. {table.note}".replace("?.", "?"))
    begin = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}",
    ]
    body = [r"\toprule", line(table.columns), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    return "\n".join([*begin, *body, r"\end{tabular}", r"\end{table}", ""])


def as_spreadsheet(table: Table) -> str:
    return as_csv([dict(zip(table.columns, row, strict=True)) for row in table.rows])


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&!#])", r"\\\1", " ".join(text.split()))
