"""MLflow runs. Everything goes through one client, so no global state is touched."""

import json
import logging
import os
import platform
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.entities import Run as RunRecord
from mlflow.exceptions import MlflowException

from camoflow.components.errors import CamoflowError, DamagedFile
from camoflow.components.imaging.images import Pixels, encode_jpeg
from camoflow.infra.processes import find_process, identify
from camoflow.infra.services.mlflow_server import (
    SCORES_VIEW,
    is_own_database,
    is_served,
    own_database,
    runs_page,
    tracking_uri,
    ui_address,
)
from camoflow.infra.store.datasets import DatasetVersion
from camoflow.infra.store.locations import is_remote
from camoflow.infra.tracking import database as mlflow_database
from camoflow.infra.workspace import Workspace

if os.name == "posix":
    # MLflow imports Polars, whose handler makes every wait for a lock or a thread go on after Ctrl-C.
    signal.siginterrupt(signal.SIGINT, True)

EXPERIMENTS = {"masks": "camouflage", "boxes": "discovery"}
_LIBRARIES = ("camoflow", "torch", "transformers", "numpy", "pillow", "opencv-python-headless")
_MAX_PARAMETER_LENGTH = 6000
_SCORES_VIEW_TAG = f"mlflow.sharedViewState.{SCORES_VIEW}"
_MAX_COLUMNS = 16
_DESCRIPTION = "mlflow.note.content"
# Without it, the UI opens an experiment on its pages for language models.
_OPENS_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}


@dataclass(frozen=True)
class Run:
    client: MlflowClient
    id: str

    @property
    def artifact_uri(self) -> str:
        return str(self.client.get_run(self.id).info.artifact_uri)

    @property
    def metrics(self) -> dict[str, float]:
        return dict(self.client.get_run(self.id).data.metrics)

    @property
    def tags(self) -> dict[str, str]:
        return dict(self.client.get_run(self.id).data.tags)

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(name, value) for name, value in tags.items()])

    def describe(self, markdown: str) -> None:
        """A run that has a description keeps it, as someone may have edited that."""
        if _DESCRIPTION not in self.tags:
            self.set_tags({_DESCRIPTION: markdown})

    def rename(self, title: str, *details: str) -> None:
        """Tables cut names short, so `title` should be just what tells this run from its neighbours."""
        record = self.client.get_run(self.id)
        started = datetime.fromtimestamp(record.info.start_time / 1000)
        parts = [title, record.data.tags["step"], *details, f"{started:%Y-%m-%d}"]
        self.client.update_run(self.id, name=" · ".join(parts))

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        self.client.log_batch(self.id, [Metric(name, value, now, step) for name, value in metrics.items()])

    def log_dataset(self, entry: DatasetVersion, context: str) -> None:
        dataset = Dataset(entry.name, entry.version, "camoflow", entry.reference)
        self.client.log_inputs(self.id, [DatasetInput(dataset, [InputTag("mlflow.data.context", context)])])

    def log_datasets_of(self, other: "Run", *, but: str) -> None:
        """Log those that another run used, `but` for the one of this name."""
        inputs = self.client.get_run(other.id).inputs
        used = inputs.dataset_inputs if inputs else []
        self.client.log_inputs(self.id, [each for each in used if each.dataset.name != but])

    def log_picture(self, path: str, picture: Pixels) -> None:
        self.log_file(path, encode_jpeg(picture))

    def log_file(self, path: str, data: bytes) -> None:
        folder, _, name = path.rpartition("/")
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).write_bytes(data)
            self.client.log_artifact(self.id, str(Path(scratch, name)), folder or None)

    def read_file(self, path: str) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            return self.download(path, Path(scratch)).read_bytes()

    def download(self, path: str, folder: Path) -> Path:
        """Copy an artifact, which may be a folder, into `folder`."""
        try:
            return Path(self.client.download_artifacts(self.id, path, str(folder)))
        except MlflowException as error:
            if self.has(path):
                raise CamoflowError(f"'{path}' of MLflow run {self.id} could not be fetched: {error}") from error
            raise DamagedFile(f"'{path}' of MLflow run {self.id} is missing.") from error

    def has(self, path: str) -> bool:
        folder = path.rpartition("/")[0]
        return any(artifact.path == path for artifact in self.client.list_artifacts(self.id, folder or None))


