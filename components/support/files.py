"""Writing files: whole or not at all, and with text that stays text."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden path in `path`'s folder, to write to and then rename. Within one folder, a rename is atomic.

    The folder is made if it is missing. A file that is still at the scratch path at the end is deleted.
    """
    folder = path.parent
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f".{token_hex(8)}.partial"
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    """Write or replace a file, so that no reader ever sees a part of it."""
    with scratch_beside(path) as scratch:
        scratch.write_bytes(data)
        scratch.replace(path)


def as_csv(rows: Sequence[Mapping[str, object]], delimiter: str = ",") -> str:
    """CSV text with a header, which is safe to open in a spreadsheet.

    The columns are all the rows' keys, in order of first appearance. A row leaves empty the columns that it lacks.
    """
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(_escape_formula(column) for column in columns)
    for row in rows:
        writer.writerow(_escape_formula(row.get(column)) for column in columns)
    return text.getvalue()


def _escape_formula(value: object) -> object:
    """A leading apostrophe makes a spreadsheet show text that it would otherwise run."""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
