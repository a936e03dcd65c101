"""Job 1 as a Prefect flow: ingest → generate → train → evaluate → report → browse."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

from prefect import flow

from camoflow.components.architectures import model_class
from camoflow.components.devices import choose_device
from camoflow.components.errors import require
from camoflow.components.nn.weights import locate_weights
from camoflow.components.reports.results import BASELINE, SALIENT, Cell, generated, headline_table
from camoflow.components.reports.shortcut import verdicts
from camoflow.flows.execution.dask_cluster import on_cluster
from camoflow.flows.execution.prefect_flows import step
from camoflow.flows.recipes.recipe import CamdiffRecipe, Settings
from camoflow.flows.steps.evaluate import evaluate
from camoflow.flows.steps.generate_camdiff import generate_camdiff, generator_settings
from camoflow.flows.steps.train import check_model, train
from camoflow.flows.study.outside_scores import inception_score_of, score_saved_maps
from camoflow.flows.study.progress import Candidate, Study, StudyResult
from camoflow.flows.study.report import camdiff_report
from camoflow.infra.workspace import Workspace, uses_store


@dataclass(frozen=True)
class StudyData:
    """References to stored datasets, by label where there are several."""

    originals: dict[str, str]
    variants: list[str]
    salient_train: str | None
    clean_tests: dict[str, str]
    tests: dict[str, str]  # clean and generated
    salient_test: dict[str, str]
    generation: Settings


@flow(name="camdiff", flow_run_name="{recipe.name}", validate_parameters=False, persist_result=False)
@uses_store
def camdiff_flow(workspace: Workspace, recipe: CamdiffRecipe) -> StudyResult:
    step("check the recipe", check_recipe, recipe)
    study = Study.begin(workspace, recipe)
    with on_cluster(recipe):
        data = _prepare(recipe, study, recipe.seeds[0])
        trials = product(recipe.models, recipe.chosen_training_sets, recipe.seeds)
        cells = [_cell(recipe, study, data, *trial) for trial in trials]
    scored_sets = data.tests | data.salient_test
    for method, folders in recipe.saved_maps.items():
        scores = {
            label: step(
                f"score {method} on {label}", score_saved_maps, workspace, folder, scored_sets[label], label == SALIENT
            )
            for label, folder in folders.items()
        }
        cells.append(Cell(method, "its own data", 0, scores))
    inception = {
        label: step(
            f"Inception Score of {label}", inception_score_of, workspace, scored, recipe.inception, recipe.device
        )
        for label, scored in scored_sets.items()
        if recipe.inception
    }
    report = step("report", camdiff_report, workspace, recipe.name, cells, data.clean_tests, inception)
    labels = list(data.clean_tests)
    return study.finish(
        [headline_table(cells, labels)], verdicts(cells, labels), cells, report, data.tests[generated(labels[0])]
    )


def train_candidate(recipe: CamdiffRecipe, study: Study, seed: int) -> Candidate:
    """A night: fresh variants, and the recipe's one model trained on all that there is."""
    data = _prepare(recipe, study, seed)
    for_judging = data.generation | {"purpose": "validation", "variants": 1}
    fixed = [_generate(study, f"{label}-validation", source, for_judging) for label, source in data.originals.items()]
    model = _train(recipe, study, data, next(iter(recipe.models)), "generated+salient", seed, recipe.name, nightly=True)
    evaluation = step("evaluate", evaluate, study.workspace, model, data.tests, data.salient_test, device=recipe.device)
    return Candidate(model, evaluation, data.variants[0], fixed)


def check_recipe(recipe: CamdiffRecipe, nightly: bool = False) -> None:
    """A mistake in the last step should not wait for the first ones to finish."""
    one_model = len(recipe.models) == 1
    require(one_model or not nightly, "models", list(recipe.models), "exactly one, as a night trains one model")
    choose_device(recipe.device)
    settings = {name: value for name, value in recipe.generate.items() if name not in ("generator", "objects")}
    generator_settings(recipe.generate.get("generator", "diffusion"), bool(recipe.generate.get("objects")), **settings)
    for architecture, values in recipe.models.items():
        check_model(architecture, values or {}, "masks")
    if recipe.inception:
        locate_weights(recipe.inception, "inception")
    for folder in (folder for folders in recipe.saved_maps.values() for folder in folders.values()):
        require(Path(folder).is_dir(), "saved_maps", folder, "a folder")


def _prepare(recipe: CamdiffRecipe, study: Study, training_seed: int) -> StudyData:
    """Test sets always come from the recipe's first seed, so that scores compare from night to night."""
    originals = {label: study.ingest(label, source) for label, source in recipe.training_sources.items()}
    clean = {label: study.ingest(label, source) for label, source in recipe.test.items()}
    salient_train = recipe.salient_train and study.ingest("salient-train", recipe.salient_train)
    salient_test = {SALIENT: study.ingest("salient-test", recipe.salient_test)} if recipe.salient_test else {}
    generation: Settings = recipe.generate | {"seed": recipe.seeds[0], "device": recipe.device}
    if generation.get("objects"):
        generation["objects"] = study.ingest("salient-objects", generation["objects"])
    variants = [
        _generate(study, label, data, generation | {"seed": training_seed}) for label, data in originals.items()
    ]
    for_testing = generation | {"purpose": "test", "variants": 1}
    tests = clean | {generated(label): _generate(study, label, data, for_testing) for label, data in clean.items()}
    return StudyData(originals, variants, salient_train, clean, tests, salient_test, generation)


def _generate(study: Study, label: str, source: str, arguments: Settings) -> str:
    name = f"{study.recipe.name}-{generated(label)}"
    return study.keep(step(f"generate {label}", generate_camdiff, study.workspace, source, name, **arguments))


def _train(
    recipe: CamdiffRecipe,
    study: Study,
    data: StudyData,
    architecture: str,
    training_set: str,
    seed: int,
    name: str,
    nightly: bool = False,
) -> str:
    training = [*data.originals.values(), *(data.variants if training_set != BASELINE else ())]
    salient = data.salient_train if training_set == "generated+salient" else None
    arguments = (architecture, training, name, salient, seed, recipe.device, recipe.training_processes)
    settings = recipe.models[architecture] or {}
    return study.keep_model(
        step(f"train {name}", train, study.workspace, *arguments, leave_champion=nightly, **settings)
    )


def _cell(
    recipe: CamdiffRecipe, study: Study, data: StudyData, architecture: str, training_set: str, seed: int
) -> Cell:
    name = f"{recipe.name}-{architecture}-{training_set.replace('+', '-')}{f'-seed{seed}' if recipe.seeds[1:] else ''}"
    model = _train(recipe, study, data, architecture, training_set, seed, name)
    scores = step(
        f"evaluate {name}", evaluate, study.workspace, model, data.tests, data.salient_test, device=recipe.device
    )
    title = _title(architecture, recipe.models[architecture] or {})
    return Cell(title, training_set, seed, scores.datasets, model, scores.run_id)


def _title(architecture: str, settings: Settings) -> str:
    own = model_class(architecture).Settings().backbone
    return (
        architecture if settings.get("backbone", own) == own else f"{architecture} on {Path(settings['backbone']).name}"
    )
