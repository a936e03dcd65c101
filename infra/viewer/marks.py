"""People's marks on one FiftyOne sample: reading them as a review, and showing a review as marks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace

from camoflow.components.datasets.reviews import REJECT, UNLABELLED, Review, TaggedBox
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.shapes import Box
from camoflow.infra.viewer import fields
from camoflow.infra.viewer.documents import Document, all_labels, detections_field, labels_in, new_detection

DefaultLabels = Mapping[str, str]  # field → the label of a box that was drawn in it without one


def default_labels(documents: Iterable[Document]) -> DefaultLabels:
    """A box that was drawn without a label means its field's only label, or else the view's."""
    by_field: defaultdict[str, set[str]] = defaultdict(set)
    for document in documents:
        for name, detection in _boxes_of(document):
            by_field[name].add(detection.get("label") or UNLABELLED)
    in_view = _only_label(set().union(*by_field.values()))
    return {name: _only_label(labels) or in_view for name, labels in by_field.items()}


def may_have_marks(document: Document) -> bool:
    """A quick test, which spares most samples `read_review`."""
    if any(tag not in fields.OWN_TAGS for tag in document.get("tags") or ()):
        return True
    if any(label.get("tags") for _, label in all_labels(document)):
        return True
    return any(_may_be_drawn(name, detection) for name, detection in _boxes_of(document))


def read_review(document: Document, defaults: DefaultLabels) -> Review:
    """What people have done to this sample, with the untagged detections that it shows."""
    sample = fields.RECORD.validate_json(document["record"])
    tags = {tag for tag in document.get("tags") or () if tag not in fields.OWN_TAGS}
    for name, label in all_labels(document):
        tags.update(_tags_meant_for_sample(name, label))

    truth = {_box_of(new_detection(box, sample), sample, UNLABELLED) for box in sample.boxes}
    boxes = []
    for name, detection in _boxes_of(document):
        box = _box_of(detection, sample, defaults.get(name, UNLABELLED))
        box_tags = tuple(sorted(tag for tag in detection.get("tags") or () if tag.lower() != REJECT))
        is_drawn = name == fields.DRAWN or (_may_be_drawn(name, detection) and box not in truth)
        boxes.append(TaggedBox(box, box_tags, drawn=is_drawn))
    return Review(sample, tuple(sorted(tags)), tuple(dict.fromkeys(boxes)))


def with_review(document: Document, review: Review, defaults: DefaultLabels) -> Document:
    """A copy of the sample that shows `review` and no other marks.

    A box's tags go on each detection in that place. If there is none, the box goes into `reviewed`.
    """
    document = deepcopy(document)
    sample = review.sample
    own_tags = [tag for tag in document.get("tags") or () if tag in fields.OWN_TAGS]
    document["tags"] = [*own_tags, *review.tags]
    for name, label in all_labels(document):
        moved = _tags_meant_for_sample(name, label)
        label["tags"] = [tag for tag in label.get("tags") or () if tag not in moved]

    marked = _one_for_each_place(review.marked_boxes)
    drawn = {box for box, tagged in marked.items() if tagged.drawn}
    shown = set()
    earlier: dict[Box, Document] = {}
    for name, detection in list(_boxes_of(document)):
        box = _box_of(detection, sample, defaults.get(name, UNLABELLED))
        if name in (fields.DRAWN, fields.REVIEWED) or (box in drawn and _may_be_drawn(name, detection)):
            # Drawn and reviewed boxes are laid out anew below, and keep their ids and attributes.
            earlier[box] = detection
            labels_in(document[name]).remove(detection)
        else:
            _mark(detection, marked.get(box))
            shown.add(box)

    for box, tagged in marked.items():
        if tagged.drawn or box not in shown:
            detection = earlier.get(box) or new_detection(box, sample)
            detection["label"] = box.label or None
            _mark(detection, tagged)
            name = fields.DRAWN if tagged.drawn else fields.REVIEWED
            document[name] = detections_field([*labels_in(document.get(name)), detection])
    return document


def _tags_meant_for_sample(name: str, label: Document) -> list[str]:
    """In an open sample, the App's popup tags the labels unless it is told otherwise.

    So `reject` means the sample wherever it is, and so does any tag on a label of ours that cannot be judged itself.
    """
    tags: list[str] = label.get("tags") or []
    if fields.is_ours(name) and not _can_be_judged(name, label):
        return tags
    return [tag for tag in tags if tag.lower() == REJECT]


def _boxes_of(document: Document) -> Iterator[tuple[str, Document]]:
    return ((name, label) for name, label in all_labels(document) if _can_be_judged(name, label))


def _can_be_judged(name: str, label: Document) -> bool:
    return label.get("_cls") == "Detection" and name != fields.REGION and _has_a_place(label)


def _has_a_place(detection: Document) -> bool:
    numbers = detection.get("bounding_box") or ()
    return len(numbers) == 4 and all(number is not None and math.isfinite(number) for number in numbers)


def _may_be_drawn(name: str, detection: Document) -> bool:
    """Models' boxes have a confidence, and those that camoflow puts into `reviewed` have tags."""
    if name == fields.REVIEWED:
        return not detection.get("tags") and fields.WAS_JUDGED not in detection
    is_ours = name in (fields.DRAWN, fields.TRUTH) or fields.holds_a_models_boxes(name)
    return is_ours and detection.get("confidence") is None


def _box_of(detection: Document, sample: Sample, default_label: str) -> Box:
    def in_pixels(share: float, side: int) -> float:
        return round(min(max(share, 0.0), 1.0) * side, 2)

    x, y, width, height = detection["bounding_box"]
    left, right = in_pixels(x, sample.width), in_pixels(x + width, sample.width)
    top, bottom = in_pixels(y, sample.height), in_pixels(y + height, sample.height)
    return Box((left, top, right, bottom), detection.get("label") or default_label)


def _one_for_each_place(boxes: Iterable[TaggedBox]) -> dict[Box, TaggedBox]:
    """Several people may have tagged one box."""
    by_place: dict[Box, TaggedBox] = {}
    for tagged in boxes:
        other = by_place.get(tagged.box, tagged)
        by_place[tagged.box] = replace(
            tagged,
            tags=tuple(sorted({*tagged.tags, *other.tags})),
            drawn=tagged.drawn or other.drawn,
        )
    return by_place


def _mark(detection: Document, tagged: TaggedBox | None) -> None:
    if tagged is None:
        detection["tags"] = []
        detection.pop(fields.WAS_JUDGED, None)
    else:
        detection["tags"] = list(tagged.tags)
        detection[fields.WAS_JUDGED] = True


def _only_label(labels: set[str]) -> str:
    named = labels - {UNLABELLED}
    return named.pop() if len(named) == 1 else UNLABELLED
