"""`import-model`."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from camoflow.components.datasets.foreign_photos import UNRECORDED
from camoflow.components.devices import choose_device
from camoflow.components.discovery.detector import Detector
from camoflow.components.errors import CamoflowError
from camoflow.components.model_file import ModelFile, read_model_file
from camoflow.components.official_checkpoints import read_official_checkpoint
from camoflow.components.support.hashing import digest, file_hash
from camoflow.flows.inputs.data import Sources, open_all
from camoflow.flows.inputs.predictor import parameters_of
from camoflow.flows.training.registration import Trained, register_run
from camoflow.flows.training.run import finished_run, save_model
from camoflow.infra.store.datasets import check_name
from camoflow.infra.store.manifest import version_of
from camoflow.infra.tracking.cards import IMPORT_STEP
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Run, Tracker
from camoflow.infra.workspace import Workspace

_PYTORCH_SUFFIXES = (".pth", ".pt", ".ckpt", ".pkl")


@dataclass(frozen=True, kw_only=True)
class Imported(Trained):
    architecture: str
    knows_training_photos: bool  # if not, evaluation cannot check for leaks


def import_model(
    workspace: Workspace,
    /,
    file: str | PathLike[str],
    name: str,
    device: str = "auto",
    *,
    architecture: str | None = None,
    trained_on: Sources | None = None,
) -> Imported:
    """Register the model in a file. The file is not needed afterwards.

    Args:
        file: A .camoflow file, or a .pth checkpoint of a published camouflage network.
        name: The model becomes its newest version. If the name is in use, it goes on meaning the version that it
            meant, unless the two can be compared and the imported one is no worse.
        device: Where the two are compared: "auto", "cpu", "cuda" or "cuda:1".
        architecture: That of a .pth checkpoint: "sinet", "pfnet", "c2fnet" or "zoomnet".
        trained_on: All the photos that it learned from, if the file has no record of them. Leaks can then be found.

    Returns:
        The registered version, and how it compares with the name's previous default.
    """
    check_name(name)
    source = Path(file).expanduser()
    # Before the workspace is touched, so that a refused file leaves nothing behind.
    content = _read(source, architecture, device)
    task = content.model.task

    with workspace.in_use():
        registry = Registry(Tracker(workspace))
        if trained_on:
            content = _with_training_photos(workspace, content, trained_on)
        key = digest(IMPORT_STEP, content.fingerprint)
        earlier_run = finished_run(registry, task, key)
        run = earlier_run or _log_run(registry, content, name=name, key=key, file_name=source.name)
        candidate = RegisteredModel(name=name, version=0, architecture=content.architecture, task=task, run_id=run.id)
        registered = register_run(
            registry, candidate, reused=earlier_run is not None, device=device, needs_comparison=True
        )
    return Imported(
        **vars(registered), architecture=content.architecture, knows_training_photos=UNRECORDED not in content.seen
    )


def _read(file: Path, architecture: str | None, device: str) -> ModelFile:
    if architecture is not None:
        model = read_official_checkpoint(file, architecture, choose_device(device))
        return ModelFile(model=model, architecture=architecture, seen=(UNRECORDED,), fingerprint=file_hash(file))
    if file.suffix.lower() in _PYTORCH_SUFFIXES:
        raise CamoflowError(f"'{file}' does not say which network it is for. Add --architecture, such as pfnet.")
    return read_model_file(file, choose_device(device))


def _with_training_photos(workspace: Workspace, content: ModelFile, trained_on: Sources) -> ModelFile:
    datasets = [given.dataset.for_training() for given in open_all(workspace, trained_on)]
    photos = [replace(sample, split="train") for dataset in datasets for sample in dataset.samples]
    if not photos:
        raise CamoflowError("All of the photos in --trained-on are test data. Give the model's training set.")
    recorded = [sample for sample in content.seen if sample != UNRECORDED]
    fingerprint = digest(content.fingerprint, [version_of(dataset) for dataset in datasets])
    return replace(content, seen=(*recorded, *photos), fingerprint=fingerprint)


def _log_run(registry: Registry, content: ModelFile, *, name: str, key: str, file_name: str) -> Run:
    """A run that holds the model, as one that trained it would."""
    model = content.model
    parameters = {**parameters_of(content), "imported_from": file_name}
    summary = {"threshold": float(model.threshold)} if isinstance(model, Detector) else {}
    with registry.tracker.run(model.task, IMPORT_STEP, name, key, parameters) as run:
        save_model(registry.workspace, run, model, content.architecture, seen=content.seen, summary=summary)
    return run
