"""`run` and `night`."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from camoflow.components.errors import CamoflowError
from camoflow.flows.recipes.reading import read_recipe
from camoflow.flows.recipes.recipe import CamdiffRecipe, CountRecipe, DiscoveryRecipe, Recipe
from camoflow.infra.workspace import Workspace

if TYPE_CHECKING:
    from camoflow.flows.nightly import Night
    from camoflow.flows.study.study import StudyResult
    from camoflow.flows.study.surveying import Surveyed


def run(workspace: Workspace, recipe: str | PathLike[str]) -> "StudyResult | Surveyed":
    """Run a recipe as a Prefect flow. Steps whose inputs have not changed are reused."""
    chosen = read_recipe(recipe, with_data=True)

    from camoflow.flows.execution.prefect_session import prefect_server

    with prefect_server(workspace):
        if isinstance(chosen, CountRecipe):
            from camoflow.flows.counting import count_flow

            return count_flow(workspace, chosen)
        return run_flow(workspace, chosen)


def night(workspace: Workspace, recipe: str | PathLike[str], date: str | None = None) -> "Night | Surveyed":
    """Run one night of a recipe now, as its schedule would. `date` is YYYY-MM-DD, by default today's in UTC."""
    from camoflow.flows.execution.notifications import find_contact

    file = Path(recipe).expanduser().resolve()
    try:
        read_recipe(recipe)  # missing data is left to the flow, whose failure notifies
    except CamoflowError:
        # So is a broken recipe, if it used to name someone to tell.
        contact = find_contact(workspace, file)
        if contact is None or contact.block is None:
            raise

    from camoflow.flows.execution.prefect_session import prefect_server
    from camoflow.flows.nightly import nightly, parse_date

    day = date and parse_date(date).isoformat()
    with prefect_server(workspace):
        return nightly(str(file), day)


def run_flow(workspace: Workspace, recipe: Recipe) -> "StudyResult":
    from camoflow.flows.camdiff import camdiff_flow
    from camoflow.flows.discovery_study import discovery_flow

    if isinstance(recipe, CamdiffRecipe):
        return camdiff_flow(workspace, recipe)
    assert isinstance(recipe, DiscoveryRecipe)
    return discovery_flow(workspace, recipe)
