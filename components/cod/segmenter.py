"""What all COD models share: examples, validation, and the way from logits to a map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from camoflow.components.cod.objects import as_prediction
from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData, by_photo
from camoflow.components.devices import mixed_precision, on_device
from camoflow.components.errors import require_between
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.imaging.masks import as_grey
from camoflow.components.metrics.masks import s_measure
from camoflow.components.model import Batch, Example, Model, ModelSettings, Prediction
from camoflow.components.nn.tensors import as_batch, to_device
from camoflow.components.support.hashing import pick
from camoflow.components.support.threads import in_threads


@dataclass(frozen=True)
class SegmenterSettings(ModelSettings):
    """The settings that every COD model has."""

    input_side: int = 352  # images are squashed to this square

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, input_side=(28, 2048))


class Segmenter[SettingsType: SegmenterSettings](Model[SettingsType]):
    """A model that predicts a mask. A subclass gives `forward` and `loss`.

    `forward` takes batch × RGB × `input_side` × `input_side` in 0-255. It returns logits as batch × 1 × any square.
    """

    task = "masks"

    @property
    def input_side(self) -> int:
        """The side of the square that `forward` takes."""
        return self.settings.input_side

    def as_plain_network(self) -> nn.Module:
        """All of `predict` between the squashed image and the map of probabilities, in tensors alone, for export."""
        return nn.Sequential(self, nn.Sigmoid())

    def examples(self, data: TrainingData) -> Sequence[Example]:
        """One example for each photo, which picks one of that photo's variants anew in every epoch.

        More variants therefore never mean more steps.
        """
        salient_with_empty_masks = [replace(sample, mask=None) for sample in data.negatives]
        photos = by_photo([*data.train, *salient_with_empty_masks])
        return [partial(self._load_example, variants, data.blobs) for variants in photos]

    def augment(self, image: Pixels, mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """A randomly changed image and mask. They arrive at the image's own size, and the mask is 0 or 255."""
        return image, mask

    def squash(self, pixels: Pixels) -> Pixels:
        """An image or mask, resized to the square that `forward` takes."""
        return resize(pixels, self.input_side, self.input_side)

    def tensors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """A batch's images as `forward` takes them, and its masks in 0-1."""
        pixels = as_batch(batch["image"], self.device)
        masks = to_device(batch["mask"], self.device)[:, None] / 255
        return pixels, masks

    def logits_of(self, images: Sequence[Pixels]) -> Tensor:
        """Batch × 1 × any square, for photos of any size."""
        logits: Tensor = self(as_batch([self.squash(image) for image in images], self.device))
        return logits

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        """For each image, a map at its own size and a box around each object."""
        with mixed_precision(self.device):
            logits = self.logits_of(images)
        logits_bhw = logits[:, 0].float()
        return [as_prediction(image, logits_hw) for image, logits_hw in zip(images, logits_bhw, strict=True)]

    def maps_of(self, images: Sequence[Pixels]) -> list[Pixels]:
        """The maps that `predict` gives. A subclass may make them without finding the objects' boxes."""
        return [np.asarray(prediction.map) for prediction in self.predict(images)]

    def validate(self, data: TrainingData) -> dict[str, float]:
        """The mean S-measure on the validation split."""
        self.eval()
        images = in_threads(partial(load_image, blobs=data.blobs), data.validation)
        maps = on_device(self.maps_of, images, self.device, in_lanes=self.thread_safe)
        scores = []
        for probabilities, sample in zip(maps, data.validation, strict=True):
            scores.append(s_measure(probabilities, load_mask(sample, data.blobs)))
        return {"s_measure": float(np.mean(scores))}

    def _load_example(self, variants: Sequence[Sample], blobs: Blobs, rng: np.random.Generator) -> dict[str, Any]:
        sample = pick(variants, rng)
        image, mask = self.augment(load_image(sample, blobs), as_grey(load_mask(sample, blobs)), rng)
        return {"image": self.squash(image), "mask": self.squash(mask)}


def flip_half(image: Pixels, mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """The image and its mask, mirrored left to right half of the time."""
    if rng.random() < 0.5:
        return image[:, ::-1], mask[:, ::-1]
    return image, mask
