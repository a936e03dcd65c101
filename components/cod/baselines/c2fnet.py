"""`c2fnet`: the Context-aware Cross-level Fusion Network (Sun et al., IJCAI 2021), with its 2021 recipe."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn, conv_bn_relu
from camoflow.components.cod.baselines.adaxw import AdaXW
from camoflow.components.cod.baselines.base import (
    Baseline,
    BaselineSettings,
    ReceptiveField,
    apply_each,
    compounding_decay,
    upsample,
)
from camoflow.components.cod.losses import at_size_of, boundary_weight, structure_loss
from camoflow.components.model import Batch
from camoflow.components.nn.tensors import normalise

_WIDTH = 64
_OUTPUT_STRIDE = 8
_TRAINING_SCALES = (0.75, 1, 1.25)


@dataclass(frozen=True)
class C2fnetSettings(BaselineSettings):
    backbone: str = "timm/res2net50d.in1k"
    input_side: int = 352
    epochs: int = 39
    batch_size: int = 32
    learning_rate: float = 1e-4


def _bottleneck() -> nn.Sequential:
    return nn.Sequential(
        conv_bn_relu(_WIDTH, _WIDTH // 4, kernel=1, bias=True),
        conv_bn(_WIDTH // 4, _WIDTH, kernel=1, bias=True),
    )


class ChannelAttention(nn.Module):
    """Multi-scale channel attention (MSCA): weights from each position and from the whole map."""

    def __init__(self) -> None:
        super().__init__()
        self.local = _bottleneck()
        self.overall = _bottleneck()

    def forward(self, features: Tensor) -> Tensor:
        local = self.local(features)
        overall = self.overall(features.mean(dim=(2, 3), keepdim=True))
        return torch.sigmoid(local + overall)


class FusionLevel(nn.Module):
    """Blends two levels of features (the paper's ACFM), then adds context from two scales (its DGCM)."""

    def __init__(self) -> None:
        super().__init__()
        self.blend_weights = ChannelAttention()
        self.full_weights = ChannelAttention()
        self.pooled_weights = ChannelAttention()
        self.blend = conv_bn_relu(_WIDTH, _WIDTH)
        self.full = conv_bn_relu(_WIDTH, _WIDTH)
        self.pooled = conv_bn_relu(_WIDTH, _WIDTH)
        self.context = conv_bn_relu(_WIDTH, _WIDTH)
        self.finish = conv_bn_relu(_WIDTH, _WIDTH)

    def forward(self, finer: Tensor, coarser: Tensor) -> Tensor:
        coarser = upsample(coarser)
        finer_share = self.blend_weights(finer + coarser)
        fused = self.blend(finer_share * finer + (1 - finer_share) * coarser)

        full_size = self.full(fused)
        half_size = self.pooled(F.avg_pool2d(fused, kernel_size=2))
        full_size = full_size * self.full_weights(full_size)
        half_size = half_size * self.pooled_weights(half_size)
        context = self.context(full_size + at_size_of(half_size, full_size))
        output: Tensor = self.finish(fused + context)
        return output


class C2fnet(Baseline[C2fnetSettings]):
    """Fuses the backbone's last three stages, from coarse to fine."""

    Settings = C2fnetSettings

    def __init__(self, settings: C2fnetSettings) -> None:
        super().__init__(settings)
        self.fields = nn.ModuleList(ReceptiveField(width, _WIDTH) for width in self.widths[2:])
        self.middle_level = FusionLevel()
        self.fine_level = FusionLevel()
        self.head = nn.Conv2d(_WIDTH, 1, kernel_size=1)

    def forward(self, pixels: Tensor) -> Tensor:
        last_stages = self.stages(normalise(pixels))[2:]
        fine, middle, coarse = apply_each(self.fields, last_stages)
        middle = self.middle_level(middle, coarse)
        fine = self.fine_level(fine, middle)
        return upsample(self.head(fine).float(), _OUTPUT_STRIDE)

    def updates(self, batch: Batch) -> Iterable[Batch]:
        """Each batch is trained on at three sizes, rounded to the backbone's stride of 32."""
        sides = [32 * round(self.settings.input_side * scale / 32) for scale in _TRAINING_SCALES]
        return [batch | {"side": side} for side in sides]

    def tensors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        pixels, mask = super().tensors(batch)
        pixels = F.interpolate(pixels.float(), size=batch["side"], mode="bilinear", align_corners=True)
        mask = F.interpolate(mask, size=batch["side"], mode="bilinear", align_corners=True)
        return pixels, mask

    def objective(self, pixels: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        return structure_loss(self(pixels), mask, boundary_weight(mask), smoothing=1)

    def optimiser(self) -> torch.optim.Optimizer:
        return AdaXW(self.parameters(), self.settings.learning_rate)

    def rate_factor(self, step: int, steps: int) -> float:
        return compounding_decay(step, steps)
