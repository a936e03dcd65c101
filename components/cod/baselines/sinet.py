"""`sinet`: the Search and Identification Network (Fan et al., CVPR 2020)."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn
from camoflow.components.cod.baselines import base
from camoflow.components.cod.baselines.base import Baseline, BaselineSettings, ReceptiveField, compounding_decay
from camoflow.components.cod.losses import bce_loss
from camoflow.components.nn.tensors import normalise

_WIDTH = 32
_BLUR_SIDE = 31
up = partial(base.up, align_corners=True)


@dataclass(frozen=True)
class SinetSettings(BaselineSettings):
    input_side: int = 352
    epochs: int = 39  # the published "40 epochs" run 39
    batch_size: int = 36
    learning_rate: float = 1e-4


class PartialDecoder(nn.Module):
    """It has no ReLU, as published."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.middle_gate, self.coarse_gate, self.fine_gate, self.coarse_copy = (
            conv_bn(_WIDTH, _WIDTH) for _ in range(4)
        )
        self.merge, self.lift = (conv_bn(2 * _WIDTH, 2 * _WIDTH) for _ in range(2))
        self.head = nn.Sequential(conv_bn(width, width), conv_bn(width, width), nn.Conv2d(width, 1, 1))

    def forward(self, coarse: Tensor, middle: Tensor, fine: Tensor, *low: Tensor) -> Tensor:
        coarse = up(coarse)
        fine = fine * self.coarse_gate(up(coarse)) * self.fine_gate(up(middle))
        middle = self.merge(torch.cat([middle * self.middle_gate(coarse), self.coarse_copy(coarse)], 1))
        logits: Tensor = self.head(torch.cat([fine, self.lift(up(middle)), *low], 1))
        return logits


class Sinet(Baseline[SinetSettings]):
    Settings = SinetSettings

    def __init__(self, settings: SinetSettings) -> None:
        super().__init__(settings)
        stem, first, second, third, fourth = self.widths
        self.twin = nn.ModuleList(deepcopy(stage) for stage in (self.resnet.layer3, self.resnet.layer4))
        search_inputs = (fourth, third + fourth, second + third + fourth, stem + first)
        self.search_fields = nn.ModuleList(ReceptiveField(inputs, _WIDTH) for inputs in search_inputs)
        self.identify_fields = nn.ModuleList(ReceptiveField(inputs, _WIDTH) for inputs in (fourth, third, second))
        self.search, self.identify = PartialDecoder(4 * _WIDTH), PartialDecoder(3 * _WIDTH)
        mass = torch.special.ndtr(torch.linspace(-4.14516, 4.14516, _BLUR_SIDE + 1)).diff().sqrt()
        self.blur = nn.Parameter((torch.outer(mass, mass) / mass.sum() ** 2)[None, None])

    def load_pretrained(self) -> None:
        super().load_pretrained()
        self.twin.load_state_dict(nn.ModuleList([self.resnet.layer3, self.resnet.layer4]).state_dict())

    def both_stages(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        stem, first, second, third, fourth = self.stages(normalise(pixels))
        middle = torch.cat([third, up(fourth)], 1)
        low = F.max_pool2d(torch.cat([self.resnet.maxpool(stem), first], 1), 2)
        inputs = (fourth, middle, torch.cat([second, up(middle)], 1), low)
        searched = self.search(*(field(x) for field, x in zip(self.search_fields, inputs, strict=True))).float()

        blurred = F.conv2d(searched.sigmoid(), self.blur, padding=_BLUR_SIDE // 2).float()
        lowest, highest = blurred.amin((2, 3), keepdim=True), blurred.amax((2, 3), keepdim=True)
        second = second * torch.maximum((blurred - lowest) / (highest - lowest + 1e-8), searched.sigmoid())
        third = self.twin[0](second)
        attended = (self.twin[1](third), third, second)
        identified = self.identify(*(field(x) for field, x in zip(self.identify_fields, attended, strict=True)))
        return up(searched, 8), up(identified.float(), 8)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.both_stages(pixels)[1]

    def objective(self, pixels: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        searched, identified = self.both_stages(pixels)
        return bce_loss(searched, mask) + bce_loss(identified, mask)

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.settings.learning_rate)

    def rate_factor(self, step: int, steps: int) -> float:
        return compounding_decay(step, steps)
