"""Trained models in MLflow's registry."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from camoflow.components.errors import DamagedFile, unknown
from camoflow.infra.services.mlflow_server import without_credentials
from camoflow.infra.tracking.model_files import ModelFiles
from camoflow.infra.tracking.runs import Run, Tracker

CHAMPION = "champion"
_OUR_PART = "**From camoflow** (write your own notes above this line)"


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
    def title(self) -> str:
        """For the names of its runs. The version comes first, as that is what differs."""
        return f"v{self.version} {self.name}"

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

    def register(self, model: RegisteredModel) -> RegisteredModel:
        """Make a finished run's model the newest version of its name, unless it is that already."""
        with suppress(MlflowException):  # it exists
            self.client.create_registered_model(model.name)
        versions = self.versions(model.name)
        if versions and versions[-1].run_id == model.run_id:
            return versions[-1]
        source = f"{self.run_of(model).artifact_uri}/model"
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
        names = self.names()
        if name not in names:
            raise unknown("model", name, names, self.in_words)
        versions = self.versions(name)
        choices = {key: model for model in versions for key in (str(model.version), *model.aliases)}
        if wanted and wanted not in choices:
            raise unknown(f"version or alias of {name} called", wanted, choices, self.in_words)
        return choices[wanted] if wanted else default_among(versions)

    def datasets_of(self, model: RegisteredModel, context: str | None = None) -> tuple[str, ...]:
        """References to the dataset versions that it was made from; or only those that were logged in `context`."""
        inputs = self.client.get_run(model.run_id).inputs
        logged = inputs.dataset_inputs if inputs else []
        used = [each.dataset for each in logged if context in (None, *(tag.value for tag in each.tags))]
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
            artifacts = self.run_of(model).artifact_uri
            self.client.delete_run(model.run_id)
            get_artifact_repository(artifacts, self.tracker.uri).delete_artifacts()
            shutil.rmtree(self.files_of(model).cached, ignore_errors=True)

    def set_champion(self, name: str, version: int) -> None:
        self.client.set_registered_model_alias(name, CHAMPION, str(version))

    def describe(self, model: RegisteredModel, markdown: str, tags: Mapping[str, str]) -> None:
        """Set our part of a version's description. What people wrote above that part stays."""
        current = self.client.get_model_version(model.name, str(model.version))
        by_people = (current.description or "").partition(_OUR_PART)[0].strip()
        description = f"{by_people}\n\n{_OUR_PART}\n\n{markdown}".strip()
        if description != current.description:
            self.client.update_model_version(model.name, str(model.version), description)
        for name, value in tags.items():
            if current.tags.get(name) != value:
                self.client.set_model_version_tag(model.name, str(model.version), name, value)

    def run_of(self, model: RegisteredModel) -> Run:
        return Run(self.client, model.run_id)

    def files_of(self, model: RegisteredModel) -> ModelFiles:
        return ModelFiles(self.workspace, self.run_of(model))

    def checkpoint(self, model: RegisteredModel) -> Path:
        """A folder with the model's files, checked against their hashes."""
        try:
            return self.files_of(model).checkpoint()
        except DamagedFile as error:
            raise DamagedFile(
                f"The model {model.reference} is damaged: {error} Restore that from a backup, or train it again."
            ) from error

    def _search(self, condition: str | None = None) -> list[ModelVersion]:
        """The versions that camoflow registered. A team's registry holds others too."""
        if not self.tracker.exists:
            return []
        return [found for found in self.client.search_model_versions(condition) if "architecture" in found.tags]


def _describe(found: ModelVersion, aliases: dict[str, str]) -> RegisteredModel:
    """`aliases` holds all of the name's, each with the version that it points at."""
    version = int(found.version)
    return RegisteredModel(
        name=found.name,
        version=version,
        architecture=found.tags["architecture"],
        task=found.tags["task"],
        run_id=str(found.run_id),
        aliases=tuple(sorted(alias for alias, target in aliases.items() if int(target) == version)),
    )
