"""COCO JSON: boxes, polygons and both kinds of run-length masks."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from camoflow.components.datasets.formats.labels import BadLabel, box_around, numbers
from camoflow.components.datasets.names import as_text
from camoflow.components.imaging.images import MAX_PIXELS
from camoflow.components.imaging.shapes import Box

MAX_COCO_BYTES = 1_000_000_000
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


@dataclass(frozen=True)
class CocoImage:
    file_name: str
    width: int
    height: int
    boxes: tuple[Box, ...]
    fault: str | None = None  # why its annotations could not be read


def parse_coco(data: bytes) -> list[CocoImage] | None:
    """None for JSON that is something else."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BadLabel(f"it is not valid JSON: {error}") from error
    if not (isinstance(document, dict) and "images" in document and "annotations" in document):
        return None
    try:
        names = {str(category["id"]): _name_of(category) for category in document.get("categories") or ()}
        annotations = defaultdict(list)
        for annotation in document["annotations"]:
            annotations[str(annotation["image_id"])].append(annotation)
        ids = [str(image["id"]) for image in document["images"]]
        if len(set(ids)) < len(ids):
            raise BadLabel("two of its images have the same id")
        if strays := set(annotations) - set(ids):
            raise BadLabel(f"an annotation has the image_id {min(strays):.40}, which no image has")
        return [_image(image, annotations[str(image["id"])], names) for image in document["images"]]
    except _MALFORMED as error:
        raise BadLabel(f"it does not follow COCO's layout ({type(error).__name__}: {error})") from error


def as_coco(images: Sequence[CocoImage]) -> bytes:
    labels = sorted({box.label for image in images for box in image.boxes})
    annotations = [
        {"image_id": number, "category_id": labels.index(box.label) + 1, **_annotation(box, image)}
        for number, image in enumerate(images, start=1)
        for box in image.boxes
    ]
    parts: dict[str, list[dict[str, Any]]] = {
        "images": [{"file_name": image.file_name, "width": image.width, "height": image.height} for image in images],
        "annotations": annotations,
        "categories": [{"name": label} for label in labels],
    }
    numbered = {
        name: [{"id": number, **item} for number, item in enumerate(part, start=1)] for name, part in parts.items()
    }
    return json.dumps({"info": {}, **numbered}).encode()


def _annotation(box: Box, image: CocoImage) -> dict[str, Any]:
    left, top, right, bottom = box.xyxy
    bbox = [round(value, 3) for value in (left, top, right - left, bottom - top)]
    annotation: dict[str, Any] = {"bbox": bbox, "area": round(bbox[2] * bbox[3], 3), "iscrowd": int(box.crowd)}
    if box.rle or box.polygons:
        annotation["segmentation"] = box.polygons or {"size": [image.height, image.width], "counts": box.rle}
    return annotation if box.score is None else annotation | {"score": box.score, "kept": box.kept}


def _image(image: dict[str, Any], annotations: list[Any], names: dict[str, str]) -> CocoImage:
    width, height = map(int, numbers(image.get(side) or 0 for side in ("width", "height")))
    found = CocoImage(as_text(str(image["file_name"])), width, height, ())
    try:
        return replace(found, boxes=tuple(_box(annotation, names, width, height) for annotation in annotations))
    except BadLabel as error:
        return replace(found, fault=str(error))
    except _MALFORMED as error:
        return replace(found, fault=f"an annotation does not follow COCO's layout ({type(error).__name__}: {error})")


def _box(annotation: dict[str, Any], names: dict[str, str], width: int, height: int) -> Box:
    category = as_text(str(annotation["category_id"]))
    if names and category not in names:
        raise BadLabel(f"an annotation has the category_id {category:.40}, which no category has")
    label, shape = names.get(category, category), annotation.get("segmentation")
    box = None
    if isinstance(shape, dict):
        box = _run_length_box(shape, label, width, height)
    elif shape and (polygons := [numbers(polygon) for polygon in shape if len(polygon) >= 6]):
        box = box_around(polygons, label)
    if annotation.get("bbox") or box is None:
        left, top, box_width, box_height = numbers(annotation["bbox"])
        xyxy = (left, top, left + box_width, top + box_height)
        box = replace(box, xyxy=xyxy) if box else Box(xyxy, label)
    score = numbers([annotation["score"]])[0] if annotation.get("score") is not None else None
    return replace(box, score=score, kept=bool(annotation.get("kept", True)), crowd=bool(annotation.get("iscrowd")))


def _run_length_box(shape: dict[str, Any], label: str, width: int, height: int) -> Box:
    from pycocotools import mask as coco_mask

    if list(shape["size"]) != [height, width] or not 0 < width * height <= MAX_PIXELS:
        raise BadLabel(f"a run-length mask has the size {shape['size']!s:.40}, but its image is {[height, width]}")
    counts = shape["counts"]
    runs = _runs(counts) if isinstance(counts, str) else [int(run) for run in counts]
    # pycocotools trusts its input, and reads past its buffers when the runs do not add up.
    if sum(runs) != width * height or min(runs) < 0:
        raise BadLabel("a run-length mask does not cover its image exactly")
    encoded = coco_mask.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    left, top, box_width, box_height = coco_mask.toBbox(encoded).tolist()
    return Box((left, top, left + box_width, top + box_height), label, rle=encoded["counts"].decode())


def _runs(compressed: str) -> list[int]:
    """Five bits a character, with a sign; from the fourth on, each run is a difference from the last but one."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in compressed):
        value |= (code & 31) << shift
        shift += 5
        if shift > 40:
            raise BadLabel("a run-length mask holds a run that is too long")
        if not code & 32:
            runs.append(value - ((code & 16) << (shift - 4)) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _name_of(category: dict[str, Any]) -> str:
    return as_text(str(category["id"] if category["name"] in (None, "") else category["name"])).strip()
