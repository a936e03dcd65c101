"""A trained model's files among its run's artifacts: the checkpoint, and the samples that it learned from."""

import shutil
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from warnings import catch_warnings

import mlflow
from filelock import FileLock
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.uri import is_local_uri

from camoflow.components.datasets.sample import Dataset
from camoflow.components.errors import DamagedFile
from camoflow.components.support import checksums
from camoflow.infra.store.manifest import from_parquet, to_parquet
from camoflow.infra.tracking.runs import Run
from camoflow.infra.workspace import Workspace

_SERVING_LIBRARIES = (
    "camoflow",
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


class ModelFiles:
    """Whatever is read is checked first, and raises `DamagedFile` if it is not what was stored."""

    def __init__(self, workspace: Workspace, run: Run) -> None:
        self.workspace = workspace
        self.run = run
        self.cached = workspace.root / "cache" / "models" / run.id

    def save(self, checkpoint: Path, seen: Dataset) -> None:
        with tempfile.TemporaryDirectory(dir=self.workspace.cache("scratch")) as scratch, catch_warnings(record=True):
            # It has no signature, and MLflow's advice to add one is dropped. With one, MLflow would refuse encoded
            # images, and would cast floats to bytes before the model could refuse them.
            mlflow.pyfunc.save_model(
                f"{scratch}/model",
                python_model=str(Path(__file__).with_name("served_model.py")),
                artifacts={"checkpoint": str(checkpoint)},
                signature=False,
                pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _SERVING_LIBRARIES],
            )
            self.run.client.log_artifacts(self.run.id, f"{scratch}/model", "model")
        self.run.log_file(_TRAINING_DATA, to_parquet(seen))

    def checkpoint(self) -> Path:
        """A folder to load the model from."""
        folder = self._on_this_disk() or self._fetched()
        _verify(folder)
        return folder

    def training_data(self) -> Dataset:
        """The samples that the model learned from, each marked with its side."""
        try:
            return from_parquet(self.run.read_file(_TRAINING_DATA))
        except (ValueError, OSError) as error:
            raise DamagedFile(f"The {_TRAINING_DATA} of MLflow run {self.run.id} is corrupt.") from error

    def verify(self) -> None:
        """Check the run's own files. A cached copy does not count."""
        with tempfile.TemporaryDirectory() as scratch:
            _verify(self._on_this_disk() or self.run.download(_CHECKPOINT, Path(scratch)))
        self.training_data()

    def are_usable(self) -> bool:
        try:
            self.checkpoint()
            self.training_data()
        except DamagedFile:
            return False
        return True

    def _on_this_disk(self) -> Path | None:
        """None if the run's artifacts are on a server."""
        artifacts = self.run.artifact_uri
        is_local = is_local_uri(artifacts, is_tracking_or_registry_uri=False)
        return Path(local_file_uri_to_path(artifacts), _CHECKPOINT) if is_local else None

    def _fetched(self) -> Path:
        """The cached copy, which is fetched again if it is damaged."""
        with FileLock(self.workspace.cache("models") / f"{self.run.id}.lock"):
            with suppress(DamagedFile):
                _verify(self.cached)
                return self.cached
            with tempfile.TemporaryDirectory(dir=self.workspace.cache("scratch")) as scratch:
                fetched = self.run.download(_CHECKPOINT, Path(scratch))
                shutil.rmtree(self.cached, ignore_errors=True)
                return fetched.rename(self.cached)


def _verify(checkpoint: Path) -> None:
    if not (checkpoint / "model.json").is_file():
        raise DamagedFile(f"'{checkpoint}' is missing.")
    if not checksums.is_sealed(checkpoint):
        # One that came without hashes is trusted once, and is protected from then on.
        with suppress(OSError):
            checksums.seal(checkpoint)
    checksums.verify(checkpoint)
