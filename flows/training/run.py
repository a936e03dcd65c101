"""Training as an MLflow run, with its curves, pictures and model."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from camoflow.components.checkpoint import save_checkpoint
from camoflow.components.datasets.illustration import illustrate, key_for
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import group_size
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.sheets import contact_sheet
from camoflow.components.model import Model, predict_samples
from camoflow.components.support.progress import detail_log
from camoflow.components.training.loop import fit
from camoflow.components.training.state import Figures, TrainingRecord
from camoflow.flows.training.plan import TrainingPlan
from camoflow.infra.tracking.model_files import ModelFiles
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Run
from camoflow.infra.workspace import Workspace

_PICTURES = 12
_SUMMARY = "summary.json"


def run_training(registry: Registry, plan: TrainingPlan, name: str) -> Run:
    """Train, resuming after the last whole epoch if this plan was interrupted before. Nothing is registered."""
    workspace = registry.workspace
    resume_folder = workspace.cache("training") / plan.key
    model, data = plan.prepare(workspace)
    with registry.tracker.run(plan.task, "train", name, plan.key, _parameters(plan, data)) as run:
        for given in plan.data:
            run.log_dataset(given.entry, "training")
        for given in plan.salient:
            run.log_dataset(given.entry, "salient")
        if plan.teaching:
            run.log_dataset(plan.teaching.scenes.entry, "scenes")
        record = fit(model, data, plan.seed, resume_folder, partial(_log_epoch, run))
        run.log_picture("pictures/validation.jpg", _validation_sheet(model, data))
        save_model(workspace, run, model, plan.architecture, seen=_seen(plan, data), summary=_summarise(record))
    shutil.rmtree(resume_folder)
    workspace.trim_caches()
    return run


def save_model(
    workspace: Workspace, run: Run, model: Model[Any], architecture: str, *, seen: Sequence[Sample], summary: Figures
) -> None:
    """Give `run` all that a registered model needs: its figures, its checkpoint, and the samples it learned from."""
    run.log_metrics(summary)
    run.log_file(_SUMMARY, json.dumps(summary).encode())
    with tempfile.TemporaryDirectory(dir=workspace.cache("scratch")) as scratch:
        checkpoint = Path(scratch, "checkpoint")
        save_checkpoint(model, architecture, checkpoint)
        ModelFiles(workspace, run).save(checkpoint, seen=Dataset(model.task, tuple(seen)))


def finished_run(registry: Registry, task: str, key: str) -> Run | None:
    """A run that made the model which `key` stands for, and whose files are whole."""
    return registry.tracker.finished(task, key, is_sound=lambda run: ModelFiles(registry.workspace, run).are_usable())


def join_training(registry: Registry, plan: TrainingPlan) -> None:
    """The share of a process in a group, other than the first. It logs nothing."""
    model, data = plan.prepare(registry.workspace)
    fit(model, data, plan.seed)


def summary_of(run: Run) -> dict[str, float]:
    """The figures of a finished run's chosen epoch, and its thresholds."""
    summary: dict[str, float] = json.loads(run.read_file(_SUMMARY))
    return summary


def _parameters(plan: TrainingPlan, data: TrainingData) -> dict[str, object]:
    settings = asdict(plan.settings)
    if "kinds" in settings:
        settings["kinds"] = json.dumps(settings["kinds"], ensure_ascii=False)
    return {
        "architecture": plan.architecture,
        "data": " + ".join(given.label for given in plan.data),
        "salient": "".join(given.label for given in plan.salient),
        **({"teacher": plan.teaching.teacher} if plan.teaching else {}),
        **({"start_from": plan.start.model.reference} if plan.start else {}),
        "training_samples": len(data.train),
        "validation_samples": len(data.validation),
        "seed": plan.seed,
        "device": plan.device.type,
        "processes": group_size(),
        **settings,
    }


def _seen(plan: TrainingPlan, data: TrainingData) -> list[Sample]:
    seen = data.seen
    own_images = {sample.image for sample in seen}
    return [*seen, *(sample for sample in plan.seen_by_others if sample.image not in own_images)]


def _log_epoch(run: Run, epoch: int, figures: dict[str, float]) -> None:
    run.log_metrics(figures, epoch)
    in_words = ", ".join(f"{name.replace('_', ' ', 1)} {value:.3f}" for name, value in figures.items())
    detail_log.info("Epoch %d: %s", epoch, in_words)


def _summarise(record: TrainingRecord) -> dict[str, float]:
    best_figures = record.epochs[record.best_epoch - 1]
    best = {f"best_{name}": value for name, value in best_figures.items() if name != "loss"}
    return {"best_epoch": record.best_epoch, **best, **record.calibration}


def _validation_sheet(model: Model[Any], data: TrainingData) -> Pixels:
    samples = [sample for sample in data.validation if not sample.synthesis] or data.validation
    stride = max(1, len(samples) // _PICTURES)
    shown = samples[::stride][:_PICTURES]
    pictures = [
        illustrate(sample, data.blobs, prediction.map, prediction.boxes)
        for sample, prediction in zip(shown, predict_samples(model, shown, data.blobs), strict=True)
    ]
    return contact_sheet(pictures, columns=3, cell=512, captions=[sample.stem for sample in shown], key=key_for(shown))
