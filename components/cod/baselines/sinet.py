"""`sinet`: the Search and Identification Network (Fan et al., CVPR 2020)."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn
from camoflow.components.cod.baselines import base
from camoflow.components.cod.baselines.base import (
    Baseline,
    BaselineSettings,
    ReceptiveField,
    apply_each,
    compounding_decay,
)
from camoflow.components.cod.losses import bce_loss
from camoflow.components.nn.tensors import normalise

_WIDTH = 32
_BLUR_SIDE = 31
_BLUR_REACH = 4.14516  # in standard deviations, from the kernel's centre to its edge
_OUTPUT_STRIDE = 8
upsample = partial(base.upsample, align_corners=True)


@dataclass(frozen=True)
class SinetSettings(BaselineSettings):
    input_side: int = 352
    epochs: int = 39  # the published "40 epochs" run 39
    batch_size: int = 36
    learning_rate: float = 1e-4


class PartialDecoder(nn.Module):
    """Multiplies coarser features into finer ones, and gives logits. As published, it has no ReLU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.middle_gate = conv_bn(_WIDTH, _WIDTH)
        self.coarse_gate = conv_bn(_WIDTH, _WIDTH)
        self.fine_gate = conv_bn(_WIDTH, _WIDTH)
        self.coarse_copy = conv_bn(_WIDTH, _WIDTH)
        self.merge = conv_bn(2 * _WIDTH, 2 * _WIDTH)
        self.lift = conv_bn(2 * _WIDTH, 2 * _WIDTH)
        self.head = nn.Sequential(conv_bn(width, width), conv_bn(width, width), nn.Conv2d(width, 1, kernel_size=1))

    def forward(self, coarse: Tensor, middle: Tensor, fine: Tensor, *low_level: Tensor) -> Tensor:
        coarse = upsample(coarse)
        fine = fine * self.coarse_gate(upsample(coarse)) * self.fine_gate(upsample(middle))
        gated_middle = middle * self.middle_gate(coarse)
        merged = self.merge(torch.cat([gated_middle, self.coarse_copy(coarse)], dim=1))
        lifted = self.lift(upsample(merged))
        logits: Tensor = self.head(torch.cat([fine, lifted, *low_level], dim=1))
        return logits


def _gaussian_kernel() -> Tensor:
    """SINet's initial blur, as 1 × 1 × side × side: the square root of a Gaussian, scaled to sum to 1."""
    bin_edges = torch.linspace(-_BLUR_REACH, _BLUR_REACH, _BLUR_SIDE + 1)
    profile = torch.special.ndtr(bin_edges).diff().sqrt()
    kernel: Tensor = torch.outer(profile, profile) / profile.sum() ** 2
    return kernel[None, None]


class Sinet(Baseline[SinetSettings]):
    """A search finds the object roughly. Identification then looks again there, with its own copy of stages 3 and 4."""

    Settings = SinetSettings
    aligns_corners = True

    def __init__(self, settings: SinetSettings) -> None:
        super().__init__(settings)
        stem, stage1, stage2, stage3, stage4 = self.widths
        search_widths = (stage4, stage3 + stage4, stage2 + stage3 + stage4, stem + stage1)
        identify_widths = (stage4, stage3, stage2)
        self.twin = nn.ModuleList([deepcopy(self.resnet.layer3), deepcopy(self.resnet.layer4)])
        self.search_fields = nn.ModuleList(ReceptiveField(width, _WIDTH) for width in search_widths)
        self.identify_fields = nn.ModuleList(ReceptiveField(width, _WIDTH) for width in identify_widths)
        self.search = PartialDecoder(len(search_widths) * _WIDTH)
        self.identify = PartialDecoder(len(identify_widths) * _WIDTH)
        self.blur = nn.Parameter(_gaussian_kernel())

    def load_pretrained(self) -> None:
        super().load_pretrained()
        self.twin[0].load_state_dict(self.resnet.layer3.state_dict())
        self.twin[1].load_state_dict(self.resnet.layer4.state_dict())

    def search_and_identify(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the search and of the identification, at the input's size."""
        stem, stage1, stage2, stage3, stage4 = self.stages(normalise(pixels))
        middle = torch.cat([stage3, upsample(stage4)], dim=1)
        low_level = F.max_pool2d(torch.cat([self.resnet.maxpool(stem), stage1], dim=1), kernel_size=2)
        fine = torch.cat([stage2, upsample(middle)], dim=1)
        search_features = apply_each(self.search_fields, [stage4, middle, fine, low_level])
        search_logits = self.search(*search_features).float()

        attended2 = stage2 * self._search_attention(search_logits)
        attended3 = self.twin[0](attended2)
        attended4 = self.twin[1](attended3)
        identify_features = apply_each(self.identify_fields, [attended4, attended3, attended2])
        identify_logits = self.identify(*identify_features).float()
        return upsample(search_logits, _OUTPUT_STRIDE), upsample(identify_logits, _OUTPUT_STRIDE)

    def _search_attention(self, search_logits: Tensor) -> Tensor:
        """What the search found, widened by a blur so that it covers the object's edges too."""
        blurred = F.conv2d(search_logits.sigmoid(), self.blur, padding=_BLUR_SIDE // 2).float()
        lowest = blurred.amin(dim=(2, 3), keepdim=True)
        highest = blurred.amax(dim=(2, 3), keepdim=True)
        stretched = (blurred - lowest) / (highest - lowest + 1e-8)
        return torch.maximum(stretched, search_logits.sigmoid())

    def forward(self, pixels: Tensor) -> Tensor:
        _, identify_logits = self.search_and_identify(pixels)
        return identify_logits

    def objective(self, pixels: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        search_logits, identify_logits = self.search_and_identify(pixels)
        return bce_loss(search_logits, mask) + bce_loss(identify_logits, mask)

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.settings.learning_rate)

    def rate_factor(self, step: int, steps: int) -> float:
        return compounding_decay(step, steps)
