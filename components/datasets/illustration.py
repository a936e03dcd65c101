"""A sample as a picture for people, with its labels and what a model made of it."""

from collections.abc import Sequence

from camoflow.components.datasets.blobs import Blobs, load_added, load_image, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.drawing import ADDED, TRUTH, overlay
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.shapes import Box


def illustrate(sample: Sample, blobs: Blobs, probabilities: Pixels | None = None, boxes: Sequence[Box] = ()) -> Pixels:
    """The prediction in pink, the label in green and what generation added in yellow."""
    outlines = [(load_mask(sample, blobs), TRUTH), (load_added(sample, blobs), ADDED)]
    return overlay(
        load_image(sample, blobs),
        probabilities,
        [*sample.boxes, *boxes] if probabilities is None else (),
        outlines,
        512,
    )
