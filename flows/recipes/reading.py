"""From a YAML file to a recipe."""

from dataclasses import fields
from os import PathLike
from pathlib import Path

from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.support.yaml_files import parse_yaml
from camoflow.flows.recipes.paths import Anchor
from camoflow.flows.recipes.recipe import JOBS, Recipe
from camoflow.flows.recipes.settings import build_settings

MAX_RECIPE_BYTES = 100_000


def read_recipe(path: str | PathLike[str], with_data: bool = False) -> Recipe:
    """Paths in a recipe are relative to its file. `with_data` asks that its data folders exist."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise CamoflowError(f"There is no recipe '{file}'. `camoflow init camdiff` writes one.")
    if file.stat().st_size > MAX_RECIPE_BYTES:
        raise CamoflowError(f"'{file}' is larger than a recipe's limit of {MAX_RECIPE_BYTES:,} bytes.")
    values = parse_yaml(file.read_bytes(), str(file))
    if not isinstance(values, dict) or "job" not in values:
        raise CamoflowError(f"'{file}' does not say its job. Expected a line such as `job: camdiff`.")
    job = str(values.pop("job"))
    if job not in JOBS:
        raise unknown("job", job, JOBS)
    # A key whose lines have all been commented out is as good as absent.
    keys = {known.name for known in fields(JOBS[job])}
    values = {key: value for key, value in values.items() if value is not None or key not in keys}
    anchor = Anchor(file.resolve().parent)
    recipe = build_settings(JOBS[job], values, f"the recipe '{file}'").anchored(anchor)
    if with_data and anchor.missing:
        raise CamoflowError(
            f"'{file}' names data that is not there: {', '.join(dict.fromkeys(anchor.missing))}. "
            f"Relative paths count from {anchor.folder}."
        )
    return recipe
