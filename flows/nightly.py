"""One night: new sources, fresh variants, a new model, and a decision about it. The job `count` only counts."""

import logging
import os
from dataclasses import dataclass, field
from datetime import UTC
from datetime import date as Date
from types import ModuleType
from typing import Any
from uuid import UUID

from filelock import FileLock
from prefect import flow, get_client
from prefect.runtime import deployment, flow_run

from camoflow.components.errors import CamoflowError
from camoflow.components.support.progress import detail_log
from camoflow.flows import camdiff, counting, discovery_study
from camoflow.flows.execution.dask_cluster import open_cluster
from camoflow.flows.execution.flow_log import flow_log
from camoflow.flows.execution.notifications import (
    find_contact,
    notify_of_failure,
    remember_contact,
    watch_for_cancellations,
)
from camoflow.flows.execution.prefect_session import claim_run
from camoflow.flows.execution.prefect_tasks import step
from camoflow.flows.inputs.publishing import Published
from camoflow.flows.judging.promotion import consider
from camoflow.flows.recipes.reading import read_recipe
from camoflow.flows.recipes.recipe import CamdiffRecipe, CountRecipe, Recipe
from camoflow.flows.steps.evaluate import Evaluation
from camoflow.flows.study.study import Candidate, Study
from camoflow.flows.study.summary import against_champion
from camoflow.flows.study.surveying import Surveyed
from camoflow.infra.processes import MARK
from camoflow.infra.services.prefect_deployments import recipe_file
from camoflow.infra.services.records import read_record
from camoflow.infra.tracking.decisions import Decision
from camoflow.infra.workspace import Workspace, uses_store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Night:
    date: str
    model: str
    decision: Decision
    evaluation: Evaluation | None
    datasets: list[Published] = field(repr=False)
    small_model: str | None = None  # if the recipe distils one
    survey: Surveyed | None = None  # if it counts


def _report_failure(flow: Any, flow_run: Any, state: Any) -> None:
    # After a crash, the worker calls this in a process of its own.
    workspace = Workspace.current()
    notify_of_failure(workspace, recipe_file(workspace, flow_run.parameters["recipe"]), flow_run, reason=state.message)


def _name_of_night() -> str:
    """It must not fail, or a broken recipe could not be reported."""
    workspace, parameters = Workspace.current(), flow_run.get_parameters()
    file = recipe_file(workspace, parameters["recipe"])
    contact = find_contact(workspace, file)
    return f"{contact.name if contact else file.stem} {parameters.get('date') or _day_of(None)}"


@flow(
    name="nightly",
    flow_run_name=_name_of_night,
    persist_result=False,
    on_failure=[_report_failure],
    on_crashed=[_report_failure],
)
def nightly(recipe: str, date: str | None = None) -> Night | Surveyed:
    """`date` (YYYY-MM-DD) seeds the variants. By default it is the UTC date for which the run was scheduled."""
    workspace = Workspace.current()
    claim_run(workspace)
    _refuse_if_moved(workspace)
    file = recipe_file(workspace, recipe)
    if deployment_id := deployment.get_id():
        # The recipe's `notify` may have changed since it was scheduled.
        with get_client(sync_client=True) as client:
            watch_for_cancellations(workspace, client, UUID(deployment_id), file)
    else:
        remember_contact(workspace, file)
    chosen = read_recipe(file)
    with flow_log(workspace, chosen.name):
        if isinstance(chosen, CountRecipe):
            return counting.count_new_footage(workspace, chosen)
        return _run_night(workspace, chosen, date)


@uses_store
def _run_night(workspace: Workspace, recipe: Recipe, date: str | None) -> Night:
    day = _day_of(date)
    seed = recipe.seeds[0] * 10**8 + int(f"{day:%Y%m%d}")
    step("check the recipe", check_for_nights, workspace, recipe)
    # A deployment's limit does not cover a night that someone starts by hand.
    one_night_at_a_time = FileLock(workspace.folder("locks") / f"{recipe.name}.lock")
    with one_night_at_a_time, open_cluster(recipe.workers, recipe.dask_address):
        study = Study.begin(workspace, recipe)
        candidate: Candidate = _job_of(recipe).train_candidate(study, recipe, seed)
        model = candidate.model
        evaluation = candidate.evaluate(model) if candidate.evaluate else None
        decision = step("decide", consider, workspace, model, candidate.fixed_variants, recipe.device)
        ending = candidate.put_to_work()
        _summarise(study, candidate, evaluation, decision, day, ending.verdicts)
        study.load_for_browsing(candidate.data_to_browse, [model], candidate.label)
    return Night(day.isoformat(), model, decision, evaluation, study.datasets, ending.small_model, ending.survey)


def check_for_nights(workspace: Workspace, recipe: Recipe) -> None:
    if isinstance(recipe, CountRecipe):
        counting.check_recipe(workspace, recipe)
    else:
        _job_of(recipe).check_recipe(workspace, recipe, nightly=True)


def parse_date(text: str) -> Date:
    try:
        return Date.fromisoformat(text)
    except ValueError:
        raise CamoflowError(f"'{text}' is not a date. Expected YYYY-MM-DD.") from None


def _day_of(date: str | None) -> Date:
    return parse_date(date) if date else flow_run.scheduled_start_time.astimezone(UTC).date()


def _summarise(
    study: Study,
    candidate: Candidate,
    evaluation: Evaluation | None,
    decision: Decision,
    day: Date,
    later_verdicts: list[str],
) -> None:
    outcome = "was promoted" if decision.action == "promoted" else "was not promoted"
    verdict = f"Night of {day}: {candidate.model} {outcome}; {decision.reason}."
    detail_log.info("%s", verdict)
    evaluations = [evaluation] if evaluation else []
    rival = f"{decision.name}@{decision.previous}"
    if candidate.evaluate and decision.previous and rival != candidate.model:
        try:
            evaluations.append(candidate.evaluate(rival))  # usually reused from its own night
        except CamoflowError as error:
            log.warning("The summary lacks the scores of %s: %s", rival, error)
    tables = [against_champion(*evaluations)] if evaluations else []
    study.summarise(
        [verdict, *later_verdicts], tables, [candidate.model], {each.model: each.run_id for each in evaluations}
    )


def _job_of(recipe: Recipe) -> ModuleType:
    return camdiff if isinstance(recipe, CamdiffRecipe) else discovery_study


def _refuse_if_moved(workspace: Workspace) -> None:
    """A worker that outlived a move of its workspace would build a new one in the old place."""
    mark = os.environ.get(MARK, "")
    if not mark.startswith(f"{workspace.root}:worker"):
        return
    worker = read_record(workspace, "worker")
    if worker is None or worker.mark != mark:
        raise CamoflowError(f"The workspace is no longer at {workspace.root}. Run `camoflow up` where it is now.")
