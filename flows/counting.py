"""The job `count` as a Prefect flow: count the new footage → write the page. It trains nothing."""

from prefect import flow

from camoflow.flows.execution.flow_log import logged, name_of_study
from camoflow.flows.execution.prefect_tasks import step
from camoflow.flows.inputs.predictor import open_model
from camoflow.flows.recipes.recipe import CountRecipe
from camoflow.flows.study.summary import leave_summary
from camoflow.flows.study.surveying import Surveyed, check_counting, survey
from camoflow.infra.workspace import Workspace


@flow(name="count", flow_run_name=name_of_study, validate_parameters=False, persist_result=False)
@logged
def count_flow(workspace: Workspace, recipe: CountRecipe) -> Surveyed:
    return count_new_footage(workspace, recipe)


def count_new_footage(workspace: Workspace, recipe: CountRecipe) -> Surveyed:
    step("check the recipe", check_recipe, workspace, recipe)
    surveyed = survey(workspace, recipe.model, recipe.count, recipe.device)
    leave_summary(name=recipe.name, verdicts=surveyed.verdicts, tables=[], links={}, datasets=[])
    return surveyed


def check_recipe(workspace: Workspace, recipe: CountRecipe) -> None:
    check_counting(recipe.count)
    detector = open_model(workspace, recipe.model, recipe.device).with_threshold(recipe.count.threshold)
    detector.require_detector("Counting")
