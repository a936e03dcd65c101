"""Trained models in MLflow's registry."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from warnings import catch_warnings

import mlflow
import numpy as np
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec

from camoflow.components.datasets.sample import Dataset
from camoflow.components.errors import CamoflowError, unknown
from camoflow.infra.manifest import from_parquet, to_parquet
from camoflow.infra.mlflow_server import without_credentials
from camoflow.infra.tracking import Run, Tracker

CHAMPION = "champion"
_SERVING_LIBRARIES = (
    "torch",
    "transformers",
    "safetensors",
    "numpy",
    "opencv-python-headless",
    "pillow",
    "scipy",
    "timm",
    "torchvision",
)
_TRAINING_DATA = "training_data.parquet"


@dataclass(frozen=True)
class RegisteredModel:
    name: str
    version: int
    architecture: str
    task: str
    run_id: str
    aliases: tuple[str, ...] = ()

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class Registry:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker

    @property
    def client(self) -> MlflowClient:
        return self.tracker.client

    @property
    def in_words(self) -> str:
        """Where it is, for messages."""
        if self.tracker.registry_uri == self.tracker.uri and self.tracker.is_workspaces_own:
            return f"the workspace {self.tracker.workspace.root}"
        return f"the registry {without_credentials(self.tracker.registry_uri)}"

    def log_model(self, run: Run, checkpoint: Path, seen: Dataset) -> None:
        """Store a checkpoint with its run, beside the samples that it learned from."""
        images = Schema([TensorSpec(np.dtype(np.uint8), (-1, -1, -1, 3))])
        with (
            tempfile.TemporaryDirectory(dir=self.tracker.workspace.cache("scratch")) as scratch,
            catch_warnings(record=True),
        ):
            # MLflow advises type hints and an input example; the signature below does their job.
            mlflow.pyfunc.save_model(
                f"{scratch}/model",
                python_model=str(Path(__file__).with_name("served_model.py")),
                artifacts={"checkpoint": str(checkpoint)},
                signature=ModelSignature(images),
                pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _SERVING_LIBRARIES],
            )
            self.client.log_artifacts(run.id, f"{scratch}/model", "model")
        run.log_file(_TRAINING_DATA, to_parquet(seen))

    def register(self, name: str, run: Run, architecture: str, task: str) -> RegisteredModel:
        """Make a finished run's model the newest version of `name`, unless it is that already."""
        with suppress(MlflowException):  # it exists
            self.client.create_registered_model(name)
        versions = self.versions(name)
        if versions and versions[-1].run_id == run.id:
            return versions[-1]
        source = f"{self.client.get_run(run.id).info.artifact_uri}/model"
        tags = {"architecture": architecture, "task": task}
        return _describe(self.client.create_model_version(name, source, run.id, tags), {})

    def names(self) -> list[str]:
        if not self.tracker.exists:
            return []
        return sorted({found.name for found in self.client.search_model_versions() if "architecture" in found.tags})

    def versions(self, name: str) -> list[RegisteredModel]:
        """Oldest first. `name` has passed `check_name` or comes from `names`."""
        aliases = self.client.get_registered_model(name).aliases
        found = [v for v in self.client.search_model_versions(f"name = '{name}'") if "architecture" in v.tags]
        return sorted((_describe(v, aliases) for v in found), key=lambda model: model.version)

    def find(self, reference: str) -> RegisteredModel:
        """`name@alias`, `name@3`, or a bare name for its champion, else its newest version."""
        name, _, wanted = reference.partition("@")
        if name not in (names := self.names()):
            raise unknown("model", name, names, self.in_words)
        versions = self.versions(name)
        choices = {key: model for model in versions for key in (str(model.version), *model.aliases)}
        if wanted and wanted not in choices:
            raise unknown(f"version or alias of {name} called", wanted, choices, self.in_words)
        return choices.get(wanted or CHAMPION, versions[-1])

    def champion(self, name: str) -> RegisteredModel | None:
        return next((model for model in self.versions(name) if CHAMPION in model.aliases), None)

    def crown(self, name: str, version: int) -> None:
        self.client.set_registered_model_alias(name, CHAMPION, str(version))

    def checkpoint(self, model: RegisteredModel) -> Path:
        folder = self.tracker.workspace.cache("models") / model.run_id
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=self.tracker.workspace.cache("scratch")) as scratch:
                try:
                    fetched = self.client.download_artifacts(model.run_id, "model/artifacts/checkpoint", scratch)
                except (MlflowException, OSError) as error:
                    raise CamoflowError(f"The files of {model.reference} could not be fetched: {error}") from error
                with suppress(OSError):  # another process got there first
                    Path(fetched).rename(folder)
        return folder

    def training_data(self, model: RegisteredModel) -> Dataset:
        return from_parquet(Run(self.client, model.run_id).read_file(_TRAINING_DATA))


def _describe(found: ModelVersion, aliases: dict[str, str]) -> RegisteredModel:
    mine = tuple(sorted(alias for alias, number in aliases.items() if int(number) == int(found.version)))
    tags = found.tags
    return RegisteredModel(found.name, int(found.version), tags["architecture"], tags["task"], str(found.run_id), mine)
