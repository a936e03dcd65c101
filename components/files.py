"""Writing files: whole or not at all, never over earlier results, and with text that stays text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from camoflow.components.errors import CamoflowError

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


def refuse_clashes(out: Path, entries: Iterable[str], names: Iterable[str] = ()) -> None:
    """Before anything is written: `entries` must be new in `out`, and `names` must differ in more than case."""
    if out.exists() and not out.is_dir():
        raise CamoflowError(f"'{out}' is a file; expected a folder. Choose another --out.")
    for entry in entries:
        if (out / entry).exists():
            raise CamoflowError(f"'{out / entry}' already exists. Remove it, or choose another --out.")
    for name, count in Counter(name.lower() for name in names).items():
        if count > 1:
            raise CamoflowError(f"{count} inputs would all be written as '{name}'. Rename them so that they differ.")


def as_csv(rows: Sequence[Mapping[str, object]]) -> str:
    def inert(value: object) -> object:
        # A spreadsheet would run such text as a formula.
        is_formula = isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) and not _NUMBER.fullmatch(value)
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    csv.writer(text).writerows([map(inert, columns), *([inert(row.get(column)) for column in columns] for row in rows)])
    return text.getvalue()
