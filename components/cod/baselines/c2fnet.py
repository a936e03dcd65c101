"""`c2fnet`: the Context-aware Cross-level Fusion Network (Sun et al., IJCAI 2021), with its 2021 recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn, conv_bn_relu
from camoflow.components.cod.baselines.base import Baseline, BaselineSettings, ReceptiveField, compounding_decay, up
from camoflow.components.cod.losses import at_size_of, boundary_weight, structure_loss
from camoflow.components.model import Batch
from camoflow.components.nn.tensors import normalise

_WIDTH = 64
_SCALES = (0.75, 1, 1.25)


@dataclass(frozen=True)
class C2fnetSettings(BaselineSettings):
    backbone: str = "timm/res2net50d.in1k"
    input_side: int = 352
    epochs: int = 39
    batch_size: int = 32
    learning_rate: float = 1e-4


class ChannelAttention(nn.Module):
    """MSCA: weights from each position and from the whole map."""

    def __init__(self) -> None:
        super().__init__()
        self.local, self.overall = (
            nn.Sequential(conv_bn_relu(_WIDTH, _WIDTH // 4, 1, bias=True), conv_bn(_WIDTH // 4, _WIDTH, 1, bias=True))
            for _ in range(2)
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.sigmoid(self.local(features) + self.overall(features.mean((2, 3), keepdim=True)))


class Level(nn.Module):
    """Cross-level fusion (ACFM), then context at two scales (DGCM)."""

    def __init__(self) -> None:
        super().__init__()
        self.blend_weights, self.full_weights, self.pooled_weights = (ChannelAttention() for _ in range(3))
        self.blend, self.full, self.pooled, self.context, self.finish = (conv_bn_relu(_WIDTH, _WIDTH) for _ in range(5))

    def forward(self, finer: Tensor, coarser: Tensor) -> Tensor:
        coarser = up(coarser)
        weights = self.blend_weights(finer + coarser)
        fused = self.blend(weights * finer + (1 - weights) * coarser)
        full, pooled = self.full(fused), self.pooled(F.avg_pool2d(fused, 2))
        context = full * self.full_weights(full) + at_size_of(pooled * self.pooled_weights(pooled), full)
        output: Tensor = self.finish(fused + self.context(context))
        return output


class AdaXW(torch.optim.Optimizer):
    """AdaX (Li et al., 2020) with decoupled weight decay. Each gradient is first clamped, as C2FNet's script does."""

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float) -> None:
        super().__init__(parameters, {"lr": rate, "weight_decay": 0.05, "momentum": 0.9, "growth": 1e-4, "clamp": 0.5})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            growth = group["growth"]
            # Whole lists at a time: a GPU would wait for the launch of ten kernels for each of 400 parameters.
            weights = [weight for weight in group["params"] if weight.grad is not None]
            for weight in (weight for weight in weights if not self.state[weight]):
                self.state[weight].update(step=0, first=torch.zeros_like(weight), second=torch.zeros_like(weight))
            states, gradients = [self.state[weight] for weight in weights], [weight.grad for weight in weights]
            firsts, seconds = ([state[moment] for state in states] for moment in ("first", "second"))
            for state in states:
                state["step"] += 1
            torch._foreach_clamp_min_(gradients, -group["clamp"])
            torch._foreach_clamp_max_(gradients, group["clamp"])
            torch._foreach_lerp_(firsts, gradients, 1 - group["momentum"])
            torch._foreach_mul_(seconds, 1 + growth)
            torch._foreach_addcmul_(seconds, gradients, gradients, growth)
            torch._foreach_add_(roots := torch._foreach_sqrt(seconds), 1e-12)
            sizes = [-group["lr"] * ((1 + growth) ** state["step"] - 1) ** 0.5 for state in states]
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_addcdiv_(weights, firsts, roots, sizes)


class C2fnet(Baseline[C2fnetSettings]):
    Settings = C2fnetSettings

    def __init__(self, settings: C2fnetSettings) -> None:
        super().__init__(settings)
        self.fields = nn.ModuleList(ReceptiveField(width, _WIDTH) for width in self.widths[2:])
        self.middle_level, self.fine_level = Level(), Level()
        self.head = nn.Conv2d(_WIDTH, 1, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        fine, middle, coarse = (
            field(x) for field, x in zip(self.fields, self.stages(normalise(pixels))[2:], strict=True)
        )
        return up(self.head(self.fine_level(fine, self.middle_level(middle, coarse))).float(), 8)

    def updates(self, batch: Batch) -> Iterable[Batch]:
        return [batch | {"side": 32 * round(self.settings.input_side * scale / 32)} for scale in _SCALES]

    def tensors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        scale = partial(F.interpolate, size=batch["side"], mode="bilinear", align_corners=True)
        pixels, mask = super().tensors(batch)
        return scale(pixels.float()), scale(mask)

    def objective(self, pixels: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        return structure_loss(self(pixels), mask, boundary_weight(mask), smoothing=1)

    def optimiser(self) -> torch.optim.Optimizer:
        return AdaXW(self.parameters(), self.settings.learning_rate)

    def rate_factor(self, step: int, steps: int) -> float:
        return compounding_decay(step, steps)
