"""Each example's mask: the one that it came with, or else a segmenter's."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.sample import CUT_OUT, Sample
from camoflow.components.imaging.boxes import shape_mask
from camoflow.components.imaging.images import Mask, Pixels, decode_image
from camoflow.components.imaging.masks import bounding_box, encode_mask
from camoflow.components.imaging.shapes import Box

_MIN_OBJECT_SIDE = 4  # in pixels
_MAX_ORIENTED_BOX_COORDINATES = 10  # x and y of four corners, and perhaps of the first again

_NO_OBJECT = "no object was found in it"

# Takes photos, each with the object's box or None if it is the photo's subject. Gives each one's mask, or why not.
Segment = Callable[[Sequence[tuple[Pixels, Box | None]]], list[Mask | str]]


def with_masks(examples: Sequence[Sample], labels: Sequence[str], blobs: Blobs, segment: Segment) -> list[Sample]:
    """The examples, each with a mask in `blobs` and one box, which has its entry of `labels`.

    One that could not be cut out has no mask, a `note` that says why, and a box only if it came with one.
    `segment` is called at most once, with all those that have no `given_mask`.
    """
    given_masks = [given_mask(example, blobs) for example in examples]
    prompts = [
        (load_image(example, blobs), example.boxes[0] if example.boxes else None)
        for example, mask in zip(examples, given_masks, strict=True)
        if mask is None
    ]
    segmented = iter(segment(prompts) if prompts else [])

    finished = []
    for example, label, given in zip(examples, labels, given_masks, strict=True):
        is_from_transparency = given is not None and not example.mask and not example.boxes
        labelled = replace(
            example,
            boxes=tuple(Box(box.xyxy, label) for box in example.boxes[:1]),
            mask=None,
            split=None,
            note=CUT_OUT if is_from_transparency else None,
        )
        mask = next(segmented) if given is None else given
        if isinstance(mask, str):
            finished.append(replace(labelled, note=mask))
        else:
            finished.append(_with_mask(labelled, mask, label, blobs))
    return finished


def _with_mask(example: Sample, mask: Mask, label: str, blobs: Blobs) -> Sample:
    edges = bounding_box(mask)
    if edges is None or Box(edges, label).side < _MIN_OBJECT_SIDE:
        return replace(example, note=_NO_OBJECT)
    return replace(example, mask=blobs.add(encode_mask(mask)), boxes=example.boxes or (Box(edges, label),))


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
