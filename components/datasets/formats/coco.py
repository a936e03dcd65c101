"""COCO JSON: one file for many images, with boxes, polygons and both kinds of run-length masks."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from camoflow.components.datasets.formats.label_files import LabelFiles, load_json
from camoflow.components.datasets.formats.labels import (
    BadLabel,
    Labels,
    as_difficult,
    box_around,
    class_name,
    flag,
    following,
    frame_of,
    numbers,
    rotated_box,
)
from camoflow.components.datasets.formats.signatures import format_of_json
from camoflow.components.datasets.names import as_text, stem_of
from camoflow.components.datasets.sample import Classes
from camoflow.components.imaging.images import MAX_PIXELS
from camoflow.components.imaging.shapes import Box

# COCO's own download, and CVAT's, label the same images for several tasks.
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_", "labels_")
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d{0,17}))(\.0*)?")


@dataclass(frozen=True)
class CocoImage:
    file_name: str
    width: int
    height: int
    boxes: tuple[Box, ...]
    fault: str | None = None  # why its annotations could not be read
    id: int | str | None = None


def read_coco(files: LabelFiles) -> Iterator[Labels]:
    json_files = files.ending_in(".json")
    if any(stem_of(file).startswith("instances_") for file in json_files):
        json_files = [file for file in json_files if not stem_of(file).startswith(_OTHER_TASKS)]
    for file, document in files.documents("coco", json_files):
        try:
            images, classes = coco_images(document), _classes(document)
        except BadLabel as error:
            raise files.refusal(file, error) from error
        for image in images:
            yield Labels(
                file=file,
                image=image.file_name,
                boxes=image.boxes,
                frame=frame_of(image.width, image.height),
                fault=image.fault,
                image_id=image.id,
                classes=classes,
            )
    for file in json_files:
        if file in files.faults and not files.has_image(file):
            raise files.refusal(file, files.faults[file])


def parse_coco(data: bytes) -> list[CocoImage] | None:
    """The images of a file, with their boxes. None for JSON that is something else."""
    document = load_json(data)
    return coco_images(document) if format_of_json(document) == "coco" else None


def coco_images(document: dict[str, Any]) -> list[CocoImage]:
    """The images of a parsed file. A faulty annotation is its image's fault, and any other fault is raised."""
    with following("COCO"):
        names = _names(document)
        annotations = defaultdict(list)
        for annotation in document["annotations"]:
            annotations[coco_id(annotation["image_id"])].append(annotation)
        ids = [coco_id(image["id"]) for image in document["images"]]
        if len(set(ids)) < len(ids):
            raise BadLabel("two of its images have the same id")
        strays = set(annotations) - set(ids)
        if strays:
            raise BadLabel(f"an annotation has the image_id {min(map(str, strays)):.40}, which no image has")
        return [_image(image, annotations[coco_id(image["id"])], names) for image in document["images"]]


def coco_id(value: object) -> int | str:
    """One value for 7, 7.0 and "7"."""
    if type(value) is int and value.bit_length() < 63:
        return value
    text = as_text(str(value)).strip()
    match = _WHOLE_NUMBER.fullmatch(text)
    return int(match[1]) if match else text


def as_coco(images: Sequence[CocoImage], classes: Classes = ()) -> bytes:
    """A file of these images. Without ids they count from 1, and without `classes` so do the sorted labels."""
    labels = sorted({box.label for image in images for box in image.boxes})
    classes = classes or tuple(enumerate(labels, start=1))
    category_ids = {name: number for number, name in reversed(classes)}
    records = []
    annotations: list[dict[str, Any]] = []
    for position, image in enumerate(images, start=1):
        image_id = position if image.id is None else image.id
        records.append({"id": image_id, "file_name": image.file_name, "width": image.width, "height": image.height})
        for box in image.boxes:
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": category_ids[box.label]}
            annotations.append(ids | _annotation(box, image))
    categories = [{"id": number, "name": name} for number, name in classes]
    return json.dumps({"info": {}, "images": records, "annotations": annotations, "categories": categories}).encode()


def _annotation(box: Box, image: CocoImage) -> dict[str, Any]:
    left, top, right, bottom = box.xyxy
    width, height = round(right - left, 3), round(bottom - top, 3)
    annotation: dict[str, Any] = {
        "bbox": [round(left, 3), round(top, 3), width, height],
        "area": round(width * height, 3),
        "iscrowd": int(box.crowd),
    }
    if box.difficult:
        annotation["difficult"] = 1
    if box.rle or box.polygons:
        annotation["segmentation"] = box.polygons or {"size": [image.height, image.width], "counts": box.rle}
    if box.score is not None:
        annotation |= {"score": box.score, "kept": box.kept}
    return annotation


