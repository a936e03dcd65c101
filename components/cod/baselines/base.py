"""What the four published baselines share: a ResNet from timm, and their common blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn
from camoflow.components.cod.segmenter import Segmenter, SegmenterSettings
from camoflow.components.errors import require
from camoflow.components.model import Batch
from camoflow.components.nn.compilation import compiled
from camoflow.components.nn.timm_models import load_timm, timm_skeleton
from camoflow.components.nn.weights import locate_weights


@dataclass(frozen=True)
class BaselineSettings(SegmenterSettings):
    backbone: str = "timm/resnet50.tv_in1k"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.input_side % 32 == 0 and self.input_side >= 64,
            "input_side",
            self.input_side,
            "a multiple of 32, from 64",
        )
        require(self.batch_size > 1, "batch_size", self.batch_size, "at least 2, for batch normalisation")


SettingsType = TypeVar("SettingsType", bound=BaselineSettings)


class Baseline(Segmenter[SettingsType]):
    """A subclass gives `forward` and `objective`."""

    thread_safe = True

    def __init__(self, settings: SettingsType) -> None:
        super().__init__(settings)
        self._compiled: Callable[..., Tensor] | None = None
        self.resnet: Any = timm_skeleton(settings.backbone, num_classes=0)
        require(hasattr(self.resnet, "layer4"), "backbone", settings.backbone, "one of timm's ResNets or Res2Nets")
        self.widths: list[int] = [stage["num_chs"] for stage in self.resnet.feature_info]

    def objective(self, pixels: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        """The loss, in tensors alone so that it compiles as one graph."""
        raise NotImplementedError

    def loss(self, batch: Batch, progress: float) -> Tensor:
        return (self._compiled or self.objective)(*self.tensors(batch), torch.full((), progress, device=self.device))

    def compile_training(self) -> None:
        self._compiled = compiled(self.objective, self.device)

    def placed_on(self, device: torch.device) -> Self:
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]

    def load_pretrained(self) -> None:
        pretrained = load_timm(locate_weights(self.settings.backbone, "backbone"), num_classes=0)
        self.resnet.load_state_dict(pretrained.state_dict())

    def stages(self, normalised: Tensor) -> list[Tensor]:
        """The stem before pooling (stride 2), then stages 1 to 4."""
        net = self.resnet
        features = [net.act1(net.bn1(net.conv1(normalised)))]
        hidden = net.maxpool(features[0])
        for stage in (net.layer1, net.layer2, net.layer3, net.layer4):
            features.append(hidden := stage(hidden))
        return features


class ReceptiveField(nn.Module):
    """Branches of growing reach, as in SINet and C2FNet."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList([conv_bn(inputs, width, 1)]).extend(
            nn.Sequential(
                conv_bn(inputs, width, 1),
                conv_bn(width, width, (1, k)),
                conv_bn(width, width, (k, 1)),
                conv_bn(width, width, dilation=k),
            )
            for k in (3, 5, 7)
        )
        self.fuse = conv_bn(4 * width, width)
        self.shortcut = conv_bn(inputs, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(self.fuse(torch.cat([branch(features) for branch in self.branches], 1)) + self.shortcut(features))


def up(features: Tensor, factor: int = 2, align_corners: bool = False) -> Tensor:
    return F.interpolate(features, scale_factor=factor, mode="bilinear", align_corners=align_corners)


def compounding_decay(step: int, steps: int) -> float:
    """The official SINet and C2FNet scripts apply their ×0.1 anew in every epoch from the 30th of 39."""
    return float(0.1 ** max(0, int(step * 39 / steps) + 1 - 29))
