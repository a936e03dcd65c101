"""Trained models in MLflow's registry."""

import shutil
import tempfile
from collections.abc import Sequence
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
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.types import Schema, TensorSpec
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.uri import is_local_uri

from camoflow.components.datasets.sample import Dataset
from camoflow.components.errors import DamagedFile, unknown
from camoflow.components.support import checksums
from camoflow.infra.services.mlflow_server import without_credentials
from camoflow.infra.store.manifest import from_parquet, to_parquet
from camoflow.infra.tracking.runs import Run, Tracker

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

    @property
    def is_champion(self) -> bool:
        return CHAMPION in self.aliases


def default_among(versions: Sequence[RegisteredModel]) -> RegisteredModel:
    """What a bare name means: its champion, else its newest version."""
    return next((model for model in versions if model.is_champion), versions[-1])


class Registry:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.workspace = tracker.workspace

    @property
    def client(self) -> MlflowClient:
        return self.tracker.client

    @property
    def is_workspaces_own(self) -> bool:
        return self.tracker.is_workspaces_own and self.tracker.registry_uri == self.tracker.uri

    @property
    def in_words(self) -> str:
        """Where it is, for messages."""
        if self.is_workspaces_own:
            return f"the workspace {self.workspace.root}"
        return f"the registry {without_credentials(self.tracker.registry_uri)}"

    def log_model(self, run: Run, checkpoint: Path, seen: Dataset) -> None:
        """Store a checkpoint with its run, beside the samples that it learned from."""
        images = Schema([TensorSpec(np.dtype(np.uint8), (-1, -1, -1, 3))])
        with (
            tempfile.TemporaryDirectory(dir=self.workspace.cache("scratch")) as scratch,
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

    def register(self, model: RegisteredModel) -> RegisteredModel:
        """Make a finished run's model the newest version of its name, unless it is that already."""
        with suppress(MlflowException):  # it exists
            self.client.create_registered_model(model.name)
        versions = self.versions(model.name)
        if versions and versions[-1].run_id == model.run_id:
            return versions[-1]
        source = f"{self.client.get_run(model.run_id).info.artifact_uri}/model"
        tags = {"architecture": model.architecture, "task": model.task}
        return _describe(self.client.create_model_version(model.name, source, model.run_id, tags), {})

    def names(self) -> list[str]:
        return sorted({found.name for found in self._search()})

    def versions(self, name: str) -> list[RegisteredModel]:
        """Oldest first. `name` has passed `check_name` or comes from `names`."""
        found = self._search(f"name = '{name}'")
        aliases = self.client.get_registered_model(name).aliases if found else {}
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
        return choices[wanted] if wanted else default_among(versions)

    def datasets_of(self, model: RegisteredModel) -> tuple[str, ...]:
        """References to the dataset versions that it was trained on."""
        inputs = self.client.get_run(model.run_id).inputs
        used = [dataset_input.dataset for dataset_input in inputs.dataset_inputs] if inputs else []
        return tuple(sorted({f"{dataset.name}@{dataset.digest}" for dataset in used}))

    def other_users_of(self, model: RegisteredModel) -> list[str]:
        """References to the other versions, of any name, that are the same training run."""
        references = [f"{found.name}@{found.version}" for found in self._search(f"run_id = '{model.run_id}'")]
        return [reference for reference in references if reference != model.reference]

    def remove(self, model: RegisteredModel) -> None:
        """Delete a version; and its run with its files, unless another version is the same run."""
        is_last_user = not self.other_users_of(model)
        self.client.delete_model_version(model.name, str(model.version))
        if not self.client.search_model_versions(f"name = '{model.name}'"):
            self.client.delete_registered_model(model.name)
        if is_last_user:
            artifacts = str(self.client.get_run(model.run_id).info.artifact_uri)
            self.client.delete_run(model.run_id)
            get_artifact_repository(artifacts, self.tracker.uri).delete_artifacts()
            shutil.rmtree(self.workspace.root / "cache" / "models" / model.run_id, ignore_errors=True)

    def set_champion(self, name: str, version: int) -> None:
        self.client.set_registered_model_alias(name, CHAMPION, str(version))

    def checkpoint(self, model: RegisteredModel) -> Path:
        """A folder with the model's files, checked against their hashes."""
        try:
            return self._verified_checkpoint(model.run_id)
        except DamagedFile as error:
            raise DamagedFile(
                f"The model {model.reference} is damaged: {error} Restore that from a backup, or train it again."
            ) from error

    def verify(self, run_id: str) -> None:
        """Raise `DamagedFile` unless a finished run still has its whole model. A cached copy does not count."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = self._local_checkpoint(run_id) or Run(self.client, run_id).download(_CHECKPOINT, Path(scratch))
            _verify(folder)
        _training_data(Run(self.client, run_id))

    def is_sound(self, run: Run) -> bool:
        """Whether a finished run's model can still be used."""
        try:
            self._verified_checkpoint(run.id)
            _training_data(run)
        except DamagedFile:
            return False
        return True

    def training_data(self, model: RegisteredModel) -> Dataset:
        """The samples that a model learned from, each marked with its side."""
        return _training_data(Run(self.client, model.run_id))

    def _search(self, condition: str | None = None) -> list[ModelVersion]:
        """The versions that camoflow registered. A team's registry holds others too."""
        if not self.tracker.exists:
            return []
        return [found for found in self.client.search_model_versions(condition) if "architecture" in found.tags]

    def _verified_checkpoint(self, run_id: str) -> Path:
        folder = self._local_checkpoint(run_id) or self._cached_checkpoint(run_id)
        _verify(folder)
        return folder

    def _local_checkpoint(self, run_id: str) -> Path | None:
        """None if the run's artifacts are on a server."""
        artifacts = str(self.client.get_run(run_id).info.artifact_uri)
        is_local = is_local_uri(artifacts, is_tracking_or_registry_uri=False)
        return Path(local_file_uri_to_path(artifacts), _CHECKPOINT) if is_local else None

    def _cached_checkpoint(self, run_id: str) -> Path:
        workspace = self.workspace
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


def _verify(checkpoint: Path) -> None:
    if not (checkpoint / "model.json").is_file():
        raise DamagedFile(f"'{checkpoint}' is missing.")
    if not checksums.is_sealed(checkpoint):
        # One that came without hashes is trusted once, and is protected from then on.
        with suppress(OSError):
            checksums.seal(checkpoint)
    checksums.verify(checkpoint)


def _training_data(run: Run) -> Dataset:
    try:
        return from_parquet(run.read_file(_TRAINING_DATA))
    except (ValueError, OSError) as error:
        raise DamagedFile(f"The {_TRAINING_DATA} of MLflow run {run.id} is corrupt.") from error


def _describe(found: ModelVersion, aliases: dict[str, str]) -> RegisteredModel:
    mine = tuple(sorted(alias for alias, number in aliases.items() if int(number) == int(found.version)))
    tags = found.tags
    return RegisteredModel(found.name, int(found.version), tags["architecture"], tags["task"], str(found.run_id), mine)
