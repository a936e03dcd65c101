"""What a store can do without."""

import re
import time
from dataclasses import dataclass

from camoflow.infra.blobs import blob_key
from camoflow.infra.manifest import ROLES
from camoflow.infra.reviews import all_reviews
from camoflow.infra.storage import Stored
from camoflow.infra.store import DatasetVersion, Store

GRACE_SECONDS = 3 * 24 * 3600  # an interrupted run can resume for this long
_HASH = re.compile(rb"[0-9a-f]{64}")


@dataclass(frozen=True)
class Garbage:
    versions: list[str]
    # In the order of deleting: nothing that is left ever refers to something that is gone.
    stages: list[list[Stored]]


def find_garbage(store: Store, keep_last: int, needed: set[str]) -> Garbage:
    """`needed` holds versions that must stay; what a kept version was made from stays too."""
    entries = {item: store.read_entry(item.key) for item in store.storage.listing("datasets")}
    by_reference = {entry.reference: entry for entry in entries.values()}
    kept = {entry.reference for name in store.names() for entry in store.versions(name)[-keep_last:]}
    kept |= {reference for reference, entry in by_reference.items() if entry.version in needed}
    for _ in range(2):  # generated data comes from ingested data, and no chain is longer
        kept |= {
            x
            for reference in kept
            for x in by_reference[reference].origin.values()
            if isinstance(x, str) and x in by_reference
        }
    used = {key for reference in kept for key in _files_of(store, by_reference[reference])}
    # A manifest's bytes may differ between two publications of one version.
    used |= {blob_key(entry.manifest) for entry in entries.values() if entry.reference in kept}
    used |= {blob_key(blob) for review in all_reviews(store) for blob in review.sample.blobs}
    dropped = sorted(by_reference.keys() - kept)
    released = {key for reference in dropped for key in _files_of(store, by_reference[reference])}
    too_old = time.time() - GRACE_SECONDS
    blobs = [
        b for b in store.storage.listing("blobs") if b.key not in used and (b.key in released or b.modified < too_old)
    ]
    going = {blob.key.rpartition("/")[2].encode() for blob in blobs}
    shards = [
        s for s in store.storage.listing("journals") if going.intersection(_HASH.findall(store.storage.read(s.key)))
    ]
    return Garbage(dropped, [[item for item, entry in entries.items() if entry.reference not in kept], shards, blobs])


def _files_of(store: Store, entry: DatasetVersion) -> set[str]:
    dataset = store.load(entry)
    samples = (sample for role in ROLES for sample in getattr(dataset, role))
    return {blob_key(blob) for blob in (entry.manifest, *(blob for sample in samples for blob in sample.blobs))}
