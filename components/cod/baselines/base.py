"""What the four published baselines share: a ResNet from timm, and their common blocks."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn
from camoflow.components.cod.objects import boxes_in, map_of
from camoflow.components.cod.segmenter import Segmenter, SegmenterSettings
from camoflow.components.devices import mixed_precision
from camoflow.components.errors import require
from camoflow.components.imaging.images import Pixels
from camoflow.components.model import Batch, Prediction
from camoflow.components.nn.compilation import compiled
from camoflow.components.nn.timm_models import load_timm, timm_skeleton
from camoflow.components.nn.weights import locate_weights

_BACKBONE_STRIDE = 32
_PUBLISHED_EPOCHS = 39
_EPOCHS_BEFORE_DECAY = 29


@dataclass(frozen=True)
class BaselineSettings(SegmenterSettings):
    backbone: str = "timm/resnet50.tv_in1k"
    official_resizing: bool = True  # of images and maps, as in the authors' scripts
    full_precision: bool = False  # predict in float32, even where the hardware has bfloat16

    def __post_init__(self) -> None:
        super().__post_init__()
        fits_backbone = self.input_side % _BACKBONE_STRIDE == 0 and self.input_side >= 2 * _BACKBONE_STRIDE
        require(fits_backbone, "input_side", self.input_side, "a multiple of 32, from 64")
        require(self.batch_size > 1, "batch_size", self.batch_size, "at least 2, for batch normalisation")


class Baseline[SettingsType: BaselineSettings](Segmenter[SettingsType]):
    """A network on a ResNet. A subclass gives `forward` and `objective`.

    `widths` holds the channels of the five feature maps that `stages` returns.
    """

    thread_safe = True
    settings_of_format_1 = MappingProxyType({"official_resizing": False})
    aligns_corners = False  # when the official script resizes the logits to a photo's size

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

    def squash(self, pixels: Pixels) -> Pixels:
        if not self.settings.official_resizing:
            return super().squash(pixels)
        return self.official_squash(pixels)

    def official_squash(self, pixels: Pixels) -> Pixels:
        return resize_with_pillow(pixels, self.input_side, self.input_side)

    def official_map(self, logits_hw: Tensor, width: int, height: int) -> Pixels:
        """Probabilities in 0-255. The scripts of SINet and C2FNet then stretch them, which is left to the metrics."""
        size = (height, width)
        resized = F.interpolate(logits_hw[None, None], size, mode="bilinear", align_corners=self.aligns_corners)
        return cv2.convertScaleAbs(resized[0, 0].sigmoid().cpu().numpy(), alpha=255)

    def predict(self, images: Sequence[Pixels]) -> list[Prediction]:
        return [
            Prediction(map=self._map_of(image, logits_hw), boxes=boxes_in(image, logits_hw))
            for image, logits_hw in zip(images, self._logits_bhw(images), strict=True)
        ]

    def maps_of(self, images: Sequence[Pixels]) -> list[Pixels]:
        return list(map(self._map_of, images, self._logits_bhw(images)))

    def _logits_bhw(self, images: Sequence[Pixels]) -> Tensor:
        with nullcontext() if self.settings.full_precision else mixed_precision(self.device):
            return self.logits_of(images)[:, 0].float()

    def _map_of(self, image: Pixels, logits_hw: Tensor) -> Pixels:
        if not self.settings.official_resizing:
            return map_of(image, logits_hw)
        height, width = image.shape[:2]
        return self.official_map(logits_hw, width, height)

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


def resize_with_pillow(pixels: Pixels, width: int, height: int) -> Pixels:
    """Bilinearly, and averaging when it shrinks."""
    return np.array(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def compounding_decay(step: int, steps: int) -> float:
    """The factor on the learning rate in the official SINet and C2FNet scripts, stretched over `steps`.

    Those scripts multiply the rate by 0.1 anew in every epoch from the 30th of 39.
    """
    epoch = int(step * _PUBLISHED_EPOCHS / steps) + 1
    decays = max(0, epoch - _EPOCHS_BEFORE_DECAY)
    return float(0.1**decays)
