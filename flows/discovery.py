"""Job 2, the one chain from a request to a detector: reviews → pseudo data → training.

`discover` runs it directly. A recipe runs it as Prefect tasks; see `discovery_study`.
"""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from camoflow.components.architectures import model_class
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.imaging.video import check_every
from camoflow.components.pseudo.request import choose_label
from camoflow.components.pseudo.settings import PseudoSettings, preset_named
from camoflow.components.support.output_folder import refuse_clashes
from camoflow.components.survey.outputs import OUTPUTS, write_predictions
from camoflow.components.survey.photos import Survey, survey_at, survey_of
from camoflow.flows.execution.steps import StepRunner, run_directly
from camoflow.flows.inputs.data import open_data, source_path
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.materials import EXAMPLES_SHEET, examples_sheet_file
from camoflow.flows.inputs.predictor import open_model
from camoflow.flows.inputs.publishing import Published
from camoflow.flows.inputs.reviews import collect_reviews, publish_reviewed_boxes
from camoflow.flows.judging.retraining import Comparison
from camoflow.flows.recipes.component_settings import blank_model
from camoflow.flows.recipes.recipe import Settings, TrainingSource
from camoflow.flows.steps.generate_pseudo import generate_pseudo
from camoflow.flows.steps.train import Trained, train
from camoflow.infra.store.datasets import check_name
from camoflow.infra.workspace import Workspace, uses_store


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to find, where, and how to learn it."""

    name: str  # the detector's; its datasets' names start with it
    examples: Source
    scenes: Source
    look_alikes: Source | None = None
    labelled: Source | None = None  # real images whose boxes are right and complete
    label: str | None = None
    shots: int | None = None
    every: float | None = None  # seconds between the frames of videos among the scenes

    preset: str = "default"
    pseudo_settings: Settings = field(default_factory=dict)
    architecture: str
    model_settings: Settings = field(default_factory=dict)
    trains_on: tuple[TrainingSource, ...] = ("pseudo", "labelled")  # reviewed boxes count as labelled
    seed: int = 0
    draw_seed: int | None = None  # seeds the choice of examples, if they must stay while `seed` varies

    device: str = "auto"
    training_processes: int = 1
    leave_champion: bool = False
    # A study makes several detectors and pseudo datasets under one name, and tells them apart by these.
    model_suffix: str = ""
    pseudo_suffix: str = ""


@dataclass(frozen=True)
class Detector:
    trained: Trained
    pseudo: Published | None
    reviewed: Published | None


@dataclass(frozen=True, kw_only=True)
class Discovered:
    model: str
    pseudo_data: str
    threshold: float
    out: Path
    images: int
    objects: int
    findings: tuple[Finding, ...] = field(repr=False)
    comparison: Comparison | None = None  # if the name was in use
    by_class: dict[str, int] = field(default_factory=dict)  # the objects of each kind, if the detector has several


def make_detector(workspace: Workspace, request: Request, step: StepRunner = run_directly) -> Detector:
    """Train and register the detector that `request` asks for. Each step goes through `step`."""
    label = _label_of(workspace, request)
    pseudo = reviewed = None
    if "labelled" in request.trains_on:
        reviewed = step("gather reviewed boxes", publish_reviewed_boxes, workspace, f"{request.name}-reviewed", label)
    if "pseudo" in request.trains_on:
        pseudo_name = f"{request.name}-pseudo{request.pseudo_suffix}"
        pseudo = step(
            f"generate {pseudo_name}",
            generate_pseudo,
            workspace,
            examples=request.examples,
            scenes=request.scenes,
            name=pseudo_name,
            label=label,
            shots=request.shots,
            look_alikes=request.look_alikes,
            preset=request.preset,
            seed=request.seed,
            device=request.device,
            draw_seed=request.draw_seed,
            every=request.every,
            **request.pseudo_settings,
        )
    given = {"labelled": request.labelled, "scenes": request.scenes}
    data = [
        pseudo and pseudo.reference,
        *(given.get(part) for part in request.trains_on),
        reviewed and reviewed.reference,
    ]
    model_name = request.name + request.model_suffix
    trained = step(
        f"train {model_name}",
        train,
        workspace,
        architecture=request.architecture,
        data=[source for source in data if source],
        name=model_name,
        seed=request.seed,
        device=request.device,
        processes=request.training_processes,
        leave_champion=request.leave_champion,
        **(request.model_settings | {"label": label}),
    )
    return Detector(trained, pseudo, reviewed)


@uses_store
def discover(
    workspace: Workspace,
    /,
    examples: Source,
    scenes: Source,
    name: str,
    out: Source,
    label: str | None = None,
    shots: int | None = None,
    look_alikes: Source | None = None,
    corrected: Source | None = None,
    preset: str = "default",
    seed: int = 0,
    device: str = "auto",
    every: float | None = None,
    **settings: Any,
) -> Discovered:
    """Turn a few examples and unlabelled photos into a detector, and run it on those photos.

    Args:
        examples: Transparent PNGs, crops or photos of the object; or images with boxes to draw examples from.
        scenes: Photos or videos of the site. Labels that lie beside them are never read.
        name: What to call the detector.
        out: The folder for what it finds in the scenes.
        label: What to call the object; or which class of the examples' boxes is meant.
        shots: How many examples to draw.
        look_alikes: Examples of what should not be found.
        corrected: Real images whose boxes are right and complete. It trains on those too, and on reviewed boxes.
        preset: "default", or "paper" for the paper's recipe and network.
        seed: Seeds every random choice.
        device: "auto", "cpu", "cuda" or "cuda:1".
        every: The seconds between a video's frames, by default 1.
        settings: Each goes to the pseudo data, the detector or both, whichever has it.

    Returns:
        The detector's reference and threshold, and how many objects it found.
    """
    for made in (name, f"{name}-pseudo", f"{name}-reviewed"):
        check_name(made)
    architecture = preset_named(preset).architecture
    pseudo_settings, model_settings = _route_settings(settings, architecture)
    blank_model(architecture, model_settings)
    survey, folder = _survey(workspace, scenes, check_every(every)), Path(out).expanduser()
    refuse_clashes(folder, (*OUTPUTS, EXAMPLES_SHEET), survey.names)

    collect_reviews(workspace, start_database=False)
    request = Request(
        name=name,
        examples=examples,
        scenes=scenes,
        look_alikes=look_alikes,
        labelled=corrected,
        label=label,
        shots=shots,
        every=every,
        preset=preset,
        pseudo_settings=pseudo_settings,
        architecture=architecture,
        model_settings=model_settings,
        seed=seed,
        device=device,
    )
    detector = make_detector(workspace, request)
    assert detector.pseudo is not None

    model = open_model(workspace, detector.trained.reference, device).model
    model.feature_cache = workspace.cache("features")
    sheet = examples_sheet_file(workspace, detector.pseudo.name).read_bytes()
    found = write_predictions(model, survey, folder, {EXAMPLES_SHEET: sheet})
    return Discovered(
        model=detector.trained.reference,
        pseudo_data=detector.pseudo.reference,
        threshold=detector.trained.metrics["threshold"],
        comparison=detector.trained.comparison,
        **vars(found),
    )


def _label_of(workspace: Workspace, request: Request) -> str:
    """The label that was given, else the one that the request's boxes have, else the detector's name."""
    label = request.label
    examples = open_data(workspace, request.examples).dataset
    if examples.labels:
        label = choose_label(examples, label, request.name)
    if request.labelled is None:
        return label or request.name
    labelled = open_data(workspace, request.labelled).dataset
    if labelled.kind != "boxes":
        raise CamoflowError(
            f"'{request.labelled}' holds no boxes. Expected images with COCO, YOLO, DOTA or VOC labels."
        )
    return choose_label(labelled, label, request.name)


def _route_settings(settings: Settings, architecture: str) -> tuple[Settings, Settings]:
    """Those for the pseudo data, and those for the detector."""
    of_pseudo_data = {known.name for known in fields(PseudoSettings)}
    of_model = {known.name for known in fields(model_class(architecture).Settings)}
    for setting in settings:
        if setting not in of_pseudo_data | of_model:
            raise unknown("setting of discover called", setting, of_pseudo_data | of_model)
    return (
        {name: value for name, value in settings.items() if name in of_pseudo_data},
        {name: value for name, value in settings.items() if name in of_model},
    )


def _survey(workspace: Workspace, scenes: Source, every: float) -> Survey:
    if path := source_path(workspace, scenes):
        return survey_at(path, every)
    return survey_of(open_data(workspace, scenes).dataset.samples, workspace.store.blobs)
