"""Facts about stored samples, measured from their pixels instead of taken from whoever made them."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from camoflow.components.camdiff.generation import NO_REGION
from camoflow.components.compositing import is_blank
from camoflow.components.datasets.blobs import Blobs, apply_edits, load_added, load_mask
from camoflow.components.datasets.boxes import corners_of, shape_mask
from camoflow.components.datasets.duplicates import same_view_pairs
from camoflow.components.datasets.images import UnreadableImage, decode_image, preview_image
from camoflow.components.datasets.masks import bounding_box
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.progress import in_threads, track
from camoflow.components.rectangles import slices

Facts = dict[str, object]


def ingested_facts(dataset: Dataset, held_out: Sequence[Sample], blobs: Blobs) -> list[Facts]:
    """`held_out` is the validation split that training would use."""
    rows = track(in_threads(partial(_file_facts, blobs=blobs), dataset.samples), "Checking", len(dataset.samples))
    crossing = _crossing_the_split(dataset, held_out)
    return [row | {"crosses_split": row["name"] in crossing} for row in rows]


def pseudo_facts(dataset: Dataset, held_out: Sequence[Sample], blobs: Blobs) -> list[Facts]:
    rows = ingested_facts(dataset, held_out, blobs)
    return [row | _paste_facts(sample) for row, sample in zip(rows, dataset.samples, strict=True)]


def generated_facts(dataset: Dataset, source: Dataset, held_out: Sequence[Sample], blobs: Blobs) -> list[Facts]:
    originals = {sample.name: sample for sample in source.samples}

    def measure(sample: Sample) -> Facts:
        return _edit_facts(sample, originals[str(sample.original) if sample.edits else sample.name], blobs)

    rows = track(in_threads(measure, dataset.samples), "Checking", len(dataset.samples))
    crossing = _crossing_the_split(dataset, held_out)
    return [row | {"crosses_split": row["name"] in crossing} for row in rows]


def _file_facts(sample: Sample, blobs: Blobs) -> Facts:
    try:
        image = preview_image(blobs.read(sample.image))
        sizes = {(sample.height, sample.width), (image.height, image.width)}
        if sample.mask:
            sizes.add(load_mask(sample, blobs).shape)
    except UnreadableImage:
        return {"name": sample.name, "decodable": False, "sizes_agree": True, "boxes_outside": 0, "empty_boxes": 0}
    corners = corners_of(sample.boxes)
    inside = (corners >= 0).all(axis=1) & (corners[:, 2:] <= (image.width, image.height)).all(axis=1)
    empty = (corners[:, 2:] <= corners[:, :2]).any(axis=1)
    boxes = {"boxes_outside": int((~inside).sum()), "empty_boxes": int(empty.sum())}
    return {"name": sample.name, "decodable": True, "sizes_agree": len(sizes) == 1, **boxes}


def _paste_facts(sample: Sample) -> Facts:
    masks = [shape_mask(box, sample.width, sample.height) for box in sample.boxes]
    shapes = [mask for mask in masks if mask is not None]
    loose = sum(mask is None or bounding_box(mask) != box.xyxy for box, mask in zip(sample.boxes, masks, strict=True))
    shared = int((np.sum(shapes, axis=0) > 1).sum()) if len(shapes) > 1 else 0
    return {"objects": len(sample.boxes), "loose_boxes": loose, "pixels_labelled_twice": shared}


def _edit_facts(sample: Sample, original: Sample, blobs: Blobs) -> Facts:
    has_object = any(edit.kind == "object" for edit in sample.edits)
    facts: Facts = {"name": sample.name, "accepted": None if sample.note == NO_REGION else int(has_object)}
    facts |= {"decodable": True, "sizes_agree": True, "blank": False}
    facts |= {"label_pixels_changed": 0, "pixels_changed_outside": 0, "object_pixels_in_region": 0}
    try:
        before, label = decode_image(blobs.read(original.image)), load_mask(original, blobs)
        photo = before if sample.image == original.image else decode_image(blobs.read(sample.image))
        after = apply_edits(photo, sample.edits, blobs)
        mask = label if sample.mask == original.mask else load_mask(sample, blobs)
    except UnreadableImage:
        return facts | {"decodable": False}
    if len({before.shape[:2], after.shape[:2], mask.shape, (sample.height, sample.width)}) > 1:
        return facts | {"sizes_agree": False}
    change = cv2.absdiff(before, after)
    for edit in sample.edits:
        change[slices(edit.region)] = 0
    added = load_added(sample, blobs)
    regions = [slices(edit.region) for edit in sample.edits if edit.kind == "object"]
    return facts | {
        "label_pixels_changed": np.count_nonzero(mask != label),
        "pixels_changed_outside": np.count_nonzero(change.any(axis=2)) if change.any() else 0,
        "object_pixels_in_region": sum(np.count_nonzero(label[slices(edit.region)]) for edit in sample.edits),
        "blank": any(not added[region].any() or is_blank(after[region], added[region]) for region in regions),
    }


def _crossing_the_split(dataset: Dataset, held_out: Sequence[Sample]) -> set[str]:
    """Validation samples that share a view or a pasted object with a training sample."""
    names = {sample.name for sample in held_out}
    training = [sample for sample in dataset.for_training().samples if sample.name not in names]
    cutouts = {edit.cutout for sample in training for edit in sample.edits if edit.cutout}
    crossing = {held_out[row].name for rows, _ in same_view_pairs(held_out, training) for row in set(rows.tolist())}
    return crossing | {sample.name for sample in held_out if any(edit.cutout in cutouts for edit in sample.edits)}
