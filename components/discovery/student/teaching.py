"""A teacher's boxes as labels for a student."""

from collections.abc import Sequence
from dataclasses import replace

from camoflow.components.datasets.sample import MODEL_LABELLED, Sample
from camoflow.components.discovery.model_labels import model_labels
from camoflow.components.imaging.shapes import Box

_NEAR_MISS_FACTOR = 0.75  # a box that scores this many times the threshold is neither an object nor background


def taught(
    photo: Sample, found: Sequence[Box], *, threshold: float, examples: Sequence[Sample], has_kinds: bool
) -> Sample:
    """`photo` with the boxes that a teacher `found` and keeps at its `threshold`.

    The photo's answers, and those of the request's `examples` that lie in it, count before the teacher.
    """
    labels = model_labels(
        found,
        examples=[example.boxes[0] for example in examples if example.image == photo.image],
        answers=photo.answers,
        sure_score=threshold,
        unsure_score=_NEAR_MISS_FACTOR * threshold,
        has_kinds=has_kinds,
    )
    boxes = tuple(Box(box.xyxy, box.label, crowd=box.crowd) for box in labels)
    return replace(photo, boxes=boxes, split=None, note=MODEL_LABELLED)
