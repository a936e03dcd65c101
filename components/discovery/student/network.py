"""A mobile backbone whose three coarsest stages are fused into one grid of centres and boxes."""

from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn, conv_bn_relu
from camoflow.components.discovery.centres import BOX_CHANNELS, decode
from camoflow.components.nn.tensors import normalise

STRIDE = 8  # the side of an output cell, in pixels
BACKBONE_OPTIONS = {"features_only": True, "out_indices": (-3, -2, -1)}  # at strides 8, 16 and 32

_WIDTH = 64
_FROZEN_TENSORS = 6  # two convolutions, each with the two of its normalisation


class Network(nn.Module):
    """Takes a timm `backbone` that was made with `BACKBONE_OPTIONS`, and tells so many `kinds` apart."""

    def __init__(self, backbone: Any, kinds: int) -> None:
        super().__init__()
        self.backbone = backbone
        # The first layers find edges, on any site. They see the most pixels, so training them would be slow.
        for parameter in islice(backbone.parameters(), _FROZEN_TENSORS):
            parameter.requires_grad_(False)
        self.lateral = nn.ModuleList(conv_bn(width, _WIDTH, kernel=1) for width in backbone.feature_info.channels())
        self.mix_middle = conv_bn_relu(_WIDTH, _WIDTH)
        self.mix_fine = conv_bn_relu(_WIDTH, _WIDTH)
        self.output = nn.Conv2d(_WIDTH, kinds + BOX_CHANNELS, kernel_size=3, padding=1)
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels_bchw: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and boxes, as `decode` gives them, for RGB in 0-255."""
        stages = self.backbone(normalise(pixels_bchw))
        fine, middle, coarse = (project(stage) for project, stage in zip(self.lateral, stages, strict=True))
        middle = self.mix_middle(F.relu(middle + F.interpolate(coarse, scale_factor=2)))
        fine = self.mix_fine(F.relu(fine + F.interpolate(middle, scale_factor=2)))
        return decode(self.output(fine), STRIDE)
