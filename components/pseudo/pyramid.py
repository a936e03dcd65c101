"""A frame of any size as DINOv2 features, at every scale from small objects to one that fills it."""

import math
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

DEPTHS = (2 / 3, 5 / 6, 1.0)  # where in the network the features are read
WINDOW_PATCHES = 16  # along the side of a training window, and along the longer side of the coarsest level
WINDOW_SIDE = WINDOW_PATCHES * PATCH

_LEVEL_STEP = 2.5  # how much finer a level is than the next
_STEP_SLACK = 0.2  # steps are stretched by up to this share of one, if that saves a level
_TILES_AT_ONCE = 8


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """How a large image is cut up, because attention costs more the more patches it sees at once."""

    max_patches: int = 24  # along a tile's side
    margin: int = 1  # patches at a tile's inner edges that are left to its neighbour, which sees more around them


@dataclass(frozen=True, kw_only=True)
class Level:
    """An image at one scale. It has a feature for each patch of its pixels."""

    pixels: Pixels
    features_chw: Tensor


def levels(
    image: Pixels, zoom: float, dino: FrozenDino, tiling: Tiling, device: torch.device, cache: Path | None
) -> Iterator[Level]:
    """The image's pyramid, finest first. A level is encoded only when it is asked for.

    Args:
        image: RGB, of any size.
        zoom: The scale of the finest level.
        dino: Gives the features.
        tiling: How much of a level it sees at once.
        device: Where it runs.
        cache: A folder that keeps the features of each tile.
    """
    height, width = image.shape[:2]
    for columns, rows in level_sizes(width, height, zoom):
        pixels = resize(image, columns * PATCH, rows * PATCH)
        yield Level(pixels=pixels, features_chw=_tiled_features(pixels, dino, tiling, device, cache))


def level_sizes(width: int, height: int, zoom: float) -> list[tuple[int, int]]:
    """Each level's width and height in patches, from the image at `zoom` down to the size of one window."""
    longer_side = max(width, height)
    finest = max(longer_side * zoom / PATCH, WINDOW_PATCHES)
    steps = math.ceil(np.log(finest / WINDOW_PATCHES) / np.log(_LEVEL_STEP) - _STEP_SLACK)
    lengths = np.geomspace(finest, WINDOW_PATCHES, steps + 1).tolist() if steps > 0 else [finest]
    sizes = []
    for length in lengths:
        columns = max(2, round(length * width / longer_side))
        rows = max(2, round(length * height / longer_side))
        sizes.append((columns, rows))
    return sizes


def _tiled_features(
    pixels: Pixels, dino: FrozenDino, tiling: Tiling, device: torch.device, cache: Path | None
) -> Tensor:
    """Encode overlapping tiles and stitch their features, so that an object on an edge is found once and whole."""
    height, width = pixels.shape[0] // PATCH, pixels.shape[1] // PATCH
    stitched: Tensor | None = None
    for places in batches(product(_tile_spans(height, tiling), _tile_spans(width, tiling)), _TILES_AT_ONCE):
        tiles = [pixels[_in_pixels(rows), _in_pixels(columns)] for rows, columns in places]
        tile_features = patch_grid(dino.tokens(tiles, device, cache), *tiles[0].shape[:2])
        if stitched is None:
            channels = tile_features.shape[1]
            stitched = tile_features.new_empty(height, width, channels).permute(2, 0, 1)
        for (rows, columns), features in zip(places, tile_features, strict=True):
            # Later tiles overwrite the margins at the bottom and on the right.
            top = tiling.margin if rows.start else 0
            left = tiling.margin if columns.start else 0
            stitched[:, rows.start + top : rows.stop, columns.start + left : columns.stop] = features[:, top:, left:]
    assert stitched is not None
    return stitched


def _tile_spans(length: int, tiling: Tiling) -> list[slice]:
    """The fewest overlapping spans of equal size that cover `length` patches."""
    overlap = 2 * tiling.margin
    count = max(1, math.ceil((length - overlap) / (tiling.max_patches - overlap)))
    size = math.ceil((length + overlap * (count - 1)) / count)
    starts = np.linspace(0, length - size, count).round().astype(int).tolist()
    return [slice(start, start + size) for start in starts]


def _in_pixels(patches: slice) -> slice:
    return slice(patches.start * PATCH, patches.stop * PATCH)
