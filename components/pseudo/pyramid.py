"""A frame of any size as DINOv2 features, at every scale from small objects to one that fills it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from camoflow.components.dino import PATCH, FrozenDino, patch_grid
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.support.threads import batches

DEPTHS = (2 / 3, 5 / 6, 1.0)
WINDOW = 16  # patches along the side of a training window, and of the coarsest level
_TILE = 32
_MARGIN = 2  # patches at a tile's inner edges that are left to its neighbour, which sees more around them
_LEVEL_STEP = 2.5


@dataclass(frozen=True)
class Level:
    pixels: Pixels
    features_chw: Tensor


def level_sizes(width: int, height: int, zoom: float) -> list[tuple[int, int]]:
    """Width and height in patches, finest first."""
    longest = [max(width, height) * zoom / PATCH]
    steps = int(np.ceil(np.log(max(longest[0] / WINDOW, 1)) / np.log(_LEVEL_STEP) - 0.2))
    longest = np.geomspace(longest[0], WINDOW, steps + 1).tolist() if steps > 0 else [max(longest[0], WINDOW)]
    return [
        (max(2, round(n * width / max(width, height))), max(2, round(n * height / max(width, height)))) for n in longest
    ]


def levels(image: Pixels, zoom: float, dino: FrozenDino, device: torch.device, cache: Path | None) -> Iterator[Level]:
    for columns, rows in level_sizes(image.shape[1], image.shape[0], zoom):
        pixels = resize(image, columns * PATCH, rows * PATCH)
        yield Level(pixels, _tiled_features(pixels, dino, device, cache))


def _tiled_features(pixels: Pixels, dino: FrozenDino, device: torch.device, cache: Path | None) -> Tensor:
    """Features are stitched, not boxes, so an object on a tile's edge is found once and whole."""
    rows, columns = pixels.shape[0] // PATCH, pixels.shape[1] // PATCH
    stitched: Tensor | None = None
    for group in batches(product(_spans(rows), _spans(columns)), 8):
        tiles = [pixels[y.start * PATCH : y.stop * PATCH, x.start * PATCH : x.stop * PATCH] for y, x in group]
        for (y, x), features in zip(
            group, patch_grid(dino.tokens(tiles, device, cache), *tiles[0].shape[:2]), strict=True
        ):
            if stitched is None:
                stitched = features.new_empty(rows, columns, len(features)).permute(2, 0, 1)
            top, left = (_MARGIN if span.start else 0 for span in (y, x))
            stitched[:, y.start + top : y.stop, x.start + left : x.stop] = features[:, top:, left:]
    assert stitched is not None
    return stitched


def _spans(length: int) -> list[slice]:
    overlap = 2 * _MARGIN
    count = max(1, -(-(length - overlap) // (_TILE - overlap)))
    size = -(-(length + overlap * (count - 1)) // count)
    return [slice(start, start + size) for start in np.linspace(0, length - size, count).round().astype(int).tolist()]
