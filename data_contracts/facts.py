"""Facts about stored samples, measured from their pixels instead of taken from whoever made them."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import chain
from operator import or_

import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_mask, load_patch
from camoflow.components.datasets.duplicates import same_view_pairs
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.imaging.boxes import shape_mask
from camoflow.components.imaging.compositing import alpha_of, colours_of, is_blank
from camoflow.components.imaging.images import UnreadableImage, decode_image, open_image, preview_image
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import size_of, slices
from camoflow.components.support.progress import track
from camoflow.components.support.threads import batches, in_threads

Facts = dict[str, object]


def ingested_facts(dataset: Dataset, held_out: Sequence[Sample], blobs: Blobs, decoded: bool = False) -> list[Facts]:
    """`held_out` is the validation split that training would use.

    `decoded` says that files with these hashes were decoded whole, so their hashes and headers tell the rest.
    """
    return _measured(dataset, held_out, partial(_file_facts, blobs=blobs, decoded=decoded))


def pseudo_facts(dataset: Dataset, held_out: Sequence[Sample], blobs: Blobs) -> list[Facts]:
    return _measured(dataset, held_out, lambda sample: _file_facts(sample, blobs) | _paste_facts(sample))


def generated_facts(dataset: Dataset, source: Dataset, held_out: Sequence[Sample], blobs: Blobs) -> list[Facts]:
    originals = {sample.name: sample for sample in source.samples}

    def measure(sample: Sample) -> Facts:
        return _edit_facts(sample, originals[str(sample.original) if sample.edits else sample.name], blobs)

    return _measured(dataset, held_out, measure)


def _measured(dataset: Dataset, held_out: Sequence[Sample], measure: Callable[[Sample], Facts]) -> list[Facts]:
    # One sample is too little work to be worth handing to a thread.
    groups = in_threads(lambda group: list(map(measure, group)), batches(dataset.samples, 32))
    rows = track(chain.from_iterable(groups), "Checking", len(dataset.samples))
    crossing = _crossing_the_split(dataset, held_out)
    return [row | {"crosses_split": row["name"] in crossing} for row in rows]


def _file_facts(sample: Sample, blobs: Blobs, decoded: bool = False) -> Facts:
    def size_of_file(blob: str) -> tuple[int, int]:
        if decoded:
            with open_image(blobs.read(blob)) as header:
                return header.size
        image = preview_image(blobs.read(blob))
        return image.width, image.height

    size = (sample.width, sample.height)
    try:
        # A header's size is that before the EXIF turn.
        agree = size_of_file(sample.image) in (size, size[::-1] if decoded else size)
        agree &= sample.mask is None or size_of_file(sample.mask) == size
    except UnreadableImage:
        return {"name": sample.name, "decodable": False, "sizes_agree": True, "boxes_outside": 0, "empty_boxes": 0}
    edges = [box.xyxy for box in sample.boxes]
    outside = sum(not (min(box) >= 0 and box[2] <= sample.width and box[3] <= sample.height) for box in edges)
    empty = sum(right <= left or bottom <= top for left, top, right, bottom in edges)
    return {
        "name": sample.name,
        "decodable": True,
        "sizes_agree": agree,
        "boxes_outside": outside,
        "empty_boxes": empty,
    }


def _paste_facts(sample: Sample) -> Facts:
    masks = [shape_mask(box, sample.width, sample.height) for box in sample.boxes]
    shapes = [mask for mask in masks if mask is not None]
    loose = sum(mask is None or bounding_box(mask) != box.xyxy for box, mask in zip(sample.boxes, masks, strict=True))
    shared = sum(map(np.count_nonzero, shapes)) - np.count_nonzero(reduce(or_, shapes)) if shapes else 0
    return {"objects": len(sample.boxes), "loose_boxes": loose, "pixels_labelled_twice": shared}


def _edit_facts(sample: Sample, original: Sample, blobs: Blobs) -> Facts:
    """A sample is its photo under its patches. A photo with its original's hash has its pixels, and is not decoded."""
    has_object = any(edit.kind == "object" for edit in sample.edits)
    facts: Facts = {"name": sample.name, "accepted": None if sample.has_no_free_region else int(has_object)}
    facts |= {"decodable": True, "sizes_agree": True, "blank": False}
    facts |= {"label_pixels_changed": 0, "pixels_changed_outside": 0, "object_pixels_in_region": 0}
    try:
        label, patches = load_mask(original, blobs), [load_patch(edit, blobs) for edit in sample.edits]
        mask = label if sample.mask == original.mask else load_mask(sample, blobs)
        photos = (
            [] if sample.image == original.image else [decode_image(blobs.read(s.image)) for s in (sample, original)]
        )
    except UnreadableImage:
        return facts | {"decodable": False}
    if len({label.shape, mask.shape, (sample.height, sample.width), *(photo.shape[:2] for photo in photos)}) > 1:
        return facts | {"sizes_agree": False}
    outside, blank = int(np.count_nonzero((photos[0] != photos[1]).any(axis=2))) if photos else 0, False
    for edit, patch in zip(sample.edits, patches, strict=True):
        (width, height), alpha = size_of(edit.region), alpha_of(patch)
        outside += int(np.count_nonzero(alpha[height:]) + np.count_nonzero(alpha[:height, width:]))
        added = alpha == 255
        blank |= edit.kind == "object" and (not added.any() or is_blank(colours_of(patch), added))
    return facts | {
        "label_pixels_changed": 0 if mask is label else np.count_nonzero(mask != label),
        "pixels_changed_outside": outside,
        "object_pixels_in_region": sum(np.count_nonzero(label[slices(edit.region)]) for edit in sample.edits),
        "blank": blank,
    }


def _crossing_the_split(dataset: Dataset, held_out: Sequence[Sample]) -> set[str]:
    """Validation samples that share a view or a pasted object with a training sample."""
    names = {sample.name for sample in held_out}
    training = [sample for sample in dataset.for_training().samples if sample.name not in names]
    cutouts = {edit.cutout for sample in training for edit in sample.edits if edit.cutout}
    crossing = {held_out[row].name for rows, _ in same_view_pairs(held_out, training) for row in set(rows.tolist())}
    return crossing | {sample.name for sample in held_out if any(edit.cutout in cutouts for edit in sample.edits)}
