"""What each registry's models need of the store. It is recorded there, because several workspaces may share one."""

import json
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from camoflow.components.errors import DamagedFile
from camoflow.components.support.hashing import digest
from camoflow.infra.services.mlflow_server import without_credentials
from camoflow.infra.store.datasets import Store
from camoflow.infra.store.storage import keys
from camoflow.infra.tracking.decisions import History
from camoflow.infra.tracking.registry import RegisteredModel, Registry

FOLDER = "holds"
SEEN_FOLDER = "seen"


@dataclass(frozen=True)
class HeldVersion:
    version: int
    run_id: str
    datasets: tuple[str, ...]  # references to what it was trained on
    is_protected: bool  # it has an alias, or is the default or the rollback target


@dataclass(frozen=True)
class Hold:
    """One model's name in one registry."""

    name: str
    registry: str  # where that is, in words
    versions: tuple[HeldVersion, ...]  # oldest first
    host: str | None = None  # these two are given for a registry in a workspace
    workspace: str | None = None


_HOLD = TypeAdapter(Hold)


def update_hold(registry: Registry, name: str) -> None:
    """Call this after any change to the versions or aliases of `name`."""
    store = registry.workspace.store
    is_first = not keys(store.storage, _folder_of(registry))
    for each in registry.names() if is_first else [name]:
        _write(registry, each, _describe(registry, each))


def all_holds(registry: Registry) -> list[Hold]:
    """Those of every registry on the store. This registry's are brought up to date, if the disk has room."""
    store, own_folder = registry.workspace.store, _folder_of(registry)
    recorded = {Path(key).stem for key in keys(store.storage, own_folder)}
    own = []
    for name in recorded | set(registry.names()):
        hold = _describe(registry, name)
        with suppress(OSError):
            _write(registry, name, hold)
        own += [hold] if hold else []
    own_runs = runs_in(own)
    others = []
    for key in keys(store.storage, FOLDER):
        if not key.startswith(f"{own_folder}/"):
            hold = read_hold(store, key)
            if not (_has_left_its_place(hold) and runs_in([hold]) <= own_runs):  # this workspace, before it moved
                others.append(hold)
    return own + others


def read_hold(store: Store, key: str) -> Hold:
    try:
        return _HOLD.validate_json(store.storage.read(key))
    except ValidationError as error:
        raise DamagedFile(f"The stored record {key} is corrupt. `camoflow check --repair` sets it aside.") from error


def runs_in(holds: Iterable[Hold]) -> set[str]:
    return {held.run_id for hold in holds for held in hold.versions}


def files_seen_by(store: Store, runs: Iterable[str]) -> set[str]:
    """The real photos, and their masks, that these models learned from."""
    seen: set[str] = set()
    for run_id in runs:
        with suppress(FileNotFoundError, ValueError):
            seen.update(json.loads(store.storage.read(seen_key(run_id))))
    return seen


def seen_key(run_id: str) -> str:
    return f"{SEEN_FOLDER}/{run_id}.json"


def _folder_of(registry: Registry) -> str:
    tracker = registry.tracker
    if registry.is_workspaces_own and tracker.workspace.holds_its_store:
        return f"{FOLDER}/own"  # the two move together
    host = socket.gethostname() if tracker.registry_uri.startswith("sqlite") else None
    return f"{FOLDER}/{digest(host, without_credentials(tracker.registry_uri))[:16]}"


def _has_left_its_place(hold: Hold) -> bool:
    return hold.host == socket.gethostname() and not Path(str(hold.workspace)).exists()


def _describe(registry: Registry, name: str) -> Hold | None:
    history = History(registry, name)
    if not history.versions:
        return None
    protected = {history.default.version, history.rollback_target}
    versions = tuple(
        HeldVersion(
            model.version, model.run_id, registry.datasets_of(model), bool(model.aliases) or model.version in protected
        )
        for model in history.versions
    )
    if registry.is_workspaces_own:
        return Hold(name, registry.in_words, versions, socket.gethostname(), str(registry.workspace.root))
    return Hold(name, registry.in_words, versions)


def _write(registry: Registry, name: str, hold: Hold | None) -> None:
    storage, key = registry.workspace.store.storage, f"{_folder_of(registry)}/{name}.json"
    if hold is None:
        storage.delete(key)
        return
    data = _HOLD.dump_json(hold)
    if not storage.exists(key) or storage.read(key) != data:
        for model in registry.versions(name):
            _record_seen(registry, model)
        storage.write(key, data)


def _record_seen(registry: Registry, model: RegisteredModel) -> None:
    storage = registry.workspace.store.storage
    if not storage.exists(seen_key(model.run_id)):
        with suppress(DamagedFile):  # `check` reports it
            photos = [sample for sample in registry.files_of(model).training_data().samples if not sample.synthesis]
            files = {blob for sample in photos for blob in (sample.image, sample.mask) if blob}
            storage.write(seen_key(model.run_id), json.dumps(sorted(files)).encode())
