"""Job 2, the one chain from a request to a detector: reviews → pseudo data → training.

`discover` runs it directly. A recipe runs it as Prefect tasks; see `discovery_study`.
"""

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from camoflow.components.architectures import model_class
from camoflow.components.datasets.label_names import Labels, as_labels
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.imaging.video import check_every
from camoflow.components.pseudo.cut_out_report import cut_out_findings
from camoflow.components.pseudo.kinds import choose_labels, require_labelled_alike
from camoflow.components.pseudo.request import Materials, choose_label
from camoflow.components.pseudo.scale import zoom_for
from camoflow.components.pseudo.settings import PseudoSettings, preset_named
from camoflow.components.support.files import write_whole
from camoflow.components.support.output_folder import refuse_clashes
from camoflow.components.support.progress import begin_stage, in_stages
from camoflow.components.survey.outputs import OUTPUTS, write_predictions
from camoflow.components.survey.photos import Survey, survey_at, survey_of
from camoflow.flows.execution.discovery_stages import DiscoveryStage
from camoflow.flows.execution.steps import StepRunner, run_directly
from camoflow.flows.inputs.data import open_data, source_path
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.materials import (
    EXAMPLES_SHEET,
    choose_materials,
    cut_out_materials,
    examples_sheet_file,
    open_inputs,
    publish_drawn_examples,
    search_materials,
)
from camoflow.flows.inputs.predictor import open_model
from camoflow.flows.inputs.publishing import Published
from camoflow.flows.inputs.reviews import collect_reviews, publish_reviewed_boxes
from camoflow.flows.judging.retraining import Comparison
from camoflow.flows.recipes.component_settings import blank_model, label_settings, pseudo_settings
from camoflow.flows.recipes.recipe import Settings, TrainingSource
from camoflow.flows.steps.generate_pseudo import generate_pseudo
from camoflow.flows.steps.train import train
from camoflow.flows.training.registration import Trained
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
    label: Labels = None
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
    frames: int = 0  # as in `Predicted`
    sightings: int = 0


@dataclass(frozen=True, kw_only=True)
class ExamplesSheet:
    """What `discover` has made if it stops after cutting out the examples."""

    sheet: Path
    cut_outs: dict[str, int]  # how many each kind has
    findings: tuple[Finding, ...] = field(repr=False)


def make_detector(workspace: Workspace, request: Request, step: StepRunner = run_directly) -> Detector:
    """Train and register the detector that `request` asks for. Each step goes through `step`."""
    labels = labels_of(workspace, request)
    pseudo = reviewed = None
    if "labelled" in request.trains_on:
        reviewed_name = f"{request.name}-reviewed"
        reviewed = step("gather reviewed boxes", publish_reviewed_boxes, workspace, reviewed_name, *labels)
    if "pseudo" in request.trains_on:
        pseudo_name = f"{request.name}-pseudo{request.pseudo_suffix}"
        pseudo = step(
            f"generate {pseudo_name}",
            generate_pseudo,
            workspace,
            examples=request.examples,
            scenes=request.scenes,
            name=pseudo_name,
            label=labels,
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
    model_settings: Settings = request.model_settings | {"label": labels}
    begin_stage(DiscoveryStage.TRAINING)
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
        **model_settings,
    )
    return Detector(trained, pseudo, reviewed)


def labels_of(workspace: Workspace, request: Request) -> tuple[str, ...]:
    """What the request's detector is to find, once it is certain that its architecture and its data allow that.

    These are the labels that were given, else those that the request's boxes or subfolders have, else its name.
    """
    examples = open_data(workspace, request.examples).dataset
    labels = choose_labels(examples, request.label, preferred=request.name)
    label_settings(request.architecture, labels)
    if request.labelled is None:
        return labels

    labelled = open_data(workspace, request.labelled).dataset
    if labelled.kind != "boxes":
        raise CamoflowError(
            f"'{request.labelled}' holds no boxes. Expected images with COCO, YOLO, DOTA or VOC labels."
        )
    examples_are_unnamed = len(labels) == 1 and not (request.label or examples.labels)
    if examples_are_unnamed:
        return (choose_label(labelled, None, preferred=request.name),)
    require_labelled_alike(labelled, labels, str(request.labelled))
    return labels


