"""Each example's mask: the one that it came with, or else a segmenter's."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.sample import CUT_OUT, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.boxes import shape_mask
from camoflow.components.imaging.images import Mask, Pixels, decode_image
from camoflow.components.imaging.masks import bounding_box, encode_mask
from camoflow.components.imaging.shapes import Box

_MIN_OBJECT_SIDE = 4  # in pixels
_MAX_ORIENTED_BOX_COORDINATES = 10  # x and y of four corners, and perhaps of the first again

# Takes photos, each with the object's box or None if it is the photo's subject, and gives their masks.
Segment = Callable[[Sequence[tuple[Pixels, Box | None]]], list[Mask]]


def with_masks(examples: Sequence[Sample], labels: Sequence[str], blobs: Blobs, segment: Segment) -> tuple[Sample, ...]:
    """The examples, each with a mask in `blobs` and one box, which has its entry of `labels`.

    `segment` is called at most once, with all those that have no `given_mask`.
    """
    given_masks = [given_mask(example, blobs) for example in examples]
    prompts = [
        (load_image(example, blobs), example.boxes[0] if example.boxes else None)
        for example, mask in zip(examples, given_masks, strict=True)
        if mask is None
    ]
    segmented_masks = iter(segment(prompts) if prompts else [])

    finished = []
    for example, label, given in zip(examples, labels, given_masks, strict=True):
        mask = next(segmented_masks) if given is None else given
        edges = bounding_box(mask)
        if edges is None or Box(edges, label).side < _MIN_OBJECT_SIDE:
            raise CamoflowError(f"No object was found in the example '{example.name}'. Remove it, or crop it tighter.")
        box = Box(example.boxes[0].xyxy if example.boxes else edges, label)
        is_from_transparency = given is not None and not example.mask and not example.boxes
        note = CUT_OUT if is_from_transparency else None
        finished.append(replace(example, mask=blobs.add(encode_mask(mask)), boxes=(box,), split=None, note=note))
    return tuple(finished)


def given_mask(example: Sample, blobs: Blobs) -> Mask | None:
    """The example's mask file, its box's outline or its transparency. None if it has none of them."""
    if example.mask:
        return load_mask(example, blobs)
    if example.boxes:
        box = example.boxes[0]
        is_oriented_box = len(box.polygons) == 1 and len(box.polygons[0]) <= _MAX_ORIENTED_BOX_COORDINATES
        return None if is_oriented_box else shape_mask(box, example.width, example.height)
    opaque: Mask = decode_image(blobs.read(example.image), "RGBA")[..., 3] > 127
    return None if opaque.all() else opaque
