"""`report`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from camoflow.components.support.files import write_whole
from camoflow.components.totals.checking import open_checking
from camoflow.components.totals.page import PAGE, as_page
from camoflow.components.totals.totals import Total, totals_of
from camoflow.components.totals.wording import unit_noun


@dataclass(frozen=True, kw_only=True)
class Reported(Total):
    """The total of all kinds together, and more."""

    kinds: dict[str, Total]
    unit: str  # what one check is of: photo or clip; picture, if the count has both
    waiting: int  # in the sample, with an empty cell
    page: Path


def report(folder: str | PathLike[str], title: str | None = None) -> Reported:
    """Work out a count's total from the checks so far, and write `report.html`, a page that needs no other file.

    Args:
        folder: the `out` of `count`.
        title: the page's heading; by default, it is made from the folder's name.

    Returns:
        The total with its 95% interval, for all kinds and for each. Without enough checks, `corrected` is false and
        the total is the detector's count.
    """
    folder = Path(folder).expanduser()
    checking = open_checking(folder)
    total, kinds = totals_of(checking.units, checking.sample, checking.answers)
    page = as_page(checking.count, folder, title=title or f"Survey: {folder.resolve().name}", total=total, kinds=kinds)
    write_whole(folder / PAGE, page.encode(errors="replace"))
    return Reported(
        **vars(total),
        kinds=kinds,
        unit=unit_noun(checking.count.footage),
        waiting=sum(not check.is_done for check in checking.checks()),
        page=folder / PAGE,
    )
