"""Job 1 as a Prefect flow: ingest → generate → train → evaluate → report → browse."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from prefect import flow

from camoflow.components.architectures import model_class
from camoflow.components.devices import choose_device, require_a_gpu_each
from camoflow.components.errors import require
from camoflow.components.nn.weights import locate_weights
from camoflow.components.reports.results import (
    ITS_OWN_DATA,
    SALIENT,
    USE_GENERATED_DATA,
    USE_SALIENT_PHOTOS,
    WITH_SALIENT,
    Cell,
    generated,
    headline_table,
)
from camoflow.components.reports.shortcut import verdicts
from camoflow.components.reports.study_answers import camdiff_answer
from camoflow.flows.execution.dask_cluster import open_cluster
from camoflow.flows.execution.flow_log import logged, name_of_study
from camoflow.flows.execution.prefect_tasks import step
from camoflow.flows.recipes.component_settings import blank_model, generator_settings
from camoflow.flows.recipes.recipe import CamdiffRecipe, Settings
from camoflow.flows.steps.generate_camdiff import generate_camdiff
from camoflow.flows.steps.train import train
from camoflow.flows.study.outside_scores import InceptionScore, inception_score_of, score_saved_maps
from camoflow.flows.study.report import camdiff_report
from camoflow.flows.study.study import Candidate, Study, StudyResult, check_registered
from camoflow.flows.training.fine_tuning import open_start
from camoflow.infra.workspace import Workspace, uses_store


@dataclass(frozen=True, kw_only=True)
class _StudyData:
    """References to stored datasets, by label where there are several."""

    originals: dict[str, str]
    variants: list[str]
    salient_train: str | None
    clean_tests: dict[str, str]
    tests: dict[str, str]  # clean and generated
    salient_test: dict[str, str]
    generation: Settings  # the arguments of `generate_camdiff` that all of the study's sets share


@flow(name="camdiff", flow_run_name=name_of_study, validate_parameters=False, persist_result=False)
@uses_store
@logged
def camdiff_flow(workspace: Workspace, recipe: CamdiffRecipe) -> StudyResult:
    step("check the recipe", check_recipe, workspace, recipe)
    study = Study.begin(workspace, recipe)

    cells = []
    with open_cluster(recipe.workers, recipe.dask_address):
        data = _ingest_and_generate(study, recipe, training_seed=recipe.seeds[0])
        trainings = product(recipe.chosen_models, recipe.chosen_training_sets, recipe.seeds)
        for architecture, training_set, seed in trainings:
            name = _model_name(recipe, architecture, training_set, seed)
            model = _train(
                study, recipe, data, architecture=architecture, training_set=training_set, seed=seed, name=name
            )
            scores = study.evaluate(model, data.tests, salient=data.salient_test)
            cells.append(Cell(_title(recipe, architecture), training_set, seed, scores.datasets, model, scores.run_id))
        cells += study.score_registered(data.tests, ITS_OWN_DATA, salient=data.salient_test)
    cells += _score_saved_maps(workspace, recipe, data)
    inception = _inception_scores(workspace, recipe, data)

    report = step("report", camdiff_report, workspace, recipe.name, cells, data.clean_tests, inception)
    labels = list(data.clean_tests)
    return study.finish(
        answer=camdiff_answer(cells, labels),
        tables=[headline_table(cells, labels)],
        verdicts=verdicts(cells, labels),
        cells=cells,
        report=report,
        data_to_browse=data.tests[generated(labels[0])],
    )


def train_candidate(study: Study, recipe: CamdiffRecipe, seed: int) -> Candidate:
    """A night: fresh variants, and the recipe's one model trained on all that there is."""
    data = _ingest_and_generate(study, recipe, training_seed=seed)
    for_judging = data.generation | {"purpose": "validation", "variants": 1}
    fixed_variants = [
        _generate(study, f"{label}-validation", original, for_judging) for label, original in data.originals.items()
    ]
    (architecture,) = recipe.chosen_models
    model = _train(
        study,
        recipe,
        data,
        architecture=architecture,
        training_set=WITH_SALIENT,
        seed=seed,
        name=recipe.name,
        leave_champion=True,
    )
    return Candidate(
        model=model,
        evaluate=partial(study.evaluate, tests=data.tests, salient=data.salient_test),
        data_to_browse=data.variants[0],
        fixed_variants=fixed_variants,
    )


