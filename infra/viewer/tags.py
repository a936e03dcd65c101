"""Copying people's tags from FiftyOne into the store."""

from typing import Any

from pydantic import TypeAdapter

from camoflow.components.datasets.reviews import Review, TaggedBox
from camoflow.components.datasets.sample import Box, Sample
from camoflow.infra.reviews import reviews_of, update_reviews
from camoflow.infra.store import Store

OWN_TAGS = ("rejected", "leaked", "unedited")
RECORD = TypeAdapter(Sample)


def keep_all_tags(store: Store) -> None:
    import fiftyone as fo

    for name in fo.list_datasets():
        keep_tags(store, fo.load_dataset(name, reload=True))


def keep_tags(store: Store, dataset: Any) -> None:
    """Only a view that was built to the end counts: in a partial one, missing tags were not taken back by anyone."""
    import fiftyone as fo

    if not dataset.info.get("camoflow_key") or not dataset.has_field("record"):
        return
    everything = every_slice(dataset)
    state = f"{everything.max('last_modified_at')} {len(everything)}"
    if dataset.info.get("camoflow_tags_kept") == state:
        return
    fields = [name for name in fields_of(dataset, fo.Detections) if name != "region"]
    columns = ["identity", "record", "tags", *(f"{name}.detections" for name in fields)]
    known = reviews_of(store, dataset.name)
    changed: dict[str, Review | None] = {}
    for identity, record, tags, *detections in zip(*everything.values(columns), strict=True):
        found = [detection for field in detections for detection in field or ()]
        said = tuple(tag for tag in tags or () if tag not in OWN_TAGS)
        if said or any(detection.tags for detection in found):
            sample = RECORD.validate_json(record)
            boxes = tuple(_tagged_box(d, sample) for d in found) if any(d.tags for d in found) else ()
            # An original appears once beside each of its variants, and a tag on any of those counts.
            earlier = changed.get(identity) or Review(sample)
            changed[identity] = Review(
                sample, tuple(sorted({*earlier.tags, *said})), tuple(dict.fromkeys(earlier.boxes + boxes))
            )
        elif identity in known:
            changed.setdefault(identity, None)
    update_reviews(store, dataset.name, changed)
    dataset.info["camoflow_tags_kept"] = state
    dataset.save()


def every_slice(dataset: Any) -> Any:
    return dataset.select_group_slices() if dataset.group_field else dataset


def fields_of(dataset: Any, kind: type) -> list[str]:
    return [name for name, field in dataset.get_field_schema().items() if getattr(field, "document_type", None) is kind]


def _tagged_box(detection: Any, sample: Sample) -> TaggedBox:
    x, y, width, height = detection.bounding_box
    left, right = (round(min(max(share, 0), 1) * sample.width, 2) for share in (x, x + width))
    top, bottom = (round(min(max(share, 0), 1) * sample.height, 2) for share in (y, y + height))
    return TaggedBox(Box((left, top, right, bottom), detection.label), tuple(detection.tags))
