"""Job 2's recipe as a Prefect flow: ingest → make each detector → evaluate → report → distil → count → browse."""

from dataclasses import dataclass, replace
from functools import partial

from prefect import flow

from camoflow.components.architectures import model_class
from camoflow.components.datasets.label_names import as_labels
from camoflow.components.devices import choose_device, require_a_gpu_each
from camoflow.components.errors import require
from camoflow.components.reports.answers import dataset_answer
from camoflow.components.reports.results import Cell, detection_table
from camoflow.components.reports.study_answers import discovery_answer
from camoflow.components.support.hashing import digest
from camoflow.flows.discovery import Request, labels_of, make_detector, zoom_of_request
from camoflow.flows.execution.dask_cluster import open_cluster
from camoflow.flows.execution.flow_log import logged, name_of_study
from camoflow.flows.execution.prefect_tasks import step
from camoflow.flows.inputs.predictor import open_model
from camoflow.flows.recipes.component_settings import blank_model, label_settings, pseudo_settings
from camoflow.flows.recipes.recipe import DiscoveryRecipe, Trial
from camoflow.flows.steps.distil import check_student, distil
from camoflow.flows.study.report import discovery_report
from camoflow.flows.study.study import Candidate, Ending, Study, StudyResult, check_registered
from camoflow.flows.study.surveying import check_counting, survey
from camoflow.infra.store.datasets import check_name
from camoflow.infra.workspace import Workspace, uses_store


@dataclass(frozen=True, kw_only=True)
class _StudyData:
    """References to stored datasets."""

    examples: str
    look_alikes: str | None
    labelled: str | None
    scenes: str
    tests: dict[str, str]  # by label


@flow(name="discovery", flow_run_name=name_of_study, validate_parameters=False, persist_result=False)
@uses_store
@logged
def discovery_flow(workspace: Workspace, recipe: DiscoveryRecipe) -> StudyResult:
    step("check the recipe", check_recipe, workspace, recipe)
    study = Study.begin(workspace, recipe)
    data = _ingest(study, recipe)
    step("check the kinds", _check_kinds, workspace, recipe, data)

    comparisons: dict[str, list[Cell]] = {}
    with open_cluster(recipe.workers, recipe.dask_address):
        for title, rows in recipe.chosen_comparisons.items():
            comparisons[title] = []
            for row, trial in rows.items():
                comparisons[title] += _run_trial(study, recipe, data, row, trial)
        next(iter(comparisons.values())).extend(study.score_registered(data.tests, label=recipe.only_label))

    tables = [detection_table(title, cells) for title, cells in comparisons.items()] if data.tests else []
    answer = discovery_answer(comparisons, recipe.only_label)
    report = step("report", discovery_report, workspace, recipe.name, comparisons, tables, answer)
    cells = [cell for of_title in comparisons.values() for cell in of_title]
    ending = _put_to_work(study, recipe, data, cells[0].model or recipe.name)
    result = study.finish(
        answer=answer,
        tables=tables,
        verdicts=ending.verdicts,
        cells=cells,
        report=report,
        data_to_browse=next(iter(data.tests.values()), data.scenes),
        label=recipe.only_label,
    )
    return replace(result, small_model=ending.small_model, survey=ending.survey)


def _put_to_work(study: Study, recipe: DiscoveryRecipe, data: _StudyData, model: str) -> Ending:
    """Distil and count, if the recipe asks for that, with the version that the name of `model` now means."""
    if recipe.distil is False and recipe.count is None:
        return Ending()
    workspace = study.workspace
    detector = open_model(workspace, model.partition("@")[0]).reference
    ending = Ending()
    if recipe.distil is not False:
        name = f"{recipe.name}-small"
        options = {"seed": recipe.seeds[0], "device": recipe.device, **recipe.distil_settings}
        distilled = step(f"distil {name}", distil, workspace, detector, data.scenes, name, **options)
        study.keep_model(distilled)
        detector = ending.small_model = open_model(workspace, name).reference
        ending.verdicts.append(f"The small detector is {detector}.")
        if data.tests:
            evaluation = study.evaluate(detector, data.tests, label=recipe.only_label)
            for test, scores in evaluation.datasets.items():
                ending.verdicts.append(f"On {test}: {dataset_answer(scores, evaluation.label)}")
    if recipe.count:
        ending.survey = survey(workspace, detector, recipe.count, recipe.device)
        ending.verdicts += ending.survey.verdicts
    return ending


def train_candidate(study: Study, recipe: DiscoveryRecipe, seed: int) -> Candidate:
    """A night: fresh pseudo data, and the recipe's one model trained on all that there is."""
    data = _ingest(study, recipe)
    request = _request(recipe, data, recipe.plain_trial, seed)
    # From night to night the examples stay, while all else varies with the seed.
    model = _make_detector(study, replace(request, draw_seed=recipe.seeds[0], leave_champion=True))
    evaluate_on_tests = partial(study.evaluate, tests=data.tests, label=recipe.only_label) if data.tests else None
    return Candidate(
        model=model,
        evaluate=evaluate_on_tests,
        data_to_browse=data.scenes,
        label=recipe.only_label,
        put_to_work=partial(_put_to_work, study, recipe, data, model),
    )


