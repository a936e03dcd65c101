"""The saved views that show a detector's boxes as crops.

FiftyOne copies the crops into a dataset of their own when such a view is saved. A crop has the id of its box, and
starts with the tags of its photo.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from camoflow.components.datasets.reviews import REJECT, RIGHT, WRONG
from camoflow.infra.viewer import fields
from camoflow.infra.viewer.documents import Document, collection_of, labels_in, read_documents

CROP_VIEWS = "camoflow_crop_views"  # in a view's info: the names of its saved views of crops


def crops_of(view: Any, boxes: str) -> tuple[Any, Any]:
    """The boxes of that field as crops: those without a verdict, and those with one.

    The least certain come first, which are those nearest the model's threshold.
    """
    import fiftyone as fo

    photos = fields.every_slice(view)
    counted = photos.filter_labels(boxes, fo.ViewField(fields.OUTCOME) != fields.UNDER_THRESHOLD)
    threshold = counted.min(f"{boxes}.detections.confidence") or 1
    certainty = abs(fo.ViewField(f"{boxes}.confidence") - threshold)
    crops = photos.match_tags(REJECT, bool=False).to_patches(boxes)
    tags = fo.ViewField(f"{boxes}.tags").extend(fo.ViewField("tags"))
    unchecked = crops.match(~tags.contains([RIGHT, WRONG, REJECT]))
    checked = crops.match(tags.contains([RIGHT, WRONG]))
    return unchecked.sort_by(certainty), checked.sort_by(certainty)


def saved_crops(view: Any) -> list[Any]:
    """One saved view for each copy of crops."""
    saved = [view.load_saved_view(name) for name in view.info.get(CROP_VIEWS, ()) if view.has_saved_view(name)]
    return list({crops.patches_field: crops for crops in saved}.values())


def refresh_crops(view: Any) -> None:
    """Copy the crops again, so that they have their boxes' present tags and files."""
    move_tags_off_crops(view)
    for crops in saved_crops(view):
        crops.reload()


def copy_to_crops(crops: Any, photos: Sequence[Document]) -> None:
    """Give the crops of these photos their boxes' present tags."""
    field = crops.patches_field
    for photo in photos:
        for box in labels_in(photo.get(field)):
            collection_of(crops).update_one({"_id": box["_id"]}, {"$set": {field: box, "tags": photo["tags"]}})


def move_tags_off_crops(view: Any) -> None:
    """Complete what the App's popup does to crops.

    It can tag a crop instead of its box, and FiftyOne keeps that tag only in the copy.
    """
    for crops in saved_crops(view):
        tagged = list(collection_of(crops).find({"tags": {"$elemMatch": {"$nin": fields.OWN_TAGS}}}))
        photos = {photo["_id"]: photo for photo in read_documents(view, [crop["_sample_id"] for crop in tagged])}
        for crop in tagged:
            inherited = {*fields.OWN_TAGS, *photos.get(crop["_sample_id"], crop)["tags"]}
            given = [tag for tag in crop["tags"] if tag not in inherited]
            if given:
                _tag_box(view, crop, crops.patches_field, given)
                collection_of(crops).update_one({"_id": crop["_id"]}, {"$pullAll": {"tags": given}})


def _tag_box(view: Any, crop: Document, field: str, tags: Sequence[str]) -> None:
    box = f"{field}.detections.$"
    collection_of(view).update_one(
        {"_id": crop["_sample_id"], f"{field}.detections._id": crop["_id"]},
        {
            "$addToSet": {f"{box}.tags": {"$each": tags}},
            "$set": {f"{box}.{fields.WAS_JUDGED}": True, "last_modified_at": datetime.now(UTC)},
        },
    )
