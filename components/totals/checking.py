"""A count's folder with its sample and people's checks."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from camoflow.components.counting.record import RECORD, Count, read_count
from camoflow.components.errors import CamoflowError
from camoflow.components.support.files import write_whole
from camoflow.components.totals.sample import Pick, Sample, read_sample
from camoflow.components.totals.sheet import SHEET, Sheet, read_sheet, require_rows_of, true_column
from camoflow.components.totals.units import Unit, Units

# A second copy of what `fill_in` wrote, as a spreadsheet that was open meanwhile saves the sheet without it.
_ENTERED = "entered.json"


@dataclass(frozen=True, kw_only=True)
class Check:
    pick: Pick
    unit: Unit
    true: dict[str, int]  # of the kinds that are filled in
    is_done: bool


@dataclass(kw_only=True)
class Checking:
    folder: Path
    count: Count
    sample: Sample
    sheet: Sheet
    units: Units

    @property
    def answers(self) -> dict[str, dict[str, int]]:
        return self.sheet.answers(self.count.rules.kinds)

    def checks(self) -> list[Check]:
        """In the sample's order, without those whose files have changed or left the count."""
        answers = self.answers
        checks = []
        for pick in self.sample.picks:
            position = self.units.position_of(pick.identity, pick.clip)
            if position is not None:
                true = answers.get(pick.picture, {})
                is_done = len(true) == len(self.units.kinds)
                checks.append(Check(pick=pick, unit=self.units.unit_at(position), true=true, is_done=is_done))
        return checks


def open_checking(folder: Path) -> Checking:
    count = read_count(folder)
    if not count.footage:
        raise CamoflowError(f"The count in '{folder}' holds no photo or video. Count some into it first.")
    sample = read_sample(folder)
    sheet = read_sheet(folder / SHEET, count.rules.kinds)
    for picture, true in _entered_in_the_viewer(folder).items():
        sheet.fill_empty_cells(picture, true)
    require_rows_of(sample, sheet)
    return Checking(folder=folder, count=count, sample=sample, sheet=sheet, units=sample.units_of(count))


@contextmanager
def changing_checks(folder: Path) -> Iterator[None]:
    """Hold this from reading the sample or its sheet until writing them, so that no other writer's work is lost."""
    if not (folder / RECORD).is_file():
        read_count(folder)  # says what is wrong, before a lock file is left in some other folder
    with FileLock(folder / ".checks.lock"):
        yield


def fill_in(folder: Path, picture: str, true: Mapping[str, int]) -> None:
    """Write one check's true numbers, by kind, into the sheet."""
    with changing_checks(folder):
        sheet = open_checking(folder).sheet
        if picture not in sheet.rows:
            raise CamoflowError(f"'{sheet.file}' has no row for '{picture}'. Run `camoflow sample --browse` again.")
        sheet.rows[picture] |= {true_column(kind): str(number) for kind, number in true.items()}
        write_whole(folder / _ENTERED, json.dumps(_entered_in_the_viewer(folder) | {picture: dict(true)}).encode())
        sheet.write()


def _entered_in_the_viewer(folder: Path) -> dict[str, dict[str, int]]:
    file = folder / _ENTERED
    return json.loads(file.read_bytes()) if file.exists() else {}
