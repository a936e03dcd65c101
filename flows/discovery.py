"""Job 2 as a Prefect flow: ingest → generate → train → evaluate → report → browse."""

from collections.abc import Iterator

from prefect import flow

from camoflow.components.architectures import model_class
from camoflow.components.devices import choose_device
from camoflow.components.errors import require
from camoflow.components.reports.rendering import render_report
from camoflow.components.reports.results import Cell, detection_table
from camoflow.components.support.hashing import digest
from camoflow.flows.execution.dask_cluster import on_cluster
from camoflow.flows.execution.prefect_flows import step
from camoflow.flows.inputs.reviews import publish_reviewed_boxes
from camoflow.flows.recipes.recipe import DiscoveryRecipe, Settings, Trial
from camoflow.flows.steps.evaluate import evaluate
from camoflow.flows.steps.generate_pseudo import generate_pseudo, pseudo_settings, request_label
from camoflow.flows.steps.train import check_model, train
from camoflow.flows.study.progress import Candidate, Study, StudyResult
from camoflow.flows.study.report import keep_report, worst_case_pictures
from camoflow.infra.workspace import Workspace, uses_store


@flow(name="discovery", flow_run_name="{recipe.name}", validate_parameters=False, persist_result=False)
@uses_store
def discovery_flow(workspace: Workspace, recipe: DiscoveryRecipe) -> StudyResult:
    step("check the recipe", check_recipe, recipe)
    study = Study.begin(workspace, recipe)
    inputs, tests = _prepare(recipe, study)
    with on_cluster(recipe):
        comparisons = {
            title: [cell for row, trial in trials.items() for cell in _cells(recipe, study, inputs, tests, row, trial)]
            for title, trials in recipe.chosen_comparisons.items()
        }
    tables = [detection_table(title, cells) for title, cells in comparisons.items() if tests]

    def render() -> dict[str, bytes]:
        pictures = worst_case_pictures(workspace, next(iter(comparisons.values())), list(tests))
        return render_report(f"{recipe.name}: what was found?", [], tables, pictures)

    report = step("report", keep_report, workspace, recipe.name, "boxes", comparisons, render)
    cells = [cell for found in comparisons.values() for cell in found]
    return study.finish(tables, [], cells, report, next(iter(tests.values()), inputs["scenes"]), recipe.label)


def train_candidate(recipe: DiscoveryRecipe, study: Study, seed: int) -> Candidate:
    """A night: fresh pseudo data, and the recipe's one model trained on all that there is."""
    inputs, tests = _prepare(recipe, study)
    model = _train(recipe, Trial(data=("pseudo", "labelled")), study, inputs, seed, nightly=True)
    evaluation = (
        step("evaluate", evaluate, study.workspace, model, tests, None, recipe.label, recipe.device) if tests else None
    )
    return Candidate(model, evaluation, inputs["scenes"])


def check_recipe(recipe: DiscoveryRecipe, nightly: bool = False) -> None:
    """A mistake in the last step should not wait for the first ones to finish."""
    one_model = not recipe.comparisons
    require(one_model or not nightly, "comparisons", list(recipe.comparisons), "none, as a night trains one model")
    choose_device(recipe.device)
    for architecture in recipe.models:
        model_class(architecture)  # the settings under a mistyped name would never be read
    for trial in (trial for trials in recipe.chosen_comparisons.values() for trial in trials.values()):
        pseudo_settings(trial.preset or recipe.preset, recipe.pseudo | trial.pseudo)
        check_model(trial.architecture(recipe), _model_settings(recipe, trial), "boxes")


def _prepare(recipe: DiscoveryRecipe, study: Study) -> tuple[dict[str, str], dict[str, str]]:
    """References to the request's datasets, and to the test sets."""
    sources = {"examples": recipe.examples, "look-alikes": recipe.look_alikes, "labelled": recipe.labelled}
    inputs = {label: study.ingest(label, source) for label, source in sources.items() if source}
    inputs["scenes"] = study.ingest("scenes", recipe.scenes, "images", recipe.every)
    name = f"{recipe.name}-reviewed"
    if reviewed := step(
        "gather reviewed boxes", publish_reviewed_boxes, study.workspace, name, _label(recipe, study, inputs)
    ):
        inputs["reviewed"] = study.keep(reviewed)
    return inputs, {label: study.ingest(label, source) for label, source in recipe.test.items()}


def _train(
    recipe: DiscoveryRecipe, trial: Trial, study: Study, inputs: dict[str, str], seed: int, nightly: bool = False
) -> str:
    """Nights keep their names and their examples, while their seed changes."""
    label, varied_seed = _label(recipe, study, inputs), [seed] if recipe.seeds[1:] and not nightly else None
    parts = [*trial.data, "reviewed"] if "labelled" in trial.data else trial.data
    data = [inputs[part] for part in parts if part in inputs]
    if "pseudo" in trial.data:
        name = f"{recipe.name}-pseudo{_suffix(trial.preset, trial.pseudo, varied_seed)}"
        request = (inputs["examples"], inputs["scenes"], name, label, recipe.shots, inputs.get("look-alikes"))
        options: Settings = {"preset": trial.preset or recipe.preset, "seed": seed, "device": recipe.device}
        options |= {"draw_seed": recipe.seeds[0] if nightly else seed} | recipe.pseudo | trial.pseudo
        data.insert(0, study.keep(step(f"generate {name}", generate_pseudo, study.workspace, *request, **options)))
    name = recipe.name + _suffix(recipe.comparisons and repr(trial), varied_seed)
    arguments = (trial.architecture(recipe), data, name, None, seed, recipe.device, recipe.training_processes)
    settings: Settings = _model_settings(recipe, trial) | {"label": label}
    return study.keep_model(
        step(f"train {name}", train, study.workspace, *arguments, leave_champion=nightly, **settings)
    )


def _cells(
    recipe: DiscoveryRecipe, study: Study, inputs: dict[str, str], tests: dict[str, str], row: str, trial: Trial
) -> Iterator[Cell]:
    architecture = trial.architecture(recipe)
    trained = model_class(architecture).needs_training
    for seed in recipe.seeds if trained else recipe.seeds[:1]:
        model = _train(recipe, trial, study, inputs, seed) if trained else None
        if tests:
            settings = {} if trained else _model_settings(recipe, trial)
            arguments = (model or architecture, tests, None, recipe.label, recipe.device)
            scores = step(f"evaluate {row}", evaluate, study.workspace, *arguments, **settings)
            yield Cell(row, "", seed, scores.datasets, model, scores.run_id)
        else:
            yield Cell(row, "", seed, {}, model)


def _label(recipe: DiscoveryRecipe, study: Study, inputs: dict[str, str]) -> str:
    return request_label(study.workspace, inputs["examples"], inputs.get("labelled"), recipe.label, recipe.name)


def _model_settings(recipe: DiscoveryRecipe, trial: Trial) -> Settings:
    return (recipe.models.get(trial.architecture(recipe)) or {}) | trial.settings


def _suffix(*differences: object) -> str:
    """What a study varies gets names of its own; a plain run keeps the recipe's."""
    return f"-{digest(differences)[:6]}" if any(differences) else ""
