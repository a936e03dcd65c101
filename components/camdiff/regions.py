"""Where an object may be added: Algorithm 1 of the paper, on rectangular cells."""

from itertools import pairwise

import numpy as np

from camoflow.components.camdiff.settings import GenerationSettings
from camoflow.components.imaging.images import Mask
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import Rectangle, area, size_of

SLIVER_ASPECT = 3  # a region whose sides differ by more than this factor is a sliver
MIN_SIDE = 8


def free_regions(mask: Mask, settings: GenerationSettings, rng: np.random.Generator) -> list[Rectangle]:
    """Disjoint regions that are clear of the object's box.

    Args:
        mask: The camouflaged object.
        settings: The three ratios that limit a region's size.
        rng: Shuffles the regions.

    Returns:
        The regions in random order, except that slivers come last, and the thinnest last of all.
    """
    height, width = mask.shape
    regions = []
    for cell in _cells_around_object(mask):
        share_of_image = area(cell) / (width * height)
        if share_of_image <= settings.ratio_min:
            continue
        usable_share = min(1.0, settings.ratio_max / share_of_image)
        region = _shrink_about_centre(cell, area_share=settings.ratio_mask * usable_share)
        if min(size_of(region)) >= MIN_SIDE:
            regions.append(region)
    shuffled = [regions[position] for position in rng.permutation(len(regions))]
    # All but the slivers tie, and so keep their shuffled order.
    return sorted(shuffled, key=lambda region: max(SLIVER_ASPECT, _aspect_ratio(region)))


def _cells_around_object(mask: Mask) -> list[Rectangle]:
    """The edges of the object's box cut the image into nine cells. These are the outer eight."""
    height, width = mask.shape
    box = bounding_box(mask)
    if box is None:
        return [(0, 0, width, height)]
    box_left, box_top, box_right, box_bottom = box
    cells = []
    for top, bottom in pairwise((0, box_top, box_bottom, height)):
        for left, right in pairwise((0, box_left, box_right, width)):
            cells.append((left, top, right, bottom))
    return [cell for cell in cells if cell != box]


def _shrink_about_centre(cell: Rectangle, area_share: float) -> Rectangle:
    cell_left, cell_top, _, _ = cell
    cell_width, cell_height = size_of(cell)
    side_share = area_share**0.5
    width = int(cell_width * side_share)
    height = int(cell_height * side_share)
    left = cell_left + (cell_width - width) // 2
    top = cell_top + (cell_height - height) // 2
    return left, top, left + width, top + height


def _aspect_ratio(region: Rectangle) -> float:
    sides = size_of(region)
    return max(sides) / min(sides)
