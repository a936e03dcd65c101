"""What MODEL means to every command: a registered model, a model file, or a method that needs no training."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from camoflow.components.architectures import architecture_fingerprint, known_architectures, model_class
from camoflow.components.datasets.leaks import Leaks, find_leaks
from camoflow.components.datasets.sample import Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import encode_png
from camoflow.components.imaging.shapes import Box
from camoflow.components.scoring.evaluation import SavedPrediction
from camoflow.components.scoring.thresholds import Threshold, check_threshold, kept_at
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import digest
from camoflow.components.support.resumable import Work, run_in_shards
from camoflow.flows.execution.dask_cluster import has_cluster
from camoflow.flows.execution.workers import on_workers
from camoflow.flows.recipes.component_settings import blank_model
from camoflow.infra.store.journal import StoredJournal
from camoflow.infra.store.traces import WithTraces
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace

if TYPE_CHECKING:  # torch is loaded only if some prediction is not stored yet
    from camoflow.components.model import Model
    from camoflow.components.model_file import ModelFile

MODEL_FILE_SUFFIX = ".camoflow"
_SHARD_SIZE = 64


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """A model by its reference. Its predictions on stored samples are kept, and its network is loaded on demand."""

    workspace: Workspace
    name: str
    reference: str
    task: str
    key: str  # stands for its weights, settings and code
    parameters: Mapping[str, object]
    device: str
    load: Callable[[], "Model[Any]"]
    load_seen: Callable[[], Sequence[Sample]] = tuple
    registered: RegisteredModel | None = None
    kinds: tuple[str, ...] = ()  # of a detector that tells several apart
    own_threshold: float | None = None  # of a detector
    chosen_threshold: Threshold | None = None  # a user's, which replaces that

    @property
    def architecture(self) -> str:
        return str(self.parameters["architecture"])

    @property
    def labels(self) -> tuple[str, ...]:
        """The names that a detector's boxes can have."""
        return self.kinds or (str(self.parameters.get("label")),)

    def with_threshold(self, threshold: Threshold | None) -> Self:
        """The same model, keeping the boxes that reach `threshold`. Its stored predictions stay valid."""
        if threshold is None:
            return self
        self.require_detector("--threshold")
        check_threshold(threshold, self.labels)
        return replace(self, chosen_threshold=threshold)

    def require_detector(self, option: str) -> None:
        if self.task != "boxes":
            advice = "Leave it out" if option.startswith("--") else "`camoflow discover` makes a detector"
            raise CamoflowError(f"{option} is for detectors, and {self.reference} gives maps. {advice}.")

    @cached_property
    def model(self) -> "Model[Any]":
        return self.load()

    @cached_property
    def seen(self) -> Sequence[Sample]:
        """The samples that it learned from, each marked with its side."""
        return self.load_seen()

    def leaks_in(self, samples: Sequence[Sample]) -> Leaks:
        return find_leaks(samples, self.seen, WithTraces(self.workspace.store.blobs))

    def on_samples(self, samples: Sequence[Sample]) -> list[SavedPrediction]:
        """A prediction for each sample, in order."""
        jobs = {sample.identity: sample for sample in samples}
        predictions, _ = run_in_shards(jobs, self._predict, self._journal, "Predicting", _SHARD_SIZE)
        by_identity = {}
        for identity, prediction in zip(jobs, predictions, strict=True):
            by_identity[identity] = replace(prediction, boxes=kept_at(prediction.boxes, self.chosen_threshold))
        return [by_identity[sample.identity] for sample in samples]

    def stored_boxes(self) -> dict[str, tuple[Box, ...]]:
        """What a detector has found in stored samples so far, by their identity, and at its own threshold."""
        return {identity: prediction.boxes for identity, prediction in self._journal.load().items()}

    @property
    def _journal(self) -> StoredJournal[SavedPrediction]:
        return self.workspace.store.journal(digest("predict", self.key), SavedPrediction)

    def _predict(self, samples: Sequence[Sample]) -> Iterable[SavedPrediction]:
        if not has_cluster():
            return _predict_and_save(self.model, self.workspace, samples)
        setup = partial(_load_from_store, self._put_in_store(), self.key, self.device)
        return on_workers(self.workspace, setup, cluster_key=self.key, shard_size=_SHARD_SIZE)(samples)

    def _put_in_store(self) -> dict[str, str]:
        """Workers may reach only the store, so the model travels through it. Gives each file's hash, by its path."""
        from camoflow.components.checkpoint import save_checkpoint

        with tempfile.TemporaryDirectory(dir=self.workspace.cache("scratch")) as scratch:
            save_checkpoint(self.model, self.architecture, Path(scratch))
            files = [file for file in Path(scratch).rglob("*") if file.is_file()]
            blobs = self.workspace.store.blobs
            return {file.relative_to(scratch).as_posix(): blobs.add(file.read_bytes()) for file in files}


