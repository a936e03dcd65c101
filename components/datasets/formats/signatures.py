"""Which format a file declares itself to be in. Formats that are not read are told too, so that they can be named."""

import re
from typing import Any
from xml.etree.ElementTree import Element

from camoflow.components.datasets.formats.labels import is_number
from camoflow.components.datasets.names import is_image_file

_BY_SUFFIX = {".tfrecord": "TFRecord", ".tfrecords": "TFRecord", ".ndjson": "NDJSON", ".odgt": "ODGT"}
# The keys that a JSON file has at its top, or in its first record if it is a list.
_OBJECT_KEYS = {
    "labelme": {"shapes", "imagePath"},
    "labelstudio": {"task", "result"},
    "VGG Image Annotator JSON": {"_via_img_metadata"},
    "Supervisely JSON": {"objects", "size"},
    "Cityscapes JSON": {"objects", "imgHeight"},
    "Datumaro JSON": {"items", "categories"},
    "VoTT JSON": {"asset", "regions"},
    "Darwin JSON": {"item", "annotations"},
    "SuperAnnotate JSON": {"metadata", "instances"},
}
_RECORD_KEYS = {
    "labelstudio": {"data", "annotations"},
    "Create ML JSON": {"image", "annotations"},
    "Label Studio JSON-MIN": {"annotation_id", "annotator"},
    "Labelbox JSON": {"Labeled Data", "Label"},
    "BDD100K JSON": {"name", "labels"},
    "COCO results": {"image_id", "bbox"},
}
_VIA_RECORD_KEYS = {"filename", "regions"}
_TRACK_ROW = re.compile(r"\d+,-?\d+(,-?\d+(\.\d+)?){6,8},?")
_PATH_WITH_BOXES = re.compile(r"\S+\.(jpe?g|png)( (\d+,){4}\d+)+", re.IGNORECASE)


def format_of_suffix(file: str) -> str | None:
    return _BY_SUFFIX.get(file[file.rfind(".") :].lower())


def format_of_json(document: Any) -> str | None:
    if isinstance(document, list):
        return _by_keys(document[0], _RECORD_KEYS) if document else None
    if not isinstance(document, dict):
        return None
    if "images" in document and "annotations" in document:
        return _kind_of_coco(document["annotations"])
    first_value = next(iter(document.values()), None)
    return _by_keys(document, _OBJECT_KEYS) or _by_keys(first_value, {"VGG Image Annotator JSON": _VIA_RECORD_KEYS})


def format_of_xml(root: Element) -> str | None:
    if root.tag == "annotation":
        return "voc"
    if root.tag == "annotations":
        return "CVAT for video" if root.find("track") is not None and root.find("image") is None else "cvat"
    return "dlib XML" if root.find("images/image/box") is not None else None


def format_of_row(words: list[str]) -> str | None:
    """By one line of a text file. A YOLO row is all numbers, while DOTA's names its class after eight."""
    are_numbers = [is_number(word) for word in words]
    if len(words) >= 5 and all(are_numbers):
        return "yolo"
    if len(words) >= 9 and all(are_numbers[:8]) and not are_numbers[8]:
        return "dota"
    # Tables of photos' positions look alike, but start with the photo's name.
    starts_with_class = len(words) > 1 and all(are_numbers[1:]) and not is_image_file(words[0])
    if starts_with_class and len(words) in (15, 16):
        return "KITTI text"
    if starts_with_class and len(words) == 5:
        return "text rows of a class name and four numbers"
    if _TRACK_ROW.fullmatch("".join(words)):
        return "MOT or VisDrone text"
    return "Keras YOLO text" if _PATH_WITH_BOXES.fullmatch(" ".join(words)) else None


def _kind_of_coco(annotations: Any) -> str:
    first = annotations[0] if isinstance(annotations, list) and annotations else None
    if isinstance(first, dict) and "bbox" in first:
        return "coco"
    return _by_keys(first, {"COCO captions": {"caption"}, "COCO panoptic": {"segments_info"}}) or "coco"


def _by_keys(record: Any, formats: dict[str, set[str]]) -> str | None:
    if not isinstance(record, dict):
        return None
    return next((name for name, keys in formats.items() if keys <= record.keys()), None)
