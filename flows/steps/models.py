"""`models` and `export-model`, and what MODEL means to every other command."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from camoflow.components.datasets.images import encode_png
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.shards import Work, run_in_shards
from camoflow.components.errors import CamoflowError
from camoflow.components.evaluation import SavedPrediction
from camoflow.components.files import write_whole
from camoflow.components.hashing import digest
from camoflow.components.weights import weights_fingerprint
from camoflow.flows.settings import build_settings
from camoflow.flows.shards import Setup, spread
from camoflow.infra.registry import RegisteredModel, Registry
from camoflow.infra.tracking import Tracker
from camoflow.infra.workspace import Workspace

if TYPE_CHECKING:
    from camoflow.components.model import Model

_SHARD_SIZE = 64


@dataclass(frozen=True)
class Catalogue:
    architectures: dict[str, dict[str, Any]]  # name → task, parameters
    registered: list[RegisteredModel]


@dataclass(frozen=True)
class ExportedModel:
    out: Path
    input_side: int
    largest_difference: float  # from PyTorch, in probability


@dataclass(frozen=True)
class Predictor:
    """A model by its reference. The network is loaded only if some prediction is not stored yet."""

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

    def on_samples(self, samples: Sequence[Sample]) -> list[SavedPrediction]:
        workspace = Workspace.current()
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

        work = spread(here, elsewhere, self.key, _SHARD_SIZE)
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


def models() -> Catalogue:
    """The architectures, and every registered version. `parameters` leaves out frozen backbones."""
    from camoflow.components.architectures import known_architectures, model_class, parameter_count

    def count(architecture: str) -> int | None:
        try:
            return parameter_count(architecture)
        except CamoflowError:  # it depends on a backbone or an extra that is not at hand
            return None

    registry = Registry(Tracker(Workspace.current()))
    architectures = {
        name: {"task": model_class(name).task, "parameters": count(name)} for name in known_architectures()
    }
    return Catalogue(architectures, [model for name in registry.names() for model in registry.versions(name)])


def export_model(model: str, out: str | PathLike[str], backbone: str | None = None) -> ExportedModel:
    """Write a COD model as an ONNX file, once onnxruntime has been seen to agree with PyTorch."""
    from camoflow.components.cod.onnx_export import export_onnx
    from camoflow.components.cod.segmenter import Segmenter

    file = Path(out) / f"{model.partition('@')[0]}.onnx" if Path(out).suffix.lower() != ".onnx" else Path(out)
    if file.exists():
        raise CamoflowError(f"'{file}' already exists. Remove it, or choose another --out.")
    network = open_model(model, "cpu", backbone).model
    if not isinstance(network, Segmenter):
        raise CamoflowError(f"'{model}' is a detector. Only camouflage models can be exported.")
    return ExportedModel(file, network.input_side, export_onnx(network, file))


def open_model(reference: str, device: str = "auto", backbone: str | None = None, **settings: Any) -> Predictor:
    """A registered model; or a method that needs no training, which alone takes `settings`."""
    tracker = Tracker(Workspace.current())
    registry = Registry(tracker)
    if "@" not in reference and reference not in registry.names():
        from camoflow.components.architectures import known_architectures

        if reference in known_architectures():
            return _untrained(reference, device, settings | ({"backbone": backbone} if backbone else {}))
    found = registry.find(reference)
    if settings:
        raise CamoflowError(f"The settings of '{reference}' were fixed when it was trained; --set cannot change them.")

    def load() -> "Model[Any]":
        from camoflow.components.checkpoint import load_checkpoint
        from camoflow.components.devices import choose_device

        return load_checkpoint(registry.checkpoint(found), choose_device(device), backbone)

    parameters = tracker.client.get_run(found.run_id).data.params
    return Predictor(
        found.name,
        found.reference,
        found.task,
        found.run_id,
        parameters,
        device,
        load,
        lambda: registry.training_data(found).samples,
    )


def _untrained(architecture: str, device: str, settings: dict[str, Any]) -> Predictor:
    from camoflow.components.architectures import model_class
    from camoflow.components.devices import choose_device

    kind = model_class(architecture)
    if kind.needs_training:
        raise CamoflowError(
            f"{architecture} has to be trained first: camoflow train {architecture} --data DATA --name NAME"
        )
    model = kind(build_settings(kind.Settings, settings, architecture)).to(choose_device(device))
    parameters = {"architecture": architecture, **asdict(model.settings)}
    key = digest(
        kind.version, parameters, [weights_fingerprint(folder) for folder in model.pretrained_weights().values()]
    )
    return Predictor(architecture, architecture, kind.task, key, parameters, device, lambda: model)