def open_model(
    workspace: Workspace,
    reference: str | os.PathLike[str],
    device: str = "auto",
    backbone: str | None = None,
    **settings: Any,
) -> Predictor:
    """A registered model; a model file; or a method that needs no training, which alone takes `settings`."""
    registry = Registry(Tracker(workspace))
    if not isinstance(reference, str) or _means_a_file(reference, registry):
        _refuse_settings(os.fspath(reference), settings)
        if backbone:
            raise CamoflowError(f"'{reference}' holds its own pretrained networks. Leave --backbone out.")
        return _open_file(workspace, Path(reference).expanduser(), device)
    is_method = "@" not in reference and reference not in registry.names() and reference in known_architectures()
    if is_method:
        return _open_method(workspace, reference, device, settings | ({"backbone": backbone} if backbone else {}))
    model = registry.find(reference)
    _refuse_settings(reference, settings)
    return open_registered(registry, model, device, backbone)


def open_registered(registry: Registry, model: RegisteredModel, device: str, backbone: str | None = None) -> Predictor:
    def load() -> "Model[Any]":
        from camoflow.components.checkpoint import load_checkpoint
        from camoflow.components.devices import choose_device

        return load_checkpoint(registry.checkpoint(model), choose_device(device), backbone)

    training = registry.client.get_run(model.run_id).data
    return Predictor(
        workspace=registry.workspace,
        name=model.name,
        reference=model.reference,
        task=model.task,
        key=digest(model.run_id, architecture_fingerprint(model.architecture)),
        parameters=training.params,
        device=device,
        load=load,
        load_seen=lambda: registry.files_of(model).training_data().samples,
        registered=model,
        kinds=tuple(json.loads(training.params.get("kinds", "[]"))),
        own_threshold=training.metrics.get("threshold"),
    )


def parameters_of(content: "ModelFile") -> dict[str, object]:
    """The architecture and settings in a model file, as a training run would log them."""
    from camoflow.components.checkpoint import pretrained_settings

    settings = asdict(content.model.settings)
    for setting in pretrained_settings(type(content.model)):
        settings[setting] = settings[setting] and "from the model's file"
    if "kinds" in settings:
        settings["kinds"] = json.dumps(settings["kinds"], ensure_ascii=False)
    return {"architecture": content.architecture, **settings}


def _means_a_file(reference: str, registry: Registry) -> bool:
    """The registry is asked only in doubt, so that a model file works while a team's server is out of reach."""
    has_suffix = reference.lower().endswith(MODEL_FILE_SUFFIX)
    exists = Path(reference).is_file()
    if os.sep in reference or (has_suffix and exists):
        return True
    if not (has_suffix or exists):
        return False
    name = reference.partition("@")[0]
    return name not in registry.names() and name not in known_architectures()


def _refuse_settings(reference: str, settings: Mapping[str, Any]) -> None:
    if settings:
        raise CamoflowError(f"The settings of '{reference}' were fixed when it was trained; --set cannot change them.")


def _open_file(workspace: Workspace, file: Path, device: str) -> Predictor:
    from camoflow.components.devices import choose_device
    from camoflow.components.model_file import read_model_file

    content = read_model_file(file, choose_device(device))
    return _already_loaded(
        content.model,
        workspace=workspace,
        name=file.stem,
        reference=f"{file.name}@{content.fingerprint[:8]}",  # two files may share a name
        key=digest(content.fingerprint, architecture_fingerprint(content.architecture)),
        parameters=parameters_of(content),
        device=device,
        load_seen=lambda: content.seen,
    )


def _open_method(workspace: Workspace, architecture: str, device: str, settings: dict[str, Any]) -> Predictor:
    from camoflow.components.devices import choose_device

    if model_class(architecture).needs_training:
        raise CamoflowError(
            f"{architecture} has to be trained first: camoflow train {architecture} --data DATA --name NAME"
        )
    model = blank_model(architecture, settings).to(choose_device(device))
    return _already_loaded(
        model,
        workspace=workspace,
        name=architecture,
        reference=architecture,
        key=digest(architecture_fingerprint(architecture), model.settings_fingerprint()),
        parameters={"architecture": architecture, **asdict(model.settings)},
        device=device,
    )


def _already_loaded(model: "Model[Any]", **fields: Any) -> Predictor:
    """A predictor with these `fields`, and those that `model` itself can tell."""
    from camoflow.components.discovery.detector import Detector

    return Predictor(
        task=model.task,
        load=lambda: model,
        kinds=tuple(model.settings.kinds) if isinstance(model, Detector) else (),
        own_threshold=float(model.threshold) if isinstance(model, Detector) else None,
        **fields,
    )


def _predict_and_save(
    model: "Model[Any]", workspace: Workspace, samples: Sequence[Sample]
) -> Iterator[SavedPrediction]:
    from camoflow.components.model import predict_samples

    blobs = workspace.store.blobs
    blobs.prefetch(samples)
    model.feature_cache = workspace.cache("features")
    for prediction in predict_samples(model, samples, blobs):
        saved_map = None if prediction.map is None else blobs.add(encode_png(prediction.map))
        yield SavedPrediction(saved_map, prediction.boxes)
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
