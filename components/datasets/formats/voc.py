"""Pascal VOC XML: one file an image. CVAT and roLabelImg add rotations to it."""

import math
from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element

from camoflow.components.datasets.formats.label_files import LabelFiles, load_xml
from camoflow.components.datasets.formats.labels import (
    BadLabel,
    Labels,
    as_difficult,
    class_name,
    flag,
    frame_of,
    labels_or_fault,
    numbers,
    rotated_box,
)
from camoflow.components.imaging.shapes import Box


def read_voc(files: LabelFiles) -> Iterator[Labels]:
    xml_files = files.ending_in(".xml")
    for file, root in files.documents("voc", xml_files):
        yield labels_or_fault(partial(_labels, root), file)
    for file in xml_files:
        if file in files.faults and files.has_image(file):
            yield Labels(file=file, fault=files.faults[file])


def parse_voc(data: bytes) -> Labels:
    return _labels(load_xml(data))


def _labels(root: Element) -> Labels:
    if root.tag != "annotation":
        raise BadLabel(f"expected an <annotation> element, but found <{root.tag:.40}>")
    boxes = []
    for found in root.findall("object"):
        box = _box(found)
        boxes.append(as_difficult(box) if flag(found.findtext("difficult")) else box)
    return Labels(boxes=tuple(boxes), frame=frame_of(root.findtext("size/width"), root.findtext("size/height")))


def _box(found: Element) -> Box:
    label = class_name(found.findtext("name"))
    if found.find("robndbox") is not None and found.find("bndbox") is None:
        keys = ("cx", "cy", "w", "h", "angle")
        x, y, width, height, radians = numbers(found.findtext(f"robndbox/{key}") for key in keys)
        upright = Box((x - width / 2, y - height / 2, x + width / 2, y + height / 2), label)
        return rotated_box(upright, math.degrees(radians))
    left, top, right, bottom = numbers(found.findtext(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))
    (degrees,) = numbers([found.findtext("attributes/attribute[name='rotation']/value") or 0])
    # VOC counts pixels from 1, and includes the last.
    return rotated_box(Box((max(left - 1, 0), max(top - 1, 0), right, bottom), label), degrees)
