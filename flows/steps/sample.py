"""`sample`."""

import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path

from camoflow.components.errors import require
from camoflow.components.totals.checking import open_checking
from camoflow.components.totals.sampling import Sampled, add_to_sample

log = logging.getLogger(__name__)

_USUAL_SIZE = 15


def sample(folder: str | PathLike[str], size: int | None = None, *, seed: int = 0, browse: bool = False) -> Sampled:
    """Draw photos or short clips from a count at random, for a person to check. Earlier checks stay.

    They are written to `checks/` in the folder, with the counted items drawn. `checks.csv` has a row for each, in
    which to fill in the true number of each kind. `report` then corrects the total.

    Args:
        folder: the `out` of `count`.
        size: how many to add. By default 15, or none if `browse` finds some that still wait for their check.
        seed: decides the draw among files that are new to the sample.
        browse: show the sample in FiftyOne until Ctrl-C. Numbers that are entered there go into `checks.csv`.

    Returns:
        How many were added, are checked and are waiting, and where the sheet is.
    """
    folder = Path(folder).expanduser()
    require(size is None or (isinstance(size, int) and size >= 0), "size", size, "a whole number from 0")
    if size is None:
        some_are_waiting = browse and not all(check.is_done for check in open_checking(folder).checks())
        size = 0 if some_are_waiting else _USUAL_SIZE
    sampled = add_to_sample(folder, number=size, seed=seed)
    if not browse:
        return sampled
    _check_in_fiftyone(folder)
    return replace(add_to_sample(folder, number=0, seed=seed), added=sampled.added)


def _check_in_fiftyone(folder: Path) -> None:
    from camoflow.flows.execution.signals import ALL_STOPS, interrupted_once
    from camoflow.flows.steps.browse import serve_app
    from camoflow.infra.viewer.checks import show_checks
    from camoflow.infra.viewer.connection import connected
    from camoflow.infra.workspace import Workspace

    workspace = Workspace.current()
    with interrupted_once(ALL_STOPS), connected(workspace) as database_uri:
        first, *others = show_checks(open_checking(folder))
        log.info("Open each one, and press 'Enter true numbers'.")
        for other in others:
            log.info("The rest are in the dataset %s, which the menu at the top opens.", other)
        serve_app(workspace, database_uri, first)
