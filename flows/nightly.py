"""One night of either job: new sources, fresh variants, a new model, and a decision about it."""

import logging
from dataclasses import dataclass, field
from datetime import date as Date
from pathlib import Path
from types import ModuleType
from typing import Any
from zoneinfo import ZoneInfo

from filelock import FileLock
from prefect import flow
from prefect.blocks.core import Block
from prefect.runtime import flow_run

from camoflow.components.errors import CamoflowError
from camoflow.flows import camdiff, discovery
from camoflow.flows.orchestration import claim_run, step
from camoflow.flows.recipes import CamdiffRecipe, Recipe, read_recipe
from camoflow.flows.shards import on_cluster
from camoflow.flows.steps.evaluate import Evaluation
from camoflow.flows.steps.promotion import consider
from camoflow.flows.steps.publishing import Published
from camoflow.flows.study import Study
from camoflow.infra.decisions import Decision
from camoflow.infra.workspace import Workspace, uses_store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Night:
    date: str
    model: str
    decision: Decision
    evaluation: Evaluation | None
    datasets: list[Published] = field(repr=False)


def notify_of_failure(flow: Any, flow_run: Any, state: Any) -> None:
    recipe = _recipe_at(flow_run.parameters["recipe"])
    if recipe.notify:
        block: Any = Block.load(recipe.notify)
        block.notify(f"Run {flow_run.name}: {state.message}", subject=f"camoflow: the night of {recipe.name} failed")


@flow(name="nightly", persist_result=False, on_failure=[notify_of_failure], on_crashed=[notify_of_failure])
@uses_store
def nightly(recipe: str, date: str | None = None) -> Night:
    """`date` (YYYY-MM-DD) seeds the variants. By default it is the UTC date for which the run was scheduled."""
    claim_run(Workspace.current())
    chosen = _recipe_at(recipe)
    day = parse_date(date) if date else flow_run.scheduled_start_time.astimezone(ZoneInfo("UTC")).date()
    seed = chosen.seeds[0] * 10**8 + int(f"{day:%Y%m%d}")
    step("check the recipe", check_for_nights, chosen)
    # A deployment's limit does not cover a night that someone starts by hand.
    with FileLock(Workspace.current().folder("locks") / f"{chosen.name}.lock"), on_cluster(chosen):
        study = Study.begin(chosen)
        candidate = _job_of(chosen).train_candidate(chosen, study, seed)
        model, evaluation = candidate.model, candidate.evaluation
        decision = step("decide", consider, model, candidate.fixed_variants, chosen.device)
        outcome = "was promoted" if decision.action == "promoted" else "was not promoted"
        study.summarise(
            [model],
            [f"Night of {day}: {model} {outcome}; {decision.reason}."],
            [(model, evaluation.run_id)] if evaluation else [],
        )
        study.show(candidate.shown, [model], getattr(chosen, "label", None))
    return Night(day.isoformat(), model, decision, evaluation, study.datasets)


def check_for_nights(recipe: Recipe) -> None:
    _job_of(recipe).check_recipe(recipe, nightly=True)


def parse_date(text: str) -> Date:
    try:
        return Date.fromisoformat(text)
    except ValueError:
        raise CamoflowError(f"'{text}' is not a date. Expected YYYY-MM-DD.") from None


def _job_of(recipe: Recipe) -> ModuleType:
    return camdiff if isinstance(recipe, CamdiffRecipe) else discovery


def _recipe_at(path: str) -> Recipe:
    """A worker runs flows in a temporary folder, so a relative path counts from the folder that holds the workspace."""
    return read_recipe(Workspace.current().root.parent / Path(path).expanduser())
