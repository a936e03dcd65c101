"""Copying people's work from the views into the store, and from the store into every view of the same photos.

Each sample remembers what it said when it was last copied. Only the difference from that is stored, so a view never
takes back a tag that was given in another one.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter
from pymongo import UpdateOne

from camoflow.components.datasets.reviews import Review, ReviewChange, has_rejected_part, merged, rejected_identities
from camoflow.components.support.hashing import digest
from camoflow.infra.store.datasets import Store
from camoflow.infra.store.reviews import record_changes, reviews_ever_given, reviews_of
from camoflow.infra.viewer import fields
from camoflow.infra.viewer.crops import move_tags_off_crops, refresh_crops
from camoflow.infra.viewer.documents import Document, collection_of, read_documents, replacement, write_all
from camoflow.infra.viewer.marks import DefaultLabels, default_labels, may_have_marks, read_review, with_review
from camoflow.infra.viewer.models import has_lineup
from camoflow.infra.viewer.names import dataset_shown_by
from camoflow.infra.workspace import Workspace

# In a view's info
KEY = "camoflow_key"  # stands for what the view shows, and is missing while it is being updated
REMEMBERS = "camoflow_remembers_reviews"  # missing in the views of 0.2.0, whose samples have no `last_copied`
_STATE_KEPT = "camoflow_tags_kept"
_STATE_SHOWN = "camoflow_tags_shown"

_REVIEW = TypeAdapter(Review)


@dataclass(frozen=True)
class StoredReviews:
    """All reviews in the store, whichever dataset they were made in."""

    by_identity: Mapping[str, Review]

    @staticmethod
    def read(store: Store) -> "StoredReviews":
        return StoredReviews(merged(reviews_ever_given(store)))

    @cached_property
    def rejected(self) -> set[str]:
        return rejected_identities(self.by_identity.values())

    @cached_property
    def fingerprint(self) -> str:
        return digest({identity: _as_text(review) for identity, review in self.by_identity.items()})

    def shown_on(self, document: Document, defaults: DefaultLabels) -> Document:
        """The sample with the store's marks in place of its own, which must have been kept first."""
        sample = fields.RECORD.validate_json(document["record"])
        review = self.by_identity.get(document["identity"])
        if review or document.get(fields.LAST_COPIED):
            document = with_review(document, replace(review or Review(sample), sample=sample), defaults)
            document[fields.LAST_COPIED] = _as_text(read_review(document, defaults))
        excluded = "made from a rejected photo" if has_rejected_part(sample, self.rejected) else None
        return document | {fields.EXCLUDED: excluded}


def views_lock(workspace: Workspace) -> FileLock:
    """One command at a time changes the views. The App does not take it: see `documents.replacement`."""
    return FileLock(workspace.folder("services") / "fiftyone-build.lock")


def exchange_reviews(workspace: Workspace) -> None:
    """Store what people did in each view, then show all of it in every view."""
    import fiftyone as fo

    with views_lock(workspace):
        views = [fo.load_dataset(name, reload=True) for name in fo.list_datasets(tags=fields.OUR_DATASET)]
        views = [view for view in views if view.has_field("record")]
        for view in views:
            move_tags_off_crops(view)
            state = _state_of(view)
            if view.info.get(_STATE_KEPT) != state or not view.info.get(REMEMBERS):
                keep_reviews(workspace.store, view, read_documents(view))
                view.info[_STATE_KEPT] = state
                view.save()
        stored = StoredReviews.read(workspace.store)
        for view in views:
            # A view of 0.2.0 has no place for drawn boxes until `browse` has updated it.
            if has_lineup(view):
                _show_reviews(workspace.store, view, stored)


