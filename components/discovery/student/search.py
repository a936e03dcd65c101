"""From a whole image to its boxes, in tensor operations alone, so that the ONNX file holds this very code.

The network knows objects up to about a hundred pixels long. Larger ones are found in shrunken copies, called levels.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import nms

from camoflow.components.discovery.centres import is_peak
from camoflow.components.discovery.detector import MAX_DETECTIONS
from camoflow.components.discovery.student.network import Network
from camoflow.components.discovery.student.settings import COARSEST_STRIDE
from camoflow.components.imaging.shapes import Box

LEVELS = 3
LEVEL_STEP = 3  # each level is this many times smaller than the one before
# The sides, in a level's pixels, of the objects that it answers for. The two outer levels also take what lies beyond.
MIN_SIDE = 28
MAX_SIDE = 110

_ZOOMS = (2, 1.5, 1, *(1 / factor for factor in (1.5, 2, 3, 4, 6, 8, 12, 16)))
_SMALL_OBJECT_SIDE = 17  # in pixels: three quarters of the objects are to be larger than this


def zoom_for_boxes(boxes: Sequence[Box]) -> float:
    """The least zoom at which small objects can still be made out, as the time grows with its square."""
    small_side = np.quantile([box.side for box in boxes], 0.25)
    return min((zoom for zoom in _ZOOMS if zoom * small_side >= _SMALL_OBJECT_SIDE), default=max(_ZOOMS))


class Search(nn.Module):
    """Runs `network` at `zoom`, and keeps the boxes from `min_score` up that do not overlap a better one too much."""

    def __init__(self, network: Network, *, zoom: float, min_score: float, max_overlap: float) -> None:
        super().__init__()
        self.network = network
        self.zoom = zoom
        self.min_score = min_score
        self.max_overlap = max_overlap

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Takes 1 × height × width × RGB bytes. Gives corners in its pixels, scores and kinds, best first."""
        levels = [self._cells(pixels, level) for level, pixels in enumerate(self._levels(image))]
        xyxy, scores, kinds = (torch.cat(of_all_levels) for of_all_levels in zip(*levels, strict=True))

        _, height, width, _ = image.shape
        left, top, right, bottom = xyxy.clamp(min=0).unbind(dim=1)
        right, bottom = right.clamp(max=width), bottom.clamp(max=height)
        (found,) = torch.where((scores >= self.min_score) & (right > left) & (bottom > top))
        xyxy, scores, kinds = torch.stack([left, top, right, bottom], dim=1)[found], scores[found], kinds[found]

        kept = nms(xyxy, scores, self.max_overlap)[:MAX_DETECTIONS]
        return xyxy[kept], scores[kept], kinds[kept]

    def _levels(self, image: Tensor) -> Iterator[Tensor]:
        # Averaging does the shrinking, as interpolating alone would skip pixels.
        averaged = max(1, math.floor(1 / self.zoom + 1e-6))
        pixels = _shrunk(_padded(image.permute(0, 3, 1, 2), averaged).float(), averaged)
        remaining_zoom = round(self.zoom * averaged, 6)
        if remaining_zoom != 1:
            pixels = F.interpolate(_padded(pixels, 2), scale_factor=remaining_zoom, mode="bilinear")
        yield _padded(pixels, COARSEST_STRIDE)
        for _ in range(1, LEVELS):
            pixels = _shrunk(_padded(pixels, LEVEL_STEP), LEVEL_STEP)
            yield _padded(pixels, COARSEST_STRIDE)

    def _cells(self, pixels: Tensor, level: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's box in the image, its score and its kind. One that is no object's centre scores 0."""
        (logits,), (xyxy,) = self.network(pixels)
        scores, kinds = logits.sigmoid().max(dim=-1)
        sides = (xyxy[..., 2:] - xyxy[..., :2]).amax(dim=-1)
        smallest = 0 if level == 0 else MIN_SIDE
        largest = math.inf if level == LEVELS - 1 else MAX_SIDE
        is_centre = is_peak(scores) & (sides >= smallest) & (sides <= largest)
        return xyxy.flatten(0, 1) * (LEVEL_STEP**level / self.zoom), (scores * is_centre).flatten(), kinds.flatten()


def _padded(pixels_bchw: Tensor, multiple: int) -> Tensor:
    """With black at the bottom and on the right, so that both sides are multiples of this."""
    if multiple == 1:
        return pixels_bchw
    height, width = pixels_bchw.shape[2:]
    padded_height, padded_width = ((side + multiple - 1) // multiple * multiple for side in (height, width))
    return F.pad(pixels_bchw, (0, padded_width - width, 0, padded_height - height))


def _shrunk(pixels_bchw: Tensor, factor: int) -> Tensor:
    return pixels_bchw if factor == 1 else F.avg_pool2d(pixels_bchw, factor)
