"""Job 1 as a Prefect flow: ingest → generate → train → evaluate → compare → browse."""

import logging
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from prefect import flow
from prefect.artifacts import create_markdown_artifact

from camoflow.components.architectures import model_class
from camoflow.components.devices import choose_device
from camoflow.components.study.results import Cell, headline_table
from camoflow.components.study.tables import Table, as_markdown
from camoflow.flows.orchestration import step
from camoflow.flows.recipes import CamdiffRecipe
from camoflow.flows.settings import build_settings
from camoflow.flows.steps.browse import browse
from camoflow.flows.steps.evaluate import evaluate
from camoflow.flows.steps.generate import generate_camdiff, generator_settings
from camoflow.flows.steps.ingest import ingest
from camoflow.flows.steps.publishing import Published
from camoflow.flows.steps.train import train
from camoflow.infra.mongodb import NoDatabase
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyResult:
    table: Table
    datasets: list[Published] = field(repr=False)
    models: list[str]
    browse_command: str


@flow(name="camdiff", flow_run_name="{recipe.name}", validate_parameters=False, persist_result=False)
def camdiff_flow(recipe: CamdiffRecipe) -> StudyResult:
    step("check the recipe", _check, recipe)
    made: list[Published] = []

    def ingested(label: str, source: str) -> str:
        if not Path(source).is_absolute():
            return Workspace.current().store.find(source).reference
        made.append(step(f"ingest {label}", ingest, source, f"{recipe.name}-{label}"))
        return made[-1].reference

    def generated(label: str, source: str, purpose: str) -> str:
        chosen = generation | ({"variants": 1} if purpose == "test" else {})
        name = f"{recipe.name}-{label}-generated"
        chosen |= {"purpose": purpose, "seed": recipe.seeds[0], "device": recipe.device}
        made.append(step(f"generate {label}", generate_camdiff, source, name, **chosen))
        return made[-1].reference

    labels = ["train", *(f"train-{number}" for number in range(2, len(recipe.training_sources) + 1))]
    originals = {label: ingested(label, source) for label, source in zip(labels, recipe.training_sources, strict=True)}
    tests = {label: ingested(label, source) for label, source in recipe.test.items()}
    salient_train = recipe.salient_train and ingested("salient-train", recipe.salient_train)
    salient_test = {"salient": ingested("salient-test", recipe.salient_test)} if recipe.salient_test else {}
    generation = dict(recipe.generate)
    if generation.get("objects"):
        generation["objects"] = ingested("salient-objects", generation["objects"])

    variants = [generated(label, source, "train") for label, source in originals.items()]
    tests |= {f"{label}-generated": generated(label, source, "test") for label, source in tests.items()}

    cells = []
    for architecture, training_set, seed in product(recipe.models, recipe.chosen_training_sets, recipe.seeds):
        name = f"{recipe.name}-{architecture}-{training_set.replace('+', '-')}"
        name += f"-seed{seed}" if len(recipe.seeds) > 1 else ""
        data = [*originals.values(), *(variants if training_set != "original" else ())]
        salient = salient_train if training_set == "generated+salient" else None
        settings = recipe.models[architecture] or {}
        model = step(f"train {name}", train, architecture, data, name, salient, seed, recipe.device, **settings)
        scores = step(f"evaluate {name}", evaluate, model.reference, tests, salient_test, recipe.device)
        cells.append(Cell(architecture, training_set, seed, model.reference, scores.datasets))

    table = headline_table(cells, list(recipe.test))
    create_markdown_artifact(as_markdown(table), description=f"Results of {recipe.name}")
    shown = f"{recipe.name}-{next(iter(recipe.test))}-generated"
    models = [cell.model.partition("@")[0] for cell in cells if cell.seed == recipe.seeds[0]]
    if recipe.browse:
        step("load into FiftyOne", _load_for_browsing, shown, models, recipe.device)
    return StudyResult(
        table, made, [cell.model for cell in cells], f"camoflow browse {shown} --model {' '.join(models)}"
    )


def _check(recipe: CamdiffRecipe) -> None:
    """Mistakes in the last step should not wait for the first ones to finish."""
    choose_device(recipe.device)
    settings = {name: value for name, value in recipe.generate.items() if name not in ("generator", "objects")}
    generator_settings(recipe.generate.get("generator", "diffusion"), bool(recipe.generate.get("objects")), settings)
    for architecture, values in recipe.models.items():
        kind = model_class(architecture)
        kind(build_settings(kind.Settings, values or {}, architecture)).backbone_folder()


def _load_for_browsing(data: str, models: list[str], device: str) -> None:
    try:
        browse(data, models, serve=False, device=device)
    except NoDatabase as error:
        log.warning("Skipped: %s", error)
