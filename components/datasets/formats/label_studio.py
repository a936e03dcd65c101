"""Label Studio's own JSON: a list of tasks, with shapes in per cent of the image."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from camoflow.components.datasets.formats.label_files import LabelFiles
from camoflow.components.datasets.formats.labels import (
    NORMALISED,
    BadLabel,
    Labels,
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
from camoflow.components.datasets.names import as_text, is_image_file
from camoflow.components.imaging.shapes import Box


def read_label_studio(files: LabelFiles) -> Iterator[Labels]:
    for file, document in files.documents("labelstudio", files.ending_in(".json")):
        try:
            with following("Label Studio"):
                # A storage target gets one file an annotation, with the task inside it.
                tasks = document if isinstance(document, list) else [document["task"] | {"annotations": [document]}]
                for task in tasks:
                    annotation = _final_annotation(task)
                    if annotation is not None:
                        yield labels_or_fault(partial(_labels, annotation), file, _image_path(task["data"]))
        except BadLabel as error:
            raise files.refusal(file, error) from error


def _final_annotation(task: dict[str, Any]) -> Any:
    """The one marked as ground truth, else the last. None if nobody has labelled the task, or all skipped it."""
    finished = [annotation for annotation in task["annotations"] if not flag(annotation.get("was_cancelled"))]
    preferred = [annotation for annotation in finished if flag(annotation.get("ground_truth"))] or finished
    return preferred[-1] if preferred else None


def _image_path(data: dict[str, Any]) -> str:
    for address in map(str, data.values()):
        # Local files are served as /data/local-files/?d=PATH, and any other query is a signature.
        path = address.partition("?d=")[2] or address.partition("?")[0]
        if is_image_file(path):
            return as_text(path)
    raise BadLabel("a task's `data` names no image")


def _labels(annotation: dict[str, Any]) -> Labels:
    regions: dict[object, dict[str, Any]] = {}
    frame = None
    with following("Label Studio"):
        for position, result in enumerate(annotation["result"]):
            # A shape and its class can be two results with one id.
            regions.setdefault(result.get("id", position), {}).update(result.get("value") or {})
            frame = frame_of(result.get("original_width"), result.get("original_height")) or frame
        boxes = [_box(region, frame or NORMALISED) for region in regions.values() if _has_area(region)]
        has_points = any("keypointlabels" in region for region in regions.values())
    return Labels(boxes=tuple(boxes), frame=frame or NORMALISED, skipped=("keypoint",) if has_points else ())


def _has_area(region: dict[str, Any]) -> bool:
    return not {"height", "points", "radiusX", "rle"}.isdisjoint(region)


def _box(region: dict[str, Any], frame: tuple[int, int]) -> Box:
    def in_pixels(x: object, y: object) -> tuple[float, float]:
        x_per_cent, y_per_cent = numbers([x, y])
        return x_per_cent * frame[0] / 100, y_per_cent * frame[1] / 100

    if "rle" in region:
        raise BadLabel("it has a brush label; export those from Label Studio as PNG masks")
    names = [name for key, value in region.items() if key.endswith("labels") for name in value]
    label = class_name(names[0] if names else None)
    if "points" in region:
        return box_around([tuple(value for x, y in region["points"] for value in in_pixels(x, y))], label)
    (degrees,) = numbers([region.get("rotation") or 0])
    if degrees and frame == NORMALISED:
        raise BadLabel("a turned shape needs `original_width` and `original_height`")
    x, y = in_pixels(region["x"], region["y"])
    if "radiusX" in region:
        return ellipse_box((x, y), in_pixels(region["radiusX"], region["radiusY"]), degrees, label)
    width, height = in_pixels(region["width"], region["height"])
    return rotated_box(Box((x, y, x + width, y + height), label), degrees, pivot=(x, y))