def keep_reviews(store: Store, view: Any, documents: Sequence[Document]) -> bool:
    """Store what has changed in these samples since they were last copied, and note that in them. False if nothing."""
    defaults = default_labels(documents)
    said = {}
    for document in documents:
        if document.get(fields.LAST_COPIED) or may_have_marks(document):
            said[document["_id"]] = read_review(document, defaults)

    if view.info.get(REMEMBERS):
        reviewed = [document for document in documents if document["_id"] in said]
        known = StoredReviews.read(store).by_identity if reviewed else {}
        changes = [_change_in(document, said[document["_id"]], known) for document in reviewed]
    else:
        changes = _changes_since_snapshot(store, view, documents, merged(said.values()))
    record_changes(store, dataset_shown_by(view), [change for change in changes if change])

    fields.declare(view, {fields.LAST_COPIED: fields.SAMPLE_FIELDS[fields.LAST_COPIED]})
    notes = []
    for document in documents:
        text = _as_text(said[document["_id"]]) if document["_id"] in said else None
        if text != document.get(fields.LAST_COPIED):
            document[fields.LAST_COPIED] = text
            notes.append(UpdateOne({"_id": document["_id"]}, {"$set": {fields.LAST_COPIED: text}}))
    write_all(view, notes)
    if not view.info.get(REMEMBERS):
        view.info[REMEMBERS] = True
        view.save()
    return any(changes)


def declare_review_fields(view: Any, documents: Sequence[Document]) -> None:
    used = [name for name in (fields.DRAWN, fields.REVIEWED, fields.EXCLUDED) if any(d.get(name) for d in documents)]
    fields.declare(view, {name: fields.SAMPLE_FIELDS[name] for name in used})


def _change_in(document: Document, now: Review, known: Container[str]) -> ReviewChange | None:
    # If the store has never heard of this review, it went to another store or was lost. Then it is copied again.
    text = document.get(fields.LAST_COPIED) if document["identity"] in known else None
    before = _REVIEW.validate_json(text) if text else Review(now.sample)
    return ReviewChange.between(before, now)


def _changes_since_snapshot(
    store: Store, view: Any, documents: Sequence[Document], said: Mapping[str, Review]
) -> list[ReviewChange | None]:
    """For a view that 0.2.0 built. It showed what the store held under its name."""
    stored = reviews_of(store, dataset_shown_by(view))
    # In a partial view, or one that is as it was last copied, missing tags were not taken back by anyone.
    may_take_back = view.info.get(KEY) and view.info.get(_STATE_KEPT) != _state_of(view)
    changes = []
    for identity in sorted({document["identity"] for document in documents} & (said.keys() | stored.keys())):
        nothing = Review((said.get(identity) or stored[identity]).sample)
        change = ReviewChange.between(stored.get(identity, nothing), said.get(identity, nothing))
        if change and not may_take_back:
            change = replace(change, removed_tags=(), removed_boxes=())
        changes.append(change)
    return changes


def _show_reviews(store: Store, view: Any, stored: StoredReviews) -> None:
    state = _state_of(view)
    if view.info.get(_STATE_SHOWN) == [state, stored.fingerprint]:
        return
    documents = read_documents(view)
    if keep_reviews(store, view, documents):  # someone is tagging right now
        stored = StoredReviews.read(store)
    defaults = default_labels(documents)
    updated = [stored.shown_on(document, defaults) for document in documents]
    # A sample that is tagged before its write arrives stays as it is, until the next exchange.
    writes = [replacement(before, after) for before, after in zip(documents, updated, strict=True)]
    if any(writes):
        declare_review_fields(view, updated)
        write_all(view, writes)
        view.reload()
    refresh_crops(view)
    view.info[_STATE_SHOWN] = [state, stored.fingerprint]
    view.save()


def _state_of(view: Any) -> str:
    """It changes with any sample."""
    samples = collection_of(view)
    latest = samples.find_one(sort=[("last_modified_at", -1)]) or {}
    return f"{latest.get('last_modified_at')} {samples.count_documents({})}"


def _as_text(review: Review) -> str | None:
    if review.is_empty:
        return None
    return _REVIEW.dump_json(replace(review, boxes=review.marked_boxes), exclude_defaults=True).decode()