def check_recipe(workspace: Workspace, recipe: DiscoveryRecipe, nightly: bool = False) -> None:
    """A mistake in the last step should not wait for the first ones to finish."""
    if nightly:
        require(not recipe.comparisons, "comparisons", list(recipe.comparisons), "none, as a night trains one model")
    require_a_gpu_each(recipe.training_processes, choose_device(recipe.device))
    check_registered(workspace, recipe, task="boxes")
    if recipe.distil is not False:
        check_name(f"{recipe.name}-small")
        check_student({name: value for name, value in recipe.distil_settings.items() if name != "max_scenes"})
    if recipe.count:
        check_counting(recipe.count)
    for architecture in recipe.models:
        model_class(architecture)  # the settings under a mistyped name would never be read
    for rows in recipe.chosen_comparisons.values():
        for trial in rows.values():
            pseudo_settings(trial.preset or recipe.preset, recipe.pseudo | trial.pseudo)
            blank_model(trial.architecture(recipe), trial.model_settings(recipe), task="boxes")
            if recipe.label:
                label_settings(trial.architecture(recipe), as_labels(recipe.label))


def _ingest(study: Study, recipe: DiscoveryRecipe) -> _StudyData:
    return _StudyData(
        examples=study.ingest("examples", recipe.examples),
        look_alikes=study.ingest("look-alikes", recipe.look_alikes) if recipe.look_alikes else None,
        labelled=study.ingest("labelled", recipe.labelled) if recipe.labelled else None,
        scenes=study.ingest("scenes", recipe.scenes, format="images", every=recipe.every),
        tests={label: study.ingest(label, source) for label, source in recipe.test.items()},
    )


def _check_kinds(workspace: Workspace, recipe: DiscoveryRecipe, data: _StudyData) -> None:
    """Kinds that are subfolders show only once the examples are read. Every row must be able to find them."""
    for rows in recipe.chosen_comparisons.values():
        for trial in rows.values():
            labels_of(workspace, _request(recipe, data, trial, recipe.seeds[0]))


def _run_trial(study: Study, recipe: DiscoveryRecipe, data: _StudyData, row: str, trial: Trial) -> list[Cell]:
    """One row of a comparison: a cell for each seed, or just one for a method that needs no training."""

    def scored(request: Request, model: str | None) -> Cell:
        if not data.tests:
            return Cell(row, "", request.seed, {}, model)
        settings = {} if model else request.model_settings
        evaluation = study.evaluate(model or request.architecture, data.tests, label=recipe.only_label, **settings)
        return Cell(row, "", request.seed, evaluation.datasets, model, evaluation.run_id)

    if not model_class(trial.architecture(recipe)).needs_training:
        return [scored(_with_tiles(study.workspace, _request(recipe, data, trial, recipe.seeds[0])), model=None)]
    cells = []
    for seed in recipe.seeds:
        varied_seed = [seed] if len(recipe.seeds) > 1 else None
        request = replace(
            _with_tiles(study.workspace, _request(recipe, data, trial, seed)),
            pseudo_suffix=_suffix(trial.preset, trial.pseudo, varied_seed),
            model_suffix=_suffix(recipe.comparisons and repr(trial), varied_seed),
        )
        cells.append(scored(request, _make_detector(study, request)))
    return cells


def _with_tiles(workspace: Workspace, request: Request) -> Request:
    """All rows look at the same tiles. A model that trains on the pseudo data takes their scale from that."""
    from camoflow.components.discovery.tiled_detector import TiledDetector

    model_type = model_class(request.architecture)
    sees_the_request = model_type.needs_training and "pseudo" in request.trains_on
    if sees_the_request or not issubclass(model_type, TiledDetector) or "zoom" in request.model_settings:
        return request
    zoom = step("find the request's scale", zoom_of_request, workspace, request)
    return replace(request, model_settings=request.model_settings | {"zoom": zoom})


def _request(recipe: DiscoveryRecipe, data: _StudyData, trial: Trial, seed: int) -> Request:
    return Request(
        name=recipe.name,
        examples=data.examples,
        scenes=data.scenes,
        look_alikes=data.look_alikes,
        labelled=data.labelled,
        label=recipe.label,
        shots=recipe.shots,
        preset=trial.preset or recipe.preset,
        pseudo_settings=recipe.pseudo | trial.pseudo,
        architecture=trial.architecture(recipe),
        model_settings=trial.model_settings(recipe),
        trains_on=trial.data,
        seed=seed,
        device=recipe.device,
        training_processes=recipe.training_processes,
    )


def _make_detector(study: Study, request: Request) -> str:
    detector = make_detector(study.workspace, request, step)
    for published in (detector.reviewed, detector.pseudo):
        if published:
            study.keep(published)
    return study.keep_model(detector.trained)


def _suffix(*differences: object) -> str:
    """What a study varies gets names of its own; a plain run keeps the recipe's."""
    return f"-{digest(differences)[:6]}" if any(differences) else ""
