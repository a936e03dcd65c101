"""From labelled images to the examples that the centre head trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.devices import batches_on_device, device_to_hold_on, each_on_device, fast_dtype
from camoflow.components.dino import FrozenDino, patch_grid
from camoflow.components.discovery.centres import centre_targets
from camoflow.components.discovery.exemplar.centre_head import STRIDE
from camoflow.components.discovery.exemplar.references import Framing
from camoflow.components.discovery.exemplar.settings import ExemplarSettings
from camoflow.components.discovery.exemplar.windows import Window, cut_windows, view_around
from camoflow.components.imaging.boxes import corners_of, grown
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import Batch, Example
from camoflow.components.nn.tensors import to_device
from camoflow.components.pseudo.generation import split_evenly
from camoflow.components.pseudo.pyramid import WINDOW_SIDE, Level, levels
from camoflow.components.support.progress import track

_MAX_WINDOWS_PER_IMAGE = 40  # a few corrected images must not be repeated until they drown the rest
_MAX_PSEUDO_IMAGES_IN_MEMORY = 1500  # each takes 0.8 MB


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
    settings: ExemplarSettings
    framing: Framing

    def from_samples(self, samples: Sequence[Sample]) -> list[Example]:
        """Examples from samples that have boxes. A pseudo image of a window's size is one; others are cut up."""
        whole = [sample for sample in samples if _is_one_window(sample)]
        to_cut = [
            LabelledImage(sample=sample, boxes=sample.boxes, focus=sample.boxes)
            for sample in samples
            if not _is_one_window(sample)
        ]
        examples: list[Example] = []
        encoded = batches_on_device(self._whole_image_windows, whole, self.device, "Encoding")
        for sample, window in zip(whole, encoded, strict=True):
            if len(examples) < _MAX_PSEUDO_IMAGES_IN_MEMORY:
                examples.append(self._example(window))
            else:  # it is read from the cache each time
                examples.append(partial(self._whole_image_example, sample))
        return examples + self.from_images(to_cut)

    def from_images(self, images: Sequence[LabelledImage]) -> list[Example]:
        """Examples from windows at random places, about as many from each image."""
        rng = np.random.default_rng(0)
        total = min(self.settings.real_windows, _MAX_WINDOWS_PER_IMAGE * len(images))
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
            examples += map(self._example, windows)
        return examples

    def around_examples(self, examples: Sequence[Sample], scenes: Sequence[LabelledImage]) -> list[Example]:
        """Examples from windows that show the request's examples in their scenes, at other scales and turned."""
        by_photo = {scene.sample.image: scene for scene in scenes}
        in_scenes = [example for example in examples if example.image in by_photo]
        total = min(self.settings.example_windows, _MAX_WINDOWS_PER_IMAGE * len(in_scenes))

        def windows_of(number_and_count: tuple[int, int]) -> list[Window]:
            number, count = number_and_count
            example = in_scenes[number]
            image = load_image(example, self.blobs)
            boxes = _tightened(by_photo[example.image].boxes, self.framing.margin)
            rng = np.random.default_rng(number)
            views = [view_around(example.boxes[0], image, boxes, self.framing.zoom, rng) for _ in range(count)]
            return self._encoded(views) if views else []

        jobs = list(enumerate(split_evenly(total, len(in_scenes))))
        encoded = each_on_device(windows_of, jobs, self.device, "Encoding the examples")
        return [self._example(window) for windows in encoded for window in windows]

    def _pyramid(self, sample: Sample, zoom: float) -> list[Level]:
        return list(
            levels(load_image(sample, self.blobs), zoom, self.dino, self.settings.tiling, self.device, self.cache)
        )

    def _whole_image_windows(self, samples: Sequence[Sample]) -> list[Window]:
        return self._encoded([(load_image(sample, self.blobs), sample.boxes) for sample in samples])

    def _encoded(self, views: Sequence[tuple[Pixels, tuple[Box, ...]]]) -> list[Window]:
        """For images of a window's size, each with its boxes."""
        tokens = self.dino.tokens([pixels for pixels, _ in views], self.device, self.cache)
        features_bchw = patch_grid(tokens, WINDOW_SIDE, WINDOW_SIDE)
        return [
            Window(pixels=pixels, features_chw=features_chw, boxes=boxes)
            for (pixels, boxes), features_chw in zip(views, features_bchw, strict=True)
        ]

    def _whole_image_example(self, sample: Sample, rng: np.random.Generator) -> Batch:
        (window,) = self._whole_image_windows([sample])
        return self._example(window)(rng)

    def _example(self, window: Window) -> Example:
        """It is the same in every epoch, because augmenting would mean encoding again."""
        arrays = {
            "image": window.pixels,
            "features": held(window.features_chw),
            **centre_targets(window.boxes, self.settings.labels, side=WINDOW_SIDE, stride=STRIDE),
        }
        return lambda rng: arrays


def held(features_chw: Tensor) -> Tensor:
    """As an example keeps them: in bfloat16, rows × columns × channels, and on their GPU if it has the room."""
    return features_chw.permute(1, 2, 0).to(device_to_hold_on(features_chw.device), torch.bfloat16)


def unheld(features_bhwc: Tensor, device: torch.device) -> Tensor:
    """A batch of `held` features as batch × channels × rows × columns."""
    return to_device(features_bhwc, device).to(fast_dtype(device)).permute(0, 3, 1, 2)


def _is_one_window(sample: Sample) -> bool:
    return sample.synthesis is not None and sample.width == sample.height == WINDOW_SIDE


def _tightened(boxes: Sequence[Box], margin: float) -> list[Box]:
    """The boxes without the user's margin, because the head learns tight ones. Crowds keep their size."""
    tight_xyxy = grown(corners_of(boxes), 1 / margin).tolist()
    return [box if box.crowd else replace(box, xyxy=tuple(xyxy)) for box, xyxy in zip(boxes, tight_xyxy, strict=True)]
