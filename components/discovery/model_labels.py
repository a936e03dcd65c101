"""Labels from a model: what it found in an unlabelled photo, as far as it is sure, and after what people said."""

from collections.abc import Sequence
from dataclasses import replace

from camoflow.components.imaging.boxes import is_among
from camoflow.components.imaging.shapes import Box

_SAME_OBJECT_IOU = 0.3


def model_labels(
    found: Sequence[Box],
    *,
    examples: Sequence[Box],
    answers: Sequence[Box],
    sure_score: float,
    unsure_score: float,
    has_kinds: bool,
) -> list[Box]:
    """Turn a model's boxes in one photo into labels.

    Args:
        found: Its scored boxes.
        examples: The boxes that the user gave as examples in this photo.
        answers: What people said of boxes in it. That counts before what the model says.
        sure_score: A box that scores this much is an object.
        unsure_score: One that scores less is background. One in between becomes a crowd, which teaches nothing.
        has_kinds: Whether the model tells several kinds apart.
    """
    given = list(examples)
    given += [answer for answer in answers if not (answer.kept and is_among(answer, examples, _SAME_OBJECT_IOU))]
    labels = [box for box in given if box.kept]
    if has_kinds:  # what is wrong as one kind may be right as another
        labels += [replace(box, crowd=True) for box in given if not box.kept]
    for box in found:
        score = box.score or 0
        if score >= unsure_score and not is_among(box, given, _SAME_OBJECT_IOU):
            labels.append(replace(box, crowd=score < sure_score))
    return labels
