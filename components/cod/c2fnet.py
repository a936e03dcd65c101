"""`c2fnet`: the Context-aware Cross-level Fusion Network (Sun et al., IJCAI 2021), with its 2021 recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn, conv_bn_relu
from camoflow.components.cod.baseline import Baseline, BaselineSettings, ReceptiveField, compounding_decay, up
from camoflow.components.cod.losses import at_size_of, boundary_weight, structure_loss
from camoflow.components.dino import normalise
from camoflow.components.model import Batch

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
            for parameter in (parameter for parameter in group["params"] if parameter.grad is not None):
                state = self.state[parameter]
                if not state:
                    state.update(step=0, first=torch.zeros_like(parameter), second=torch.zeros_like(parameter))
                gradient = parameter.grad.clamp_(-group["clamp"], group["clamp"])
                state["step"] += 1
                state["first"].lerp_(gradient, 1 - group["momentum"])
                state["second"].mul_(1 + growth).addcmul_(gradient, gradient, value=growth)
                size = group["lr"] * ((1 + growth) ** state["step"] - 1) ** 0.5
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.addcdiv_(state["first"], state["second"].sqrt().add_(1e-12), value=-size)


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

    def loss(self, batch: Batch, progress: float) -> Tensor:
        pixels, mask = (
            F.interpolate(x.float(), batch["side"], mode="bilinear", align_corners=True) for x in self.tensors(batch)
        )
        return structure_loss(self(pixels), mask, boundary_weight(mask), smoothing=1)

    def optimiser(self) -> torch.optim.Optimizer:
        return AdaXW(self.parameters(), self.settings.learning_rate)

    def rate_factor(self, step: int, steps: int) -> float:
        return compounding_decay(step, steps)
