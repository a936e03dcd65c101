"""A small head that finds object centres and sizes in patch features."""

import torch
from torch import Tensor, nn

from camoflow.components.blocks import conv_bn_relu
from camoflow.components.dino import PATCH
from camoflow.components.discovery.centres import BOX_CHANNELS, decode
from camoflow.components.nn.tensors import normalise

STRIDE = PATCH // 2  # the side of an output cell, in pixels

_PIXEL_CHANNELS = 16


class CentreHead(nn.Module):
    """Takes features of `channels`, works on them at `width`, and doubles their resolution into `fine` channels."""

    def __init__(self, channels: int, kinds: int, width: int = 128, fine: int = 48) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout2d(0.3), conv_bn_relu(channels, width, kernel=1))
        self.context = nn.ModuleList(conv_bn_relu(width, width, dilation=dilation) for dilation in (1, 3))
        self.unfold = nn.Sequential(nn.Conv2d(width, 4 * fine, kernel_size=1), nn.PixelShuffle(2))
        self.pixels = nn.Sequential(
            nn.Conv2d(3, _PIXEL_CHANNELS, kernel_size=STRIDE, stride=STRIDE),
            nn.BatchNorm2d(_PIXEL_CHANNELS),
            nn.ReLU(),
        )
        self.mix = conv_bn_relu(fine + _PIXEL_CHANNELS, fine)
        self.output = nn.Conv2d(fine, kinds + BOX_CHANNELS, kernel_size=3, padding=1)

    def forward(self, features_bchw: Tensor, pixels_bchw: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and boxes, as `decode` gives them."""
        hidden = self.project(features_bchw)
        for block in self.context:
            hidden = hidden + block(hidden)
        fine = torch.cat([self.unfold(hidden), self.pixels(normalise(pixels_bchw))], dim=1)
        return decode(self.output(self.mix(fine)), STRIDE)
