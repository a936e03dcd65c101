"""The part of `dinocod` that finds objects in DINOv2's features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.blocks import conv_bn_relu
from camoflow.components.cod.losses import at_size_of
from camoflow.components.nn.tensors import normalise

_UPSCALE = 4  # logits for each patch, along a side
_WIDTH = 192  # channels on the grid of patches
_DETAIL_WIDTH = 16  # channels at the logits' size


class Decoder(nn.Module):
    """Patch features to a coarse map, which a few convolutions on the pixels then sharpen."""

    def __init__(self, feature_channels: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout2d(0.5), conv_bn_relu(feature_channels, _WIDTH, kernel=1))
        self.context = nn.ModuleList(conv_bn_relu(_WIDTH, _WIDTH, dilation=dilation) for dilation in (1, 2))
        self.coarse = nn.Conv2d(_WIDTH, 1, kernel_size=1)
        self.unfold = nn.Sequential(
            nn.Conv2d(_WIDTH, _DETAIL_WIDTH * _UPSCALE**2, kernel_size=1),
            nn.PixelShuffle(_UPSCALE),
        )
        self.pixels = conv_bn_relu(3, _DETAIL_WIDTH)
        self.sharpen = nn.Sequential(
            conv_bn_relu(2 * _DETAIL_WIDTH, _DETAIL_WIDTH),
            nn.Conv2d(_DETAIL_WIDTH, 1, kernel_size=3, padding=1),
        )

    def forward(self, features: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The sharpened logits and the coarse ones, each batch × 1 × rows × columns.

        Args:
            features: Batch × channels × the grid of patches.
            pixels: The images, as batch × RGB × side × side in 0-255.
        """
        hidden = self.project(features)
        for block in self.context:
            hidden = hidden + block(hidden)
        fine_features = self.unfold(hidden)
        coarse_logits = at_size_of(self.coarse(hidden).float(), fine_features)

        small_image = F.interpolate(normalise(pixels), fine_features.shape[-2:], mode="bilinear", antialias=True)
        pixel_features = self.pixels(small_image).to(fine_features.dtype)
        correction = self.sharpen(torch.cat([fine_features, pixel_features], dim=1)).float()
        return coarse_logits + correction, coarse_logits
