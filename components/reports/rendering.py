"""A report's files: a page, Markdown, and its tables in forms that paste into a paper."""

import re
from dataclasses import replace

from camoflow.components.reports.page import as_page
from camoflow.components.reports.report import GLOSSARY_TITLE, VERDICTS_TITLE, Report
from camoflow.components.reports.tables import as_latex, as_markdown, as_spreadsheet, markdown_text

_WORDS_IN_FILE_NAME = 5


def render_report(report: Report) -> dict[str, bytes]:
    """The content of each file, by its relative path."""
    files = {"report.html": as_page(report), "report.md": _as_markdown(report)}
    for number, table in enumerate(report.all_tables, start=1):
        words = re.findall("[a-z0-9]+", table.title.lower())[:_WORDS_IN_FILE_NAME]
        stem = f"tables/{number:02}-{'-'.join(words)}"
        # A LaTeX table leaves the report behind, so the first one takes the answer along in its caption.
        note = f"{report.answer[0]} {table.note}" if number == 1 else table.note
        files[f"{stem}.tex"] = as_latex(replace(table, note=note))
        files[f"{stem}.csv"] = as_spreadsheet(table)
    return {path: text.encode() for path, text in files.items()}


def _as_markdown(report: Report) -> str:
    lines = [f"# {markdown_text(report.title)}", ""]
    for paragraph in report.answer:
        lines += [markdown_text(paragraph), ""]
    if report.verdicts:
        lines += [f"### {VERDICTS_TITLE}", "", *(f"- {markdown_text(verdict)}" for verdict in report.verdicts), ""]
    lines += map(as_markdown, report.all_tables)
    if report.glossary:
        lines += [f"### {GLOSSARY_TITLE}", "", *(f"- **{term}**: {text}" for term, text in report.glossary.items()), ""]
    return "\n".join(lines)
