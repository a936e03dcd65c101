"""Facts about stored samples, measured from their pixels instead of taken from whoever made them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_mask, load_patch
from camoflow.components.datasets.duplicates import same_view_pairs
from camoflow.components.datasets.plausibility import DOUBTS, SUBPIXEL_BOXES, is_made_of_numbers
from camoflow.components.datasets.sample import Dataset, Edit, Sample
from camoflow.components.imaging.boxes import shape_mask
from camoflow.components.imaging.compositing import alpha_of, colours_of, is_blank
from camoflow.components.imaging.images import Pixels, UnreadableImage, decode_image, open_image, preview_image
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import size_of, slices
from camoflow.components.support.progress import track
from camoflow.components.support.threads import batches, in_threads

Facts = dict[str, object]
PLAUSIBILITY_FACTS = (*DOUBTS, "numbers_as_class")


def ingested_facts(dataset: Dataset, held_out: Sequence[Sample], blobs: Blobs, decoded: bool = False) -> list[Facts]:
    """`held_out` is the validation split that training would use.

    `decoded` says that files with these hashes were decoded whole, so their hashes and headers tell the rest.
    """
    return _measured(dataset, held_out, partial(_file_facts, blobs=blobs, decoded=decoded))


def plausibility_facts(sample: Sample, doubts: set[str]) -> Facts:
    """`doubts` were raised as the sample's files were decoded, which is not done twice."""
    facts: Facts = {doubt: doubt in doubts for doubt in DOUBTS}
    if not sample.boxes:
        facts[SUBPIXEL_BOXES] = None  # a background image counts neither way
    facts["numbers_as_class"] = any(map(is_made_of_numbers, {box.label for box in sample.boxes}))
    return facts


def pseudo_facts(dataset: Dataset, held_out: Sequence[Sample], blobs: Blobs) -> list[Facts]:
    return _measured(dataset, held_out, lambda sample: _file_facts(sample, blobs) | _paste_facts(sample))


def generated_facts(dataset: Dataset, source: Dataset, held_out: Sequence[Sample], blobs: Blobs) -> list[Facts]:
    originals = {sample.name: sample for sample in source.samples}

    def measure(sample: Sample) -> Facts:
        original_name = str(sample.original) if sample.edits else sample.name
        return _edit_facts(sample, originals[original_name], blobs)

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
    # A header's size is that before the EXIF turn.
    image_sizes = (size, size[::-1]) if decoded else (size,)
    try:
        image_agrees = size_of_file(sample.image) in image_sizes
        mask_agrees = sample.mask is None or size_of_file(sample.mask) == size
    except UnreadableImage:
        return {"name": sample.name, "decodable": False, "sizes_agree": True, "boxes_outside": 0, "empty_boxes": 0}
    outside = empty = 0
    for box in sample.boxes:
        left, top, right, bottom = box.xyxy
        outside += not (min(box.xyxy) >= 0 and right <= sample.width and bottom <= sample.height)
        empty += right <= left or bottom <= top
    return {
        "name": sample.name,
        "decodable": True,
        "sizes_agree": image_agrees and mask_agrees,
        "boxes_outside": outside,
        "empty_boxes": empty,
    }


def _paste_facts(sample: Sample) -> Facts:
    loose_boxes = 0
    labelled_pixels = 0
    covered = np.zeros((sample.height, sample.width), bool)
    for box in sample.boxes:
        shape = shape_mask(box, sample.width, sample.height)
        loose_boxes += shape is None or bounding_box(shape) != box.xyxy
        if shape is not None:
            labelled_pixels += int(np.count_nonzero(shape))
            covered |= shape
    labelled_twice = labelled_pixels - np.count_nonzero(covered)
    return {"objects": len(sample.boxes), "loose_boxes": loose_boxes, "pixels_labelled_twice": labelled_twice}


def _edit_facts(sample: Sample, original: Sample, blobs: Blobs) -> Facts:
    """A sample is its photo under its patches. A file with its original's hash has its pixels, and is not decoded."""
    has_object = any(edit.kind == "object" for edit in sample.edits)
    # A sample that cannot be measured fails for that alone.
    facts: Facts = {
        "name": sample.name,
        "accepted": None if sample.has_no_free_region else int(has_object),
        "decodable": True,
        "sizes_agree": True,
        "blank": False,
        "label_pixels_changed": 0,
        "pixels_changed_outside": 0,
        "object_pixels_in_region": 0,
    }
    photos = []
    try:
        label = load_mask(original, blobs)
        mask = label if sample.mask == original.mask else load_mask(sample, blobs)
        patches = [(edit, load_patch(edit, blobs)) for edit in sample.edits]
        if sample.image != original.image:
            photos = [decode_image(blobs.read(sample.image)), decode_image(blobs.read(original.image))]
    except UnreadableImage:
        return facts | {"decodable": False}
    if any(pixels.shape[:2] != (sample.height, sample.width) for pixels in (label, mask, *photos)):
        return facts | {"sizes_agree": False}

    changed_outside = sum(_pixels_beyond_region(edit, patch) for edit, patch in patches)
    if photos:
        changed_outside += int(np.count_nonzero((photos[0] != photos[1]).any(axis=2)))
    return facts | {
        "label_pixels_changed": 0 if mask is label else np.count_nonzero(mask != label),
        "pixels_changed_outside": changed_outside,
        "object_pixels_in_region": sum(np.count_nonzero(label[slices(edit.region)]) for edit in sample.edits),
        "blank": any(_adds_nothing(patch) for edit, patch in patches if edit.kind == "object"),
    }


def _pixels_beyond_region(edit: Edit, patch: Pixels) -> int:
    width, height = size_of(edit.region)
    alpha = alpha_of(patch)
    return int(np.count_nonzero(alpha[height:]) + np.count_nonzero(alpha[:height, width:]))


def _adds_nothing(patch: Pixels) -> bool:
    added = alpha_of(patch) == 255
    return not added.any() or is_blank(colours_of(patch), added)


def _crossing_the_split(dataset: Dataset, held_out: Sequence[Sample]) -> set[str]:
    """Validation samples that share a view or a pasted object with a training sample."""
    held_out_names = {sample.name for sample in held_out}
    training = [sample for sample in dataset.for_training().samples if sample.name not in held_out_names]
    training_cutouts = {edit.cutout for sample in training for edit in sample.edits if edit.cutout}
    crossing = {sample.name for sample in held_out if any(edit.cutout in training_cutouts for edit in sample.edits)}
    for positions, _ in same_view_pairs(held_out, training):
        crossing.update(held_out[position].name for position in set(positions.tolist()))
    return crossing
