"""One night of either job: new sources, fresh variants, a new model, and a decision about it."""

import logging
from dataclasses import dataclass, field
from datetime import date as Date
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from filelock import FileLock
from prefect import flow
from prefect.blocks.core import Block
from prefect.runtime import flow_run

from camoflow.components.errors import CamoflowError, require
from camoflow.flows import camdiff, discovery
from camoflow.flows.orchestration import claim_run, step
from camoflow.flows.recipes import CamdiffRecipe, DiscoveryRecipe, Recipe, Trial, read_recipe
from camoflow.flows.shards import on_cluster
from camoflow.flows.steps.evaluate import Evaluation, evaluate
from camoflow.flows.steps.promotion import consider
from camoflow.flows.steps.publishing import Published
from camoflow.flows.steps.train import train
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
    claim_run()
    chosen = _recipe_at(recipe)
    day = parse_date(date) if date else flow_run.scheduled_start_time.astimezone(ZoneInfo("UTC")).date()
    seed = chosen.seeds[0] * 10**8 + int(f"{day:%Y%m%d}")
    step("check the recipe", check_for_nights, chosen)
    # A deployment's limit does not cover a night that someone starts by hand.
    with FileLock(Workspace.current().folder("locks") / f"{chosen.name}.lock"), on_cluster(chosen):
        study = Study.begin(chosen)
        evaluation: Evaluation | None
        if isinstance(chosen, CamdiffRecipe):
            model, evaluation, decision, shown = _camdiff_night(chosen, study, seed)
        else:
            assert isinstance(chosen, DiscoveryRecipe)
            model, evaluation, decision, shown = _discovery_night(chosen, study, seed)
        outcome = "was promoted" if decision.action == "promoted" else "was not promoted"
        study.summarise(
            [model],
            [f"Night of {day}: {model} {outcome}; {decision.reason}."],
            [(model, evaluation.run_id)] if evaluation else [],
        )
        study.show(shown, [model], getattr(chosen, "label", None))
    return Night(day.isoformat(), model, decision, evaluation, study.datasets)


def check_for_nights(recipe: Recipe) -> None:
    if isinstance(recipe, CamdiffRecipe):
        require(len(recipe.models) == 1, "models", list(recipe.models), "exactly one, as a night trains one model")
        camdiff.check_recipe(recipe)
    elif isinstance(recipe, DiscoveryRecipe):
        require(not recipe.comparisons, "comparisons", list(recipe.comparisons), "none, as a night trains one model")
        discovery.check_recipe(recipe)


def parse_date(text: str) -> Date:
    try:
        return Date.fromisoformat(text)
    except ValueError:
        raise CamoflowError(f"'{text}' is not a date. Expected YYYY-MM-DD.") from None


def _camdiff_night(recipe: CamdiffRecipe, study: Study, seed: int) -> tuple[str, Evaluation, Decision, str]:
    data = camdiff.prepare_data(recipe, study, seed)
    for_judging = data.generation | {"purpose": "validation", "variants": 1}
    fixed = [
        camdiff.generate(study, f"{label}-validation", source, for_judging) for label, source in data.originals.items()
    ]
    ((architecture, settings),) = recipe.models.items()
    training = [*data.originals.values(), *data.variants]
    arguments = (
        architecture,
        training,
        recipe.name,
        data.salient_train,
        seed,
        recipe.device,
        recipe.training_processes,
    )
    model = step("train", train, *arguments, **settings or {}).reference
    evaluation = step("evaluate", evaluate, model, data.tests, data.salient_test, device=recipe.device)
    return model, evaluation, step("decide", consider, model, fixed, recipe.device), data.variants[0]


def _discovery_night(recipe: DiscoveryRecipe, study: Study, seed: int) -> tuple[str, Evaluation | None, Decision, str]:
    inputs = discovery.ingest_request(recipe, study)
    tests = {label: study.ingest(label, source) for label, source in recipe.test.items()}
    model = discovery.train_trial(recipe, Trial(data=("pseudo", "labelled")), study, inputs, seed, nightly=True)
    evaluation = step("evaluate", evaluate, model, tests, None, recipe.label, recipe.device) if tests else None
    return model, evaluation, step("decide", consider, model, (), recipe.device), inputs["scenes"]


def _recipe_at(path: str) -> Recipe:
    """A worker runs flows in a temporary folder, so a relative path counts from the folder that holds the workspace."""
    return read_recipe(Workspace.current().root.parent / Path(path).expanduser())
