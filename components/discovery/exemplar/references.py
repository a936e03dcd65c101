"""The examples that `exemplar` compares boxes with, and what they say about the size of objects and boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.discovery.detector import kind_of
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.boxes import areas, corners_of
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.support.hashing import digest

_MAX_MEASURED_MARGIN = 1.3
_EXTRA_MARGIN = 1.03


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


def box_margin(examples: Sequence[Sample], blobs: Blobs) -> float:
    """How much larger than their masks the examples' boxes are, along a side. It is 1 if none has a mask."""
    with_masks = [example for example in examples if example.mask]
    if not with_masks:
        return 1.0
    tight_xyxy = np.array([bounding_box(load_mask(example, blobs)) for example in with_masks])
    drawn_xyxy = corners_of([example.boxes[0] for example in with_masks])
    log_area_ratios = np.log(areas(drawn_xyxy) / areas(tight_xyxy))
    side_ratio = np.exp(log_area_ratios.mean() / 2)
    return float(side_ratio.clip(1, _MAX_MEASURED_MARGIN)) * _EXTRA_MARGIN
