"""From labelled images to the examples that the centre head trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.devices import each_on_device
from camoflow.components.dino import FrozenDino
from camoflow.components.discovery.exemplar.centre_head import STRIDE, centre_targets
from camoflow.components.discovery.exemplar.proposals import grown
from camoflow.components.discovery.exemplar.references import Framing
from camoflow.components.discovery.exemplar.windows import Window, cut_windows
from camoflow.components.imaging.boxes import corners_of
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import Batch, Example
from camoflow.components.pseudo.generation import split_evenly
from camoflow.components.pseudo.pyramid import WINDOW_SIDE, Level, levels
from camoflow.components.support.progress import track

_MAX_WINDOWS_PER_IMAGE = 40  # a few corrected images must not be repeated until they drown the rest


@dataclass(frozen=True, kw_only=True)
class LabelledImage:
    sample: Sample
    boxes: Sequence[Box]  # its labels
    focus: Sequence[Box]  # the places that most of its windows should show


@dataclass(frozen=True, kw_only=True)
class ExampleMaker:
    """Each example is one window: its pixels, its frozen features, and the head's targets."""

    blobs: Blobs
    dino: FrozenDino
    device: torch.device
    cache: Path | None  # for the features
    framing: Framing
    max_windows: int  # cut from one set of images

    def from_samples(self, samples: Sequence[Sample]) -> list[Example]:
        """Examples from samples that have boxes. A pseudo image of a window's size is one; others are cut up."""
        whole = [sample for sample in samples if _is_one_window(sample)]
        to_cut = [
            LabelledImage(sample=sample, boxes=sample.boxes, focus=sample.boxes)
            for sample in samples
            if not _is_one_window(sample)
        ]
        if self.cache:
            self._fill_cache(whole)
        examples: list[Example] = [partial(self._whole_image_example, sample) for sample in whole]
        return examples + self.from_images(to_cut)

    def from_images(self, images: Sequence[LabelledImage]) -> list[Example]:
        """Examples from windows at random places, about as many from each image."""
        rng = np.random.default_rng(0)
        total = min(self.max_windows, _MAX_WINDOWS_PER_IMAGE * len(images))
        counts = rng.permutation(split_evenly(total, len(images))).tolist()
        examples: list[Example] = []
        for image, count in zip(track(images, "Cutting windows"), counts, strict=True):
            if count == 0:
                continue
            framing = self.framing.for_sample(image.sample)
            windows = cut_windows(
                self._pyramid(image.sample, framing.zoom),
                image_size_wh=(image.sample.width, image.sample.height),
                boxes=_tightened(image.boxes, framing.margin),
                focus=image.focus,
                count=count,
                rng=rng,
            )
            examples += [partial(_window_example, window) for window in windows]
        return examples

    def _fill_cache(self, samples: Sequence[Sample]) -> None:
        """Encode the images now, with a progress bar, instead of during the first epoch."""
        for _ in each_on_device(partial(self._pyramid, zoom=1), samples, self.device, "Encoding"):
            pass

    def _pyramid(self, sample: Sample, zoom: float) -> list[Level]:
        return list(levels(load_image(sample, self.blobs), zoom, self.dino, self.device, self.cache))

    def _whole_image_example(self, sample: Sample, rng: np.random.Generator) -> Batch:
        (level,) = self._pyramid(sample, zoom=1)
        window = Window(pixels=level.pixels, features_chw=level.features_chw, boxes=sample.boxes)
        return _window_example(window, rng)


def _is_one_window(sample: Sample) -> bool:
    return sample.synthesis is not None and sample.width == sample.height == WINDOW_SIDE


def _tightened(boxes: Sequence[Box], margin: float) -> list[Box]:
    """The boxes without the user's margin, because the head learns tight ones. Crowds keep their size."""
    tight_xyxy = grown(corners_of(boxes), 1 / margin).tolist()
    return [box if box.crowd else replace(box, xyxy=tuple(xyxy)) for box, xyxy in zip(boxes, tight_xyxy, strict=True)]


def _window_example(window: Window, rng: np.random.Generator) -> Batch:
    features_hwc = window.features_chw.permute(1, 2, 0).to("cpu", torch.bfloat16)
    return {
        "image": window.pixels,
        "features": features_hwc.view(torch.int16).numpy(),  # NumPy has no bfloat16, so they travel as its bits
        **centre_targets(window.boxes, cells=WINDOW_SIDE // STRIDE),
    }