@uses_store
def discover(
    workspace: Workspace,
    /,
    examples: Source | None = None,
    scenes: Source | None = None,
    name: str | None = None,
    out: Source | None = None,
    label: Labels = None,
    shots: int | None = None,
    look_alikes: Source | None = None,
    corrected: Source | None = None,
    preset: str = "default",
    seed: int = 0,
    device: str = "auto",
    every: float | None = None,
    *,
    sheet_only: bool = False,
    **settings: Any,
) -> Discovered | ExamplesSheet:
    """Turn a few examples and unlabelled photos into a detector, and run it on those photos.

    Args:
        examples: Transparent PNGs, crops or photos of the object; or images with boxes to draw examples from.
            Without it, the examples are the boxes that people drew on the scenes in `browse`.
        scenes: Photos or videos of the site. Labels that lie beside them are never read.
        name: What to call the detector.
        out: The folder for what it finds in the scenes.
        label: What to call the object, or which class of the examples' boxes is meant. A list names several kinds.
            Without it, each subfolder of the examples is a kind.
        shots: How many examples to draw of each kind.
        look_alikes: Examples of what should not be found.
        corrected: Real images whose boxes are right and complete. It trains on those too, and on reviewed boxes.
        preset: "default", or "paper" for the paper's recipe and network.
        seed: Seeds every random choice.
        device: "auto", "cpu", "cuda" or "cuda:1".
        every: The seconds between a video's frames, by default 1.
        sheet_only: Stop once the picture of the cut-out examples is in `out`. A later full run reuses that work.
        settings: Each goes to the pseudo data, the detector or both, whichever has it.

    Returns:
        The detector's reference and threshold, and how many objects it found. With `sheet_only`, that picture.
    """
    if scenes is None or name is None or out is None:
        raise CamoflowError("`discover` needs `scenes`, `name` and `out`. Only `examples` may be left out.")
    for made in (name, f"{name}-pseudo", f"{name}-reviewed", f"{name}-drawn"):
        check_name(made)
    architecture = preset_named(preset).architecture
    of_pseudo_data, of_model = _route_settings(settings, architecture)
    blank_model(architecture, of_model)
    folder = Path(out).expanduser()
    refuse_clashes(folder, OUTPUTS)
    _remove_sheet_of_stopped_run(workspace, name, folder)
    survey = _survey(workspace, scenes, check_every(every))
    refuse_clashes(folder, [EXAMPLES_SHEET], survey.names)

    stages = [DiscoveryStage.READING, DiscoveryStage.CUTTING] if sheet_only else list(DiscoveryStage)
    with in_stages(stages):
        begin_stage(DiscoveryStage.READING)
        collect_reviews(workspace, start_database=False)
        if examples is None:
            examples, label = _examples_drawn_on(workspace, scenes, every=every, name=name, label=label)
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
            pseudo_settings=of_pseudo_data,
            architecture=architecture,
            model_settings=of_model,
            seed=seed,
            device=device,
        )
        if sheet_only:
            return _write_sheet(workspace, request, folder)
        detector = make_detector(workspace, request)
        begin_stage(DiscoveryStage.PREDICTING)
        return _run_on_survey(workspace, detector, survey, folder, device)


def _examples_drawn_on(
    workspace: Workspace, scenes: Source, *, every: float | None, name: str, label: Labels
) -> tuple[str, Labels]:
    """A dataset of the boxes that were drawn on the scenes, and the labels to find: those given, or else all."""
    given = as_labels(label)
    fallback_label = given[0] if given else name
    drawn = publish_drawn_examples(
        workspace, f"{name}-drawn", scenes=scenes, every=every, fallback_label=fallback_label
    )
    return drawn.reference, given or open_data(workspace, drawn.reference).dataset.labels


def zoom_of_request(workspace: Workspace, request: Request) -> float:
    """The scale that its pseudo data has, for a method that is not trained on that."""
    settings = pseudo_settings(request.preset, request.pseudo_settings)
    materials = search_materials(workspace, _cut_out(workspace, request), settings, request.device)
    return zoom_for(materials.examples, materials.scenes)


def _cut_out(workspace: Workspace, request: Request) -> Materials:
    """Go as far as `make_detector` goes to cut out the examples, so that it finds that work done."""
    settings = pseudo_settings(request.preset, request.pseudo_settings)
    labels = labels_of(workspace, request)
    inputs = open_inputs(
        workspace,
        examples=request.examples,
        scenes=request.scenes,
        look_alikes=request.look_alikes,
        every=request.every,
    )
    seed = request.seed if request.draw_seed is None else request.draw_seed
    materials = choose_materials(
        workspace, inputs, label=labels, shots=request.shots, max_scenes=settings.max_scenes, seed=seed
    )
    begin_stage(DiscoveryStage.CUTTING)
    return cut_out_materials(workspace, materials, settings, request.device, dataset=f"{request.name}-pseudo")


def _write_sheet(workspace: Workspace, request: Request, out: Path) -> ExamplesSheet:
    materials = _cut_out(workspace, request)
    write_whole(out / EXAMPLES_SHEET, examples_sheet_file(workspace, f"{request.name}-pseudo").read_bytes())
    return ExamplesSheet(
        sheet=out / EXAMPLES_SHEET,
        cut_outs=dict(Counter(materials.label_of(example) for example in materials.examples if example.mask)),
        findings=cut_out_findings(materials),
    )


def _remove_sheet_of_stopped_run(workspace: Workspace, name: str, out: Path) -> None:
    """What `sheet_only` left must not bar the next run from its folder. Any other file of that name does."""
    in_out, in_workspace = out / EXAMPLES_SHEET, examples_sheet_file(workspace, f"{name}-pseudo")
    are_two_files = in_out.is_file() and in_workspace.is_file() and not in_out.samefile(in_workspace)
    if are_two_files and in_out.read_bytes() == in_workspace.read_bytes():
        in_out.unlink()


def _run_on_survey(workspace: Workspace, detector: Detector, survey: Survey, folder: Path, device: str) -> Discovered:
    assert detector.pseudo is not None

    model = open_model(workspace, detector.trained.reference, device).model
    model.feature_cache = workspace.cache("features")
    sheet = examples_sheet_file(workspace, detector.pseudo.name).read_bytes()
    found = write_predictions(model, survey, folder, {EXAMPLES_SHEET: sheet})
    found = replace(found, findings=(*detector.pseudo.findings, *found.findings))
    return Discovered(
        model=detector.trained.reference,
        pseudo_data=detector.pseudo.reference,
        threshold=detector.trained.metrics["threshold"],
        comparison=detector.trained.comparison,
        **vars(found),
    )


def _route_settings(settings: Settings, architecture: str) -> tuple[Settings, Settings]:
    """Those for the pseudo data, and those for the detector."""
    of_pseudo_data = {known.name for known in fields(PseudoSettings)}
    of_model = {known.name for known in fields(model_class(architecture).Settings)} - {"kinds"}  # `label` says those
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
