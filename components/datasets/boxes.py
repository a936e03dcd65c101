"""Boxes and their shapes: fitting them to their image, and comparing them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from camoflow.components.datasets.images import Floats, Mask, Preview, resize, turn
from camoflow.components.datasets.layout import NORMALISED
from camoflow.components.datasets.masks import LabelMisfit, Repair, as_grey, aspects_agree, bounding_box
from camoflow.components.datasets.sample import Box

# For each EXIF orientation that swaps the axes: whether x and y then run backwards.
_MIRRORED_AFTER_SWAP = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def fit_boxes(
    boxes: Sequence[Box], frame: tuple[int, int] | None, image: Preview
) -> tuple[tuple[Box, ...], list[Repair]]:
    """From the frame that the labels assume to the decoded image's pixels, clipped to the image."""
    # A file of predictions lists boxes under the threshold too, and those are no labels.
    boxes = [box for box in boxes if box.kept]
    size = (image.width, image.height)
    frame = frame or size
    repairs: list[Repair] = []
    orientation = 1
    if boxes and frame not in (size, NORMALISED):
        sizes = f"its labels are for {frame[0]}×{frame[1]} and the image is {size[0]}×{size[1]}"
        if aspects_agree(frame[::-1], image):
            repairs.append(("size_mismatch", f"{sizes}; the boxes were scaled"))
        elif image.orientation in _MIRRORED_AFTER_SWAP and aspects_agree(frame, image):
            orientation = image.orientation
            repairs.append(("orientation", f"its boxes were turned to follow its EXIF orientation {orientation}"))
        else:
            raise LabelMisfit(f"{sizes}; their aspects differ")

    def moved(coordinates: Sequence[float]) -> Floats:
        shares = np.reshape(coordinates, (-1, 2)) / frame
        if orientation != 1:
            shares = np.where(_MIRRORED_AFTER_SWAP[orientation], 1 - shares[:, ::-1], shares[:, ::-1])
        return np.asarray((shares * size).round(3) + 0.0)

    fitted, outside = [], 0
    for box in boxes:
        corners = np.sort(moved(box.xyxy), axis=0)
        inside = corners.clip(0, size)
        outside += bool(np.abs(corners - inside).max() > 0.5)
        left, top, right, bottom = inside.ravel().tolist()
        rle = box.rle
        if rle and frame != size:
            turned = turn(Image.fromarray(as_grey(decode_rle(rle, *frame))), orientation)
            rle = encode_rle(resize(np.asarray(turned), *size) > 127)
        if right > left and bottom > top:
            polygons = tuple(tuple(moved(polygon).ravel().tolist()) for polygon in box.polygons)
            fitted.append(Box((left, top, right, bottom), box.label, polygons=polygons, rle=rle, crowd=box.crowd))
    if outside:
        repairs.append(("box_outside", f"{outside} of its boxes left the image, and were clipped"))
    if len(fitted) < len(boxes):
        repairs.append(
            ("empty_box", f"{len(boxes) - len(fitted)} of its boxes had no area in the image, and were dropped")
        )
    return tuple(fitted), repairs


def box_of_mask(mask: Mask, label: str) -> Box | None:
    edges = bounding_box(mask)
    return None if edges is None else Box(edges, label, rle=encode_rle(mask))


def shape_mask(box: Box, width: int, height: int) -> Mask | None:
    """None for a plain box."""
    from pycocotools import mask as coco_mask

    if box.polygons:
        parts = coco_mask.frPyObjects([list(polygon) for polygon in box.polygons], height, width)
        return decode_rle(coco_mask.merge(parts)["counts"].decode(), width, height)
    return decode_rle(box.rle, width, height) if box.rle else None


def encode_rle(mask: Mask) -> str:
    from pycocotools import mask as coco_mask

    return str(coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode())


def decode_rle(rle: str, width: int, height: int) -> Mask:
    from pycocotools import mask as coco_mask

    return np.ascontiguousarray(coco_mask.decode({"size": [height, width], "counts": rle.encode()})) > 0


def corners_of(boxes: Sequence[Box]) -> Floats:
    return np.array([box.xyxy for box in boxes], np.float64).reshape(-1, 4)


def areas(xyxy: Floats) -> Floats:
    return np.asarray((xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1))


def intersections(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    low = np.maximum(first_xyxy[:, None, :2], second_xyxy[None, :, :2])
    high = np.minimum(first_xyxy[:, None, 2:], second_xyxy[None, :, 2:])
    return np.asarray((high - low).clip(0).prod(axis=2))


def ious(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    shared = intersections(first_xyxy, second_xyxy)
    return np.asarray(shared / np.maximum(areas(first_xyxy)[:, None] + areas(second_xyxy) - shared, 1e-12))
