"""The paper's background rules, which fill the place where a real object was."""

import cv2
import numpy as np

from camoflow.components.imaging.images import Mask, Pixels

_PLACES_TRIED = 8  # to copy from, for each hole


def erase(image: Pixels, holes: Mask, rule: str, rng: np.random.Generator) -> Pixels:
    """The image with its `holes` filled. The image itself is not changed.

    The `rule` is one of:
    `randpaste`, which copies from the surroundings;
    `inpaint`, which interpolates from the edges;
    `paintpaste`, which copies and then interpolates over the seam;
    `none`, which leaves the holes as they are.
    """
    if rule == "none" or not holes.any():
        return image
    if rule == "inpaint":
        return _inpaint(image, holes, radius=3)
    filled, to_inpaint = _fill_from_surroundings(image, holes, rng)
    if rule == "paintpaste":
        seams = cv2.morphologyEx(holes.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
        to_inpaint |= seams > 0
    return _inpaint(filled, to_inpaint, radius=2) if to_inpaint.any() else filled


def _inpaint(image: Pixels, holes: Mask, *, radius: int) -> Pixels:
    return cv2.inpaint(image, holes.view(np.uint8), radius, cv2.INPAINT_TELEA)


def _fill_from_surroundings(image: Pixels, holes: Mask, rng: np.random.Generator) -> tuple[Pixels, Mask]:
    """Fill each hole from a few random places near it. Returns the image, and the pixels that are still unfilled."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(holes.view(np.uint8))
    hole_statistics = statistics[1:]  # the first row is the background's
    sizes_hw = hole_statistics[:, [cv2.CC_STAT_HEIGHT, cv2.CC_STAT_WIDTH]]
    reaches_yx = np.minimum(sizes_hw * 3 // 2 + 8, len(holes) // 2)[:, None]
    shifts_yx = rng.integers(-reaches_yx, reaches_yx, (len(hole_statistics), _PLACES_TRIED, 2), endpoint=True)

    # A place beyond the edge shows the image mirrored.
    margin = int(reaches_yx.max())
    padded_image = cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_REFLECT)
    padded_holes = cv2.copyMakeBorder(holes.view(np.uint8), margin, margin, margin, margin, cv2.BORDER_REFLECT)

    filled = image.copy()
    all_unfilled = np.zeros_like(holes)
    for number, (left, top, width, height, _) in enumerate(hole_statistics.tolist()):
        target = np.s_[top : top + height, left : left + width]
        unfilled = (labels[target] == number + 1).view(np.uint8)
        corners_yx = shifts_yx[number] + (top + margin, left + margin)
        sources = [np.s_[y : y + height, x : x + width] for y, x in corners_yx.tolist()]
        # A source may have holes itself. Copy from the cleanest first, and fill its gaps from the next.
        sources.sort(key=lambda source: np.count_nonzero(padded_holes[source] & unfilled))
        for source in sources:
            gaps = padded_holes[source] & unfilled
            cv2.copyTo(padded_image[source], unfilled ^ gaps, filled[target])
            unfilled = gaps
            if not unfilled.any():
                break
        all_unfilled[target] |= unfilled.view(bool)
    return filled, all_unfilled
