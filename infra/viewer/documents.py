"""Samples as the MongoDB documents in which FiftyOne keeps them.

camoflow reads and writes these itself. FiftyOne's own classes cannot make a write depend on nobody having tagged the
sample meanwhile, and they take several times as long.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from bson import ObjectId
from pymongo import DeleteOne, InsertOne, UpdateOne

from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.shapes import Box

Document = dict[str, Any]
Write = InsertOne[Document] | UpdateOne | DeleteOne

_LABEL_LISTS = ("detections", "polylines", "classifications", "keypoints")


def collection_of(view: Any) -> Any:
    """The pymongo collection, which holds the samples of every slice."""
    return view._dataset._sample_collection


def read_documents(view: Any, ids: Iterable[ObjectId] | None = None) -> list[Document]:
    """Those with these ids; or else all that camoflow wrote, without any that people added."""
    query = {"record": {"$type": "string"}} if ids is None else {"_id": {"$in": list(ids)}}
    return list(collection_of(view).find(query))


def insertion(view: Any, document: Document) -> Write:
    now = datetime.now(UTC)
    bookkeeping = {
        "_dataset_id": view._doc.id,
        "_media_type": "image",
        "_rand": random.SystemRandom().uniform(0.999, 1),  # FiftyOne shuffles by it
        "created_at": now,
        "last_modified_at": now,
    }
    return InsertOne({name: value for name, value in document.items() if value is not None} | bookkeeping)


def replacement(before: Document, after: Document) -> Write | None:
    """A write that does nothing if the sample has changed since `before` was read. None if there is no difference."""
    changed = {name: value for name, value in after.items() if value != before.get(name)}
    if not changed:
        return None
    return UpdateOne(_as_it_was(before), {"$set": changed | {"last_modified_at": datetime.now(UTC)}})


def deletion(before: Document) -> Write:
    """A write that does nothing if the sample has changed since `before` was read."""
    return DeleteOne(_as_it_was(before))


def write_all(view: Any, writes: Sequence[Write | None]) -> bool:
    """False if someone else changed one of the samples first. The other writes are made all the same."""
    needed = [write for write in writes if write is not None]
    if not needed:
        return True
    result = collection_of(view).bulk_write(needed, ordered=False)
    return bool(result.inserted_count + result.matched_count + result.deleted_count == len(needed))


def new_label(kind: str, **attributes: object) -> Document:
    return {"_id": ObjectId(), "_cls": kind, "tags": [], **attributes}


def new_detection(box: Box, sample: Sample, **attributes: object) -> Document:
    left, top, right, bottom = box.xyxy
    width, height = sample.width, sample.height
    shares = [left / width, top / height, (right - left) / width, (bottom - top) / height]
    confidence = {} if box.score is None else {"confidence": box.score}
    return new_label("Detection", attributes={}, label=box.label, bounding_box=shares, **confidence, **attributes)


def detections_field(detections: Iterable[Document]) -> Document:
    return {"_cls": "Detections", "detections": list(detections)}


def labels_in(value: object) -> list[Document]:
    """The labels in one field of a sample: none, one, or those of a list such as `Detections`."""
    if not isinstance(value, dict):
        return []
    for name in _LABEL_LISTS:
        if name in value:
            return value[name] or []
    return [value] if "tags" in value else []


def all_labels(document: Document) -> Iterator[tuple[str, Document]]:
    """Each label of a sample, with the name of its field."""
    for name, value in document.items():
        for label in labels_in(value):
            yield name, label


def _as_it_was(document: Document) -> Document:
    # Times are rounded to milliseconds, so the tags are compared too.
    return {name: document.get(name) for name in ("_id", "last_modified_at", "tags")}
