"""Training windows: small squares of a frame's features and pixels, with the boxes that fall in them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from camoflow.components.dino import PATCH
from camoflow.components.imaging.boxes import areas, corners_of
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.shapes import Box
from camoflow.components.pseudo.pyramid import WINDOW, Level
from camoflow.components.support.hashing import pick

SIDE = WINDOW * PATCH
MIN_SIDE = 9  # in a level's pixels; a smaller object is left to a finer level


@dataclass(frozen=True)
class Window:
    pixels: Pixels
    features_chw: Tensor
    boxes: tuple[Box, ...]


def cut_windows(
    pyramid: Iterable[Level],
    size: tuple[int, int],
    boxes: Sequence[Box],
    focus: Sequence[Box],
    count: int,
    rng: np.random.Generator,
) -> Iterator[Window]:
    """Most windows are on the finest level and show one of `focus`; the rest are anywhere."""
    levels = list(pyramid)
    for _ in range(count):
        level = levels[0] if rng.random() < 0.75 else pick(levels, rng)
        grid = np.array(level.features_chw.shape[:0:-1])
        scale = grid * PATCH / size
        centre = rng.uniform(0, grid)
        if focus and rng.random() < 0.7:
            centre = np.reshape(pick(focus, rng).xyxy, (2, 2)).mean(0) * scale / PATCH + rng.uniform(-5, 5, 2)
        left, top = (centre - WINDOW / 2).round().clip(0, np.maximum(grid - WINDOW, 0)).astype(int).tolist()
        # A level that is smaller than a window is padded, with nothing to learn from the padding.
        features = level.features_chw[:, top : top + WINDOW, left : left + WINDOW]
        pixels = level.pixels[top * PATCH : top * PATCH + SIDE, left * PATCH : left * PATCH + SIDE]
        padded = features.new_zeros(WINDOW, WINDOW, len(features), device="cpu").permute(2, 0, 1)
        padded[:, : features.shape[1], : features.shape[2]] = features
        margins = ((0, SIDE - pixels.shape[0]), (0, SIDE - pixels.shape[1]), (0, 0))
        corners = corners_of(boxes) * np.tile(scale, 2) - np.tile((left * PATCH, top * PATCH), 2)
        inside = corners.clip(0, np.tile(pixels.shape[1::-1], 2))
        shown = areas(inside) / np.maximum(areas(corners), 1e-9)
        moved = [
            replace(seen, crowd=box.crowd or share < 0.6 or seen.side < MIN_SIDE)
            for box, (x0, y0, x1, y1), share in zip(boxes, inside.tolist(), shown, strict=True)
            if share > 0
            for seen in [Box((x0, y0, x1, y1), box.label)]
        ]
        yield Window(np.pad(pixels, margins), padded, tuple(moved))
