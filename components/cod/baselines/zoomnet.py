"""`zoomnet`: the mixed-scale triplet network (Pang et al., CVPR 2022)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn, conv_bn_relu
from camoflow.components.cod.baselines.base import Baseline, BaselineSettings, apply_each, upsample
from camoflow.components.cod.losses import at_size_of, bce_loss
from camoflow.components.cod.segmenter import flip_half
from camoflow.components.imaging.images import Pixels
from camoflow.components.nn.tensors import as_batch, normalise

_WIDTH = 64
_GROUPS = 6
_GROUP_WIDTH = 32
_LARGE_SCALE = 1.5
_MAX_ROTATION_DEGREES = 10


@dataclass(frozen=True)
class ZoomnetSettings(BaselineSettings):
    input_side: int = 384
    epochs: int = 40
    batch_size: int = 8
    learning_rate: float = 0.05


class Aspp(nn.Module):
    """Atrous spatial pyramid pooling: convolutions of several dilations, beside the mean of the whole map."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList([conv_bn_relu(inputs, _WIDTH, kernel=1)])
        self.branches.extend(conv_bn_relu(inputs, _WIDTH, dilation=dilation) for dilation in (2, 5, 7))
        self.overall = conv_bn_relu(inputs, _WIDTH, kernel=1)
        self.fuse = conv_bn_relu(5 * _WIDTH, _WIDTH)

    def forward(self, features: Tensor) -> Tensor:
        overall = self.overall(features.mean(dim=(2, 3), keepdim=True).expand_as(features))
        branches = [branch(features) for branch in self.branches]
        fused: Tensor = self.fuse(torch.cat([*branches, overall], dim=1))
        return fused


