"""`pfnet`: the Positioning and Focus Network (Mei et al., CVPR 2021)."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image, ImageEnhance
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components import blocks
from camoflow.components.cod.baselines import base
from camoflow.components.cod.baselines.base import Baseline, BaselineSettings
from camoflow.components.cod.losses import at_size_of, bce_loss, boundary_weight, iou_loss, structure_loss
from camoflow.components.cod.segmenter import flip_half
from camoflow.components.imaging.images import Pixels
from camoflow.components.nn.tensors import normalise

_JITTER = 0.1
conv_bn_relu = partial(blocks.conv_bn_relu, bias=True)
up = partial(base.up, align_corners=True)


@dataclass(frozen=True)
class PfnetSettings(BaselineSettings):
    input_side: int = 416
    epochs: int = 45
    batch_size: int = 16
    learning_rate: float = 1e-3


class Positioning(nn.Module):
    """Attention over channels, then over positions. Neither is scaled, so both run in float32."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = (nn.Conv2d(width, width // 8, 1) for _ in range(2))
        self.value = nn.Conv2d(width, width, 1)
        self.channel_gain, self.spatial_gain = (nn.Parameter(torch.ones(1)) for _ in range(2))
        self.head = nn.Conv2d(width, 1, 7, padding=3)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(features.device.type, enabled=False):
            flat = features.float().flatten(2)
            features = features + self.channel_gain * ((flat @ flat.mT).softmax(-1) @ flat).reshape(features.shape)
            attention = (self.query(features).flatten(2).mT @ self.key(features).flatten(2)).softmax(-1)
            attended = self.value(features).flatten(2) @ attention.mT
            features = features + self.spatial_gain * attended.reshape(features.shape)
        return features, self.head(features)


class Context(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        part = width // 4
        self.entries = nn.ModuleList(conv_bn_relu(width, part, 1) for _ in range(4))
        self.bodies = nn.ModuleList(
            nn.Sequential(conv_bn_relu(part, part, kernel), conv_bn_relu(part, part, dilation=dilation))
            for kernel, dilation in ((1, 1), (3, 2), (5, 4), (7, 8))
        )
        self.fuse = conv_bn_relu(width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        outputs: list[Tensor] = []
        for entry, body in zip(self.entries, self.bodies, strict=True):
            outputs.append(body(entry(features) + (outputs[-1] if outputs else 0)))
        fused: Tensor = self.fuse(torch.cat(outputs, 1))
        return fused


class Focus(nn.Module):
    """Takes false positives out of the coarser level's features, and puts false negatives in."""

    def __init__(self, width: int, coarser_width: int) -> None:
        super().__init__()
        self.lift = conv_bn_relu(coarser_width, width, 7)
        self.false_positives, self.false_negatives = Context(width), Context(width)
        self.alpha, self.beta = (nn.Parameter(torch.ones(1)) for _ in range(2))
        self.after_removing, self.after_adding = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        self.head = nn.Conv2d(width, 1, 7, padding=3)

    def forward(self, features: Tensor, coarser: Tensor, coarser_logits: Tensor) -> tuple[Tensor, Tensor]:
        found = up(coarser_logits).sigmoid()
        refined = F.relu(
            self.after_removing(up(self.lift(coarser)) - self.alpha * self.false_positives(features * found))
        )
        refined = F.relu(self.after_adding(refined + self.beta * self.false_negatives(features * (1 - found))))
        return refined, self.head(refined)


class Pfnet(Baseline[PfnetSettings]):
    Settings = PfnetSettings

    def __init__(self, settings: PfnetSettings) -> None:
        super().__init__(settings)
        reduced = [width // 4 for width in self.widths[1:]]
        self.reduce = nn.ModuleList(conv_bn_relu(width, width // 4) for width in self.widths[1:])
        self.positioning = Positioning(reduced[3])
        self.focus = nn.ModuleList(Focus(reduced[level], reduced[level + 1]) for level in (2, 1, 0))

    def all_levels(self, pixels: Tensor) -> list[Tensor]:
        """Logits from coarse to fine."""
        *finer, coarsest = (
            reduce(x) for reduce, x in zip(self.reduce, self.stages(normalise(pixels))[1:], strict=True)
        )
        features, logits = self.positioning(coarsest)
        outputs = [logits]
        for focus, level in zip(self.focus, reversed(finer), strict=True):
            features, logits = focus(level, features, logits)
            outputs.append(logits)
        return [at_size_of(output.float(), pixels, align_corners=True) for output in outputs]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.all_levels(pixels)[-1]

    def objective(self, pixels: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        coarsest, *finer = self.all_levels(pixels)
        weight = boundary_weight(mask)
        focused = sum(
            2**level * structure_loss(logits, mask, weight, smoothing=0) for level, logits in enumerate(finer)
        )
        total: Tensor = bce_loss(coarsest, mask) + iou_loss(coarsest, mask) + focused
        return total

    def augment(self, image: Pixels, mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        side = self.settings.input_side
        picture = Image.fromarray(self.squash(image))
        for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
            picture = enhancer(picture).enhance(1 + rng.uniform(-_JITTER, _JITTER))
        hsv = cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2HSV_FULL)
        hsv[..., 0] += np.uint8(round(256 * rng.uniform(-_JITTER, _JITTER)) % 256)
        mask = cv2.resize(mask, (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
        return flip_half(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL), mask, rng)

    def optimiser(self) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        biases, weights = (
            [p for name, p in self.named_parameters() if name.endswith("bias") == wanted] for wanted in (True, False)
        )
        groups: list[dict[str, Any]] = [{"params": biases, "lr": 2 * rate}, {"params": weights, "weight_decay": 5e-4}]
        return torch.optim.SGD(groups, rate, momentum=0.9)

    def rate_factor(self, step: int, steps: int) -> float:
        return float((1 - step / steps) ** 0.9)