def check_recipe(workspace: Workspace, recipe: CamdiffRecipe, nightly: bool = False) -> None:
    """A mistake in the last step should not wait for the first ones to finish."""
    if nightly:
        architectures = list(recipe.chosen_models)
        require(len(architectures) == 1, "models", architectures, "exactly one, as a night trains one model")
    require_a_gpu_each(recipe.training_processes, choose_device(recipe.device))
    generation = dict(recipe.generate)
    generator, objects = generation.pop("generator", "diffusion"), generation.pop("objects", None)
    generator_settings(generator, has_objects=bool(objects), **generation)
    for architecture, settings in recipe.chosen_models.items():
        own_settings = {name: value for name, value in settings.items() if name != "start_from"}
        if settings.get("start_from"):
            open_start(workspace, settings["start_from"], architecture).settings_with(own_settings)
        else:
            blank_model(architecture, own_settings, task="masks")
    check_registered(workspace, recipe, task="masks")
    if recipe.inception:
        locate_weights(recipe.inception, "inception")
    for folders in recipe.saved_maps.values():
        for folder in folders.values():
            require(Path(folder).is_dir(), "saved_maps", folder, "a folder")


def _ingest_and_generate(study: Study, recipe: CamdiffRecipe, training_seed: int) -> _StudyData:
    """Test sets always come from the recipe's first seed, so that scores compare from night to night."""
    originals = {label: study.ingest(label, source) for label, source in recipe.training_sources.items()}
    clean_tests = {label: study.ingest(label, source) for label, source in recipe.test.items()}
    salient_train = study.ingest("salient-train", recipe.salient_train) if recipe.salient_train else None
    salient_test = {SALIENT: study.ingest("salient-test", recipe.salient_test)} if recipe.salient_test else {}
    generation: Settings = recipe.generate | {"seed": recipe.seeds[0], "device": recipe.device}
    if generation.get("objects"):
        generation["objects"] = study.ingest("salient-objects", generation["objects"])

    for_training = generation | {"seed": training_seed}
    variants = [_generate(study, label, original, for_training) for label, original in originals.items()]
    for_testing = generation | {"purpose": "test", "variants": 1}
    generated_tests = {
        generated(label): _generate(study, label, test, for_testing) for label, test in clean_tests.items()
    }
    return _StudyData(
        originals=originals,
        variants=variants,
        salient_train=salient_train,
        clean_tests=clean_tests,
        tests=clean_tests | generated_tests,
        salient_test=salient_test,
        generation=generation,
    )


def _generate(study: Study, label: str, source: str, arguments: Settings) -> str:
    name = f"{study.recipe.name}-{generated(label)}"
    return study.keep(step(f"generate {label}", generate_camdiff, study.workspace, data=source, name=name, **arguments))


def _train(
    study: Study,
    recipe: CamdiffRecipe,
    data: _StudyData,
    *,
    architecture: str,
    training_set: str,
    seed: int,
    name: str,
    leave_champion: bool = False,
) -> str:
    variants = data.variants if training_set in USE_GENERATED_DATA else []
    trained = step(
        f"train {name}",
        train,
        study.workspace,
        architecture=architecture,
        data=[*data.originals.values(), *variants],
        name=name,
        salient=data.salient_train if training_set in USE_SALIENT_PHOTOS else None,
        seed=seed,
        device=recipe.device,
        processes=recipe.training_processes,
        leave_champion=leave_champion,
        **recipe.chosen_models[architecture],
    )
    return study.keep_model(trained)


def _score_saved_maps(workspace: Workspace, recipe: CamdiffRecipe, data: _StudyData) -> list[Cell]:
    tests = data.tests | data.salient_test
    cells = []
    for method, folders in recipe.saved_maps.items():
        scores = {}
        for label, folder in folders.items():
            title = f"score {method} on {label}"
            scores[label] = step(title, score_saved_maps, workspace, folder, tests[label], salient=label == SALIENT)
        cells.append(Cell(method, ITS_OWN_DATA, 0, scores))
    return cells


def _inception_scores(workspace: Workspace, recipe: CamdiffRecipe, data: _StudyData) -> dict[str, InceptionScore]:
    if not recipe.inception:
        return {}
    return {
        label: step(f"Inception Score of {label}", inception_score_of, workspace, test, recipe.inception, recipe.device)
        for label, test in (data.tests | data.salient_test).items()
    }


def _model_name(recipe: CamdiffRecipe, architecture: str, training_set: str, seed: int) -> str:
    name = f"{recipe.name}-{architecture}-{training_set.replace('+', '-')}"
    return f"{name}-seed{seed}" if len(recipe.seeds) > 1 else name


def _title(recipe: CamdiffRecipe, architecture: str) -> str:
    """What tables call a model. One that starts from another model, or has another backbone, is marked so."""
    settings = recipe.chosen_models[architecture]
    if settings.get("start_from"):
        return f"{architecture} from {Path(settings['start_from']).name}"
    own_backbone = model_class(architecture).Settings().backbone
    backbone = settings.get("backbone", own_backbone)
    return architecture if backbone == own_backbone else f"{architecture} on {Path(backbone).name}"
