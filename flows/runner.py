"""`run`."""

from os import PathLike
from typing import TYPE_CHECKING

from camoflow.flows.recipes import read_recipe

if TYPE_CHECKING:
    from camoflow.flows.camdiff import StudyResult


def run(recipe: str | PathLike[str]) -> "StudyResult":
    """Run a recipe as a Prefect flow. Steps whose inputs have not changed are reused."""
    chosen = read_recipe(recipe)

    from camoflow.flows.camdiff import camdiff_flow
    from camoflow.flows.orchestration import prefect_server

    with prefect_server():
        return camdiff_flow(chosen)
