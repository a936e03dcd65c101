"""`import-model`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from camoflow.components.datasets.foreign_photos import UNRECORDED
from camoflow.components.devices import choose_device
from camoflow.components.discovery.detector import Detector
from camoflow.components.model_file import ModelFile, read_model_file
from camoflow.components.support.hashing import digest
from camoflow.flows.inputs.predictor import parameters_of
from camoflow.flows.training.registration import Trained, register_run
from camoflow.flows.training.run import finished_run, save_model
from camoflow.infra.store.datasets import check_name
from camoflow.infra.tracking.cards import IMPORT_STEP
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Run, Tracker
from camoflow.infra.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Imported(Trained):
    architecture: str
    knows_training_photos: bool  # if not, evaluation cannot check for leaks


def import_model(workspace: Workspace, /, file: str | PathLike[str], name: str, device: str = "auto") -> Imported:
    """Register the model in a file that `export_model` wrote. The file is not needed afterwards.

    Args:
        file: The .camoflow file.
        name: The model becomes its newest version. If the name is in use, it goes on meaning the version that it
            meant, unless the two can be compared and the imported one is no worse.
        device: Where the two are compared: "auto", "cpu", "cuda" or "cuda:1".

    Returns:
        The registered version, and how it compares with the name's previous default.
    """
    check_name(name)
    source = Path(file).expanduser()
    # Before the workspace is touched, so that a refused file leaves nothing behind.
    content = read_model_file(source, choose_device(device))
    task = content.model.task

    with workspace.in_use():
        registry = Registry(Tracker(workspace))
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


def _log_run(registry: Registry, content: ModelFile, *, name: str, key: str, file_name: str) -> Run:
    """A run that holds the model, as one that trained it would."""
    model = content.model
    parameters = {**parameters_of(content), "imported_from": file_name}
    summary = {"threshold": float(model.threshold)} if isinstance(model, Detector) else {}
    with registry.tracker.run(model.task, IMPORT_STEP, name, key, parameters) as run:
        save_model(registry.workspace, run, model, content.architecture, seen=content.seen, summary=summary)
    return run
