"""Trained models in MLflow's registry."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from warnings import catch_warnings

import mlflow
import numpy as np
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.uri import is_local_uri

from camoflow.components import checksums
from camoflow.components.datasets.sample import Dataset
from camoflow.components.errors import DamagedFile, unknown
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
_CHECKPOINT = "model/artifacts/checkpoint"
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
        """A folder with the model's files, checked against their hashes."""
        try:
            return self._verified_checkpoint(model.run_id)
        except DamagedFile as error:
            raise DamagedFile(
                f"The model {model.reference} is damaged: {error} Restore that from a backup, or train it again."
            ) from error

    def is_sound(self, run: Run) -> bool:
        """Whether a finished run still has its model."""
        try:
            self._verified_checkpoint(run.id)
            _training_data(run)
        except DamagedFile:
            return False
        return True

    def training_data(self, model: RegisteredModel) -> Dataset:
        """The samples that a model learned from, each marked with its side."""
        return _training_data(Run(self.client, model.run_id))

    def _verified_checkpoint(self, run_id: str) -> Path:
        artifacts = str(self.client.get_run(run_id).info.artifact_uri)
        if is_local_uri(artifacts, is_tracking_or_registry_uri=False):
            folder = Path(local_file_uri_to_path(artifacts), _CHECKPOINT)
        else:
            folder = self._cached_checkpoint(run_id)
        if not (folder / "model.json").is_file():
            raise DamagedFile(f"'{folder}' is missing.")
        if not checksums.is_sealed(folder):
            # A checkpoint that came without hashes is trusted once, and is protected from then on.
            with suppress(OSError):
                checksums.seal(folder)
        checksums.verify(folder)
        return folder

    def _cached_checkpoint(self, run_id: str) -> Path:
        workspace = self.tracker.workspace
        folder = workspace.cache("models") / run_id
        with FileLock(folder.with_suffix(".lock")):
            with suppress(DamagedFile):
                if (folder / "model.json").is_file():
                    checksums.verify(folder)
                    return folder
            with tempfile.TemporaryDirectory(dir=workspace.cache("scratch")) as scratch:
                fetched = Run(self.client, run_id).download(_CHECKPOINT, Path(scratch))
                shutil.rmtree(folder, ignore_errors=True)
                return fetched.rename(folder)


def _training_data(run: Run) -> Dataset:
    try:
        return from_parquet(run.read_file(_TRAINING_DATA))
    except (ValueError, OSError) as error:
        raise DamagedFile(f"The {_TRAINING_DATA} of MLflow run {run.id} is corrupt.") from error


def _describe(found: ModelVersion, aliases: dict[str, str]) -> RegisteredModel:
    mine = tuple(sorted(alias for alias, number in aliases.items() if int(number) == int(found.version)))
    tags = found.tags
    return RegisteredModel(found.name, int(found.version), tags["architecture"], tags["task"], str(found.run_id), mine)
