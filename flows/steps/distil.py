"""`distil`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from filelock import FileLock

from camoflow.components.datasets.reviews import reviewed_boxes, usable_part
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.discovery.student.teaching import taught
from camoflow.components.errors import CamoflowError, require
from camoflow.components.pseudo.request import choose_scenes
from camoflow.flows.inputs.data import Data, open_data
from camoflow.flows.inputs.ingestion import Source
from camoflow.flows.inputs.predictor import Predictor, open_model
from camoflow.flows.inputs.publishing import rejected
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.flows.recipes.component_settings import blank_model
from camoflow.flows.training.plan import Teaching, plan_training
from camoflow.flows.training.registration import Trained, register_run
from camoflow.flows.training.run import finished_run, run_training
from camoflow.infra.store.datasets import check_name
from camoflow.infra.store.reviews import all_reviews
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace, uses_store

STUDENT = "student"


@dataclass(frozen=True, kw_only=True)
class Distilled(Trained):
    teacher: str
    scenes: int  # the photos that the teacher labelled
    objects: int  # in those
    agreement: float | None  # its AP50 on held-out photos, if their boxes were the teacher's


@uses_store
def distil(
    workspace: Workspace,
    /,
    model: Source,
    scenes: Source,
    name: str,
    every: float | None = None,
    max_scenes: int = 100,
    seed: int = 0,
    device: str = "auto",
    **settings: Any,
) -> Distilled:
    """Teach a small, quick detector what another finds, and register it. An interrupted call resumes when repeated.

    It learns from the teacher's own training data, the teacher's boxes on the scenes, and people's answers.

    Args:
        model: The teacher: a detector's name, name@alias or name@version, or its file.
        scenes: Photos or videos of the site. Labels that lie beside them are never read.
        name: What to call the small detector.
        every: The seconds between a video's frames, by default 1.
        max_scenes: How many of the scenes the teacher labels. Photos with answers come on top.
        seed: Seeds every random choice.
        device: "auto", "cpu", "cuda" or "cuda:1".
        settings: Those of the architecture `student`.

    Returns:
        The registered version, what it learned from, and how well it agrees with its teacher.
    """
    check_name(name)
    check_student(settings)
    require(max_scenes >= 2, "max_scenes", max_scenes, "at least 2")
    teacher = open_model(workspace, model, device)
    teacher.require_detector("`distil`")
    if teacher.registered and teacher.name == name:
        raise CamoflowError(f"'{name}' is the teacher's own name. Choose another, such as {name}-small.")

    collect_reviews(workspace, start_database=False)
    registry = Registry(Tracker(workspace))
    inherited = _training_data_of(registry, teacher)
    stored_scenes = open_data(workspace, scenes, "images", every)
    photos = _taught_photos(teacher, _photos_to_label(teacher, stored_scenes, max_scenes, inherited), inherited)
    objects = sum(not box.crowd for photo in photos for box in photo.boxes)
    if not objects:
        raise CamoflowError(
            f"{teacher.reference} finds nothing in '{scenes}', so there is nothing to teach. Give scenes with objects."
        )

    plan = plan_training(
        workspace,
        architecture=STUDENT,
        data={given.label: given.entry.reference for given in inherited},
        salient=None,
        seed=seed,
        device=device,
        settings={**settings, "label": teacher.labels},
        teaching=Teaching(
            teacher=teacher.reference,
            scenes=replace(stored_scenes, dataset=Dataset("boxes", photos)),
            seen=teacher.seen,
        ),
    )
    with FileLock(workspace.cache("training") / f"{plan.key}.lock"):
        earlier_run = finished_run(registry, plan.task, plan.key)
        run = earlier_run or run_training(registry, plan, name)
    candidate = RegisteredModel(name=name, version=0, architecture=STUDENT, task=plan.task, run_id=run.id)
    trained = register_run(registry, candidate, reused=earlier_run is not None, device=device)

    held_out = [sample for sample in open_model(workspace, trained.reference).seen if sample.split == "validation"]
    has_objects = any(photo.is_model_labelled and photo.boxes for photo in held_out)
    is_by_teacher = has_objects and not any(photo.can_judge_models for photo in held_out)
    return Distilled(
        **vars(trained),
        teacher=teacher.reference,
        scenes=len(photos),
        objects=objects,
        agreement=trained.metrics["best_validation_ap50"] if is_by_teacher else None,
    )


def check_student(settings: dict[str, Any]) -> None:
    """Refuse bad settings before the teacher starts its slow work."""
    for setting in ("label", "kinds"):
        require(setting not in settings, setting, settings.get(setting), "none, as the teacher's labels are used")
    blank_model(STUDENT, settings)


def _training_data_of(registry: Registry, teacher: Predictor) -> list[Data]:
    """Its pseudo data and its completely labelled photos. Reviews are left out, as there may be newer ones."""
    references = registry.datasets_of(teacher.registered, "training") if teacher.registered else ()
    opened = [open_data(registry.workspace, reference) for reference in references]
    return [data for data in opened if data.dataset.kind == "boxes" and data.entry.origin["step"] != "review"]


def _photos_to_label(teacher: Predictor, scenes: Data, limit: int, inherited: Sequence[Data]) -> list[Sample]:
    """Some of the scenes and all photos with answers, but for those that have complete labels or are test data."""
    store = teacher.workspace.store
    chosen = choose_scenes(usable_part(scenes.dataset, rejected(store)), limit, _examples_in(inherited))
    answered = [photo for photo in reviewed_boxes(all_reviews(store), *teacher.labels).samples if photo.split != "test"]
    labelled = {sample.image for data in inherited for sample in data.dataset.samples}
    by_image = {photo.image: photo for photo in (*chosen, *answered)}
    return [photo for photo in by_image.values() if photo.image not in labelled]


def _taught_photos(teacher: Predictor, photos: Sequence[Sample], inherited: Sequence[Data]) -> tuple[Sample, ...]:
    examples = [example for example in _examples_in(inherited) if example.boxes[0].label in teacher.labels]
    threshold, has_kinds = teacher.own_threshold or 0.0, bool(teacher.kinds)
    return tuple(
        taught(photo, found.boxes, threshold=threshold, examples=examples, has_kinds=has_kinds)
        for photo, found in zip(photos, teacher.on_samples(photos), strict=True)
    )


def _examples_in(datasets: Sequence[Data]) -> list[Sample]:
    return [example for data in datasets for example in data.dataset.examples]
