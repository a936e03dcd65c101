"""What a study's report holds, whatever form it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from camoflow.components.imaging.sheets import Key
from camoflow.components.reports.metric_names import METRICS, plain_name
from camoflow.components.reports.tables import Table

VERDICTS_TITLE = "Does a gain carry over to real photos?"
GLOSSARY_TITLE = "What the columns mean (↑ higher is better, ↓ lower is better)"


@dataclass(frozen=True, kw_only=True)
class Picture:
    name: str
    caption: str
    jpeg: bytes


@dataclass(frozen=True, kw_only=True)
class Gallery:
    """One model's worst cases on one test set."""

    title: str
    summary: str
    key: Key
    pictures: Sequence[Picture]
    large: bool = False  # for pictures of small things


@dataclass(frozen=True, kw_only=True)
class Report:
    """Its parts, in the order in which they are read. Tables without rows are never shown."""

    title: str
    answer: Sequence[str]  # paragraphs, of which the first stands out
    verdicts: Sequence[str] = ()  # of the shortcut check
    tables: Sequence[Table] = ()
    galleries: Sequence[Gallery] = ()
    appendix: Sequence[Table] = ()

    @property
    def all_tables(self) -> list[Table]:
        return [table for table in (*self.tables, *self.appendix) if table.rows]

    @property
    def glossary(self) -> Mapping[str, str]:
        """What each metric in a column's heading means."""
        columns = [column for table in self.all_tables for column in table.columns]
        return {
            plain_name(key): metric.meaning
            for key, metric in METRICS.items()
            if metric.meaning and any(column.startswith(plain_name(key)) for column in columns)
        }
