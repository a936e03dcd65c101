"""`dinocod`: frozen DINOv2, a light decoder, and a camouflage score for each object that the decoder finds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.cod.blocks import conv_bn_relu
from camoflow.components.cod.camouflage_score import CamouflageScorer, ObjectExample, describe, labelled_objects
from camoflow.components.cod.losses import at_size_of, bce_loss, boundary_weight, structure_loss
from camoflow.components.cod.objects import find_objects
from camoflow.components.cod.segmenter import Segmenter, SegmenterSettings
from camoflow.components.datasets.blobs import load_added, load_image, load_mask
from camoflow.components.datasets.images import Floats, Pixels
from camoflow.components.datasets.sample import Sample
from camoflow.components.devices import mixed_precision
from camoflow.components.dino import (
    PATCH,
    FrozenDino,
    as_batch,
    dino_width,
    load_dino,
    normalise,
    patch_grid,
    tap_tokens,
)
from camoflow.components.errors import require
from camoflow.components.model import Batch, Example, Prediction
from camoflow.components.progress import batches, in_threads, track
from camoflow.components.training.data import TrainingData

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
    needs_backbone = True

    def __init__(self, settings: DinoCodSettings) -> None:
        super().__init__(settings)
        width = dino_width(settings.backbone)
        self.decoder = Decoder(width * len(DEPTHS)).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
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
            images = in_threads(lambda sample: self.squash(load_image(sample, data.blobs)), data.seen)
            for batch in batches(track(images, "Encoding", len(data.seen)), 8):
                self.features(batch)
        # Salient photos teach the scorer alone: as empty masks they would cost the decoder its real objects.
        return super().examples(replace(data, negatives=()))

    def augment(self, image: Pixels, mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        flip = self.tuned is not None and rng.random() < 0.5
        return (image[:, ::-1], mask[:, ::-1]) if flip else (image, mask)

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
        found = []
        for image, (small, features, logits) in zip(images, self._look_at(images), strict=True):
            objects = find_objects(logits)
            scores = (
                self.scorer([describe(area, features, small, len(DEPTHS)) for area in objects.areas])
                if self.scorer.fitted
                else None
            )
            found.append(objects.as_prediction(image, scores))
        return found

    @torch.no_grad()
    def calibrate(self, data: TrainingData) -> dict[str, float]:
        if not data.negatives:
            return {}
        sides = ((data.train, data.negatives), (data.validation, data.validation_negatives))
        train, validation = (
            [*self._objects_of(hidden, data, True), *self._objects_of(salient, data, False)]
            for hidden, salient in sides
        )
        return self.scorer.fit(train, validation)

    def for_saving(self, scratch: Path) -> Self:
        """A tuned backbone is saved by transformers, which alone knows its weights' names from release to release."""
        if self.tuned is None:
            return self
        self.tuned.save_pretrained(scratch)
        frozen = type(self)(replace(self.settings, backbone=str(scratch), fine_tune=False))
        frozen.load_state_dict({name: x for name, x in self.state_dict().items() if not name.startswith("tuned.")})
        return frozen

    def _look_at(self, images: Sequence[Pixels]) -> Iterator[tuple[Pixels, Tensor, Floats]]:
        squashed = [self.squash(image) for image in images]
        with mixed_precision(self.device):
            features = self.features(squashed)
            logits = self.decoder(features, as_batch(squashed, self.device))[0]
        return zip(squashed, features, logits[:, 0].cpu().numpy(), strict=True)

    def _objects_of(self, samples: Sequence[Sample], data: TrainingData, hidden: bool) -> Iterator[ObjectExample]:
        for sample in track(samples, "Scoring objects"):
            ((small, features, logits),) = self._look_at([load_image(sample, data.blobs)])
            mask, added = load_mask(sample, data.blobs), load_added(sample, data.blobs)
            for area, is_hidden, weight in labelled_objects(logits, mask, added, hidden):
                yield ObjectExample(describe(area, features, small, len(DEPTHS)), is_hidden, weight)
