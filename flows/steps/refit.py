"""`refit`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from camoflow.components.architectures import architecture_fingerprint, model_class
from camoflow.components.datasets.reviews import is_rejected
from camoflow.components.datasets.sample import Sample
from camoflow.components.discovery.detector import Detector
from camoflow.components.errors import CamoflowError
from camoflow.components.reports.wording import listed
from camoflow.components.support.hashing import digest
from camoflow.flows.inputs.predictor import Predictor, open_registered
from camoflow.flows.inputs.publishing import rejected
from camoflow.flows.inputs.reviews import collect_reviews, publish_reviewed_boxes
from camoflow.flows.training.registration import Trained, register_run
from camoflow.flows.training.run import finished_run, save_model
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace, uses_store

_TRAINING_RUN = "training_run"  # a refit's parameter: the run that trained its networks


@dataclass(frozen=True, kw_only=True)
class Refitted(Trained):
    right: int  # the answers, with drawn boxes among the right ones
    wrong: int


@uses_store
def refit(workspace: Workspace, /, model: str, device: str = "auto", backbone: str | None = None) -> Refitted:
    """Teach a detector all the answers that people have given in `browse`, without training it again.

    Args:
        model: A registered `exemplar`. The result becomes the newest version of its name.
        device: "auto", "cpu", "cuda" or "cuda:1".
        backbone: Where else the detector's pretrained backbone can be found.

    Returns:
        The new version, how many answers it had, and how it compares with the name's previous default.
    """
    registry = Registry(Tracker(workspace))
    before = registry.find(model)
    model_type = model_class(before.architecture)
    if not (issubclass(model_type, Detector) and model_type.learns_from_answers):
        raise CamoflowError(
            f"'{model}' has the architecture {before.architecture}, and only exemplar can be refitted. "
            "Train it again, and it takes the reviews into account."
        )
    predictor = open_registered(registry, before, device, backbone)

    collect_reviews(workspace, start_database=False)
    reviewed = publish_reviewed_boxes(workspace, f"{before.name}-reviewed", *predictor.labels)
    entry = reviewed and workspace.store.find(reviewed.reference)
    answered = [photo for photo in workspace.store.load(entry).samples if photo.split != "test"] if entry else []
    if not (entry and answered):
        raise CamoflowError(
            f"There are no answers about {listed(predictor.labels)} yet, outside test data. Run `camoflow browse "
            f"SCENES --model {before.name}`, open the saved view `check`, and mark crops right or wrong."
        )

    training_run = predictor.parameters.get(_TRAINING_RUN, before.run_id)
    key = digest("refit", training_run, architecture_fingerprint(before.architecture), entry.version)
    run = earlier_run = finished_run(registry, before.task, key)
    if run is None:
        parameters = {**predictor.parameters, _TRAINING_RUN: training_run}
        with registry.tracker.run(before.task, "refit", before.name, key, parameters) as run:
            run.log_datasets_of(registry.run_of(before), but=entry.name)
            run.log_dataset(entry, "training")
            detector = predictor.model
            assert isinstance(detector, Detector)
            detector.feature_cache = workspace.cache("features")
            photos = [*answered, *_completely_labelled(predictor, answered)]
            workspace.store.blobs.prefetch(photos)
            summary = {"threshold": float(detector.threshold), **detector.refit(photos, workspace.store.blobs)}
            seen = [*predictor.seen, *(replace(photo, split="train") for photo in answered)]
            save_model(workspace, run, detector, before.architecture, seen=_latest_of_each(seen), summary=summary)
        workspace.trim_caches()

    candidate = replace(before, version=0, run_id=run.id, aliases=())
    trained = register_run(registry, candidate, reused=earlier_run is not None, device=device)
    verdicts = [answer.kept for photo in answered for answer in photo.answers]
    return Refitted(**vars(trained), right=verdicts.count(True), wrong=verdicts.count(False))


def _completely_labelled(predictor: Predictor, answered: Sequence[Sample]) -> list[Sample]:
    """The real photos that it trained on, but for reviewed ones. Refitting would otherwise forget them."""
    gone = rejected(predictor.workspace.store)
    answered_images = {photo.image for photo in answered}
    return [
        photo
        for photo in predictor.seen
        if photo.split == "train"
        and photo.can_judge_models
        and not (photo.is_example or photo.answers or photo.image in answered_images or is_rejected(photo, gone))
    ]


def _latest_of_each(seen: Sequence[Sample]) -> list[Sample]:
    """A reviewed photo once, with its newest answers."""
    reviewed = {photo.image: photo for photo in seen if photo.answers}
    return [*(sample for sample in seen if not sample.answers), *reviewed.values()]
