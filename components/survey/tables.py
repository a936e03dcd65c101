"""What a survey found, as a spreadsheet and as points on a map."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from camoflow.components.datasets.formats.coco import CocoImage
from camoflow.components.datasets.names import without_suffix
from camoflow.components.imaging.location import Location
from camoflow.components.imaging.video import video_and_time
from camoflow.components.support.files import as_csv

_EDGES = ("left", "top", "right", "bottom")


def object_count(image: CocoImage) -> int:
    """Only boxes above the model's threshold count."""
    return sum(box.kept for box in image.boxes)


def counts_by_kind(images: Sequence[CocoImage], kinds: Sequence[str]) -> dict[str, int]:
    """How many boxes of each kind these images keep."""
    counts = Counter(box.label for image in images for box in image.boxes if box.kept)
    return {kind: counts[kind] for kind in kinds}


def as_spreadsheet(images: Sequence[CocoImage], kinds: Sequence[str] = ()) -> bytes:
    """A CSV file with a row for each kept box. An image with none still gets a row, so that its 0 is on record."""
    rows = []
    for image in images:
        image_row = _row_without_box(image, kinds)
        kept = [box for box in image.boxes if box.kept]
        for box in kept:
            edges = {edge: round(value, 1) for edge, value in zip(_EDGES, box.xyxy, strict=True)}
            rows.append(image_row | {"label": box.label, "score": box.score, **edges})
        if not kept:
            rows.append(image_row)
    return as_csv(rows).encode()


def as_geojson(images: Sequence[CocoImage], locations: Mapping[str, Location], kinds: Sequence[str] = ()) -> bytes:
    """A point for each image whose file name has a location."""
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": locations[image.file_name]},
            "properties": {"file": image.file_name, **_counts(image, kinds)},
        }
        for image in images
        if image.file_name in locations
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


def _counts(image: CocoImage, kinds: Sequence[str]) -> dict[str, int]:
    """Each has a column of its own, as spreadsheets and map programs cannot look inside a value."""
    by_kind = {f"count_{kind}": count for kind, count in counts_by_kind([image], kinds).items()}
    return {"count": object_count(image), **by_kind}


def _row_without_box(image: CocoImage, kinds: Sequence[str]) -> dict[str, object]:
    row: dict[str, object] = {"file": image.file_name, **_counts(image, kinds)}
    row |= dict.fromkeys(("label", "score", *_EDGES))
    frame = video_and_time(without_suffix(image.file_name))
    if frame:
        row["file"], row["seconds"] = frame
    return row
