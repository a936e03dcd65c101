"""`gc`."""

import shutil
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from camoflow.components.errors import require
from camoflow.infra.retention.garbage import GRACE_SECONDS, Garbage, delete_garbage, find_garbage, needed_by_models
from camoflow.infra.retention.holds import all_holds
from camoflow.infra.store.datasets import Store
from camoflow.infra.store.disk import DiskStorage
from camoflow.infra.store.leases import collecting
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Tracker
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
    kept: dict[str, str] = field(default_factory=dict)  # old versions that stay, each with the reason
    unreadable: list[str] = field(default_factory=list)  # while there are such versions, no stored photo is deleted


def gc(workspace: Workspace, keep: int = 3, confirm: Callable[[Collected], bool] | None = None) -> Collected:
    """Find old dataset versions and caches, and delete them if `confirm`, shown what would go, returns True.

    The last `keep` versions of each dataset stay. So does the data of each model's last `keep` versions, of models
    with an alias and of the rollback target, in every workspace that uses the store. While other work uses the store,
    nothing is deleted.
    """
    require(keep >= 1, "keep", keep, "at least 1")
    caches = _old_caches(workspace)
    plan = _summary(_garbage(workspace, keep, _old_versions(workspace.store, keep)), caches)
    if confirm is None or not confirm(plan) or not (workspace.has_store or caches):
        return plan
    with collecting(workspace.store.storage):
        # Only what was shown goes, and only if nothing has come to need it since.
        garbage = _garbage(workspace, keep, _old_versions(workspace.store, keep).intersection(plan.versions))
        done = _summary(garbage, caches)
        for folder in caches:  # first, as they make room for the traces of photos
            shutil.rmtree(folder, ignore_errors=True)
        delete_garbage(workspace.store, garbage)
    return replace(done, deleted=True, kept=plan.kept | done.kept)


def _old_versions(store: Store, keep: int) -> set[str]:
    entries, _ = store.all_entries()
    newest_first: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for entry in reversed(entries.values()):
        newest_first[entry.name].setdefault(entry.reference)
    return {reference for references in newest_first.values() for reference in list(references)[keep:]}


def _garbage(workspace: Workspace, keep: int, offered: set[str]) -> Garbage:
    store = workspace.store
    holds = all_holds(Registry(Tracker(workspace)))
    return find_garbage(store, offered, needed_by_models(store, holds, keep), holds, sweep=True)


def _old_caches(workspace: Workspace) -> list[Path]:
    cache = workspace.root / "cache"
    abandoned = [path for path in cache.glob("training/*") if path.stat().st_mtime < time.time() - GRACE_SECONDS]
    return [folder for folder in (*(cache / kind for kind in _CACHES), *abandoned) if folder.is_dir()]


def _summary(garbage: Garbage, caches: list[Path]) -> Collected:
    return Collected(
        versions=garbage.versions,
        files=len(garbage.files),
        store_bytes=sum(item.size for item in garbage.files),
        cache_bytes=sum(item.size for folder in caches for item in DiskStorage(folder.parent).listing(folder.name)),
        kept=garbage.spared,
        unreadable=garbage.unreadable,
    )
