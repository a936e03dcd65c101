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
from camoflow.components.cod.baselines.base import Baseline, BaselineSettings, apply_each, resize_with_pillow
from camoflow.components.cod.losses import at_size_of, bce_loss, boundary_weight, iou_loss, structure_loss
from camoflow.components.cod.segmenter import flip_half
from camoflow.components.imaging.images import Pixels
from camoflow.components.nn.tensors import normalise

_COLOUR_JITTER = 0.1
conv_bn_relu = partial(blocks.conv_bn_relu, bias=True)
upsample = partial(base.upsample, align_corners=True)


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
        self.query = nn.Conv2d(width, width // 8, kernel_size=1)
        self.key = nn.Conv2d(width, width // 8, kernel_size=1)
        self.value = nn.Conv2d(width, width, kernel_size=1)
        self.channel_gain = nn.Parameter(torch.ones(1))
        self.spatial_gain = nn.Parameter(torch.ones(1))
        self.head = nn.Conv2d(width, 1, kernel_size=7, padding=3)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The attended features, and their logits."""
        with torch.autocast(features.device.type, enabled=False):
            features = features + self.channel_gain * self._attend_over_channels(features)
            features = features + self.spatial_gain * self._attend_over_positions(features)
        return features, self.head(features)

    def _attend_over_channels(self, features: Tensor) -> Tensor:
        channels = features.float().flatten(2)
        attention = (channels @ channels.mT).softmax(dim=-1)
        return (attention @ channels).reshape(features.shape)

    def _attend_over_positions(self, features: Tensor) -> Tensor:
        queries = self.query(features).flatten(2).mT
        keys = self.key(features).flatten(2)
        attention = (queries @ keys).softmax(dim=-1)
        values = self.value(features).flatten(2)
        attended: Tensor = values @ attention.mT
        return attended.reshape(features.shape)


class ContextExploration(nn.Module):
    """Four branches that each see further than the last, and each start from the last one's output too."""

    def __init__(self, width: int) -> None:
        super().__init__()
        branch_width = width // 4
        self.entries = nn.ModuleList(conv_bn_relu(width, branch_width, kernel=1) for _ in range(4))
        self.bodies = nn.ModuleList()
        for kernel, dilation in ((1, 1), (3, 2), (5, 4), (7, 8)):
            body = nn.Sequential(
                conv_bn_relu(branch_width, branch_width, kernel=kernel),
                conv_bn_relu(branch_width, branch_width, dilation=dilation),
            )
            self.bodies.append(body)
        self.fuse = conv_bn_relu(width, width, kernel=1)

    def forward(self, features: Tensor) -> Tensor:
        outputs: list[Tensor] = []
        for entry, body in zip(self.entries, self.bodies, strict=True):
            branch_input = entry(features)
            if outputs:
                branch_input = branch_input + outputs[-1]
            outputs.append(body(branch_input))
        fused: Tensor = self.fuse(torch.cat(outputs, dim=1))
        return fused


class Focus(nn.Module):
    """Takes false positives out of the coarser level's features, and puts false negatives in."""

    def __init__(self, width: int, coarser_width: int) -> None:
        super().__init__()
        self.lift = conv_bn_relu(coarser_width, width, kernel=7)
        self.false_positives = ContextExploration(width)
        self.false_negatives = ContextExploration(width)
        self.alpha = nn.Parameter(torch.ones(1))
        self.beta = nn.Parameter(torch.ones(1))
        self.after_removing = nn.BatchNorm2d(width)
        self.after_adding = nn.BatchNorm2d(width)
        self.head = nn.Conv2d(width, 1, kernel_size=7, padding=3)

    def forward(self, features: Tensor, coarser: Tensor, coarser_logits: Tensor) -> tuple[Tensor, Tensor]:
        """The refined features at this level's size, and their logits."""
        foreground = upsample(coarser_logits).sigmoid()
        refined = upsample(self.lift(coarser))
        false_positives = self.false_positives(features * foreground)
        refined = F.relu(self.after_removing(refined - self.alpha * false_positives))
        false_negatives = self.false_negatives(features * (1 - foreground))
        refined = F.relu(self.after_adding(refined + self.beta * false_negatives))
        return refined, self.head(refined)


class Pfnet(Baseline[PfnetSettings]):
    """Positions the object on the backbone's last stage, then focuses on each finer stage in turn."""

    Settings = PfnetSettings

    def __init__(self, settings: PfnetSettings) -> None:
        super().__init__(settings)
        stage_widths = self.widths[1:]
        reduced_widths = [width // 4 for width in stage_widths]
        self.reduce = nn.ModuleList(conv_bn_relu(width, width // 4) for width in stage_widths)
        self.positioning = Positioning(reduced_widths[-1])
        self.focus = nn.ModuleList(
            Focus(reduced_widths[level], coarser_width=reduced_widths[level + 1]) for level in (2, 1, 0)
        )

    def logits_by_level(self, pixels: Tensor) -> list[Tensor]:
        """The logits of all four levels, from coarse to fine, each at the input's size."""
        stages = self.stages(normalise(pixels))[1:]
        *finer_levels, coarsest_level = apply_each(self.reduce, stages)
        features, logits = self.positioning(coarsest_level)
        outputs = [logits]
        for focus, level in zip(self.focus, reversed(finer_levels), strict=True):
            features, logits = focus(level, features, logits)
            outputs.append(logits)
        return [at_size_of(output.float(), pixels, align_corners=True) for output in outputs]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.logits_by_level(pixels)[-1]

    def official_map(self, logits_hw: Tensor, width: int, height: int) -> Pixels:
        return resize_with_pillow((255 * logits_hw.sigmoid()).byte().cpu().numpy(), width, height)

    def objective(self, pixels: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        positioning_logits, *focus_logits = self.logits_by_level(pixels)
        weight = boundary_weight(mask)
        # Each finer level counts twice as much as the one before.
        focus_losses = [
            2**level * structure_loss(logits, mask, weight, smoothing=0) for level, logits in enumerate(focus_logits)
        ]
        positioning_loss = bce_loss(positioning_logits, mask) + iou_loss(positioning_logits, mask)
        total: Tensor = positioning_loss + sum(focus_losses)
        return total

    def augment(self, image: Pixels, mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        side = self.settings.input_side
        image = _jitter_colours(self.squash(image), rng)
        mask = cv2.resize(mask, (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
        return flip_half(image, mask, rng)

    def optimiser(self) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        biases = [parameter for name, parameter in self.named_parameters() if name.endswith("bias")]
        weights = [parameter for name, parameter in self.named_parameters() if not name.endswith("bias")]
        groups: list[dict[str, Any]] = [
            {"params": biases, "lr": 2 * rate},
            {"params": weights, "weight_decay": 5e-4},
        ]
        return torch.optim.SGD(groups, lr=rate, momentum=0.9)

    def rate_factor(self, step: int, steps: int) -> float:
        """Polynomial decay."""
        return float((1 - step / steps) ** 0.9)


def _jitter_colours(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Change brightness, contrast, saturation and hue a little."""
    picture = Image.fromarray(image)
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        picture = enhancer(picture).enhance(1 + rng.uniform(-_COLOUR_JITTER, _COLOUR_JITTER))
    hsv = cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2HSV_FULL)
    hue_shift = round(256 * rng.uniform(-_COLOUR_JITTER, _COLOUR_JITTER))
    hsv[..., 0] += np.uint8(hue_shift % 256)  # hue is a circle, and so is arithmetic in uint8
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)
