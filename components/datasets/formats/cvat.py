"""CVAT for images 1.1: one XML file with every image of a task or project, and each one's subset."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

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
    rotated_box,
)
from camoflow.components.datasets.names import split_in_words, stem_of
from camoflow.components.imaging.boxes import box_of_patch
from camoflow.components.imaging.images import MAX_PIXELS
from camoflow.components.imaging.shapes import Box

_SHAPES = ("box", "polygon", "ellipse", "mask")


def read_cvat(files: LabelFiles) -> Iterator[Labels]:
    xml_files = files.ending_in(".xml")
    for file, root in files.documents("cvat", xml_files):
        names = [class_name(name.text) for name in root.findall("meta/*/labels/label/name")]
        classes = tuple(enumerate(dict.fromkeys(names), start=1))
        for image in root.findall("image"):
            labels = labels_or_fault(partial(_labels, image), file, image.get("name", ""))
            subset = image.get("subset") or root.findtext("meta/*/subset") or ""
            yield replace(labels, classes=classes, split=split_in_words(subset))
    for file in xml_files:
        if file in files.faults and "annotations" in stem_of(file).lower():
            raise files.refusal(file, files.faults[file])


def _labels(image: Element) -> Labels:
    frame = frame_of(image.get("width"), image.get("height"))
    boxes = []
    with following("CVAT"):
        for shape in image:
            box = _box(shape, frame) if shape.tag in _SHAPES else None
            if box:
                boxes.append(as_difficult(box) if flag(shape.findtext("attribute[@name='difficult']")) else box)
    skipped = {shape.tag for shape in image} - {*_SHAPES, "tag"}
    return Labels(boxes=tuple(boxes), frame=frame, skipped=tuple(sorted(skipped)))


def _box(shape: Element, frame: tuple[int, int] | None) -> Box | None:
    label = class_name(shape.get("label"))
    (degrees,) = numbers([shape.get("rotation") or 0])
    if shape.tag == "box":
        left, top, right, bottom = numbers(shape.attrib[edge] for edge in ("xtl", "ytl", "xbr", "ybr"))
        return rotated_box(Box((left, top, right, bottom), label), degrees)
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers(shape.attrib[key] for key in ("cx", "cy", "rx", "ry"))
        return ellipse_box((x, y), (radius_x, radius_y), degrees, label)
    if shape.tag == "polygon":
        return box_around([numbers(shape.attrib["points"].replace(";", ",").split(","))], label)
    return _mask_box(shape, frame, label)


def _mask_box(shape: Element, frame: tuple[int, int] | None, label: str) -> Box | None:
    """Its runs go row by row through its own rectangle, and start with background."""
    left, top, width, height = map(int, numbers(shape.attrib[key] for key in ("left", "top", "width", "height")))
    runs = [int(run) for run in shape.attrib["rle"].split(",")]
    if frame is None or min(*runs, width, height) < 0 or not sum(runs) <= width * height <= MAX_PIXELS:
        raise BadLabel("a mask's runs do not fit its rectangle, or its image has no size")
    pixels = np.zeros(width * height, bool)
    pixels[: sum(runs)] = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    return box_of_patch(pixels.reshape(height, width), (left, top), frame, label)