class Tracker:
    def __init__(self, workspace: Workspace) -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        self.workspace = workspace
        self.uri = tracking_uri(workspace)
        self.registry_uri = os.environ.get("MLFLOW_REGISTRY_URI") or self.uri
        self.is_workspaces_own = is_own_database(workspace, self.uri)

    @property
    def exists(self) -> bool:
        """If not, `client` would create the database."""
        return not self.is_workspaces_own or own_database(self.workspace).exists()

    @cached_property
    def client(self) -> MlflowClient:
        if self.is_workspaces_own:
            database = own_database(self.workspace)
            # Two first users would both try to create the tables.
            with FileLock(self.workspace.folder("mlflow") / "open.lock"):
                if not mlflow_database.is_complete(database):
                    mlflow_database.create(database)
                mlflow_database.follow_move(database, list(EXPERIMENTS.values()))
        return MlflowClient(self.uri, self.registry_uri)

    def finished(self, task: str, key: str, is_sound: Callable[[Run], bool]) -> Run | None:
        """A run that already did the work that `key` stands for, and that still has its results."""
        records = self._search(task, f"tags.`camoflow.key` = '{key}' and attributes.status = 'FINISHED'")
        runs = (Run(self.client, record.info.run_id) for record in records)
        return next(filter(is_sound, runs), None)

    @contextmanager
    def run(self, task: str, step: str, name: str, key: str, parameters: Mapping[str, object]) -> Iterator[Run]:
        """The run is finished only if the block is."""
        self.close_abandoned()
        tags = {
            "step": step,
            "camoflow.key": key,
            "camoflow.host": socket.gethostname(),
            "camoflow.process": identify(),
        }
        tags |= {f"version.{library}": version(library) for library in _LIBRARIES}
        tags["version.python"] = platform.python_version()
        record = self.client.create_run(self._experiment(task), tags=tags)
        run = Run(self.client, record.info.run_id)
        try:
            run.rename(name)
            logged = [Param(name, str(value)[:_MAX_PARAMETER_LENGTH]) for name, value in parameters.items()]
            self.client.log_batch(run.id, params=logged)
            yield run
        except BaseException as error:
            self.client.set_terminated(run.id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        self.client.set_terminated(run.id, "FINISHED")

    def close_abandoned(self) -> None:
        """A killed process cannot end its own run."""
        for task in EXPERIMENTS:
            for run in self._search(task, "attributes.status = 'RUNNING'"):
                tags = run.data.tags
                if tags.get("camoflow.host") == socket.gethostname() and not find_process(tags["camoflow.process"]):
                    self.client.set_terminated(run.info.run_id, "KILLED")

    def show_as_columns(self, task: str, metrics: Iterable[str]) -> None:
        """Add these to the table of runs that our links open. By itself, MLflow shows no metric there."""
        experiment = self.client.get_experiment(self._experiment(task))
        shown = json.loads(experiment.tags[_SCORES_VIEW_TAG]).get("selectedColumns", [])
        newest_first = dict.fromkeys([*(f"metrics.`{name}`" for name in metrics), *shown])
        view = {"selectedColumns": sorted(list(newest_first)[:_MAX_COLUMNS])}
        self.client.set_experiment_tag(experiment.experiment_id, _SCORES_VIEW_TAG, json.dumps(view))

    def link(self, run_id: str) -> str:
        return f"{ui_address(self.workspace)}/{self.page_of(run_id)}"

    def page_of(self, run_id: str) -> str:
        """For a link within MLflow, which holds at any address."""
        return runs_page(self.client.get_run(run_id).info.experiment_id, run_id)

    def _search(self, task: str, condition: str) -> list[RunRecord]:
        return list(self.client.search_runs([self._experiment(task)], condition))

    def _experiment(self, task: str) -> str:
        name = EXPERIMENTS[task]
        if self.client.get_experiment_by_name(name) is None:
            with suppress(MlflowException):  # another process may get there first
                self.client.create_experiment(name, self._artifact_location(name), _OPENS_ON_RUNS)
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            raise MlflowException(f"The experiment '{name}' could not be created.")
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        if _SCORES_VIEW_TAG not in experiment.tags:  # the links that we print ask for it
            self.client.set_experiment_tag(experiment.experiment_id, _SCORES_VIEW_TAG, '{"selectedColumns": []}')
        return str(experiment.experiment_id)

    def _artifact_location(self, experiment: str) -> str | None:
        """A server chooses for itself. Left to itself, a database would put artifacts in the working directory."""
        if is_served(self.uri):
            return None
        store = self.workspace.store_location
        if is_remote(store):
            return f"{store.rstrip('/')}/mlflow/{experiment}"
        return str(self.workspace.folder("mlflow", experiment))
