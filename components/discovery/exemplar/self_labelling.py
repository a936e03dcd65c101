"""Self-training's labels: what a model found in an unlabelled scene, as far as it is sure."""

from collections.abc import Sequence
from dataclasses import replace

from camoflow.components.datasets.sample import Sample
from camoflow.components.discovery.exemplar.settings import ExemplarSettings
from camoflow.components.discovery.exemplar.training_examples import LabelledImage
from camoflow.components.imaging.boxes import is_among
from camoflow.components.imaging.shapes import Box

_SAME_OBJECT_IOU = 0.3


def label_scene(
    scene: Sample,
    *,
    found: Sequence[Box],
    examples: Sequence[Sample],
    answers: Sequence[Box],
    threshold: float,
    settings: ExemplarSettings,
) -> LabelledImage:
    """Turn a model's boxes into labels.

    A box well above the threshold is an object, and one well below it is background. One near it is marked as a
    crowd, from which nothing is learned.

    Args:
        scene: The unlabelled photo.
        found: The model's scored boxes in it.
        examples: The request's examples. One that was drawn in this scene keeps the box that the user gave it.
        answers: What people said of boxes in it. That counts before what the model says.
        threshold: The score that parts objects from background.
        settings: They say how far from the threshold a box must be.

    Returns:
        The scene with its labels. Its focus is every plausible box, as false alarms have the most to teach.
    """
    plausible = [box for box in found if (box.score or 0) >= settings.min_checked_score]
    given = [example.boxes[0] for example in examples if example.image == scene.image]
    given += [answer for answer in answers if not (answer.kept and is_among(answer, given, _SAME_OBJECT_IOU))]
    labels = [box for box in given if box.kept]
    if settings.kinds:  # what is wrong as one kind may be right as another
        labels += [replace(box, crowd=True) for box in given if not box.kept]
    for box in plausible:
        relative_score = (box.score or 0) / threshold
        if not is_among(box, given, _SAME_OBJECT_IOU) and relative_score >= settings.unsure_factor:
            labels.append(replace(box, crowd=relative_score < settings.sure_factor))
    return LabelledImage(sample=scene, boxes=labels, focus=[*plausible, *answers])
