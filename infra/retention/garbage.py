"""What a store can do without, and deleting it."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from camoflow.components.errors import DamagedFile
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads
from camoflow.infra.retention import holds
from camoflow.infra.retention.holds import Hold
from camoflow.infra.store import traces
from camoflow.infra.store.blobs import blob_key
from camoflow.infra.store.datasets import DatasetVersion, Store
from camoflow.infra.store.reviews import all_reviews
from camoflow.infra.store.storage import TRANSFERS, Stored, keys
from camoflow.infra.tracking import decisions

GRACE_SECONDS = 3 * 24 * 3600  # an interrupted run can resume for this long
_HASH = re.compile(rb"[0-9a-f]{64}")


@dataclass(frozen=True)
class Garbage:
    versions: list[str]
    spared: dict[str, str]  # versions that were offered but must stay, each with the reason
    unreadable: list[str]  # while any version that stays cannot be read, no photo is deleted
    # In the order of deleting: nothing that is left ever refers to something that is gone.
    records: list[Stored]
    blobs: list[Stored]
    traced: set[str]  # the blobs that leave a trace

    @property
    def files(self) -> list[Stored]:
        return [*self.records, *self.blobs]


def needed_by_models(store: Store, all_holds: Sequence[Hold], keep_last: int | None) -> dict[str, str]:
    """The dataset versions of protected models and of each name's last `keep_last` (or all), with the reason."""
    needed: dict[str, str] = {}
    for hold in all_holds:
        recent = hold.versions[-keep_last:] if keep_last else hold.versions
        for held in hold.versions:
            if held.is_protected or held in recent:
                needed |= dict.fromkeys(
                    held.datasets, f"{hold.name}@{held.version} in {hold.registry} was trained on it"
                )
    return _maybe_needed_by_unknown_champions(store, all_holds) | needed


def find_garbage(
    store: Store, offered: set[str], needed: dict[str, str], all_holds: Sequence[Hold], sweep: bool
) -> Garbage:
    """What can go with the `offered` versions. Those that are `needed` stay, and so does what any that stays came from.

    With `sweep`, old files that no version refers to go too.
    """
    entries, corrupt = store.all_entries()
    spared = _spared(list(entries.values()), offered, needed)
    dropped = offered - spared.keys()

    used = {blob for review in all_reviews(store) for blob in review.sample.blobs}
    released: set[str] = set()
    unreadable = [item.key for item in corrupt]
    for entry in {(entry.reference, entry.manifest): entry for entry in entries.values()}.values():
        files = released if entry.reference in dropped else used
        files.add(entry.manifest)
        try:
            files.update(store.load(entry).blobs)
        except DamagedFile:
            unreadable += [] if entry.reference in dropped else [entry.reference]

    def can_go(blob: Stored) -> bool:
        name = Path(blob.key).name
        is_abandoned = sweep and blob.modified < time.time() - GRACE_SECONDS
        return not unreadable and name not in used and (name in released or is_abandoned)

    blobs = list(filter(can_go, store.storage.listing("blobs")))
    going = {Path(blob.key).name for blob in blobs}
    old_traces = list(store.storage.listing(traces.FOLDER))
    runs = holds.runs_in(all_holds)
    seen = holds.files_seen_by(store, runs) if going or old_traces else set()
    records = [item for item, entry in entries.items() if entry.reference in dropped]
    records += _shards_that_mention(store, going)
    records += [trace for trace in old_traces if Path(trace.key).name not in seen]
    records += [item for item in store.storage.listing(holds.SEEN_FOLDER) if Path(item.key).stem not in runs]
    return Garbage(sorted(dropped), spared, unreadable, records, blobs, going & seen)


def delete_garbage(store: Store, garbage: Garbage) -> None:
    def delete_blob(item: Stored) -> None:
        blob = Path(item.key).name
        data = store.blobs.find(blob) if blob in garbage.traced else None
        store.storage.delete(blob_key(blob))
        store.blobs.damage.discard(blob)
        if data is not None:
            with suppress(OSError):  # making room on a full disk comes first
                traces.leave_trace(store.storage, blob, data)

    _for_each(lambda item: store.storage.delete(item.key), garbage.records)
    _for_each(delete_blob, garbage.blobs)


def _for_each(delete: Callable[[Stored], None], items: list[Stored]) -> None:
    list(track(in_threads(delete, items, TRANSFERS), "Deleting", len(items)))


def _spared(entries: Sequence[DatasetVersion], offered: set[str], needed: dict[str, str]) -> dict[str, str]:
    spared = {reference: reason for reference, reason in needed.items() if reference in offered}
    while True:
        staying = [entry for entry in entries if entry.reference not in offered or entry.reference in spared]
        sources = {
            source: f"{entry.reference} was made from it"
            for entry in staying
            for source in entry.origin.values()
            if isinstance(source, str) and source in offered and source not in spared
        }
        if not sources:
            return spared
        spared |= sources


def _shards_that_mention(store: Store, blobs: set[str]) -> list[Stored]:
    hashes = {blob.encode() for blob in blobs}
    shards = store.storage.listing("journals") if hashes else ()
    return [shard for shard in shards if not hashes.isdisjoint(_HASH.findall(store.storage.read(shard.key)))]


def _maybe_needed_by_unknown_champions(store: Store, all_holds: Sequence[Hold]) -> dict[str, str]:
    """A promotion without a hold comes from a workspace that has recorded none. Any older version may be its data."""
    known_runs = holds.runs_in(all_holds)
    entries, _ = store.all_entries()
    needed: dict[str, str] = {}
    for name in {key.split("/")[1] for key in keys(store.storage, decisions.FOLDER)}:
        for decision in decisions.decisions(store, name):
            if decision.action == "promoted" and decision.candidate_run not in known_runs:
                reason = f"another workspace has a model '{name}' that may need it; run `camoflow check` there"
                older = [entry for entry in entries.values() if entry.created <= decision.made]
                needed |= {entry.reference: reason for entry in older}
    return needed