class ScaleMixer(nn.Module):
    """The paper's SIU: brings the three scales to the main one's size, and weighs them pixel by pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.large_before = conv_bn_relu(_WIDTH, _WIDTH, kernel=5)
        self.large_after = conv_bn_relu(_WIDTH, _WIDTH)
        self.main = conv_bn_relu(_WIDTH, _WIDTH)
        self.small_before = conv_bn_relu(_WIDTH, _WIDTH)
        self.small_after = conv_bn_relu(_WIDTH, _WIDTH)
        self.weigh = nn.Sequential(
            conv_bn_relu(3 * _WIDTH, _WIDTH, kernel=1),
            conv_bn_relu(_WIDTH, _WIDTH),
            conv_bn_relu(_WIDTH, _WIDTH),
            nn.Conv2d(_WIDTH, 3, kernel_size=1),
        )

    def forward(self, large: Tensor, main: Tensor, small: Tensor) -> Tensor:
        large = self.large_after(_max_plus_mean_pool(self.large_before(large), side=main.shape[-1]))
        main = self.main(main)
        small = self.small_after(at_size_of(self.small_before(small), main))
        weights = self.weigh(torch.cat([large, main, small], dim=1)).softmax(dim=1)
        mixed: Tensor = weights[:, 0:1] * large + weights[:, 1:2] * main + weights[:, 2:3] * small
        return mixed


class GroupMixer(nn.Module):
    """The paper's HMU: splits the channels into groups, which are worked on in turn and then weighed.

    Each group gives three parts: its content, a carry for the next group, and its input to the gate that weighs them.
    """

    def __init__(self) -> None:
        super().__init__()
        total_width = _GROUPS * _GROUP_WIDTH
        self.expand = conv_bn_relu(_WIDTH, total_width, kernel=1)
        self.groups = nn.ModuleList()
        for number in range(_GROUPS):
            input_parts = 1 if number == 0 else 2  # the first group gets no carry
            output_parts = 2 if number == _GROUPS - 1 else 3  # the last one gives none
            self.groups.append(conv_bn_relu(input_parts * _GROUP_WIDTH, output_parts * _GROUP_WIDTH))
        self.gate = nn.Sequential(
            nn.Conv2d(total_width, _GROUP_WIDTH, kernel_size=1),
            nn.ReLU(),
            nn.Conv2d(_GROUP_WIDTH, total_width, kernel_size=1),
            nn.Softmax(dim=1),
        )
        self.fuse = conv_bn(total_width, _WIDTH, bias=True)

    def forward(self, features: Tensor) -> Tensor:
        group_inputs = self.expand(features).chunk(_GROUPS, dim=1)
        contents, gate_inputs = [], []
        carry: list[Tensor] = []  # one tensor, or none
        for group, group_input in zip(self.groups, group_inputs, strict=True):
            output = group(torch.cat([group_input, *carry], dim=1))
            content, *carry, gate_input = output.split(_GROUP_WIDTH, dim=1)
            contents.append(content)
            gate_inputs.append(gate_input.mean(dim=(2, 3), keepdim=True))
        gated = torch.cat(contents, dim=1) * self.gate(torch.cat(gate_inputs, dim=1))
        return F.relu(features + self.fuse(gated))


class Zoomnet(Baseline[ZoomnetSettings]):
    """One backbone sees the image at three scales. The input is the large scale, and the other two are made from it."""

    Settings = ZoomnetSettings

    def __init__(self, settings: ZoomnetSettings) -> None:
        super().__init__(settings)
        self.compress = nn.ModuleList(conv_bn_relu(width, _WIDTH) for width in self.widths[:-1])
        self.compress.append(Aspp(self.widths[-1]))
        self.scale_mixers = nn.ModuleList(ScaleMixer() for _ in self.widths)
        self.group_mixers = nn.ModuleList(GroupMixer() for _ in self.widths)
        self.head = nn.Sequential(conv_bn_relu(_WIDTH, _GROUP_WIDTH), nn.Conv2d(_GROUP_WIDTH, 1, kernel_size=1))
        # The official optimiser leaves the stem out, although its running statistics still move.
        self.resnet.conv1.requires_grad_(False)
        self.resnet.bn1.requires_grad_(False)

    @property
    def input_side(self) -> int:
        return int(_LARGE_SCALE * self.settings.input_side)

    def forward(self, pixels: Tensor) -> Tensor:
        main_side = self.settings.input_side
        large_image = normalise(pixels)
        main_image = F.interpolate(large_image, main_side, mode="bilinear")
        small_image = F.interpolate(large_image, main_side // 2, mode="bilinear")
        return self.logits_of_scales(large_image, main_image, small_image)

    def official_squash(self, pixels: Pixels) -> Pixels:
        return cv2.resize(pixels, (self.input_side, self.input_side))

    def logits_of(self, images: Sequence[Pixels]) -> Tensor:
        """The official script makes each scale from the photo itself, without rounding."""
        if not self.settings.official_resizing:
            return super().logits_of(images)
        sides = (self.input_side, self.settings.input_side, self.settings.input_side // 2)
        photos = (image.astype(np.float32) for image in images)
        scales_by_photo = [[cv2.resize(photo, (side, side)) for side in sides] for photo in photos]
        by_scale = zip(*scales_by_photo, strict=True)
        return self.logits_of_scales(*(normalise(as_batch(of_scale, self.device)) for of_scale in by_scale))

    def official_map(self, logits_hw: Tensor, width: int, height: int) -> Pixels:
        probabilities = cv2.resize(logits_hw.sigmoid().cpu().numpy(), (width, height))
        return (255 * probabilities).astype(np.uint8)

    def logits_of_scales(self, large_image: Tensor, main_image: Tensor, small_image: Tensor) -> Tensor:
        """For normalised images."""
        large = apply_each(self.compress, self.stages(large_image))
        main = apply_each(self.compress, self.stages(main_image))
        small = apply_each(self.compress, self.stages(small_image))

        from_coarser_levels: Tensor | int = 0
        for level in reversed(range(len(self.widths))):
            mixed = self.scale_mixers[level](large[level], main[level], small[level])
            from_coarser_levels = upsample(self.group_mixers[level](from_coarser_levels + mixed))
        logits: Tensor = self.head(from_coarser_levels).float()
        return logits

    def objective(self, pixels: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        """BCE, and a penalty on probabilities near one half that grows over training."""
        logits = self(pixels)
        uncertainty: Tensor = (1 - (2 * logits.sigmoid() - 1) ** 2).mean()
        uncertainty_weight = (1 - torch.cos(torch.pi * progress)) / 2
        return bce_loss(logits, at_size_of(mask, logits)) + uncertainty_weight * uncertainty

    def augment(self, image: Pixels, mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        if rng.random() < 0.5:
            degrees = rng.uniform(-_MAX_ROTATION_DEGREES, _MAX_ROTATION_DEGREES)
            image = _rotate(image, degrees)
            mask = _rotate(mask, degrees)
        return flip_half(image, mask, rng)

    def optimiser(self) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        backbone = [parameter for parameter in self.resnet.parameters() if parameter.requires_grad]
        decoder = [parameter for name, parameter in self.named_parameters() if not name.startswith("resnet.")]
        groups: list[dict[str, Any]] = [{"params": backbone, "lr": rate / 10}, {"params": decoder}]
        return torch.optim.SGD(groups, lr=rate, momentum=0.9, weight_decay=5e-4)

    def rate_factor(self, step: int, steps: int) -> float:
        """Rises in a straight line to 1 halfway through training, then falls to 0."""
        return 1 - abs(2 * (step + 1) / steps - 1)


def _rotate(pixels: Pixels, degrees: float) -> Pixels:
    height, width = pixels.shape[:2]
    centre = ((width - 1) / 2, (height - 1) / 2)
    rotation = cv2.getRotationMatrix2D(centre, degrees, scale=1)
    return cv2.warpAffine(pixels, rotation, (width, height), borderMode=cv2.BORDER_REFLECT_101)


def _max_plus_mean_pool(features: Tensor, side: int) -> Tensor:
    """The sum of adaptive max pooling and adaptive average pooling to `side` × `side`."""
    if not torch.onnx.is_in_onnx_export():
        return F.adaptive_max_pool2d(features, side) + F.adaptive_avg_pool2d(features, side)

    # ONNX has no adaptive pooling. There the same windows are pooled by indexing and by products, one axis at a time.
    size = features.shape[-1]
    windows = [range(cell * size // side, math.ceil((cell + 1) * size / side)) for cell in range(side)]
    longest = max(len(window) for window in windows)
    # A short window repeats its last index, which leaves its maximum alone.
    indices = torch.tensor([[*window] + [window[-1]] * (longest - len(window)) for window in windows])
    maximum_along_rows = features[..., indices].amax(dim=-1)
    maximum = maximum_along_rows[..., indices, :].amax(dim=-2)
    averaging = torch.tensor([[(index in window) / len(window) for index in range(size)] for window in windows])
    return maximum + averaging @ features @ averaging.T
