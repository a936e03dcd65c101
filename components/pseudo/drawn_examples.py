"""Examples that people drew on the scenes themselves."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from camoflow.components.datasets.reviews import UNLABELLED, WRONG, Review
from camoflow.components.datasets.sample import Dataset, Sample, first_of_each_photo
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.shapes import Box

_MIN_SIDE = 2  # in pixels; a smaller box is a slip of the mouse


def drawn_examples(reviews: Sequence[Review], scenes: Dataset, fallback_label: str) -> Dataset:
    """The scenes on which someone drew, each with only its drawn boxes. Test data and wrong boxes are left out.

    Args:
        reviews: All that people have said, under any dataset's name.
        scenes: The photos whose boxes count.
        fallback_label: What the boxes are called if none of them has a label.
    """
    drawn: defaultdict[str, set[Box]] = defaultdict(set)
    wrong: defaultdict[str, set[Box]] = defaultdict(set)
    for review in reviews:
        for tagged in review.boxes:
            left, top, right, bottom = tagged.box.xyxy
            if tagged.drawn and min(right - left, bottom - top) >= _MIN_SIDE:
                (wrong if tagged.has_tag(WRONG) else drawn)[review.sample.identity].add(tagged.box)

    photos = []
    for scene in first_of_each_photo([scene for scene in scenes.samples if scene.split != "test"]):
        boxes = sorted(drawn[scene.identity] - wrong[scene.identity], key=lambda box: (box.xyxy, box.label))
        if boxes:
            photos.append(replace(scene, boxes=tuple(boxes), mask=None, split=None))
    named_kinds = {box.label.strip() for photo in photos for box in photo.boxes} - {UNLABELLED}
    kinds = sorted(named_kinds) or [fallback_label]
    return Dataset("boxes", tuple(_with_every_box_named(photo, kinds) for photo in photos))


def _with_every_box_named(photo: Sample, kinds: Sequence[str]) -> Sample:
    boxes = []
    for box in photo.boxes:
        label = box.label.strip()
        if label == UNLABELLED and len(kinds) > 1:
            raise CamoflowError(
                f"A box that was drawn on '{photo.name}' has no label, and may be any of {', '.join(kinds)}. "
                "Give it one with `camoflow browse`, or delete it."
            )
        boxes.append(Box(box.xyxy, label or kinds[0]))
    return replace(photo, boxes=tuple(boxes))
