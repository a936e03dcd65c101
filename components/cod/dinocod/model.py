"""`dinocod`: frozen DINOv2, a light decoder, and a camouflage score for each object that the decoder finds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn_relu
from camoflow.components.cod.dinocod.camouflage_score import CamouflageScorer, ObjectExample, describe, labelled_objects
from camoflow.components.cod.dinocod.disguise import disguise
from camoflow.components.cod.losses import at_size_of, bce_loss, boundary_weight, structure_loss
from camoflow.components.cod.objects import as_prediction, probabilities, separate, spread
from camoflow.components.cod.segmenter import Segmenter, SegmenterSettings, flip_half
from camoflow.components.datasets.blobs import Blobs, load_added, load_image, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import each_on_device, mixed_precision, on_device
from camoflow.components.dino import PATCH, FrozenDino, dino_width, load_dino, patch_grid, tap_tokens
from camoflow.components.errors import require
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.masks import as_grey
from camoflow.components.model import Batch, Example, Prediction
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads

DEPTHS = (0.25, 0.5, 0.75, 1.0)
_UPSCALE = 4
_FINE_TUNING_RATE = 0.01  # of the decoder's


@dataclass(frozen=True)
class DinoCodSettings(SegmenterSettings):
    backbone: str = "facebook/dinov2-base"
    input_side: int = 448
    epochs: int = 20
    learning_rate: float = 2e-3
    fine_tune: bool = False  # train the backbone too; this wants a GPU, as features cannot be cached

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.input_side % PATCH == 0, "input_side", self.input_side, f"a multiple of {PATCH}, such as 448")


class Look(NamedTuple):
    """One squashed image, and what the network made of it."""

    pixels: Tensor
    features: Tensor
    logits: Tensor


class Decoder(nn.Module):
    """Patch features to a coarse map, which a few convolutions on the pixels then sharpen."""

    def __init__(self, channels: int, width: int = 192, detail: int = 16) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout2d(0.5), conv_bn_relu(channels, width, 1))
        self.context = nn.ModuleList(conv_bn_relu(width, width, dilation=dilation) for dilation in (1, 2))
        self.coarse = nn.Conv2d(width, 1, 1)
        self.unfold = nn.Sequential(nn.Conv2d(width, detail * _UPSCALE**2, 1), nn.PixelShuffle(_UPSCALE))
        self.pixels = conv_bn_relu(3, detail)
        self.sharpen = nn.Sequential(conv_bn_relu(2 * detail, detail), nn.Conv2d(detail, 1, 3, padding=1))

    def forward(self, features: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.project(features)
        for block in self.context:
            hidden = hidden + block(hidden)
        fine = self.unfold(hidden)
        coarse = at_size_of(self.coarse(hidden).float(), fine)
        small = F.interpolate(normalise(pixels), fine.shape[-2:], mode="bilinear", antialias=True)
        return coarse + self.sharpen(torch.cat([fine, self.pixels(small).to(fine.dtype)], 1)).float(), coarse


class DinoCod(Segmenter[DinoCodSettings]):
    Settings = DinoCodSettings
    thread_safe = True
    frozen_networks = ("backbone",)

    def __init__(self, settings: DinoCodSettings) -> None:
        super().__init__(settings)
        width = dino_width(settings.backbone)
        self.decoder = Decoder(width * len(DEPTHS)).to(memory_format=torch.channels_last)
        self.scorer = CamouflageScorer(width, len(DEPTHS))
        self.tuned: Any = None
        self.dino = FrozenDino(settings.backbone, DEPTHS)

    def load_pretrained(self) -> None:
        if self.settings.fine_tune:
            self.tuned = load_dino(self.dino.folder)
            self.tuned.embeddings.mask_token.requires_grad_(False)

    def features(self, images: Sequence[Pixels]) -> Tensor:
        if self.tuned is None:
            tokens = self.dino.tokens(images, self.device, self.feature_cache)
        else:
            tokens = tap_tokens(self.tuned, normalise(as_batch(images, self.device)), DEPTHS)
        return patch_grid(tokens, *images[0].shape[:2])

    def examples(self, data: TrainingData) -> Sequence[Example]:
        if self.tuned is None and self.feature_cache:
            samples = [*data.train, *data.negatives]
            images = in_threads(lambda sample: self.squash(self.training_view(sample, data.blobs)[0]), samples)
            for _ in track(on_device(self.features, images, self.device), "Encoding", len(samples)):
                pass
        # Salient photos teach the scorer alone: as empty masks they would cost the decoder its real objects.
        return super().examples(replace(data, negatives=()))

    def training_view(self, sample: Sample, blobs: Blobs) -> tuple[Pixels, Pixels]:
        image, mask = disguise(sample, *super().training_view(sample, blobs))
        return image, mask

    def augment(self, image: Pixels, mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        return (image, mask) if self.tuned is None else flip_half(image, mask, rng)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        pixels, mask = self.tensors(batch)
        logits, coarse = self.decoder(self.features(batch["image"]), pixels)
        mask = F.adaptive_avg_pool2d(mask, logits.shape[-2:])
        return structure_loss(logits, mask, boundary_weight(mask, 9), smoothing=1) + 0.3 * bce_loss(coarse, mask)

    def optimiser(self) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        groups = [{"params": self.decoder.parameters(), "weight_decay": 0.2}]
        if self.tuned is not None:
            groups.append({"params": self.tuned.parameters(), "lr": rate * _FINE_TUNING_RATE})
        return torch.optim.AdamW(groups, rate)

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        looks = zip(images, self._look_at(images), strict=True)
        return [
            as_prediction(image, look.logits, self.scored_objects(look) if self.scorer.fitted else None)
            for image, look in looks
        ]

    def scored_objects(self, look: Look) -> tuple[Tensor, Tensor]:
        areas = separate(look.logits)
        return areas, self.scorer(describe(areas, look.features, look.pixels, len(DEPTHS)))

    def as_plain_network(self) -> nn.Module:
        return _WithBackbone(self)

    @torch.no_grad()
    def calibrate(self, data: TrainingData) -> dict[str, float]:
        if not data.negatives:
            return {}
        train = [*self._objects_of(data.train, data, True), *self._objects_of(data.negatives, data, False)]
        validation = [
            *self._objects_of(data.validation, data, True),
            *self._objects_of(data.validation_negatives, data, False),
        ]
        return self.scorer.fit(train, validation)

    def for_saving(self, scratch: Path) -> Self:
        """A tuned backbone is saved by transformers, which alone knows its weights' names from release to release."""
        if self.tuned is None:
            return self
        self.tuned.save_pretrained(scratch)
        frozen = type(self)(replace(self.settings, backbone=str(scratch), fine_tune=False))
        frozen.load_state_dict({name: x for name, x in self.state_dict().items() if not name.startswith("tuned.")})
        return frozen

    def _look_at(self, images: Sequence[Pixels]) -> list[Look]:
        squashed = [self.squash(image) for image in images]
        pixels = as_batch(squashed, self.device)
        with mixed_precision(self.device):
            features = self.features(squashed)
            logits = self.decoder(features, pixels)[0]
        return [Look(*parts) for parts in zip(pixels, features, logits[:, 0], strict=True)]

    def _objects_of(self, samples: Sequence[Sample], data: TrainingData, hidden: bool) -> Iterator[ObjectExample]:
        def objects_in(sample: Sample) -> list[ObjectExample]:
            masks = (as_grey(load(sample, data.blobs)) for load in (load_mask, load_added))
            image, mask, added = disguise(sample, load_image(sample, data.blobs), *masks)
            (look,) = self._look_at([image])
            return [
                ObjectExample(describe(area[None], look.features, look.pixels, len(DEPTHS))[0].cpu(), is_hidden, weight)
                for area, is_hidden, weight in labelled_objects(look.logits, mask, added, hidden)
            ]

        return chain.from_iterable(each_on_device(objects_in, samples, self.device, "Scoring objects"))


class _WithBackbone(nn.Module):
    """One image at a time, in float32."""

    def __init__(self, model: DinoCod) -> None:
        super().__init__()
        self.backbone = load_dino(model.dino.folder)
        self.model = model
        self.scores_objects = model.scorer.fitted

    def forward(self, pixels: Tensor) -> Tensor:
        features = patch_grid(tap_tokens(self.backbone, normalise(pixels), DEPTHS), *pixels.shape[2:])
        look = Look(pixels[0], features[0], self.model.decoder(features, pixels)[0][0, 0])
        weights = spread(*self.model.scored_objects(look)) if self.scores_objects else None
        return probabilities(look.logits, weights, pixels.shape[2:])
