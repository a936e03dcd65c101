"""`zoomnet`: the mixed-scale triplet network (Pang et al., CVPR 2022)."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn, conv_bn_relu
from camoflow.components.cod.baselines.base import Baseline, BaselineSettings, up
from camoflow.components.cod.losses import at_size_of, bce_loss
from camoflow.components.cod.segmenter import flip_half
from camoflow.components.imaging.images import Pixels
from camoflow.components.nn.tensors import normalise

_WIDTH = 64
_GROUPS = 6
_GROUP_WIDTH = 32
_LARGE = 1.5


@dataclass(frozen=True)
class ZoomnetSettings(BaselineSettings):
    input_side: int = 384
    epochs: int = 40
    batch_size: int = 8
    learning_rate: float = 0.05


class Aspp(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            conv_bn_relu(inputs, _WIDTH, *shape) for shape in ((1, 1), (3, 2), (3, 5), (3, 7))
        )
        self.overall = conv_bn_relu(inputs, _WIDTH, 1)
        self.fuse = conv_bn_relu(5 * _WIDTH, _WIDTH)

    def forward(self, features: Tensor) -> Tensor:
        overall = self.overall(features.mean((2, 3), keepdim=True).expand_as(features))
        fused: Tensor = self.fuse(torch.cat([*(branch(features) for branch in self.branches), overall], 1))
        return fused


class ScaleMixer(nn.Module):
    """SIU: brings the three scales to the main one, and weighs them pixel by pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.large_before = conv_bn_relu(_WIDTH, _WIDTH, 5)
        self.large_after, self.main, self.small_before, self.small_after = (
            conv_bn_relu(_WIDTH, _WIDTH) for _ in range(4)
        )
        self.weigh = nn.Sequential(
            conv_bn_relu(3 * _WIDTH, _WIDTH, 1),
            conv_bn_relu(_WIDTH, _WIDTH),
            conv_bn_relu(_WIDTH, _WIDTH),
            nn.Conv2d(_WIDTH, 3, 1),
        )

    def forward(self, large: Tensor, main: Tensor, small: Tensor) -> Tensor:
        large = self.large_after(_max_plus_mean(self.large_before(large), main.shape[-1]))
        scales = [large, self.main(main), self.small_after(at_size_of(self.small_before(small), main))]
        weights = self.weigh(torch.cat(scales, 1)).softmax(1)
        mixed: Tensor = weights[:, :1] * scales[0] + weights[:, 1:2] * scales[1] + weights[:, 2:] * scales[2]
        return mixed


class GroupMixer(nn.Module):
    """HMU: groups of channels pass a carry along, and are then gated against each other."""

    def __init__(self) -> None:
        super().__init__()
        part, total = _GROUP_WIDTH, _GROUPS * _GROUP_WIDTH
        self.expand = conv_bn_relu(_WIDTH, total, 1)
        shapes = [(1, 3), *[(2, 3)] * (_GROUPS - 2), (2, 2)]
        self.groups = nn.ModuleList(conv_bn_relu(inputs * part, outputs * part) for inputs, outputs in shapes)
        self.gate = nn.Sequential(nn.Conv2d(total, part, 1), nn.ReLU(), nn.Conv2d(part, total, 1), nn.Softmax(1))
        self.fuse = conv_bn(total, _WIDTH, bias=True)

    def forward(self, features: Tensor) -> Tensor:
        contents, gates = [], []
        carry: list[Tensor] = []
        for group, part in zip(self.groups, self.expand(features).chunk(_GROUPS, 1), strict=True):
            content, *carry, gate = group(torch.cat([part, *carry], 1)).split(_GROUP_WIDTH, 1)
            contents.append(content)
            gates.append(gate.mean((2, 3), keepdim=True))
        return F.relu(features + self.fuse(torch.cat(contents, 1) * self.gate(torch.cat(gates, 1))))


class Zoomnet(Baseline[ZoomnetSettings]):
    """Its input is the large scale; the main and small ones are made from that."""

    Settings = ZoomnetSettings

    def __init__(self, settings: ZoomnetSettings) -> None:
        super().__init__(settings)
        self.compress = nn.ModuleList(
            [*(conv_bn_relu(width, _WIDTH) for width in self.widths[:-1]), Aspp(self.widths[-1])]
        )
        self.scale_mixers = nn.ModuleList(ScaleMixer() for _ in self.widths)
        self.group_mixers = nn.ModuleList(GroupMixer() for _ in self.widths)
        self.head = nn.Sequential(conv_bn_relu(_WIDTH, _GROUP_WIDTH), nn.Conv2d(_GROUP_WIDTH, 1, 1))
        # The official optimiser leaves the stem out, although its running statistics still move.
        nn.ModuleList([self.resnet.conv1, self.resnet.bn1]).requires_grad_(False)

    @property
    def input_side(self) -> int:
        return int(_LARGE * self.settings.input_side)

    def forward(self, pixels: Tensor) -> Tensor:
        large, side = normalise(pixels), self.settings.input_side
        scales = [large, *(F.interpolate(large, size, mode="bilinear") for size in (side, side // 2))]
        taps = [
            [compress(x) for compress, x in zip(self.compress, self.stages(scale), strict=True)] for scale in scales
        ]
        hidden: Any = 0
        for level in reversed(range(len(self.widths))):
            hidden = up(self.group_mixers[level](hidden + self.scale_mixers[level](*(tap[level] for tap in taps))))
        logits: Tensor = self.head(hidden).float()
        return logits

    def objective(self, pixels: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        logits = self(pixels)
        uncertainty: Tensor = (1 - (2 * logits.sigmoid() - 1) ** 2).mean()
        return bce_loss(logits, at_size_of(mask, logits)) + (1 - torch.cos(torch.pi * progress)) / 2 * uncertainty

    def augment(self, image: Pixels, mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        if rng.random() < 0.5:
            height, width = mask.shape
            turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), rng.uniform(-10, 10), 1)
            image, mask = (
                cv2.warpAffine(x, turn, (width, height), borderMode=cv2.BORDER_REFLECT_101) for x in (image, mask)
            )
        return flip_half(image, mask, rng)

    def optimiser(self) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        backbone = [p for p in self.resnet.parameters() if p.requires_grad]
        new = [p for name, p in self.named_parameters() if not name.startswith("resnet.")]
        groups: list[dict[str, Any]] = [{"params": backbone, "lr": rate / 10}, {"params": new}]
        return torch.optim.SGD(groups, rate, momentum=0.9, weight_decay=5e-4)

    def rate_factor(self, step: int, steps: int) -> float:
        return 1 - abs(2 * (step + 1) / steps - 1)


def _max_plus_mean(features: Tensor, side: int) -> Tensor:
    if not torch.onnx.is_in_onnx_export():
        return F.adaptive_max_pool2d(features, side) + F.adaptive_avg_pool2d(features, side)
    # ONNX has no adaptive pooling, so there each window's members are gathered, one axis at a time.
    size = features.shape[-1]
    windows = [range(cell * size // side, -(-(cell + 1) * size // side)) for cell in range(side)]
    members = torch.tensor(
        [[window[min(n, len(window) - 1)] for n in range(max(map(len, windows)))] for window in windows]
    )
    shares = torch.tensor([[(n in window) / len(window) for n in range(size)] for window in windows])
    return features[..., members].amax(-1)[..., members, :].amax(-2) + shares @ features @ shares.T
