"""Adding to the sample in a count's folder: the draw, the sheet, and the pictures to check."""

from dataclasses import dataclass
from pathlib import Path

from camoflow.components.counting.annotation import write_annotated_photo, write_annotated_video
from camoflow.components.counting.ledger import file_of
from camoflow.components.counting.record import Footage
from camoflow.components.errors import CamoflowError
from camoflow.components.support.hashing import digest
from camoflow.components.support.progress import track
from camoflow.components.totals.checking import Check, Checking, changing_checks, open_checking
from camoflow.components.totals.sample import write_sample
from camoflow.components.totals.wording import unit_noun, what_counts


@dataclass(frozen=True, kw_only=True)
class Sampled:
    """The sample after a call. Its numbers are of photos and clips."""

    folder: Path
    sheet: Path  # the CSV file to fill in
    unit: str  # photo or clip; picture, if the count has both
    added: int
    checked: int
    waiting: int
    population: int  # in the whole count
    outdated: int  # checks of files that have changed since. They stay in the sheet, and are not used
    missing_files: int  # counted, but gone or changed, so that nothing could be drawn from them
    without_picture: dict[str, str]  # why, for each waiting one that cannot be shown
    instructions: list[str]


def add_to_sample(folder: Path, *, number: int, seed: int) -> Sampled:
    """Draw `number` more photos or clips from the count in `folder`, and bring its sheet and pictures up to date."""
    with changing_checks(folder):
        checking = open_checking(folder)
        count, sample, sheet = checking.count, checking.sample, checking.sheet
        before = len(checking.checks())
        at_hand = [_is_at_hand(footage) for footage in count.footage]
        sample.extend(count, at_hand=at_hand, number=number, seed=seed)
        checks = checking.checks()
        if not checks:
            raise _nothing_drawn(checking, any_at_hand=any(at_hand))
        # The sample is written first, so that the sheet never has a row that is not in it.
        write_sample(sample, folder)
        sheet.update(sample, checking.units)
        sheet.write()
        without_picture = _draw_pictures(checking, [check for check in checks if not check.is_done])

    checked = sum(check.is_done for check in checks)
    current = {check.pick.picture for check in checks}
    return Sampled(
        folder=folder,
        sheet=sheet.file,
        unit=unit_noun(count.footage),
        added=len(checks) - before,
        checked=checked,
        waiting=len(checks) - checked,
        population=len(checking.units.effort),
        outdated=sum(1 for picture, true in checking.answers.items() if true and picture not in current),
        missing_files=at_hand.count(False),
        without_picture=without_picture,
        instructions=what_counts(count.rules, count.footage),
    )


def _is_at_hand(footage: Footage) -> bool:
    try:
        file_of(footage)
    except CamoflowError:
        return False
    return True


def _nothing_drawn(checking: Checking, *, any_at_hand: bool) -> CamoflowError:
    if any_at_hand:
        return CamoflowError(f"'{checking.folder}' has no sample yet, and --size is 0. Try --size 15.")
    return CamoflowError(
        f"The counted files, such as '{checking.count.footage[0].path}', have gone or changed. If they have moved, "
        f"count their new folder into '{checking.folder}', which finds them again."
    )


def _draw_pictures(checking: Checking, checks: list[Check]) -> dict[str, str]:
    """Those that are missing, or show another detector's items. Gives why, for each that could not be drawn."""
    folder, rules = checking.folder, checking.count.rules
    failures = {}
    for check in track(checks, "Drawing the sample"):
        file, unit = folder / check.pick.picture, check.unit
        shows = digest([(item.id, item.kind, item.xyxy) for item in unit.items])[:16]
        if file.exists() and check.pick.shows == shows:
            continue
        try:
            if unit.footage.is_video:
                write_annotated_video(folder, unit.footage, rules, file, start=unit.start, end=unit.end)
            else:
                write_annotated_photo(unit.footage, rules, file)
            check.pick.shows = shows
        except CamoflowError as error:
            failures[check.pick.picture] = str(error)
    write_sample(checking.sample, folder)
    return failures
