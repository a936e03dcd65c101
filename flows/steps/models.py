"""`models`, and what MODEL means to every other command."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from camoflow.components.datasets.images import encode_png
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.shards import run_in_shards
from camoflow.components.errors import CamoflowError
from camoflow.components.evaluation import SavedPrediction
from camoflow.components.hashing import digest
from camoflow.infra.registry import RegisteredModel, Registry
from camoflow.infra.tracking import Tracker
from camoflow.infra.workspace import Workspace

if TYPE_CHECKING:
    from camoflow.components.model import Model


@dataclass(frozen=True)
class Catalogue:
    architectures: dict[str, dict[str, Any]]  # name → task, parameters
    registered: list[RegisteredModel]


def models() -> Catalogue:
    """The architectures that can be trained, and every registered version."""
    from camoflow.components.architectures import known_architectures, model_class, parameter_count

    def count(architecture: str) -> int | None:
        try:
            return parameter_count(architecture)
        except CamoflowError:  # the count depends on a backbone that cannot be reached just now
            return None

    registry = Registry(Tracker(Workspace.current()))
    architectures = {
        name: {"task": model_class(name).task, "parameters": count(name)} for name in known_architectures()
    }
    return Catalogue(architectures, [model for name in registry.names() for model in registry.versions(name)])


class Predictor:
    """A model by its reference. The network is loaded only if some prediction is not stored yet."""

    def __init__(self, reference: str, device: str = "auto", backbone: str | None = None) -> None:
        self.workspace = Workspace.current()
        self.tracker = Tracker(self.workspace)
        self.registry = Registry(self.tracker)
        self.registered = self.registry.find(reference)
        self.device = device
        self.backbone = backbone

    @cached_property
    def model(self) -> "Model[Any]":
        from camoflow.components.checkpoint import load_checkpoint
        from camoflow.components.devices import choose_device

        return load_checkpoint(self.registry.checkpoint(self.registered), choose_device(self.device), self.backbone)

    @cached_property
    def seen(self) -> Sequence[Sample]:
        return self.registry.training_data(self.registered).samples

    def on_samples(self, samples: Sequence[Sample]) -> list[SavedPrediction]:
        store = self.workspace.store

        def work(todo: Sequence[Sample]) -> Iterator[SavedPrediction]:
            from camoflow.components.model import predict_samples

            self.model.feature_cache = self.workspace.cache("features")
            for prediction in predict_samples(self.model, todo, store.blobs):
                saved_map = None if prediction.map is None else store.blobs.add(encode_png(prediction.map))
                yield SavedPrediction(saved_map, prediction.boxes)

        jobs = {sample.identity: sample for sample in samples}
        journal = store.journal(digest("predict", self.registered.run_id), SavedPrediction)
        by_key = dict(zip(jobs, run_in_shards(jobs, work, journal, "Predicting", 64)[0], strict=True))
        return [by_key[sample.identity] for sample in samples]
