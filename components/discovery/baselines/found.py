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

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.discovery.baselines.bilateral import BilateralSolver
from camoflow.components.discovery.detector import Detections, Detector, DetectorSettings
from camoflow.components.discovery.patch_boxes import as_detections, components
from camoflow.components.errors import require_between
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.model import Batch, Example
from camoflow.components.nn.vit import DINO_S8, FrozenVit, LastBlock, vit_shape
from camoflow.components.support.hashing import pick
from camoflow.components.support.threads import in_threads

_SIDE = 224
_BACKGROUND_SIMILARITY = 0.3
_COARSE_SHARE = 0.2  # of training follows the coarse masks: 100 of the paper's 500 steps


@dataclass(frozen=True)
class FoundSettings(DetectorSettings):
    backbone: str = DINO_S8
    epochs: int = 10
    steps_per_epoch: int = 50  # whatever the size of the data, so that small sets get the paper's 500 steps too
    batch_size: int = 50
    learning_rate: float = 0.05
    max_boxes: int = 1
    max_side: int = 640

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, steps_per_epoch=(1, 100_000), max_boxes=(1, 100), max_side=(32, 2048))


class Found(Detector[FoundSettings]):
    Settings = FoundSettings
    finds = "one object, or up to max_boxes"
    needs_labels = False
    thread_safe = True
    frozen_networks = ("backbone",)

    def __init__(self, settings: FoundSettings) -> None:
        super().__init__(settings)
        self.vit = FrozenVit(settings.backbone)
        self.head = nn.Linear(vit_shape(settings.backbone)[0], 1)

    def detect(self, image: Pixels) -> Detections:
        block = self.vit.last_block(image, self.settings.max_side, self.device)
        foreground = self.head(block.keys.flatten(1)).sigmoid().view(block.grid).cpu().numpy()
        areas = components(foreground > 0.5)[: self.settings.max_boxes]
        return as_detections([(area, float(foreground[area].mean())) for area in areas], block.patch_size, image)

    def examples(self, data: TrainingData) -> Sequence[Example]:
        return [partial(_example, data.train, data.blobs)] * (self.settings.steps_per_epoch * self.settings.batch_size)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        blocks = [self.vit.last_block(image, _SIDE, self.device) for image in batch["image"]]
        logits = self.head(torch.stack([block.keys.flatten(1) for block in blocks]))[..., 0].float()
        own = logits.detach() > 0
        early = progress < _COARSE_SHARE
        masks = torch.stack([own, torch.stack([coarse_foreground(block) for block in blocks])] if early else [own], 1)
        grids = masks.unflatten(2, blocks[0].grid).cpu().numpy()
        refined = torch.from_numpy(np.stack(list(in_threads(_refined, zip(batch["image"], grids, strict=True)))))
        targets = refined.to(logits).flatten(2)
        bce = partial(F.binary_cross_entropy_with_logits, logits)
        return 1.5 * bce(targets[:, 0]) + (bce(targets[:, 1]) if early else 4 * bce(own.float()))

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.settings.learning_rate)

    def rate_factor(self, step: int, steps: int) -> float:
        return 0.95 ** (step // 50)

    def calibrate(self, data: TrainingData) -> dict[str, float]:
        return {}  # the method keeps every box


def coarse_foreground(block: LastBlock) -> Tensor:
    """All that is unlike the least attended patch. Heads that attend to few patches count for more."""
    attention = block.class_attention
    shares = (attention > attention.mean()).float().mean(1) + 1e-10
    head_weights = (shares.sum() / shares).log()
    keys = F.normalize((block.keys * head_weights[:, None]).flatten(1))
    return keys @ keys[(head_weights @ attention).argmin()] <= _BACKGROUND_SIMILARITY


def _example(samples: Sequence[Sample], blobs: Blobs, rng: np.random.Generator) -> Batch:
    side = max(2, round(_SIDE * rng.uniform(0.1, 3)))
    image = resize(resize(load_image(pick(samples, rng), blobs), side, side), _SIDE, _SIDE)
    return {"image": cv2.GaussianBlur(image, (0, 0), rng.uniform(0.1, 2)) if rng.random() < 0.5 else image}


def _refined(pair: tuple[Pixels, Pixels]) -> Pixels:
    image, grids = pair
    solver = BilateralSolver(image)
    enlarged = (cv2.resize(grid.astype(np.float32), (_SIDE, _SIDE)) > 0.5 for grid in grids)
    return np.stack([cv2.resize(solver.refine(mask).astype(np.float32), grids.shape[:0:-1]) > 0 for mask in enlarged])
