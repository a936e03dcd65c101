"""The examples that `exemplar` compares boxes with, and how it frames real images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.discovery.detector import kind_of
from camoflow.components.errors import CamoflowError
from camoflow.components.support.hashing import digest


@dataclass(frozen=True, kw_only=True)
class Framing:
    """How real images differ from the pseudo images that the head learns on."""

    zoom: float  # how much an image is enlarged before the head sees it
    margin: float  # how much larger than its object the user draws a box

    def for_sample(self, sample: Sample) -> "Framing":
        """A pseudo image is already zoomed, and its boxes are tight."""
        return Framing(zoom=1.0, margin=1.0) if sample.synthesis else self


def references(data: TrainingData, labels: Sequence[str]) -> list[list[Sample]]:
    """For each label, samples with one box each: the request's examples, and then any real training boxes."""
    real_boxes = []
    for sample in data.train:
        if not sample.synthesis:
            real_boxes += [replace(sample, boxes=(box,)) for box in sample.boxes if not box.crowd]
    # In order of hash, so that the first few come from many images.
    real_boxes.sort(key=lambda example: digest(example.image, example.boxes[0].xyxy))
    by_kind: list[list[Sample]] = [[] for _ in labels]
    for example in (*data.examples, *real_boxes):
        by_kind[kind_of(example.boxes[0], labels)].append(example)
    for label, examples in zip(labels, by_kind, strict=True):
        if not examples:
            raise CamoflowError(f"The training images hold no box labelled '{label}', so there is nothing to learn.")
    return by_kind
