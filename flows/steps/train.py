"""`train`."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from camoflow.components.architectures import architecture_fingerprint, model_class, new_model
from camoflow.components.checkpoint import save_checkpoint
from camoflow.components.datasets.illustration import illustrate
from camoflow.components.datasets.reviews import usable_part
from camoflow.components.datasets.sample import Dataset
from camoflow.components.datasets.training_data import TrainingData, split_for_training
from camoflow.components.devices import choose_device
from camoflow.components.errors import CamoflowError, require
from camoflow.components.imaging.drawing import contact_sheet
from camoflow.components.model import Model, ModelSettings, predict_samples
from camoflow.components.pseudo.request import choose_label
from camoflow.components.support.hashing import digest
from camoflow.components.support.source_code import code_fingerprint
from camoflow.components.training.loop import fit
from camoflow.flows.execution.ddp import train_on_ranks
from camoflow.flows.inputs.data import Data, Sources, open_all
from camoflow.flows.inputs.publishing import rejected
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.flows.judging.retraining import Comparison, register
from camoflow.flows.recipes.settings import build_settings
from camoflow.flows.steps.ingest import Source
from camoflow.infra.store.datasets import check_name
from camoflow.infra.store.manifest import version_of
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Run, Tracker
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
    comparison: Comparison | None = None  # if the name was in use

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


@dataclass(frozen=True)
class _Job:
    architecture: str
    task: str
    settings: ModelSettings
    inputs: list[Data]
    negatives: list[Data]
    seed: int
    device: torch.device
    key: str  # stands for all that decides the result

    def prepare(self, workspace: Workspace) -> tuple[Model[Any], TrainingData]:
        blobs, negatives = workspace.store.blobs, self.negatives[0].dataset if self.negatives else None
        split = split_for_training([given.dataset for given in self.inputs], negatives, blobs)
        blobs.prefetch(split.seen)
        model = new_model(self.architecture, self.settings, self.device, self.seed)
        model.feature_cache = workspace.cache("features")
        return model, split


@uses_store
def train(
    workspace: Workspace,
    /,
    architecture: str,
    data: Sources,
    name: str,
    salient: Source | None = None,
    seed: int = 0,
    device: str = "auto",
    processes: int = 1,
    *,
    leave_champion: bool = False,
    **settings: Any,
) -> Trained:
    """Train, log the run to MLflow, and register the model as the newest version of `name`.

    `salient` gives photos of obvious objects, which the model learns to leave alone. `settings` are the fields of
    the architecture's `Settings`. Calling again after an interruption resumes from the last whole epoch.
    With several `processes`, or under `accelerate launch`, each batch is shared out by DDP.

    If `name` is in use, the new version is compared with the one that it meant, and the better one is its default.
    With `leave_champion`, a name that has a champion keeps it without a comparison.
    """
    check_name(name)
    require(processes >= 1, "processes", processes, "at least 1")
    if not _is_launched():  # or the processes might not agree on what is rejected
        collect_reviews(workspace, start_database=False)
    job = _plan(workspace, architecture, data, salient, seed, device, settings)
    if _is_launched() and os.environ["RANK"] != "0":
        fit(*job.prepare(workspace), seed)
        sys.exit()
    registry = Registry(Tracker(workspace))

    def finished_run() -> Run | None:
        return registry.tracker.finished(job.task, job.key, registry.is_sound)

    # A second caller waits, and then finds the work done.
    with FileLock(workspace.cache("training") / f"{job.key}.lock"):
        # Under a launcher the other processes are training already, so this one must join them.
        run = earlier = None if _is_launched() else finished_run()
        if run is None and processes > 1:
            inputs, negatives = ({d.label: d.entry.reference for d in part} for part in (job.inputs, job.negatives))
            arguments = {"architecture": architecture, "name": name, "seed": seed, "device": device}
            train_on_ranks(
                workspace, processes, arguments | {"data": inputs, "salient": negatives, "settings": settings}
            )
            run = finished_run()
        run = run or _run(job, name, registry.tracker)
    candidate = RegisteredModel(name, version=0, architecture=architecture, task=job.task, run_id=run.id)
    with FileLock(workspace.folder("locks") / f"{name}.model.lock"):
        registered, comparison = register(registry, candidate, device, leave_champion)
    summary = json.loads(run.read_file(_SUMMARY))
    return Trained(name, registered.version, run.id, earlier is not None, summary, comparison)


def train_as_rank(
    workspace: Workspace,
    architecture: str,
    data: Sources,
    name: str,
    salient: Source | None,
    seed: int,
    device: str,
    settings: Mapping[str, Any],
) -> None:
    """The share of one of the processes that `train` started. The first alone logs the run."""
    job = _plan(workspace, architecture, data, salient, seed, device, settings)
    if os.environ["RANK"] == "0":
        _run(job, name, Tracker(workspace))
    else:
        fit(*job.prepare(workspace), seed)


def _is_launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def check_model(architecture: str, settings: Mapping[str, Any], task: str | None = None) -> Model[Any]:
    """An untrained model whose settings are valid and whose pretrained weights are at hand."""
    kind = model_class(architecture)
    if task not in (None, kind.task):
        raise CamoflowError(f"{architecture} predicts {kind.task}, and this job needs a model that predicts {task}.")
    model = kind(build_settings(kind.Settings, settings, architecture))
    model.pretrained_weights()
    return model


def _plan(
    workspace: Workspace,
    architecture: str,
    data: Sources,
    salient: Source | None,
    seed: int,
    device: str,
    settings: Mapping[str, Any],
) -> _Job:
    blank = check_model(architecture, settings)
    if not blank.needs_training:
        raise CamoflowError(f"{architecture} needs no training. Give it as MODEL to `evaluate` or `predict`.")
    target = choose_device(device)
    if target.type == "cuda" and "LOCAL_RANK" in os.environ:
        target = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    chosen, gone = blank.settings, rejected(workspace.store)

    def without_rejected(sources: Sources) -> list[Data]:
        return [replace(given, dataset=usable_part(given.dataset, gone)) for given in open_all(workspace, sources)]

    inputs, negatives = without_rejected(data), without_rejected(salient or ())
    require(bool(inputs), "data", data, "at least one dataset")
    for given in inputs:
        if given.dataset.kind != blank.task and blank.needs_labels:
            raise CamoflowError(f"{architecture} learns from {blank.task}, and '{given.label}' has none.")
    if negatives and (blank.task, negatives[0].dataset.kind) != ("masks", "masks"):
        raise CamoflowError("--salient is for camouflage models, and takes photos with masks.")
    if blank.task == "boxes":
        label = choose_label(inputs[0].dataset, chosen.label if "label" in settings else None)
        inputs = [replace(d, dataset=d.dataset.with_label(choose_label(d.dataset, label))) for d in inputs]
        chosen = blank.settings = replace(chosen, label=label)
    versions = [[version_of(given.dataset) for given in part] for part in (inputs, negatives)]
    code = [architecture_fingerprint(architecture), code_fingerprint(fit)]
    key = digest(architecture, code, blank.settings_fingerprint(), seed, versions)
    return _Job(architecture, blank.task, chosen, inputs, negatives, seed, target, key)


def _run(job: _Job, name: str, tracker: Tracker) -> Run:
    workspace = tracker.workspace
    resume_folder = workspace.cache("training") / job.key
    model, split = job.prepare(workspace)
    parameters = {
        "architecture": job.architecture,
        "data": " + ".join(given.label for given in job.inputs),
        "salient": "".join(given.label for given in job.negatives),
        "training_samples": len(split.train),
        "validation_samples": len(split.validation),
        "seed": job.seed,
        "device": job.device.type,
        "processes": os.environ.get("WORLD_SIZE", 1),
        **asdict(job.settings),
    }
    with tracker.run(job.task, "train", name, job.key, parameters) as run:
        for context, datasets in (("training", job.inputs), ("salient", job.negatives)):
            for given in datasets:
                run.log_dataset(given.entry, context)
        _fit_and_log(model, split, job.seed, resume_folder, run)
        with tempfile.TemporaryDirectory(dir=workspace.cache("scratch")) as scratch:
            save_checkpoint(model, job.architecture, Path(scratch, "checkpoint"))
            Registry(tracker).log_model(run, Path(scratch, "checkpoint"), Dataset(model.task, tuple(split.seen)))
    shutil.rmtree(resume_folder)
    workspace.trim_caches()
    return run


def _fit_and_log(model: Model[Any], data: TrainingData, seed: int, resume_folder: Path, run: Run) -> None:
    record = fit(model, data, seed, resume_folder, lambda epoch, figures: run.log_metrics(figures, epoch))
    best = {f"best_{name}": value for name, value in record.epochs[record.best_epoch - 1].items() if name != "loss"}
    summary = {"best_epoch": record.best_epoch, **best, **record.calibration}
    run.log_metrics(summary)
    run.log_file(_SUMMARY, json.dumps(summary).encode())
    shown = data.validation[:: max(1, len(data.validation) // _PICTURES)][:_PICTURES]
    predicted = zip(shown, predict_samples(model, shown, data.blobs), strict=True)
    pictures = [illustrate(sample, data.blobs, prediction.map, prediction.boxes) for sample, prediction in predicted]
    run.log_picture("pictures/validation.jpg", contact_sheet(pictures, 4, captions=[sample.stem for sample in shown]))
