"""`check`."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from camoflow.components.errors import CamoflowError, DamagedFile
from camoflow.components.support.progress import track
from camoflow.flows.inputs.ingestion import read_source_again
from camoflow.flows.inputs.publishing import versions_of
from camoflow.infra.retention import holds
from camoflow.infra.store import reviews
from camoflow.infra.store.datasets import DatasetVersion, Store
from camoflow.infra.store.storage import keys
from camoflow.infra.tracking import decisions
from camoflow.infra.tracking.registry import Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace, reads_store

log = logging.getLogger(__name__)

_SET_ASIDE = "set-aside"
_SAMPLES_NAMED = 3
# For each folder of records, how one is read.
_RECORDS: dict[str, Callable[[Store, str], object]] = {
    "datasets": Store.read_entry,
    reviews.FOLDER: reviews.read_changes,
    decisions.FOLDER: decisions.read_decision,
    holds.FOLDER: holds.read_hold,
}


@dataclass(frozen=True)
class Damage:
    item: str  # a dataset version, a model version or a record
    problem: str
    remedy: str  # what to do, or what was done
    samples: tuple[str, ...] = ()  # the names of those that cannot be read


@dataclass(frozen=True)
class Checked:
    datasets: int  # versions
    models: int  # versions
    lost: list[Damage]
    repaired: list[Damage]


@reads_store
def check(workspace: Workspace, repair: bool = False) -> Checked:
    """Verify every stored file and model against its hash, and say what is lost.

    With `repair`, files are restored from the folders that they were ingested from, and corrupt records are set aside.
    No version is published or deleted.
    """
    store, registry = workspace.store, Registry(Tracker(workspace))
    records = list(_corrupt_records(store))
    repaired = [_set_aside(store, damage) for damage in records] if repair else []
    lost = [] if repair else records

    damaged = _damaged_datasets(store)
    if repair and damaged:
        _restore(workspace, damaged)
        still_damaged = _damaged_datasets(store)
        repaired += [replace(damaged[item], remedy="Restored.") for item in damaged if item not in still_damaged]
        damaged = still_damaged
    lost += damaged.values()

    models = [model for name in registry.names() for model in registry.versions(name)]
    for model in track(models, "Verifying models"):
        try:
            registry.files_of(model).verify()
        except DamagedFile as error:
            remedy = f"Restore it from a backup; or train it again, and `camoflow remove {model.reference}`."
            lost.append(Damage(model.reference, str(error), remedy))
    if repair or not records:
        holds.all_holds(registry)  # records what these models need, for `gc` in other workspaces
    entries, _ = store.all_entries()
    return Checked(len({entry.reference for entry in entries.values()}), len(models), lost, repaired)


def _corrupt_records(store: Store) -> Iterator[Damage]:
    for folder, read in _RECORDS.items():
        for key in keys(store.storage, folder):
            try:
                read(store, key)
            except DamagedFile:
                yield Damage(key, "This record is corrupt.", "Restore it from a backup, or let --repair set it aside.")


def _set_aside(store: Store, damage: Damage) -> Damage:
    place = f"{_SET_ASIDE}/{damage.item}"
    store.storage.write(place, store.storage.read(damage.item))
    store.storage.delete(damage.item)
    return replace(damage, remedy=f"It was moved to {place}, and what it said is lost.")


def _damaged_datasets(store: Store) -> dict[str, Damage]:
    """By the version's reference."""
    entries = {entry.reference: entry for entry in store.all_entries()[0].values()}
    lost_manifests = store.blobs.verify([entry.manifest for entry in entries.values()])
    readable = [entry for entry in entries.values() if entry.manifest not in lost_manifests]
    blobs: set[str] = set()
    for entry in readable:
        blobs |= store.load(entry).blobs
    lost_blobs = store.blobs.verify(sorted(blobs))
    store.blobs.damage.keep_only(lost_manifests | lost_blobs)

    damaged = {}
    for reference, entry in entries.items():
        if entry.manifest in lost_manifests:
            damaged[reference] = Damage(reference, "Its list of samples is missing or corrupt.", _remedy(entry))
        elif lost_blobs:
            samples = store.load(entry).all_samples
            names = tuple(sample.name for sample in samples if not lost_blobs.isdisjoint(sample.blobs))
            if names:
                some = ", ".join(names[:_SAMPLES_NAMED])
                problem = f"{len(names)} of its {len(samples)} samples have missing or corrupt files, such as {some}."
                damaged[reference] = Damage(reference, problem, _remedy(entry), names)
    return damaged


def _remedy(entry: DatasetVersion) -> str:
    if entry.origin.get("step") == "ingest":
        restore = (
            f"With its files in {entry.origin['path']}, --repair restores it; so does ingesting them from anywhere"
        )
    else:
        restore = "Once its sources are whole, repeat the command or the night that made it"
    return f"{restore}. `camoflow remove {entry.reference}` gives it up."


def _restore(workspace: Workspace, damaged: dict[str, Damage]) -> None:
    """Files are named by their content, so storing a source's files again is all that it takes."""
    store = workspace.store
    store.blobs.restore_from_cache()
    entries, _ = store.all_entries()
    for item, entry in entries.items():
        if entry.reference not in damaged or entry.origin.get("step") != "ingest":
            continue
        try:
            built = read_source_again(workspace, entry)
        except CamoflowError as error:
            log.warning("The source of %s cannot be read: %s", entry.reference, error)
            continue
        if dataset := versions_of(store, built).get(entry.version):
            store.restore_manifest(item.key, entry, dataset)
    store.blobs.flush()
