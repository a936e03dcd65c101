"""A sample as a picture for people, with its labels and what a model made of it."""

from collections.abc import Sequence

from camoflow.components.datasets.blobs import Blobs, load_added, load_image, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.drawing import ADDED, MISSED, PREDICTED, SEAM, TRUTH, Canvas, Mark, mark_of
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.imaging.shapes import Box
from camoflow.components.imaging.sheets import Key

_MAP_SIDE = 512
BOX_SIDE = 960  # detectors look for small things
_BOLDNESS = 2  # pages and sheets show these pictures at about half their size

BOX_KEY: Key = {"predicted, with its score": PREDICTED, "labelled": TRUTH}
SALIENT_KEY: Key = {"flagged by the model": PREDICTED, "salient object, to be left alone": ADDED}


def illustrate(
    sample: Sample, blobs: Blobs, probabilities: Pixels | None = None, boxes: Sequence[Box] = (), salient: bool = False
) -> Pixels:
    """Draw a prediction beside the labels. `BOX_KEY`, `SALIENT_KEY` or `map_key` explains the colours.

    Args:
        sample: The photo and its labels.
        blobs: Where its files are.
        probabilities: A model's map.
        boxes: A model's boxes, which are drawn only if there is no map.
        salient: The mask shows what should not be found.
    """
    if probabilities is None:
        shown = [box for box in (*sample.boxes, *boxes) if box.kept]
        has_several_kinds = len({box.label for box in shown}) > 1
        return with_marks(sample, blobs, [mark_of(box, named=has_several_kinds) for box in shown])

    mask = load_mask(sample, blobs)
    canvas = Canvas(load_image(sample, blobs), _MAP_SIDE, _BOLDNESS)
    canvas.tint(probabilities, PREDICTED)
    if salient:
        canvas.outline(mask, ADDED)
        return canvas.picture
    flagged = resize(probabilities, sample.width, sample.height) > 127
    canvas.hatch(mask & ~flagged, MISSED)
    canvas.outline(mask, TRUTH)
    canvas.outline(load_added(sample, blobs), ADDED)
    canvas.outline(load_added(sample, blobs, "seam"), SEAM)
    return canvas.picture


def with_marks(sample: Sample, blobs: Blobs, marks: Sequence[Mark]) -> Pixels:
    """The sample's photo with these boxes, and none of its own."""
    canvas = Canvas(load_image(sample, blobs), BOX_SIDE, _BOLDNESS)
    canvas.draw_boxes(marks)
    return canvas.picture


def map_key(*, added: bool, seams: bool) -> Key:
    """The key to pictures of maps, without the colours of what they do not have."""
    key = {"flagged by the model": PREDICTED, "hidden object": TRUTH, "its missed part": MISSED}
    if added:
        key["added object"] = ADDED
    if seams:
        key["bare seam"] = SEAM
    return key


def key_for(samples: Sequence[Sample]) -> Key:
    """The key to `illustrate`'s pictures of these training or validation samples."""
    if not any(sample.mask for sample in samples):
        return BOX_KEY
    edits = {edit.kind for sample in samples for edit in sample.edits}
    return map_key(added="object" in edits, seams="seam" in edits)
