"""Writing files: whole or not at all, never over earlier results, and with text that stays text."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden name in the same folder, from where a rename is atomic."""
    if not (folder := path.parent).is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f".{token_hex(8)}.partial"
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with scratch_beside(path) as scratch:
        scratch.write_bytes(data)
        scratch.replace(path)


def as_csv(rows: Sequence[Mapping[str, object]]) -> str:
    def inert(value: object) -> object:
        # A spreadsheet would run such text as a formula.
        is_formula = isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) and not _NUMBER.fullmatch(value)
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    csv.writer(text).writerows([map(inert, columns), *([inert(row.get(column)) for column in columns] for row in rows)])
    return text.getvalue()
