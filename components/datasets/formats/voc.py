"""Pascal VOC XML."""

from xml.etree import ElementTree

from camoflow.components.datasets.formats.labels import BadLabel, Labels, numbers
from camoflow.components.imaging.shapes import Box


def parse_voc(data: bytes) -> Labels:
    try:
        # Expat itself refuses entities that multiply, and ElementTree fetches none from outside.
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadLabel(f"it is not valid XML: {error}") from error
    if root.tag != "annotation":
        raise BadLabel(f"expected an <annotation> element, but found <{root.tag:.40}>")
    boxes = []
    for found in root.findall("object"):
        left, top, right, bottom = numbers(
            found.findtext(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")
        )
        # VOC counts pixels from 1, and includes the last.
        boxes.append(
            Box((max(left - 1, 0), max(top - 1, 0), right, bottom), (found.findtext("name") or "object").strip())
        )
    width, height = map(int, numbers(root.findtext(f"size/{side}") or 0 for side in ("width", "height")))
    return Labels(tuple(boxes), (width, height) if min(width, height) > 1 else None)
