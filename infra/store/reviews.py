"""Reviews in the store, where they outlive any FiftyOne database.

Each update is appended as what it adds and takes away. So two people who tag at once both keep their tags.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from camoflow.components.datasets.reviews import UNLABELLED, Review, ReviewChange
from camoflow.components.errors import DamagedFile
from camoflow.components.support.threads import in_threads
from camoflow.infra.store.datasets import Store
from camoflow.infra.store.storage import append, keys

FOLDER = "reviews"
_SNAPSHOT = TypeAdapter(dict[str, Review])
_CHANGES = TypeAdapter(list[ReviewChange])


def reviews_of(store: Store, dataset: str) -> dict[str, Review]:
    """What was said under one dataset's name, by the identity of the sample."""
    return {identity: review for identity, review in _replay(store, dataset).items() if not review.is_empty}


def all_reviews(store: Store) -> list[Review]:
    """A sample has one for each dataset in which it was reviewed."""
    reviews = reviews_ever_given(store)
    # An empty review may hold the undecided detections of a photo that has a verdict under another name.
    reviewed = {review.sample.identity for review in reviews if not review.is_empty}
    return [review for review in reviews if review.sample.identity in reviewed]


def reviews_ever_given(store: Store) -> list[Review]:
    """As `all_reviews`, and an empty one wherever everything was taken back."""
    return [review for dataset in _reviewed_datasets(store) for review in _replay(store, dataset).values()]


def record_changes(store: Store, dataset: str, changes: Sequence[ReviewChange]) -> None:
    """Store changes under the name `dataset`. What they take back goes from under every other name as well."""
    removals = [change.taken_back for change in changes if change.removed_tags or change.removed_boxes]
    if removals:
        for other in _reviewed_datasets(store):
            if other != dataset:
                reviewed = reviews_of(store, other)
                _append(store, other, [removal for removal in removals if removal.sample.identity in reviewed])
    _append(store, dataset, changes)


def read_changes(store: Store, key: str) -> list[ReviewChange]:
    """One file below `reviews/`: an entry of a log, or a snapshot of whole reviews."""
    data = store.storage.read(key)
    try:
        if "@" in key:
            return _CHANGES.validate_json(data)
        snapshot = _SNAPSHOT.validate_python(_with_readable_boxes(json.loads(data)))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        # Going on without it would train on what people have rejected.
        raise DamagedFile(
            f"The stored reviews {key} are corrupt. `camoflow check --repair` sets them aside."
        ) from error
    return [ReviewChange(review.sample, review.tags, added_boxes=review.boxes) for review in snapshot.values()]


def _append(store: Store, dataset: str, changes: Sequence[ReviewChange]) -> None:
    if changes:
        data = _CHANGES.dump_json(list(changes), exclude_defaults=True)
        _CHANGES.validate_json(data)  # every later command has to read this
        append(store.storage, _log_of(dataset), data)


def _replay(store: Store, dataset: str) -> dict[str, Review]:
    snapshot = f"{FOLDER}/{dataset}.json"
    files = [snapshot] if store.storage.exists(snapshot) else []
    files += keys(store.storage, _log_of(dataset))
    reviews: dict[str, Review] = {}
    for changes in in_threads(lambda key: read_changes(store, key), files, store.blobs.readers):
        for change in changes:
            identity = change.sample.identity
            reviews[identity] = change.applied_to(reviews.get(identity))
    return reviews


def _reviewed_datasets(store: Store) -> list[str]:
    datasets = set()
    for key in keys(store.storage, FOLDER):
        name, is_log, _ = key.removeprefix(f"{FOLDER}/").partition("@")
        datasets.add(name if is_log else name.removesuffix(".json"))
    return sorted(datasets)


def _log_of(dataset: str) -> str:
    return f"{FOLDER}/{dataset}@changes"


def _with_readable_boxes(snapshot: Mapping[str, Any]) -> Mapping[str, Any]:
    """A snapshot may hold boxes that were drawn without a label. If all others share one, that is what was meant."""
    for review in snapshot.values():
        review["boxes"] = [tagged for tagged in review.get("boxes", ()) if None not in tagged["box"]["xyxy"]]
    boxes = [tagged["box"] for review in snapshot.values() for tagged in review["boxes"]]
    labels = {box["label"] for box in boxes if box["label"]}
    meant = labels.pop() if len(labels) == 1 else UNLABELLED
    for box in boxes:
        box["label"] = box["label"] or meant
    return snapshot
