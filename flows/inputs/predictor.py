"""What MODEL means to every command: a registered model, or a method that needs no training."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from camoflow.components.architectures import architecture_fingerprint, known_architectures, model_class
from camoflow.components.datasets.leaks import Leaks, find_leaks
from camoflow.components.datasets.sample import Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import encode_png
from camoflow.components.scoring.evaluation import SavedPrediction
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import digest
from camoflow.components.support.resumable import Work, run_in_shards
from camoflow.flows.execution.dask_cluster import Setup, spread
from camoflow.flows.recipes.settings import build_settings
from camoflow.infra.store.traces import WithTraces
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace

if TYPE_CHECKING:
    from camoflow.components.model import Model

_SHARD_SIZE = 64


@dataclass(frozen=True)
class Predictor:
    """A model by its reference. The network is loaded only if some prediction is not stored yet."""

    workspace: Workspace
    name: str
    reference: str
    task: str
    key: str  # stands for its weights and settings
    parameters: Mapping[str, object]
    device: str
    load: Callable[[], "Model[Any]"]
    load_seen: Callable[[], Sequence[Sample]] = tuple

    @cached_property
    def model(self) -> "Model[Any]":
        return self.load()

    @cached_property
    def seen(self) -> Sequence[Sample]:
        return self.load_seen()

    def leaks_in(self, samples: Sequence[Sample]) -> Leaks:
        return find_leaks(samples, self.seen, WithTraces(self.workspace.store.blobs))

    def on_samples(self, samples: Sequence[Sample]) -> list[SavedPrediction]:
        workspace = self.workspace
        store = workspace.store

        def here(todo: Sequence[Sample]) -> Iterator[SavedPrediction]:
            return _predict_and_save(self.model, workspace, todo)

        def elsewhere() -> Setup[Sample, SavedPrediction]:
            from camoflow.components.checkpoint import save_checkpoint

            # Workers may reach only the store, so the model travels through it.
            with tempfile.TemporaryDirectory(dir=workspace.cache("scratch")) as scratch:
                save_checkpoint(self.model, str(self.parameters["architecture"]), folder := Path(scratch))
                files = {
                    f.relative_to(folder).as_posix(): store.blobs.add(f.read_bytes())
                    for f in folder.rglob("*")
                    if f.is_file()
                }
            return partial(_load_from_store, files, self.key, self.device)

        work = spread(workspace, here, elsewhere, self.key, _SHARD_SIZE)
        jobs = {sample.identity: sample for sample in samples}
        journal = store.journal(digest("predict", self.key), SavedPrediction)
        by_identity = dict(zip(jobs, run_in_shards(jobs, work, journal, "Predicting", _SHARD_SIZE)[0], strict=True))
        return [by_identity[sample.identity] for sample in samples]


def _predict_and_save(
    model: "Model[Any]", workspace: Workspace, samples: Sequence[Sample]
) -> Iterator[SavedPrediction]:
    from camoflow.components.model import predict_samples

    blobs = workspace.store.blobs
    blobs.prefetch(samples)
    model.feature_cache = workspace.cache("features")
    for prediction in predict_samples(model, samples, blobs):
        yield SavedPrediction(
            None if prediction.map is None else blobs.add(encode_png(prediction.map)), prediction.boxes
        )
    workspace.trim_caches()


def _load_from_store(
    files: Mapping[str, str], key: str, device: str, workspace: Workspace
) -> Work[Sample, SavedPrediction]:
    from camoflow.components.checkpoint import load_checkpoint
    from camoflow.components.devices import choose_device

    folder = workspace.cache("models") / f"shared-{key}"
    for path, blob in files.items():
        write_whole(folder / path, workspace.store.blobs.read(blob))
    return partial(_predict_and_save, load_checkpoint(folder, choose_device(device)), workspace)


def open_model(
    workspace: Workspace, reference: str, device: str = "auto", backbone: str | None = None, **settings: Any
) -> Predictor:
    """A registered model; or a method that needs no training, which alone takes `settings`."""
    registry = Registry(Tracker(workspace))
    if "@" not in reference and reference not in registry.names() and reference in known_architectures():
        return _untrained(workspace, reference, device, settings | ({"backbone": backbone} if backbone else {}))
    found = registry.find(reference)
    if settings:
        raise CamoflowError(f"The settings of '{reference}' were fixed when it was trained; --set cannot change them.")
    return open_registered(registry, found, device, backbone)


def open_registered(registry: Registry, model: RegisteredModel, device: str, backbone: str | None = None) -> Predictor:
    def load() -> "Model[Any]":
        from camoflow.components.checkpoint import load_checkpoint
        from camoflow.components.devices import choose_device

        return load_checkpoint(registry.checkpoint(model), choose_device(device), backbone)

    return Predictor(
        workspace=registry.tracker.workspace,
        name=model.name,
        reference=model.reference,
        task=model.task,
        key=digest(model.run_id, architecture_fingerprint(model.architecture)),
        parameters=registry.client.get_run(model.run_id).data.params,
        device=device,
        load=load,
        load_seen=lambda: registry.training_data(model).samples,
    )


def _untrained(workspace: Workspace, architecture: str, device: str, settings: dict[str, Any]) -> Predictor:
    from camoflow.components.devices import choose_device

    kind = model_class(architecture)
    if kind.needs_training:
        raise CamoflowError(
            f"{architecture} has to be trained first: camoflow train {architecture} --data DATA --name NAME"
        )
    model = kind(build_settings(kind.Settings, settings, architecture)).to(choose_device(device))
    parameters = {"architecture": architecture, **asdict(model.settings)}
    key = digest(architecture_fingerprint(architecture), model.settings_fingerprint())
    return Predictor(workspace, architecture, architecture, kind.task, key, parameters, device, lambda: model)
