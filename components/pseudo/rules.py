"""The paper's rules for varying an object, and for filling the place where a real one was."""

import cv2
import numpy as np

from camoflow.components.imaging.compositing import alpha_of, at_most, colours_of, fit_within, with_alpha
from camoflow.components.imaging.images import Mask, Pixels
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import slices
from camoflow.components.support.hashing import pick

_PLACES_TRIED = 8
_SHARES = np.linspace(0, 1, 256)


def vary_object(sprite: Pixels, rule: str, side: float, rng: np.random.Generator) -> Pixels:
    """RandPaste only sizes it; AugColor also recolours it; AugReal also turns, warps and blurs it.

    Given only a sprite's alpha, it draws the same numbers and gives only the alpha.
    """
    sprite = at_most(sprite, round(2 * side))
    if rule != "randpaste":
        sprite = _recolour(sprite, rng)
    if rule != "augreal":
        return fit_within(sprite, side, side)
    sprite = _deform(sprite, side, rng)
    blur = rng.uniform(0.4, 1) if rng.random() < 0.2 else 0
    if blur and sprite.ndim == 3:
        return with_alpha(cv2.GaussianBlur(colours_of(sprite), (0, 0), blur), alpha_of(sprite))
    return sprite


def erase(image: Pixels, holes: Mask, rule: str, rng: np.random.Generator) -> Pixels:
    """RandPaste fills with the surroundings; Inpaint interpolates; PaintPaste fills, and interpolates the seam."""
    if rule == "none" or not holes.any():
        return image
    if rule == "inpaint":
        return cv2.inpaint(image, holes.view(np.uint8), 3, cv2.INPAINT_TELEA)
    filled, left_over = _fill_from_surroundings(image, holes, rng)
    if rule == "paintpaste":
        left_over |= cv2.morphologyEx(holes.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    return cv2.inpaint(filled, left_over.view(np.uint8), 2, cv2.INPAINT_TELEA) if left_over.any() else filled


def _fill_from_surroundings(image: Pixels, holes: Mask, rng: np.random.Generator) -> tuple[Pixels, Mask]:
    """Copy from the best of a few places for each hole. Also returns what no clean pixel could be found for."""
    filled, left_over = image.copy(), np.zeros_like(holes)
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(holes.view(np.uint8))
    reaches = np.minimum(statistics[1:, [cv2.CC_STAT_HEIGHT, cv2.CC_STAT_WIDTH]] * 3 // 2 + 8, len(holes) // 2)
    margin = int(reaches.max())
    margins = (margin,) * 4
    # Places beyond the edge are mirrored back in.
    source, dirty = (cv2.copyMakeBorder(x, *margins, cv2.BORDER_REFLECT) for x in (image, holes.view(np.uint8)))
    shifts = rng.integers(-reaches[:, None], reaches[:, None], (count - 1, _PLACES_TRIED, 2), endpoint=True) + margin
    for label, (left, top, width, height, _) in enumerate(statistics[1:].tolist(), start=1):
        own = np.s_[top : top + height, left : left + width]
        hole = (labels[own] == label).view(np.uint8)
        places = [np.s_[top + y : top + y + height, left + x : left + x + width] for y, x in shifts[label - 1].tolist()]
        for place in sorted(places, key=lambda place: np.count_nonzero(dirty[place] & hole)):
            remaining = dirty[place] & hole
            cv2.copyTo(source[place], hole ^ remaining, filled[own])
            if not (hole := remaining).any():
                break
        left_over[own] |= hole.view(bool)
    return filled, left_over


def _recolour(sprite: Pixels, rng: np.random.Generator) -> Pixels:
    turn = np.uint8(rng.integers(256) if rng.random() < 0.5 else 0)
    vividness, gamma, gain = rng.uniform(0.6, 1.6), rng.uniform(0.7, 1.5), rng.uniform(0.75, 1.15)
    if sprite.ndim == 2:
        return sprite
    hue, saturation, value = cv2.split(cv2.cvtColor(colours_of(sprite), cv2.COLOR_RGB2HSV_FULL))
    levels = (_SHARES**gamma * 255 * gain).clip(0, 255).astype(np.uint8)
    changed = cv2.merge([hue + turn, cv2.convertScaleAbs(saturation, alpha=vividness), cv2.LUT(value, levels)])
    return with_alpha(cv2.cvtColor(changed, cv2.COLOR_HSV2RGB_FULL), alpha_of(sprite))


def _deform(sprite: Pixels, side: float, rng: np.random.Generator) -> Pixels:
    height, width = sprite.shape[:2]
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.normal(0, 0.15) + rng.integers(4) * np.pi / 2
    rotation = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
    stretch = np.exp(rng.uniform(-0.2, 0.2, 2)) * (pick((-1, 1), rng), 1)
    moved = (corners + rng.uniform(-0.08, 0.08, (4, 2)) * (width, height)) * stretch @ rotation
    moved *= max(1.0, side / max(width, height))
    moved -= moved.min(axis=0)
    matrix = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    size = np.ceil(moved.max(axis=0)).astype(int).clip(1).tolist()
    warped = cv2.warpPerspective(alpha_of(sprite) if sprite.ndim == 3 else sprite, matrix, size)
    tight = slices(bounding_box(warped > 127) or (0, 0, 1, 1))
    if sprite.ndim == 3:
        # Cubic interpolation is slower, and shows only where the result is not shrunk afterwards.
        quality = cv2.INTER_CUBIC if max(width, height) < 1.5 * side else cv2.INTER_LINEAR
        smooth = cv2.warpPerspective(sprite, matrix, size, flags=quality, borderMode=cv2.BORDER_REPLICATE)
        warped = cv2.insertChannel(warped, smooth, 3)
    return fit_within(warped[tight], side, side)
