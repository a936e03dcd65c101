"""What all COD models share: examples, validation, and the way from logits to a map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from camoflow.components.cod.objects import as_prediction
from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData, by_photo
from camoflow.components.devices import mixed_precision
from camoflow.components.errors import require_between
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.imaging.masks import as_grey
from camoflow.components.metrics.masks import s_measure
from camoflow.components.model import Batch, Example, Model, ModelSettings, Prediction, predict_samples
from camoflow.components.nn.tensors import as_batch
from camoflow.components.support.hashing import pick


@dataclass(frozen=True)
class SegmenterSettings(ModelSettings):
    input_side: int = 352  # images are squashed to this square

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, input_side=(28, 2048))


SettingsType = TypeVar("SettingsType", bound=SegmenterSettings)


class Segmenter(Model[SettingsType]):
    """A subclass gives `forward`, from RGB in 0-255 at the input side to logits (batch × 1 × any size), and `loss`."""

    task = "masks"

    @property
    def input_side(self) -> int:
        return self.settings.input_side

    def as_plain_network(self) -> nn.Module:
        """All of `predict` between the squashed image and the map of probabilities, in tensors alone, for export."""
        return nn.Sequential(self, nn.Sigmoid())

    def examples(self, data: TrainingData) -> Sequence[Example]:
        # A photo counts once an epoch however many variants it has, so more variants never mean more steps.
        nothing_hidden = [replace(sample, mask=None) for sample in data.negatives]
        return [partial(self._example, variants, data.blobs) for variants in by_photo([*data.train, *nothing_hidden])]

    def training_view(self, sample: Sample, blobs: Blobs) -> tuple[Pixels, Pixels]:
        """A sample's image and mask, the same in every epoch."""
        return load_image(sample, blobs), as_grey(load_mask(sample, blobs))

    def augment(self, image: Pixels, mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """At the image's own size; the mask is 0 or 255."""
        return image, mask

    def squash(self, pixels: Pixels) -> Pixels:
        return resize(pixels, self.input_side, self.input_side)

    def tensors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """A batch's images as `forward` takes them, and its masks in 0-1."""
        return as_batch(batch["image"], self.device), torch.from_numpy(batch["mask"]).to(self.device)[:, None] / 255

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        with mixed_precision(self.device):
            logits = self(as_batch([self.squash(image) for image in images], self.device))
        return [as_prediction(image, found) for image, found in zip(images, logits[:, 0].float(), strict=True)]

    def validate(self, data: TrainingData) -> dict[str, float]:
        predicted = zip(predict_samples(self, data.validation, data.blobs), data.validation, strict=True)
        scores = [s_measure(p.map, load_mask(sample, data.blobs)) for p, sample in predicted if p.map is not None]
        return {"s_measure": float(np.mean(scores))}

    def _example(self, variants: Sequence[Sample], blobs: Blobs, rng: np.random.Generator) -> dict[str, Any]:
        sample = pick(variants, rng)
        image, mask = self.augment(*self.training_view(sample, blobs), rng)
        return {"image": self.squash(image), "mask": self.squash(mask)}


def flip_half(image: Pixels, mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    return (image[:, ::-1], mask[:, ::-1]) if rng.random() < 0.5 else (image, mask)
