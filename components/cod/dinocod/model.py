"""`dinocod`: frozen DINOv2, a light decoder, and a camouflage score for each object that the decoder finds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.cod.dinocod.camouflage_score import (
    CamouflageScorer,
    ObjectExample,
    describe_objects,
    labelled_objects,
)
from camoflow.components.cod.dinocod.decoder import Decoder
from camoflow.components.cod.dinocod.disguise import disguise
from camoflow.components.cod.losses import bce_loss, boundary_weight, structure_loss
from camoflow.components.cod.objects import ScoredObjects, as_prediction, map_of, object_masks, probability_map
from camoflow.components.cod.segmenter import Segmenter, SegmenterSettings
from camoflow.components.datasets.blobs import Blobs, load_added, load_image, load_mask
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData, by_photo
from camoflow.components.devices import batches_on_device, mixed_precision, on_device
from camoflow.components.dino import PATCH, FrozenDino, dino_width, load_dino, patch_grid, tap_tokens
from camoflow.components.errors import require
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.masks import as_grey
from camoflow.components.model import Batch, Example, Prediction
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.support.hashing import pick
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads

DEPTHS = (0.25, 0.5, 0.75, 1.0)  # the layers of DINOv2 that are read, as shares of its depth
_FINE_TUNING_RATE = 0.01  # the backbone's learning rate, as a share of the decoder's
_DECODER_WEIGHT_DECAY = 0.2
_COARSE_LOSS_WEIGHT = 0.3
_BOUNDARY_WINDOW = 9  # smaller than the usual 31, because the logits are smaller than the image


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


@dataclass(frozen=True, kw_only=True)
class _Activations:
    """One squashed image, DINOv2's features of it, and the decoder's logits."""

    pixels_chw: Tensor
    features_chw: Tensor
    logits_hw: Tensor

    def describe(self, masks_khw: Tensor) -> Tensor:
        return describe_objects(masks_khw, self.features_chw, self.pixels_chw, layers=len(DEPTHS))

    def scored_objects(self, scorer: CamouflageScorer) -> ScoredObjects:
        masks = object_masks(self.logits_hw)
        return ScoredObjects(masks_khw=masks, hidden_probabilities_k=scorer(self.describe(masks)))


class DinoCod(Segmenter[DinoCodSettings]):
    """Training fits the decoder. Then `calibrate` fits the scorer, if there are salient photos to learn from."""

    Settings = DinoCodSettings
    thread_safe = True
    frozen_networks = ("backbone",)

    def __init__(self, settings: DinoCodSettings) -> None:
        super().__init__(settings)
        width = dino_width(settings.backbone)
        self.decoder = Decoder(width * len(DEPTHS)).to(memory_format=torch.channels_last)
        self.scorer = CamouflageScorer(width, len(DEPTHS))
        self.tuned: Any = None  # with `fine_tune`, a trainable DINOv2 that takes the frozen one's place
        self.dino = FrozenDino(settings.backbone, DEPTHS)

    def load_pretrained(self) -> None:
        if self.settings.fine_tune:
            self.tuned = load_dino(self.dino.folder)
            # Only DINOv2's own pretraining uses the mask token, so it would never get a gradient.
            self.tuned.embeddings.mask_token.requires_grad_(False)

    def features(self, images: Sequence[Pixels]) -> Tensor:
        """DINOv2's features of squashed images, as batch × channels × the grid of patches."""
        if self.tuned is None:
            tokens = self.dino.tokens(images, self.device, self.feature_cache)
        else:
            tokens = tap_tokens(self.tuned, normalise(as_batch(images, self.device)), DEPTHS)
        height, width = images[0].shape[:2]
        return patch_grid(tokens, height, width)

    def examples(self, data: TrainingData) -> Sequence[Example]:
        """One for each photo. Salient photos teach only the scorer, as empty masks would cost the decoder objects."""
        if self.tuned is None and self.feature_cache and self.device.type == "cpu":
            self._fill_feature_cache(data.train, data.blobs)
        return [partial(self._random_view, variants, data.blobs) for variants in by_photo(data.train)]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        pixels, mask = self.tensors(batch)
        logits, coarse_logits = self.decoder(self.features(batch["image"]), pixels)
        mask = F.adaptive_avg_pool2d(mask, logits.shape[-2:])
        weight = boundary_weight(mask, window=_BOUNDARY_WINDOW)
        return structure_loss(logits, mask, weight, smoothing=1) + _COARSE_LOSS_WEIGHT * bce_loss(coarse_logits, mask)

    def optimiser(self) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        groups = [{"params": self.decoder.parameters(), "weight_decay": _DECODER_WEIGHT_DECAY}]
        if self.tuned is not None:
            groups.append({"params": self.tuned.parameters(), "lr": rate * _FINE_TUNING_RATE})
        return torch.optim.AdamW(groups, lr=rate)

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        predictions = []
        for image, activations in zip(images, self._activations_of(images), strict=True):
            objects = activations.scored_objects(self.scorer) if self.scorer.fitted else None
            predictions.append(as_prediction(image, activations.logits_hw, objects))
        return predictions

    def maps_of(self, images: Sequence[Pixels]) -> list[Pixels]:
        if self.scorer.fitted:  # the maps then depend on the objects
            return super().maps_of(images)
        return [map_of(image, each.logits_hw) for image, each in zip(images, self._activations_of(images), strict=True)]

    def as_plain_network(self) -> nn.Module:
        return _PlainDinoCod(self)

    @torch.no_grad()
    def calibrate(self, data: TrainingData) -> dict[str, float]:
        """Teach the scorer to tell the hidden objects of camouflage photos from the obvious ones of salient photos."""
        if not data.negatives:
            return {}
        train = self._object_examples(data.train, data.blobs, hidden=True)
        train += self._object_examples(data.negatives, data.blobs, hidden=False)
        validation = self._object_examples(data.validation, data.blobs, hidden=True)
        validation += self._object_examples(data.validation_negatives, data.blobs, hidden=False)
        return self.scorer.fit(train, validation)

    def for_saving(self, scratch: Path) -> Self:
        """A fine-tuned model is saved as a frozen one, whose backbone is the tuned DINOv2.

        transformers writes that backbone, because it alone knows its weights' names from release to release.
        """
        if self.tuned is None:
            return self
        self.tuned.save_pretrained(scratch)
        frozen = type(self)(replace(self.settings, backbone=str(scratch), fine_tune=False))
        own_weights = {name: weight for name, weight in self.state_dict().items() if not name.startswith("tuned.")}
        frozen.load_state_dict(own_weights)
        return frozen

    def _random_view(self, variants: Sequence[Sample], blobs: Blobs, rng: np.random.Generator) -> Batch:
        # Drawn first, so that a seed mirrors the same photos with and without generated data.
        is_mirrored = rng.random() < 0.5
        return self._view(pick(variants, rng), blobs, is_mirrored=is_mirrored)

    def _view(self, sample: Sample, blobs: Blobs, *, is_mirrored: bool) -> Batch:
        """A sample has only two, so that their features can be cached."""
        layers = load_image(sample, blobs), as_grey(load_mask(sample, blobs))
        image, mask = disguise(sample, *layers, is_mirrored=is_mirrored)
        return {"image": self.squash(image), "mask": self.squash(mask)}

    def _fill_feature_cache(self, samples: Sequence[Sample], blobs: Blobs) -> None:
        def image_of(view: tuple[Sample, bool]) -> Pixels:
            sample, is_mirrored = view
            return np.asarray(self._view(sample, blobs, is_mirrored=is_mirrored)["image"])

        views = list(product(samples, (False, True)))
        features = on_device(self.features, in_threads(image_of, views), self.device)
        for _ in track(features, "Encoding", total=len(views)):
            pass  # computing them is what caches them

    def _activations_of(self, images: Sequence[Pixels]) -> list[_Activations]:
        squashed = [self.squash(image) for image in images]
        pixels = as_batch(squashed, self.device)
        with mixed_precision(self.device):
            features = self.features(squashed)
            logits, _ = self.decoder(features, pixels)
        return [
            _Activations(pixels_chw=pixels[index], features_chw=features[index], logits_hw=logits[index, 0])
            for index in range(len(images))
        ]

    def _object_examples(self, samples: Sequence[Sample], blobs: Blobs, *, hidden: bool) -> list[ObjectExample]:
        examples_in = partial(self._object_examples_in, blobs=blobs, hidden=hidden)
        examples_by_sample = batches_on_device(examples_in, samples, self.device, "Scoring objects")
        return list(chain.from_iterable(examples_by_sample))

    def _object_examples_in(self, samples: list[Sample], *, blobs: Blobs, hidden: bool) -> list[list[ObjectExample]]:
        def layers_of(sample: Sample) -> list[Pixels]:
            masks = (load_mask(sample, blobs), load_added(sample, blobs))
            return disguise(sample, load_image(sample, blobs), *map(as_grey, masks))

        images, masks, added_masks = zip(*map(layers_of, samples), strict=True)
        by_sample = []
        for activations, mask, added in zip(self._activations_of(images), masks, added_masks, strict=True):
            examples = []
            for labelled in labelled_objects(activations.logits_hw, mask=mask, added=added, hidden=hidden):
                description = activations.describe(labelled.mask_hw[None])[0].cpu()
                examples.append(ObjectExample(description=description, hidden=labelled.hidden, weight=labelled.weight))
            by_sample.append(examples)
        return by_sample


class _PlainDinoCod(nn.Module):
    """All of `dinocod` as one module that can be exported, with DINOv2 inside. It takes one image, in float32."""

    def __init__(self, model: DinoCod) -> None:
        super().__init__()
        self.backbone = load_dino(model.dino.folder)
        self.model = model
        # Read once, because an export cannot branch on a tensor's values.
        self.scores_objects = model.scorer.fitted

    def forward(self, pixels: Tensor) -> Tensor:
        height, width = pixels.shape[2:]
        tokens = tap_tokens(self.backbone, normalise(pixels), DEPTHS)
        features = patch_grid(tokens, height, width)
        logits, _ = self.model.decoder(features, pixels)
        activations = _Activations(pixels_chw=pixels[0], features_chw=features[0], logits_hw=logits[0, 0])
        objects = activations.scored_objects(self.model.scorer) if self.scores_objects else None
        return probability_map(activations.logits_hw, objects, (height, width))
