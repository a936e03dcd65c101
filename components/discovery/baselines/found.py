"""`found` (Siméoni et al., 2023): find the background, and train one 1×1 convolution on what is left.

It reads no labels. Its one box is the largest component of the foreground, and further boxes are the next largest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.discovery.baselines.bilateral import BilateralSolver
from camoflow.components.discovery.detector import Detections
from camoflow.components.discovery.patch_boxes import as_detections, connected_components
from camoflow.components.discovery.tiled_detector import Tile, TiledDetector, TiledSettings
from camoflow.components.errors import require_between
from camoflow.components.imaging.images import Mask, Pixels, resize
from camoflow.components.model import Batch, Example
from camoflow.components.nn.vit import DINO_S8, FrozenVit, LastBlock, vit_shape
from camoflow.components.support.hashing import pick
from camoflow.components.support.threads import in_threads

_BACKGROUND_SIMILARITY = 0.3  # a patch that is more like the background's seed than this is background
_REFINED_WEIGHT = 1.5  # of the loss against the head's own masks, refined
_UNREFINED_WEIGHT = 4  # of the loss against its own masks as they are, which makes them sharper
_RATE_DECAY = 0.95
_STEPS_PER_DECAY = 50


@dataclass(frozen=True)
class FoundSettings(TiledSettings):
    backbone: str = DINO_S8
    epochs: int = 10
    steps_per_epoch: int = 50  # whatever the size of the data, so that small sets get the paper's 500 steps too
    coarse_steps: int = 100  # the first steps follow the coarse masks, however long the training is
    batch_size: int = 50
    learning_rate: float = 0.05
    max_boxes: int = 1
    max_side: int = 640

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(
            self, steps_per_epoch=(1, 100_000), coarse_steps=(1, 100_000), max_boxes=(1, 100), max_side=(32, 2048)
        )


class Found(TiledDetector[FoundSettings]):
    Settings = FoundSettings
    finds = "one object, or up to max_boxes"
    needs_labels = False
    thread_safe = True
    frozen_networks = ("backbone",)

    def __init__(self, settings: FoundSettings) -> None:
        super().__init__(settings)
        self.vit = FrozenVit(settings.backbone)
        width, _ = vit_shape(settings.backbone)
        self.head = nn.Linear(width, 1)

    def detect_in_each(self, images: Sequence[Pixels]) -> list[Detections]:
        blocks = self.vit.last_blocks(images, self.settings.max_side, self.device, self.feature_cache)
        return [self._detect_in(image, block) for image, block in zip(images, blocks, strict=True)]

    def _detect_in(self, image: Pixels, block: LastBlock) -> Detections:
        probabilities = self.head(block.keys.flatten(1)).sigmoid().view(block.grid).cpu().numpy()
        objects = connected_components(probabilities > 0.5)[: self.settings.max_boxes]
        scores = [float(probabilities[component].mean()) for component in objects]
        return as_detections(objects, scores, patch_size=block.patch_size, image=image)

    def examples(self, data: TrainingData) -> Sequence[Example]:
        count = self.settings.steps_per_epoch * self.settings.batch_size
        return [partial(_random_example, self.tiles_of(data.train), data.blobs, self.settings.tile_side)] * count

    def loss(self, batch: Batch, progress: float) -> Tensor:
        """The head learns its own masks, snapped to the image's edges. At first it also learns the coarse masks."""
        images = batch["image"]
        blocks = self.vit.last_blocks(images, self.settings.tile_side, self.device)
        keys = torch.stack([block.keys.flatten(1) for block in blocks])
        logits = self.head(keys)[..., 0].float()
        own_masks = logits.detach() > 0
        grid = blocks[0].grid

        def loss_against(masks: Tensor) -> Tensor:
            return F.binary_cross_entropy_with_logits(logits, masks.to(logits))

        step = round(progress * self.settings.epochs * self.settings.steps_per_epoch)
        if step < self.settings.coarse_steps:
            coarse_masks = torch.stack([coarse_foreground(block) for block in blocks])
            refined_own, refined_coarse = _refine(images, [own_masks, coarse_masks], grid)
            return _REFINED_WEIGHT * loss_against(refined_own) + loss_against(refined_coarse)
        (refined_own,) = _refine(images, [own_masks], grid)
        return _REFINED_WEIGHT * loss_against(refined_own) + _UNREFINED_WEIGHT * loss_against(own_masks)

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=self.settings.learning_rate)

    def rate_factor(self, step: int, steps: int) -> float:
        return _RATE_DECAY ** (step // _STEPS_PER_DECAY)

    def calibrate(self, data: TrainingData) -> dict[str, float]:
        """The method keeps every box, which will not do for tiles, as most of them show no object."""
        return super().calibrate(data) if self.zoom else {}


def coarse_foreground(block: LastBlock) -> Tensor:
    """For each patch, whether it is unlike the least attended one, which is taken to be background."""
    attention = block.class_attention
    # Heads that attend to few patches count for more.
    attended_shares = (attention > attention.mean()).float().mean(1) + 1e-10
    head_weights = (attended_shares.sum() / attended_shares).log()
    keys = F.normalize((block.keys * head_weights[:, None]).flatten(1))
    background_seed = (head_weights @ attention).argmin()
    return keys @ keys[background_seed] <= _BACKGROUND_SIMILARITY


def _random_example(tiles: Sequence[Tile], blobs: Blobs, side: int, rng: np.random.Generator) -> Batch:
    """Any of the tiles, resampled at a random scale and perhaps blurred."""
    resampled_side = max(2, round(side * rng.uniform(0.1, 3)))
    image = resize(pick(tiles, rng).pixels(blobs, resampled_side), side, side)
    if rng.random() < 0.5:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.1, 2))
    return {"image": image}


def _refine(images: Pixels, mask_sets: list[Tensor], grid: tuple[int, int]) -> tuple[Tensor, ...]:
    """Snap sets of masks, each images × patches, to the images' edges. All sets share an image's solver."""
    rows, columns = grid
    masks_by_image = torch.stack(mask_sets, dim=1).unflatten(2, grid).cpu().numpy()

    def refine_masks_of(number: int) -> list[Mask]:
        solver = BilateralSolver(images[number])
        refined = []
        for mask in masks_by_image[number]:
            in_pixels = cv2.resize(mask.astype(np.float32), solver.shape) > 0.5
            snapped = solver.refine(in_pixels)
            refined.append(cv2.resize(snapped.astype(np.float32), (columns, rows)) > 0)
        return refined

    refined_by_image = np.array(list(in_threads(refine_masks_of, range(len(images)))))
    return torch.from_numpy(refined_by_image).flatten(2).unbind(1)
