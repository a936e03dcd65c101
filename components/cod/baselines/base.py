"""What the four published baselines share: a ResNet from timm, and their common blocks."""

from collections.abc import Callable, Iterable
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

_BACKBONE_STRIDE = 32
_PUBLISHED_EPOCHS = 39
_EPOCHS_BEFORE_DECAY = 29


@dataclass(frozen=True)
class BaselineSettings(SegmenterSettings):
    backbone: str = "timm/resnet50.tv_in1k"

    def __post_init__(self) -> None:
        super().__post_init__()
        fits_backbone = self.input_side % _BACKBONE_STRIDE == 0 and self.input_side >= 2 * _BACKBONE_STRIDE
        require(fits_backbone, "input_side", self.input_side, "a multiple of 32, from 64")
        require(self.batch_size > 1, "batch_size", self.batch_size, "at least 2, for batch normalisation")


SettingsType = TypeVar("SettingsType", bound=BaselineSettings)


class Baseline(Segmenter[SettingsType]):
    """A network on a ResNet. A subclass gives `forward` and `objective`.

    `widths` holds the channels of the five feature maps that `stages` returns.
    """

    thread_safe = True

    def __init__(self, settings: SettingsType) -> None:
        super().__init__(settings)
        self._compiled: Callable[..., Tensor] | None = None
        self.resnet: Any = timm_skeleton(settings.backbone, num_classes=0)
        require(hasattr(self.resnet, "layer4"), "backbone", settings.backbone, "one of timm's ResNets or Res2Nets")
        self.widths: list[int] = [stage["num_chs"] for stage in self.resnet.feature_info]

    def objective(self, pixels: Tensor, mask: Tensor, progress: Tensor) -> Tensor:
        """The loss. It takes tensors alone, so that it compiles as one graph.

        Args:
            pixels: The images, as `forward` takes them.
            mask: Batch × 1 × side × side, from 0 to 1.
            progress: A scalar that runs from 0 to 1 over training.
        """
        raise NotImplementedError

    def loss(self, batch: Batch, progress: float) -> Tensor:
        pixels, mask = self.tensors(batch)
        objective = self._compiled or self.objective
        return objective(pixels, mask, torch.full((), progress, device=self.device))

    def compile_training(self) -> None:
        self._compiled = compiled(self.objective, self.device)

    def placed_on(self, device: torch.device) -> Self:
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]

    def load_pretrained(self) -> None:
        pretrained = load_timm(locate_weights(self.settings.backbone, "backbone"), num_classes=0)
        self.resnet.load_state_dict(pretrained.state_dict())

    def stages(self, normalised: Tensor) -> list[Tensor]:
        """The backbone's features at strides 2, 4, 8, 16 and 32: its stem before pooling, then its four stages."""
        resnet = self.resnet
        stem = resnet.act1(resnet.bn1(resnet.conv1(normalised)))
        stage1 = resnet.layer1(resnet.maxpool(stem))
        stage2 = resnet.layer2(stage1)
        stage3 = resnet.layer3(stage2)
        stage4 = resnet.layer4(stage3)
        return [stem, stage1, stage2, stage3, stage4]


class ReceptiveField(nn.Module):
    """The receptive field block of SINet and C2FNet: four branches that each see further than the last."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList([conv_bn(inputs, width, kernel=1)])
        for reach in (3, 5, 7):
            branch = nn.Sequential(
                conv_bn(inputs, width, kernel=1),
                conv_bn(width, width, kernel=(1, reach)),
                conv_bn(width, width, kernel=(reach, 1)),
                conv_bn(width, width, dilation=reach),
            )
            self.branches.append(branch)
        self.fuse = conv_bn(4 * width, width)
        self.shortcut = conv_bn(inputs, width, kernel=1)

    def forward(self, features: Tensor) -> Tensor:
        branches = torch.cat([branch(features) for branch in self.branches], dim=1)
        return F.relu(self.fuse(branches) + self.shortcut(features))


def apply_each(modules: Iterable[nn.Module], features: Iterable[Tensor]) -> list[Tensor]:
    """The first module's output on the first feature map, the second's on the second, and so on."""
    return [module(feature_map) for module, feature_map in zip(modules, features, strict=True)]


def upsample(features: Tensor, factor: int = 2, align_corners: bool = False) -> Tensor:
    """`features`, enlarged bilinearly by `factor`."""
    return F.interpolate(features, scale_factor=factor, mode="bilinear", align_corners=align_corners)


def compounding_decay(step: int, steps: int) -> float:
    """The factor on the learning rate in the official SINet and C2FNet scripts, stretched over `steps`.

    Those scripts multiply the rate by 0.1 anew in every epoch from the 30th of 39.
    """
    epoch = int(step * _PUBLISHED_EPOCHS / steps) + 1
    decays = max(0, epoch - _EPOCHS_BEFORE_DECAY)
    return float(0.1**decays)
