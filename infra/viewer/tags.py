"""Copying people's tags from FiftyOne into the store.

Each sample remembers what it said when it was last copied. Only the difference from that is stored, so a view never
takes back a tag that was given in another one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from camoflow.components.datasets.reviews import UNLABELLED, Review, ReviewChange, TaggedBox
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.shapes import Box
from camoflow.infra.store.datasets import Store
from camoflow.infra.store.reviews import record_changes, reviews_of
from camoflow.infra.viewer.names import dataset_shown_by

OWN_TAGS = ("rejected", "leaked", "unedited")
RECORD = TypeAdapter(Sample)
LAST_COPIED = "last_copied"  # a field, which only samples with a review have
_REVIEW = TypeAdapter(Review)


def keep_all_tags(store: Store) -> None:
    import fiftyone as fo

    for name in fo.list_datasets():
        keep_tags(store, fo.load_dataset(name, reload=True))


def keep_tags(store: Store, view: Any) -> None:
    """Only a view that was built to the end counts: in a partial one, missing tags were not taken back by anyone."""
    if not view.info.get("camoflow_key") or not view.has_field("record"):
        return
    everything = every_slice(view)
    state = f"{everything.max('last_modified_at')} {len(everything)}"
    if view.info.get("camoflow_tags_kept") == state:
        return
    dataset = dataset_shown_by(view)
    shown = _reviews_shown(view)
    last_copied = _last_copied(view) if view.has_field(LAST_COPIED) else reviews_of(store, dataset)
    changes = []
    for identity in set(everything.values("identity")) & (shown.keys() | last_copied.keys()):
        if change := ReviewChange.between(last_copied.get(identity), shown.get(identity)):
            changes.append(change)
    record_changes(store, dataset, sorted(changes, key=lambda change: change.sample.identity))
    if changes or not view.has_field(LAST_COPIED):
        _remember(view, shown)
    view.info["camoflow_tags_kept"] = state
    view.save()


def mark_as_copied(view: Any) -> None:
    """For a view that was just built from the store, and so says nothing new."""
    _remember(view, _reviews_shown(view))


def every_slice(view: Any) -> Any:
    return view.select_group_slices() if view.group_field else view


def fields_of(view: Any, kind: type) -> list[str]:
    return [name for name, field in view.get_field_schema().items() if getattr(field, "document_type", None) is kind]


def _reviews_shown(view: Any) -> dict[str, Review]:
    """By identity, for the samples on which anything is tagged."""
    import fiftyone as fo

    fields = [name for name in fields_of(view, fo.Detections) if name != "region"]
    everything = every_slice(view).exists("record")
    is_tagged = [fo.ViewField("tags").difference(list(OWN_TAGS)).length() > 0]
    for name in fields:
        is_tagged.append(fo.ViewField(f"{name}.detections").filter(fo.ViewField("tags").length() > 0).length() > 0)
    tagged = everything.match(fo.ViewField.any(is_tagged))
    if not tagged:
        return {}
    default_labels = _default_labels(everything, fields)

    samples: dict[str, Sample] = {}
    tags: defaultdict[str, set[str]] = defaultdict(set)
    boxes: defaultdict[str, list[TaggedBox]] = defaultdict(list)
    columns = tagged.values(["identity", "record", "tags", *(f"{name}.detections" for name in fields)])
    # An original appears once beside each of its variants, and a tag on any of those counts.
    for identity, record, sample_tags, *detections in zip(*columns, strict=True):
        sample = samples[identity] = RECORD.validate_json(record)
        tags[identity].update(tag for tag in sample_tags or () if tag not in OWN_TAGS)
        drawn = [
            _tagged_box(detection, sample, default_labels[name])
            for name, in_field in zip(fields, detections, strict=True)
            for detection in in_field or ()
            if _has_a_box(detection)
        ]
        if any(box.tags for box in drawn):
            boxes[identity] += drawn
    return {
        identity: Review(sample, tuple(sorted(tags[identity])), tuple(dict.fromkeys(boxes[identity])))
        for identity, sample in samples.items()
    }


def _default_labels(samples: Any, fields: Sequence[str]) -> dict[str, str]:
    """The App draws boxes without a label. Such a box means its field's only label, or else the view's."""

    def only(labels: Iterable[str]) -> str:
        distinct = set(filter(None, labels))
        return distinct.pop() if len(distinct) == 1 else UNLABELLED

    by_field = {name: samples.distinct(f"{name}.detections.label") for name in fields}
    in_view = only(label for labels in by_field.values() for label in labels)
    return {name: only(labels) or in_view for name, labels in by_field.items()}


def _has_a_box(detection: Any) -> bool:
    numbers = detection.bounding_box or ()
    return len(numbers) == 4 and all(number is not None and math.isfinite(number) for number in numbers)


def _tagged_box(detection: Any, sample: Sample, default_label: str) -> TaggedBox:
    x, y, width, height = detection.bounding_box
    left, right = (round(min(max(share, 0), 1) * sample.width, 2) for share in (x, x + width))
    top, bottom = (round(min(max(share, 0), 1) * sample.height, 2) for share in (y, y + height))
    return TaggedBox(Box((left, top, right, bottom), detection.label or default_label), tuple(detection.tags or ()))


def _last_copied(view: Any) -> dict[str, Review]:
    identities, reviews = every_slice(view).exists(LAST_COPIED).values(["identity", LAST_COPIED])
    return {identity: _REVIEW.validate_json(review) for identity, review in zip(identities, reviews, strict=True)}


def _remember(view: Any, reviews: Mapping[str, Review]) -> None:
    import fiftyone as fo

    view.add_sample_field(LAST_COPIED, fo.StringField)
    everything = every_slice(view)
    texts = {
        identity: _REVIEW.dump_json(review, exclude_defaults=True).decode() for identity, review in reviews.items()
    }
    outdated = {
        sample_id: texts.get(identity)
        for sample_id, identity, text in zip(*everything.values(["id", "identity", LAST_COPIED]), strict=True)
        if text != texts.get(identity)
    }
    if outdated:
        everything.set_values(LAST_COPIED, outdated, key_field="id")