def _names(document: dict[str, Any]) -> dict[int | str, str]:
    names = {}
    for category in document.get("categories") or ():
        number = coco_id(category["id"])
        names[number] = class_name(category.get("name"), unnamed=str(number))
    return names


def _classes(document: dict[str, Any]) -> Classes:
    with following("COCO"):
        used = {coco_id(annotation.get("category_id")) for annotation in document["annotations"]}
    names = _names(document) or {number: str(number) for number in used}
    used_names = {names[number] for number in used if number in names}
    # Roboflow adds an unused parent class, often with the name of a real one.
    classes = [(number, name) for number, name in names.items() if number in used or name not in used_names]
    return tuple(sorted((number, name) for number, name in classes if isinstance(number, int)))


def _image(image: dict[str, Any], annotations: list[Any], names: dict[int | str, str]) -> CocoImage:
    width, height = map(int, numbers(image.get(side) or 0 for side in ("width", "height")))
    # LVIS gives only an address.
    file_name = as_text(str(image["file_name"] if "file_name" in image else image["coco_url"]))
    found = CocoImage(file_name=file_name, width=width, height=height, boxes=(), id=coco_id(image["id"]))
    try:
        with following("COCO"):
            return replace(found, boxes=tuple(_box(annotation, names, width, height) for annotation in annotations))
    except BadLabel as error:
        return replace(found, fault=str(error))


def _box(annotation: dict[str, Any], names: dict[int | str, str], width: int, height: int) -> Box:
    category = coco_id(annotation["category_id"])
    if names and category not in names:
        raise BadLabel(f"an annotation has the category_id {category!s:.40}, which no category has")
    attributes = annotation.get("attributes")
    if not isinstance(attributes, dict):
        attributes = {}
    label = names.get(category, str(category))

    box = _shape(annotation.get("segmentation"), label, width, height)
    if annotation.get("bbox") or box is None:
        left, top, box_width, box_height = numbers(annotation["bbox"])
        xyxy = (left, top, left + box_width, top + box_height)
        # CVAT writes a turned box as it was before the turn.
        degrees = numbers([attributes["rotation"]])[0] if attributes.get("rotation") else 0
        box = replace(box, xyxy=xyxy) if box and not degrees else rotated_box(Box(xyxy, label), degrees)

    score = None if annotation.get("score") is None else numbers([annotation["score"]])[0]
    box = replace(box, score=score, kept=flag(annotation.get("kept", True)), crowd=flag(annotation.get("iscrowd")))
    marks = (annotation.get("difficult"), attributes.get("difficult"), not box.crowd and annotation.get("ignore"))
    return as_difficult(box) if any(mark and flag(mark) for mark in marks) else box


def _shape(segmentation: Any, label: str, width: int, height: int) -> Box | None:
    if isinstance(segmentation, dict):
        return _run_length_box(segmentation, label, width, height)
    if segmentation and not isinstance(segmentation[0], list):
        segmentation = [segmentation] if isinstance(segmentation, list) else []  # one outline, without its brackets
    polygons = [numbers(polygon) for polygon in segmentation or () if len(polygon) >= 6]
    return box_around(polygons, label) if polygons else None


def _run_length_box(shape: dict[str, Any], label: str, width: int, height: int) -> Box:
    from pycocotools import mask as coco_mask

    if numbers(shape["size"]) != (height, width) or not 0 < width * height <= MAX_PIXELS:
        raise BadLabel(f"a run-length mask has the size {shape['size']!s:.40}, but its image is {[height, width]}")
    counts = shape["counts"]
    runs = _decompress_runs(counts) if isinstance(counts, str) else [int(run) for run in counts]
    # pycocotools trusts its input, and reads past its buffers when the runs do not add up.
    if sum(runs) != width * height or min(runs) < 0:
        raise BadLabel("a run-length mask does not cover its image exactly")
    encoded = coco_mask.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    left, top, box_width, box_height = coco_mask.toBbox(encoded).tolist()
    return Box((left, top, left + box_width, top + box_height), label, rle=encoded["counts"].decode())


def _decompress_runs(compressed: str) -> list[int]:
    """Each character holds five bits of a signed number, and a sixth that says whether more follow."""
    runs: list[int] = []
    value = shift = 0
    for character in compressed:
        code = ord(character) - ord("0")
        value |= (code & 0b11111) << shift
        shift += 5
        if shift > 40:
            raise BadLabel("a run-length mask holds a run that is too long")
        more_follow, is_negative = code & 0b100000, code & 0b10000
        if more_follow:
            continue
        if is_negative:
            value -= 1 << shift
        # From the fourth on, a run is stored as its difference from the last but one.
        runs.append(value + runs[-2] if len(runs) > 2 else value)
        value = shift = 0
    return runs
