"""`checks.csv`, in which people fill in the true numbers. It comes back from spreadsheets in any language."""

import csv
import io
import re
from dataclasses import dataclass, field
from pathlib import Path

from charset_normalizer import from_bytes

from camoflow.components.errors import CamoflowError
from camoflow.components.support.files import as_csv, write_whole
from camoflow.components.totals.sample import SAMPLE, Sample
from camoflow.components.totals.units import Units
from camoflow.components.totals.wording import clock

SHEET = "checks.csv"
_PICTURE = "picture"
_DELIMITERS = ",;\t|"
# Three zeros after the mark could be a thousand.
_WHOLE_NUMBER = re.compile(r"(\d{1,9})([.,]0{0,2})?")

Row = dict[str, str]


@dataclass(kw_only=True)
class Sheet:
    """All of its cells, so that people's own columns and checks of earlier footage are written back."""

    file: Path
    rows: dict[str, Row] = field(default_factory=dict)  # by picture
    delimiter: str = ","

    def answers(self, kinds: tuple[str, ...]) -> dict[str, dict[str, int]]:
        """The true numbers, by picture and kind. An empty cell gives none."""
        answers = {}
        for picture, row in self.rows.items():
            cells = {kind: row.get(true_column(kind), "") for kind in kinds}
            answers[picture] = {kind: self._number(cell, picture, kind) for kind, cell in cells.items() if cell}
        return answers

    def fill_empty_cells(self, picture: str, true: dict[str, int]) -> None:
        row = self.rows.setdefault(picture, {_PICTURE: picture})
        for kind, number in true.items():
            row[true_column(kind)] = row.get(true_column(kind)) or str(number)

    def update(self, sample: Sample, units: Units) -> None:
        """Give each pick a row with the detector's present counts. What people filled in stays."""
        for pick in sample.picks:
            position = units.position_of(pick.identity, pick.clip)
            if position is None:
                continue
            unit = units.unit_at(position)
            row = {_PICTURE: pick.picture, "file": unit.footage.name}
            if sample.clip_seconds:
                row["from"] = clock(unit.start) if unit.footage.is_video else ""
            for kind, counted in zip(units.kinds, units.counted[position], strict=True):
                row[f"counted_{kind}"] = str(int(counted))
            empty = dict.fromkeys(map(true_column, units.kinds), "")
            self.rows[pick.picture] = row | empty | self.rows.get(pick.picture, {}) | row

    def write(self) -> None:
        # Without the byte order mark, Excel does not take it for UTF-8.
        write_whole(self.file, as_csv(list(self.rows.values()), self.delimiter).encode("utf-8-sig"))

    def _number(self, cell: str, picture: str, kind: str) -> int:
        match = _WHOLE_NUMBER.fullmatch(cell)
        if not match:
            raise CamoflowError(
                f"'{self.file}' has '{cell}' as {true_column(kind)} of {picture}. "
                "Expected a whole number such as 0 or 12, or an empty cell if it is not checked."
            )
        return int(match[1])


def true_column(kind: str) -> str:
    return f"true_{kind}"


def read_sheet(file: Path, kinds: tuple[str, ...]) -> Sheet:
    """An empty one, if there is no such file."""
    if not file.exists():
        return Sheet(file=file)
    text = str(from_bytes(file.read_bytes()).best() or "").removeprefix("\ufeff")
    for delimiter in _DELIMITERS:
        try:
            table = list(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise CamoflowError(f"'{file}' cannot be read ({error}). Save it as CSV again.") from error
        table = [[cell.strip() for cell in cells] for cells in table]
        # Spreadsheets may put a title above the header.
        for line, cells in enumerate(table):
            header = [_column_name(cell, kinds) for cell in cells]
            if _PICTURE in header and any(name.startswith("true_") for name in header):
                return Sheet(file=file, rows=_rows(file, header, table[line + 1 :]), delimiter=delimiter)
    raise CamoflowError(
        f"'{file}' has no header with the columns '{_PICTURE}' and '{true_column(kinds[0])}'. Put them back, and save "
        "it as CSV. If your spreadsheet shows everything in one column, split that at its commas first."
    )


def require_rows_of(sample: Sample, sheet: Sheet) -> None:
    """An answer that belongs to no pick must not be dropped in silence."""
    pictures = {pick.picture for pick in sample.picks}
    for picture in sheet.rows:
        if picture not in pictures:
            raise CamoflowError(
                f"'{sheet.file}' has a row for '{picture}', which is not in the {SAMPLE} beside it. Put back the "
                f"picture's name or the {SAMPLE} that belongs to this sheet, or delete the row."
            )


def _column_name(cell: str, kinds: tuple[str, ...]) -> str:
    """Our name for a column, though it was retyped or its accents were garbled. People's own keep theirs."""
    ours = [_PICTURE, "file", "from", *map(true_column, kinds), *(f"counted_{kind}" for kind in kinds)]
    alike = [name for name in ours if _plain_letters(name) == _plain_letters(cell)]
    return alike[0] if len(alike) == 1 else cell


def _plain_letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", re.sub(r"[^\x00-\x7f]+|\?+", "x", name.lower()))


def _rows(file: Path, header: list[str], table: list[list[str]]) -> dict[str, Row]:
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise CamoflowError(f"'{file}' has two columns called '{max(named, key=named.count)}'. Rename one.")
    rows: dict[str, Row] = {}
    for cells in table:
        # A column without a name holds people's notes.
        names = [name or f"column_{number}" for number, name in enumerate(header + [""] * len(cells), start=1)]
        row = {name: cell for name, cell in zip(names, cells, strict=False) if cell or name in header}
        picture = row.get(_PICTURE, "").replace("\\", "/").lower()
        if picture == _PICTURE or not re.search(r"\d", picture):
            continue  # a repeated header, an empty row, or one of sums
        if rows.setdefault(picture, row) != row:
            raise CamoflowError(f"'{file}' has two different rows for '{picture}'. Delete one.")
    return rows
