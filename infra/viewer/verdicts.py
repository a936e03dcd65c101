"""What the App's buttons do to the selected samples, crops or boxes."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from bson import ObjectId

from camoflow.components.datasets.reviews import REJECT, RIGHT, WRONG
from camoflow.infra.viewer import fields
from camoflow.infra.viewer.crops import copy_to_crops, saved_crops
from camoflow.infra.viewer.documents import (
    Document,
    all_labels,
    read_documents,
    replacement,
    write_all,
)

UNDO = "undo"


@dataclass(frozen=True, kw_only=True)
class Selection:
    ids: Sequence[str]  # of samples, or of crops
    label_ids: Sequence[str]
    shown_fields: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    changed: bool
    message: str


def give_verdict(shown: Any, selection: Selection, verdict: str) -> Outcome:
    """Tag the selection, or with `UNDO` take its verdicts back.

    Args:
        shown: what the App shows: a view, a part of one, or its crops.
        selection: selected boxes count before selected samples.
        verdict: `RIGHT`, `WRONG`, `REJECT` or `UNDO`.
    """
    view = shown._root_dataset
    ids = [ObjectId(selected) for selected in selection.ids]
    box_ids = {ObjectId(selected) for selected in selection.label_ids}
    on_crops = bool(shown._is_patches)
    if on_crops:
        # A range that is selected with Shift may hold crops that have just left the view with another verdict.
        ids = shown.select(selection.ids).values("_id")
        box_ids = set(ids)
        ids = [crop["_sample_id"] for crop in read_documents(shown, ids)]

    is_written = False
    while not is_written:
        before = read_documents(view, ids)
        after = deepcopy(before)
        boxes = []
        for document in after:
            chosen = _chosen_boxes(document, box_ids, selection.shown_fields, verdict)
            if verdict == REJECT:
                document["tags"] = [*_without(document, REJECT), REJECT]
            else:
                boxes += chosen
                _judge(document, chosen, verdict)
            if verdict == UNDO and not box_ids:
                for tagged in (document, *(label for _, label in all_labels(document))):
                    tagged["tags"] = _without(tagged, REJECT)
        is_written = write_all(view, [replacement(*pair) for pair in zip(before, after, strict=True)])

    for crops in [*saved_crops(view), *([shown] if on_crops else [])]:
        copy_to_crops(crops, after)
    return _outcome(verdict, photos=len(after), boxes=len(boxes))


def _chosen_boxes(
    document: Document, box_ids: set[ObjectId], shown_fields: Sequence[str], verdict: str
) -> list[Document]:
    """The selected boxes. A selected photo stands for the models' boxes that count and have no verdict yet."""
    boxes = [(name, label) for name, label in all_labels(document) if label.get("_cls") == "Detection"]
    if box_ids:
        return [box for _, box in boxes if box["_id"] in box_ids]
    if verdict == UNDO:
        return [box for name, box in boxes if name != fields.DRAWN]
    return [
        box
        for name, box in boxes
        if name in shown_fields
        and fields.holds_a_models_boxes(name)
        and box.get(fields.OUTCOME) != fields.UNDER_THRESHOLD
        and not _has_verdict(box)
    ]


def _judge(document: Document, chosen: Sequence[Document], verdict: str) -> None:
    """Another model's box in the same place is the same box, so it gets the verdict too."""
    places = [box.get("bounding_box") for box in chosen]
    for _, label in all_labels(document):
        if label.get("_cls") == "Detection" and label.get("bounding_box") in places:
            label["tags"] = _without(label, RIGHT, WRONG)
            if verdict != UNDO:
                label["tags"].append(verdict)
                label[fields.WAS_JUDGED] = True


def _has_verdict(box: Document) -> bool:
    return _without(box, RIGHT, WRONG) != (box.get("tags") or [])


def _without(tagged: Document, *unwanted: str) -> list[str]:
    return [tag for tag in tagged.get("tags") or () if tag.lower() not in unwanted]


def _outcome(verdict: str, photos: int, boxes: int) -> Outcome:
    if not photos:
        return Outcome(changed=False, message="Select something first: tick its corner in the grid.")
    if verdict == REJECT:
        return Outcome(changed=True, message=f"Rejected {photos} {'photo' if photos == 1 else 'photos'}.")
    if verdict == UNDO:
        return Outcome(changed=True, message="The verdicts are taken back.")
    if not boxes:
        return Outcome(changed=False, message="No box here is without a verdict. Click a box to change its verdict.")
    return Outcome(changed=True, message=f"Marked {boxes} {'box' if boxes == 1 else 'boxes'} as {verdict}.")
