"""`train`."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from camoflow.components.architectures import model_class, new_model
from camoflow.components.checkpoint import save_checkpoint
from camoflow.components.datasets.sample import Dataset
from camoflow.components.devices import choose_device
from camoflow.components.errors import CamoflowError
from camoflow.components.hashing import digest
from camoflow.components.model import Model, predict_samples
from camoflow.components.pictures import contact_sheet, illustrate
from camoflow.components.training.data import TrainingData, split_for_training
from camoflow.components.weights import weights_fingerprint
from camoflow.flows.settings import build_settings
from camoflow.flows.steps.ingest import Data, Source, Sources, open_all, open_data
from camoflow.infra.registry import Registry
from camoflow.infra.store import check_name
from camoflow.infra.tracking import Run, Tracker
from camoflow.infra.workspace import Workspace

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


def train(
    architecture: str,
    data: Sources,
    name: str,
    salient: Source | None = None,
    seed: int = 0,
    device: str = "auto",
    **settings: Any,
) -> Trained:
    """Train, log the run to MLflow, and register the model as the newest version of `name`.

    `salient` gives photos of obvious objects, which the model learns to leave alone. `settings` are the fields of
    the architecture's `Settings`. Calling again after an interruption resumes from the last whole epoch.
    """
    check_name(name)
    kind = model_class(architecture)
    chosen = build_settings(kind.Settings, settings, architecture)
    target = choose_device(device)
    backbone = kind(chosen).backbone_folder()
    workspace = Workspace.current()
    inputs = open_all(data)
    negatives = None if salient is None else open_data(salient)
    for given in [*inputs, *filter(None, [negatives])]:
        if given.dataset.kind != kind.task:
            raise CamoflowError(f"{architecture} learns from {kind.task}, and '{given.label}' has none.")

    versions = [given.entry.version for given in inputs], negatives and negatives.entry.version
    weights = backbone and weights_fingerprint(backbone)
    key = digest(architecture, kind.version, asdict(chosen), weights, seed, versions)
    tracker = Tracker(workspace)
    registry = Registry(tracker)
    resume_file = workspace.cache("training") / f"{key}.pt"
    # A second caller waits, and then finds the work done.
    with FileLock(resume_file.with_suffix(".lock")):
        run = earlier = tracker.finished(kind.task, key)
        if run is None:
            split = split_for_training(
                [d.dataset for d in inputs], negatives and negatives.dataset, workspace.store.blobs
            )
            parameters = {"architecture": architecture, "seed": seed, "device": target.type, **asdict(chosen)}
            parameters |= {"data": " + ".join(d.label for d in inputs), "salient": negatives and negatives.label}
            parameters |= {"training_samples": len(split.train), "validation_samples": len(split.validation)}
            with tracker.run(kind.task, "train", f"{name}: train", key, parameters) as run:
                _log_inputs(run, inputs, negatives)
                model = new_model(architecture, chosen, target, seed)
                model.feature_cache = workspace.cache("features")
                _fit_and_log(model, split, seed, resume_file, run)
                with tempfile.TemporaryDirectory(dir=workspace.cache("scratch")) as scratch:
                    save_checkpoint(model, architecture, Path(scratch, "checkpoint"))
                    registry.log_model(run, Path(scratch, "checkpoint"), Dataset(kind.task, tuple(split.seen)))
            resume_file.unlink(missing_ok=True)
        registered = registry.register(name, run, architecture, kind.task)
    return Trained(name, registered.version, run.id, earlier is not None, json.loads(run.read_file(_SUMMARY)))


def _log_inputs(run: Run, inputs: Sequence[Data], negatives: Data | None) -> None:
    for given in inputs:
        run.log_dataset(given.entry, "training")
    if negatives:
        run.log_dataset(negatives.entry, "salient")


def _fit_and_log(model: Model[Any], data: TrainingData, seed: int, resume_file: Path, run: Run) -> None:
    from camoflow.components.training.loop import fit

    record = fit(model, data, seed, resume_file, lambda epoch, figures: run.log_metrics(figures, epoch))
    best = {f"best_{name}": value for name, value in record.epochs[record.best_epoch - 1].items() if name != "loss"}
    summary = {"best_epoch": record.best_epoch, **best, **record.calibration}
    run.log_metrics(summary)
    run.log_file(_SUMMARY, json.dumps(summary).encode())
    shown = data.validation[:: max(1, len(data.validation) // _PICTURES)][:_PICTURES]
    predicted = zip(shown, predict_samples(model, shown, data.blobs), strict=True)
    pictures = [illustrate(sample, data.blobs, prediction.map, prediction.boxes) for sample, prediction in predicted]
    run.log_picture("pictures/validation.jpg", contact_sheet(pictures, 4, captions=[sample.stem for sample in shown]))
