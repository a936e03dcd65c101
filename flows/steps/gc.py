"""`gc`."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from camoflow.components.errors import require
from camoflow.components.parallel import in_threads
from camoflow.components.progress import track
from camoflow.infra.decisions import rollback_target
from camoflow.infra.garbage import GRACE_SECONDS, find_garbage
from camoflow.infra.leases import collecting
from camoflow.infra.registry import RegisteredModel, Registry
from camoflow.infra.storage import TRANSFERS, DiskStorage
from camoflow.infra.tracking import Tracker
from camoflow.infra.workspace import Workspace

# FiftyOne's files are left to the size limit, as the App may be showing them.
_CACHES = ("features", "blobs", "models", "sources", "scratch")


@dataclass(frozen=True)
class Collected:
    versions: list[str]
    files: int
    store_bytes: int
    cache_bytes: int
    deleted: bool = False


def gc(workspace: Workspace, keep: int = 3, confirm: Callable[[Collected], bool] | None = None) -> Collected:
    """Find old dataset versions and caches, and delete them if `confirm`, shown what would go, returns True.

    The last `keep` versions of each dataset stay. So does the data of each model's last `keep` versions, of models
    with an alias and of the rollback target. While other work uses the store, nothing is deleted.
    """
    require(keep >= 1, "keep", keep, "at least 1")
    plan = _collect(workspace, keep)
    if confirm is None or not confirm(plan):
        return plan
    with collecting(workspace.store.storage):
        return _collect(workspace, keep, agreed=plan)


def _collect(workspace: Workspace, keep: int, agreed: Collected | None = None) -> Collected:
    store = workspace.store
    registry = Registry(Tracker(workspace))
    protected = _protected_models(registry, keep)
    runs = (registry.client.get_run(model.run_id) for model in protected)
    needed = {used.dataset.digest for run in runs if run.inputs for used in run.inputs.dataset_inputs}
    if agreed:  # versions that have aged since the plan was shown stay
        needed |= {
            e.version for name in store.names() for e in store.versions(name) if e.reference not in agreed.versions
        }
    garbage = find_garbage(store, keep, needed)
    stale = [
        f
        for f in workspace.cache("training").iterdir()
        if f.is_dir() and f.stat().st_mtime < time.time() - GRACE_SECONDS
    ]
    caches = [*map(workspace.cache, _CACHES), *stale]
    items = [item for stage in garbage.stages for item in stage]
    found = Collected(garbage.versions, len(items), sum(item.size for item in items), sum(map(_size, caches)))
    if not agreed:
        return found
    for stage in garbage.stages:
        list(track(in_threads(lambda item: store.storage.delete(item.key), stage, TRANSFERS), "Deleting", len(stage)))
    for folder in caches:
        shutil.rmtree(folder)
    return replace(found, deleted=True)


def _protected_models(registry: Registry, keep: int) -> list[RegisteredModel]:
    protected = []
    for name in registry.names():
        versions, target = registry.versions(name), rollback_target(registry.tracker.workspace.store, name)
        protected += [
            model for model in versions if model.aliases or model.version == target or model in versions[-keep:]
        ]
    return protected


def _size(folder: Path) -> int:
    return sum(item.size for item in DiskStorage(folder.parent).listing(folder.name))
