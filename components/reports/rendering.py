"""A study's report: one page that needs no other file, and its tables in forms that paste into a paper."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape

from camoflow.components.imaging.images import Pixels, encode_jpeg
from camoflow.components.reports.tables import Table, as_html, as_latex, as_markdown, as_spreadsheet, markdown_text

_LONG_TABLE = 30
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #1b1f23 }
h2 { font-size: 1.1rem; margin: 2.2rem 0 .5rem }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; border-block: 2px solid }
th, td { padding: .2rem .8rem; text-align: left }
th { border-bottom: 1px solid; vertical-align: bottom }
tbody tr:nth-child(even) { background: #f4f5f7 }
.note, figcaption { color: #57606a; font-size: .87rem }
.findings { background: #fff8e1; border-left: 4px solid #f0b400; padding: .6rem 1rem .6rem 2rem }
details { margin-top: 2.2rem } summary { cursor: pointer; font-weight: 600 }
figure { margin: 1rem 0 } img { max-width: 100% }
"""


def render_report(
    title: str, findings: Sequence[str], tables: Sequence[Table], pictures: Mapping[str, Pixels]
) -> dict[str, bytes]:
    """Relative path → content. Tables without rows are left out."""
    tables = [table for table in tables if table.rows]
    markdown = [
        f"# {markdown_text(title)}\n",
        *(f"- {markdown_text(line)}" for line in findings),
        "",
        *map(as_markdown, tables),
    ]
    files = {"report.html": _page(title, findings, tables, pictures), "report.md": "\n".join(markdown)}
    for number, table in enumerate(tables, start=1):
        stem = f"tables/{number:02}-{'-'.join(re.findall('[a-z0-9]+', table.title.lower())[:5])}"
        files |= {f"{stem}.csv": as_spreadsheet(table), f"{stem}.tex": as_latex(table)}
    return {path: text.encode() for path, text in files.items()}


def _page(title: str, findings: Sequence[str], tables: Sequence[Table], pictures: Mapping[str, Pixels]) -> str:
    parts = [
        f"<!doctype html><html lang='en'><meta charset='utf-8'><title>{escape(title)}</title><style>{_STYLE}</style>"
    ]
    parts.append(f"<h1>{escape(title)}</h1>")
    if findings:
        parts.append(f"<ul class='findings'>{''.join(f'<li>{escape(line)}</li>' for line in findings)}</ul>")
    for table in tables:
        folded = f"<details><summary>{escape(table.title)} ({len(table.rows)} rows)</summary>{as_html(table)}</details>"
        parts.append(folded if len(table.rows) > _LONG_TABLE else as_html(table))
    if pictures:
        parts.append("<h2>Worst cases</h2><p class='note'>Pink is predicted, green labelled, and yellow added.</p>")
    for caption, picture in pictures.items():
        source = f"data:image/jpeg;base64,{b64encode(encode_jpeg(picture, 80)).decode()}"
        parts.append(
            f"<figure><figcaption>{escape(caption)}</figcaption><img alt='{escape(caption)}' src='{source}'></figure>"
        )
    return "\n".join([*parts, "</html>"])
