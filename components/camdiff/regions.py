"""Where an object may be added: Algorithm 1 of the paper, on rectangular cells."""

from itertools import pairwise, product

import numpy as np

from camoflow.components.camdiff.settings import GenerationSettings
from camoflow.components.imaging.images import Mask
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import Rectangle, area, size_of

SLIVER_ASPECT = 3
MIN_SIDE = 8


def free_regions(mask: Mask, settings: GenerationSettings, rng: np.random.Generator) -> list[Rectangle]:
    """Disjoint regions clear of the object's box, shuffled, with slivers last."""
    height, width = mask.shape
    regions = []
    for cell in _outer_cells(mask):
        share = area(cell) / (width * height)
        if share > settings.ratio_min:
            region = _shrink(cell, settings.ratio_mask * min(1.0, settings.ratio_max / share))
            if min(size_of(region)) >= MIN_SIDE:
                regions.append(region)
    shuffled = [regions[position] for position in rng.permutation(len(regions))]
    return sorted(shuffled, key=lambda region: max(SLIVER_ASPECT, max(size_of(region)) / min(size_of(region))))


def _outer_cells(mask: Mask) -> list[Rectangle]:
    height, width = mask.shape
    box = bounding_box(mask)
    if box is None:
        return [(0, 0, width, height)]
    rows, columns = pairwise((0, box[1], box[3], height)), pairwise((0, box[0], box[2], width))
    cells = [(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, columns)]
    return [cell for cell in cells if cell != box]


def _shrink(cell: Rectangle, area_share: float) -> Rectangle:
    width, height = size_of(cell)
    kept_width, kept_height = int(width * area_share**0.5), int(height * area_share**0.5)
    left, top = cell[0] + (width - kept_width) // 2, cell[1] + (height - kept_height) // 2
    return left, top, left + kept_width, top + kept_height
