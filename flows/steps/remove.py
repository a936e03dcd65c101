"""`remove`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from camoflow.components.errors import CamoflowError, unknown
from camoflow.infra.retention.garbage import Garbage, delete_garbage, find_garbage, needed_by_models
from camoflow.infra.retention.holds import all_holds, update_hold
from camoflow.infra.store.datasets import Store
from camoflow.infra.store.leases import collecting
from camoflow.infra.store.storage import keys
from camoflow.infra.tracking import decisions
from camoflow.infra.tracking.decisions import History
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace

KINDS = ("dataset", "model")


@dataclass(frozen=True)
class Removed:
    kind: str
    versions: list[str]
    kept: dict[str, str]  # the versions that others need, each with the reason
    store_bytes: int = 0  # of a dataset's files that nothing else uses
    deleted: bool = False


Confirm = Callable[[Removed], bool]


def remove(workspace: Workspace, name: str, kind: str | None = None, confirm: Confirm | None = None) -> Removed:
    """Delete a dataset or a model, or one `name@version`, if `confirm`, shown what would go, returns True.

    A dataset version stays if a registered model was trained on it, or if another dataset was made from it.
    `kind` is "dataset" or "model", and is needed only if both have this name.
    """
    registry = Registry(Tracker(workspace))
    if _kind_of(registry, name.partition("@")[0], kind) == "dataset":
        return _remove_dataset(registry, name, confirm)
    return _remove_model(registry, name, confirm)


def _kind_of(registry: Registry, name: str, kind: str | None) -> str:
    if kind is not None:
        if kind not in KINDS:
            raise unknown("kind", kind, KINDS)
        return kind
    store = registry.workspace.store
    datasets, models = store.names(), registry.names()
    if name in datasets and name in models:
        raise CamoflowError(f"'{name}' is both a dataset and a model. Choose with --kind dataset or --kind model.")
    if name not in datasets and name not in models:
        searched = " and ".join(dict.fromkeys([store.in_words, registry.in_words]))
        raise unknown("dataset or model", name, {*datasets, *models}, searched)
    return "dataset" if name in datasets else "model"


def _remove_dataset(registry: Registry, reference: str, confirm: Confirm | None) -> Removed:
    store = registry.workspace.store
    found = store.find(reference)
    chosen = [found] if "@" in reference else store.versions(found.name)

    def garbage_with(offered: set[str]) -> Garbage:
        holds = all_holds(registry)
        return find_garbage(store, offered, needed_by_models(store, holds, keep_last=None), holds, sweep=False)

    garbage = garbage_with({entry.reference for entry in chosen})
    plan = Removed("dataset", garbage.versions, garbage.spared, sum(item.size for item in garbage.files))
    if not (confirm and confirm(plan) and plan.versions):
        return plan
    with collecting(store.storage):
        garbage = garbage_with(set(plan.versions))
        delete_garbage(store, garbage)
    return replace(plan, versions=garbage.versions, kept=plan.kept | garbage.spared, deleted=True)


def _remove_model(registry: Registry, reference: str, confirm: Confirm | None) -> Removed:
    found = registry.find(reference)
    history = History(registry, found.name)
    chosen = [found] if "@" in reference else history.versions
    if found.is_champion and len(chosen) < len(history.versions):
        reason = "it is the champion; promote another version or roll back first"
        plan = Removed("model", [], {found.reference: reason})
    else:
        plan = Removed("model", [model.reference for model in chosen], {})
    if not (confirm and confirm(plan) and plan.versions):
        return plan
    store = registry.workspace.store
    with collecting(store.storage):
        staying = [model for model in history.versions if model not in chosen]
        _forget_decisions(store, found.name, chosen, staying)
        for model in chosen:
            registry.remove(model)
        update_hold(registry, found.name)
    return replace(plan, deleted=True)


def _forget_decisions(store: Store, name: str, going: list[RegisteredModel], staying: list[RegisteredModel]) -> None:
    """Left behind, they would pass for those of another workspace's model, whose data must be kept."""
    runs: set[str | None] = {model.run_id for model in going}
    runs -= {model.run_id for model in staying}
    if not staying:
        runs.add(None)
    for key in keys(store.storage, f"{decisions.FOLDER}/{name}"):
        if decisions.read_decision(store, key).candidate_run in runs:
            store.storage.delete(key)
