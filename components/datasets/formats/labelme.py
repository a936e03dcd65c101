"""labelme JSON: one file an image, with shapes in pixels."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from camoflow.components.datasets.formats.label_files import LabelFiles
from camoflow.components.datasets.formats.labels import (
    BadLabel,
    Labels,
    as_difficult,
    box_around,
    class_name,
    ellipse_box,
    flag,
    following,
    frame_of,
    labels_or_fault,
    numbers,
)
from camoflow.components.datasets.names import as_text
from camoflow.components.imaging.boxes import box_of_patch
from camoflow.components.imaging.images import UnreadableImage, decode_image
from camoflow.components.imaging.shapes import Box

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_IGNORED_REGION = "__ignore__"


def read_labelme(files: LabelFiles) -> Iterator[Labels]:
    json_files = files.ending_in(".json")
    for file, document in files.documents("labelme", json_files):
        # Files that were renamed in pairs still hold the image's old name, so their own name comes first.
        image = None if files.has_image(file) else as_text(str(document["imagePath"]))
        yield labels_or_fault(partial(_labels, document), file, image)
    for file in json_files:
        if file in files.faults and files.has_image(file):
            yield Labels(file=file, fault=files.faults[file])


def _labels(document: dict[str, Any]) -> Labels:
    frame = frame_of(document.get("imageWidth"), document.get("imageHeight"))
    objects = defaultdict(list)
    skipped = set()
    with following("labelme"):
        for position, shape in enumerate(document["shapes"]):
            kind = shape.get("shape_type") or "polygon"
            if kind in _WITHOUT_AREA:
                skipped.add(kind)
                continue
            box = _box(shape, kind, frame)
            if box is None:
                continue
            is_difficult = flag(shape.get("difficult")) or flag((shape.get("flags") or {}).get("difficult"))
            if is_difficult or box.label == _IGNORED_REGION:
                box = as_difficult(box)
            # Outlines with one class and group are the parts of one object.
            is_part = bool(box.polygons) and not box.crowd and shape.get("group_id") is not None
            objects[(box.label, shape["group_id"]) if is_part else position].append(box)
    return Labels(boxes=tuple(map(_joined, objects.values())), frame=frame, skipped=tuple(sorted(skipped)))


def _joined(parts: list[Box]) -> Box:
    if len(parts) == 1:
        return parts[0]
    return box_around([polygon for part in parts for polygon in part.polygons], parts[0].label)


def _box(shape: dict[str, Any], kind: str, frame: tuple[int, int] | None) -> Box | None:
    label = class_name(shape.get("label"))
    coordinates = numbers(value for x, y in shape["points"] for value in (x, y))
    xs, ys = coordinates[0::2], coordinates[1::2]
    if kind == "rectangle":
        # Any two opposite corners, or all four.
        return Box((min(xs), min(ys), max(xs), max(ys)), label)
    if kind == "circle":
        x, y, rim_x, rim_y = coordinates
        radius = math.hypot(rim_x - x, rim_y - y)
        return ellipse_box((x, y), (radius, radius), 0, label)
    if kind in ("polygon", "rotation", "oriented_rectangle"):
        return box_around([coordinates], label)
    if kind != "mask" or frame is None:
        raise BadLabel(f"a shape has the type {kind!r:.40}; expected a rectangle, polygon, circle or mask")
    try:
        patch = decode_image(base64.b64decode(shape["mask"]), "L") > 0
    except UnreadableImage as error:
        raise BadLabel(f"a shape's mask cannot be read, as {error}") from error
    return box_of_patch(patch, (int(min(xs)), int(min(ys))), frame, label)
