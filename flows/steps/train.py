"""`train`."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from camoflow.components.architectures import model_class, new_model
from camoflow.components.checkpoint import save_checkpoint
from camoflow.components.datasets.sample import Dataset
from camoflow.components.devices import choose_device
from camoflow.components.errors import CamoflowError, require
from camoflow.components.hashing import digest
from camoflow.components.model import Model, ModelSettings, predict_samples
from camoflow.components.pictures import contact_sheet, illustrate
from camoflow.components.pseudo.request import choose_label
from camoflow.components.training.data import TrainingData, split_for_training
from camoflow.components.weights import weights_fingerprint
from camoflow.flows.ranks import train_on_ranks
from camoflow.flows.settings import build_settings
from camoflow.flows.steps.ingest import Data, Source, Sources, open_all
from camoflow.infra.registry import Registry
from camoflow.infra.store import check_name
from camoflow.infra.tracking import Run, Tracker
from camoflow.infra.workspace import Workspace, uses_store

_PICTURES = 12
_SUMMARY = "summary.json"


@dataclass(frozen=True)
class Trained:
    name: str
    version: int
    run_id: str
    reused: bool  # an earlier run had the same data, settings, seed and weights
    metrics: dict[str, float]  # of the chosen epoch

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


@uses_store
def train(
    architecture: str,
    data: Sources,
    name: str,
    salient: Source | None = None,
    seed: int = 0,
    device: str = "auto",
    processes: int = 1,
    **settings: Any,
) -> Trained:
    """Train, log the run to MLflow, and register the model as the newest version of `name`.

    `salient` gives photos of obvious objects, which the model learns to leave alone. `settings` are the fields of
    the architecture's `Settings`. Calling again after an interruption resumes from the last whole epoch.
    With several `processes`, or under `accelerate launch`, each batch is shared out by DDP.
    """
    check_name(name)
    require(processes >= 1, "processes", processes, "at least 1")
    blank = check_model(architecture, settings)
    if not blank.needs_training:
        raise CamoflowError(f"{architecture} needs no training. Give it as MODEL to `evaluate` or `predict`.")
    target = choose_device(device)
    workspace = Workspace.current()
    inputs, chosen = _training_sets(blank, open_all(data), "label" in settings)
    negatives = open_all(salient or ())
    if negatives and (blank.task, negatives[0].dataset.kind) != ("masks", "masks"):
        raise CamoflowError("--salient is for camouflage models, and takes photos with masks.")

    versions = [[given.entry.version for given in part] for part in (inputs, negatives)]
    weights = [weights_fingerprint(folder) for folder in blank.pretrained_weights().values()]
    key = digest(architecture, blank.version, asdict(chosen), weights, seed, versions)
    resume_folder = workspace.cache("training") / key
    distributed = int(os.environ.get("WORLD_SIZE", "1")) > 1
    if distributed and target.type == "cuda":
        target = torch.device("cuda", int(os.environ["LOCAL_RANK"]))

    def prepare() -> tuple[Model[Any], TrainingData]:
        blobs = workspace.store.blobs
        split = split_for_training([d.dataset for d in inputs], negatives[0].dataset if negatives else None, blobs)
        blobs.prefetch(blob for sample in split.seen for blob in sample.blobs)
        model = new_model(architecture, chosen, target, seed)
        model.feature_cache = workspace.cache("features")
        return model, split

    if distributed and os.environ["RANK"] != "0":
        from camoflow.components.training.loop import fit

        fit(*prepare(), seed)
        sys.exit()  # the first process alone logs and registers
    tracker = Tracker(workspace)
    registry = Registry(tracker)
    earlier = tracker.finished(blank.task, key)
    if processes > 1 and not earlier:
        references = [{given.label: given.entry.reference for given in part} for part in (inputs, negatives)]
        arguments = {"architecture": architecture, "name": name, "seed": seed, "device": device, **settings}
        train_on_ranks(processes, arguments | {"data": references[0], "salient": references[1]})
    # A second caller waits, and then finds the work done. Other ranks are already training, so they need us either way.
    with FileLock(resume_folder.with_suffix(".lock")):
        run = None if distributed else tracker.finished(blank.task, key)
        if run is None:
            model, split = prepare()
            parameters = {"architecture": architecture, "seed": seed, "device": target.type, **asdict(chosen)}
            parameters |= {"data": " + ".join(d.label for d in inputs), "salient": "".join(d.label for d in negatives)}
            parameters |= {"training_samples": len(split.train), "validation_samples": len(split.validation)}
            parameters |= {"processes": os.environ.get("WORLD_SIZE", 1)}
            with tracker.run(blank.task, "train", f"{name}: train", key, parameters) as run:
                _log_inputs(run, inputs, negatives)
                _fit_and_log(model, split, seed, resume_folder, run)
                with tempfile.TemporaryDirectory(dir=workspace.cache("scratch")) as scratch:
                    save_checkpoint(model, architecture, Path(scratch, "checkpoint"))
                    registry.log_model(run, Path(scratch, "checkpoint"), Dataset(blank.task, tuple(split.seen)))
            shutil.rmtree(resume_folder)
            workspace.trim_caches()
        registered = registry.register(name, run, architecture, blank.task)
    return Trained(name, registered.version, run.id, earlier is not None, json.loads(run.read_file(_SUMMARY)))


def check_model(architecture: str, settings: Mapping[str, Any], task: str | None = None) -> Model[Any]:
    """An untrained model whose settings are valid and whose pretrained weights are at hand."""
    kind = model_class(architecture)
    if task not in (None, kind.task):
        raise CamoflowError(f"{architecture} predicts {kind.task}, and this job needs a model that predicts {task}.")
    model = kind(build_settings(kind.Settings, settings, architecture))
    model.pretrained_weights()
    return model


def _training_sets(model: Model[Any], inputs: list[Data], label_given: bool) -> tuple[list[Data], ModelSettings]:
    """For a detector, only the boxes of its label; and its settings, with that label filled in."""
    for given in inputs:
        if given.dataset.kind != model.task and model.needs_labels:
            raise CamoflowError(f"This model learns from {model.task}, and '{given.label}' has none.")
    if model.task != "boxes" or not inputs:
        return inputs, model.settings
    label = choose_label(inputs[0].dataset, model.settings.label if label_given else None)
    labelled = [replace(given, dataset=given.dataset.with_label(_own_label(given, label), label)) for given in inputs]
    return labelled, replace(model.settings, label=label)


def _own_label(given: Data, label: str) -> str:
    """A labelling tool may rename the class, which is unambiguous if it is the only one."""
    labels = given.dataset.labels
    return labels[0] if len(labels) == 1 else choose_label(given.dataset, label)


def _log_inputs(run: Run, inputs: Sequence[Data], negatives: Sequence[Data]) -> None:
    for given in inputs:
        run.log_dataset(given.entry, "training")
    for given in negatives:
        run.log_dataset(given.entry, "salient")


def _fit_and_log(model: Model[Any], data: TrainingData, seed: int, resume_folder: Path, run: Run) -> None:
    from camoflow.components.training.loop import fit

    record = fit(model, data, seed, resume_folder, lambda epoch, figures: run.log_metrics(figures, epoch))
    best = {f"best_{name}": value for name, value in record.epochs[record.best_epoch - 1].items() if name != "loss"}
    summary = {"best_epoch": record.best_epoch, **best, **record.calibration}
    run.log_metrics(summary)
    run.log_file(_SUMMARY, json.dumps(summary).encode())
    shown = data.validation[:: max(1, len(data.validation) // _PICTURES)][:_PICTURES]
    predicted = zip(shown, predict_samples(model, shown, data.blobs), strict=True)
    pictures = [illustrate(sample, data.blobs, prediction.map, prediction.boxes) for sample, prediction in predicted]
    run.log_picture("pictures/validation.jpg", contact_sheet(pictures, 4, captions=[sample.stem for sample in shown]))
