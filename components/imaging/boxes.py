"""The shapes of boxes, and how boxes overlap."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from camoflow.components.imaging.images import MAX_PIXELS, Floats, Mask
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import Box


def box_of_mask(mask: Mask, label: str) -> Box | None:
    """The tight box around a mask, with the mask as its shape. None for an empty mask."""
    edges = bounding_box(mask)
    return None if edges is None else Box(edges, label, rle=encode_rle(mask))


def box_of_patch(patch: Mask, corner: tuple[int, int], size: tuple[int, int], label: str) -> Box | None:
    """The box of a small mask whose top left lies at `corner`, in an image of `size` (width, height)."""
    width, height = size
    if width * height > MAX_PIXELS:
        raise ValueError(f"its image has more than the limit of {MAX_PIXELS:,} pixels")
    canvas = Image.new("1", size)
    canvas.paste(Image.fromarray(patch), corner)
    return box_of_mask(np.asarray(canvas).view(np.uint8) > 0, label)


def shape_mask(box: Box, width: int, height: int) -> Mask | None:
    """The pixels of a box's outline or run lengths, in an image of this size. None for a plain box."""
    from pycocotools import mask as coco_mask

    if box.polygons:
        # pycocotools walks every edge pixel by pixel, however far outside the image it goes.
        reach = max(width, height)
        polygons = [np.clip(polygon, -reach, 2 * reach).tolist() for polygon in box.polygons]
        parts = coco_mask.frPyObjects(polygons, height, width)
        return decode_rle(coco_mask.merge(parts)["counts"].decode(), width, height)
    return decode_rle(box.rle, width, height) if box.rle else None


def encode_rle(mask: Mask) -> str:
    """COCO's compressed run lengths."""
    from pycocotools import mask as coco_mask

    return str(coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode())


def decode_rle(rle: str, width: int, height: int) -> Mask:
    from pycocotools import mask as coco_mask

    return np.ascontiguousarray(coco_mask.decode({"size": [height, width], "counts": rle.encode()})) > 0


def corners_of(boxes: Sequence[Box]) -> Floats:
    """Boxes × (left, top, right, bottom)."""
    return np.array([box.xyxy for box in boxes], np.float64).reshape(-1, 4)


def areas(xyxy: Floats) -> Floats:
    return np.asarray((xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1))


def intersections(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """First × second: the area that each pair shares."""
    low = np.maximum(first_xyxy[:, None, :2], second_xyxy[None, :, :2])
    high = np.minimum(first_xyxy[:, None, 2:], second_xyxy[None, :, 2:])
    return np.asarray((high - low).clip(0).prod(axis=2))


def ious(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """First × second: each pair's intersection over its union."""
    shared = intersections(first_xyxy, second_xyxy)
    unions = areas(first_xyxy)[:, None] + areas(second_xyxy) - shared
    return np.asarray(shared / np.maximum(unions, 1e-12))


def is_among(box: Box, others: Sequence[Box], same_iou: float) -> bool:
    """Whether its IoU with any of `others` is above `same_iou`."""
    return bool((ious(corners_of([box]), corners_of(others)) > same_iou).any())


def free_rectangles(boxes: Sequence[Box], width: int, height: int) -> list[tuple[float, float, float, float]]:
    """The maximal rectangles of an image that overlap none of `boxes`. Any other such rectangle lies within one."""
    free = np.array([[0, 0, width, height]], np.float64)
    for box in boxes:
        is_cut = intersections(free, corners_of([box]))[:, 0] > 0
        parts = np.unique(_parts_beside(free[is_cut], box), axis=0)
        candidates = np.concatenate([parts, free[~is_cut]])
        starts_within = (parts[:, None, :2] >= candidates[:, :2]).all(axis=2)
        ends_within = (parts[:, None, 2:] <= candidates[:, 2:]).all(axis=2)
        is_maximal = (starts_within & ends_within).sum(axis=1) == 1  # within itself alone
        free = np.concatenate([parts[is_maximal], free[~is_cut]])
    return sorted((left, top, right, bottom) for left, top, right, bottom in free.tolist())


def _parts_beside(xyxy: Floats, box: Box) -> Floats:
    """Of rectangles that overlap `box`, the parts that lie left of it, right of it, above it and below it."""
    left_of, right_of, above, below = (xyxy.copy() for _ in range(4))
    left_of[:, 2], above[:, 3], right_of[:, 0], below[:, 1] = box.xyxy
    parts = np.concatenate([left_of, right_of, above, below])
    return np.asarray(parts[(parts[:, 2:] > parts[:, :2]).all(axis=1)])


def grown(xyxy: Floats, factor: float) -> Floats:
    """The boxes with their sides multiplied by `factor`, about the same centres."""
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    half_sizes = (xyxy[:, 2:] - xyxy[:, :2]) * factor / 2
    return np.hstack([centres - half_sizes, centres + half_sizes])
