"""The paper's rules for varying an object, and for filling the place where a real one was."""

import cv2
import numpy as np

from camoflow.components.compositing import at_most, fit_within
from camoflow.components.datasets.images import Mask, Pixels
from camoflow.components.datasets.masks import bounding_box

_PLACES_TRIED = 12


def vary_object(sprite: Pixels, rule: str, side: float, rng: np.random.Generator) -> Pixels:
    """RandPaste only sizes it; AugColor also recolours it; AugReal also turns, warps and blurs it."""
    sprite = at_most(sprite, round(2 * side))
    if rule != "randpaste":
        sprite = _recolour(sprite, rng)
    if rule != "augreal":
        return fit_within(sprite, side, side)
    sprite = _deform(sprite, side, rng)
    if rng.random() < 0.2:
        sprite[..., :3] = cv2.GaussianBlur(sprite[..., :3], (0, 0), rng.uniform(0.4, 1))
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
    filled, left_over = image.copy(), holes.copy()
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(holes.view(np.uint8))
    limits = np.array(holes.shape)
    for label in range(1, count):
        rows, columns = np.nonzero(labels == label)
        reach = statistics[label, [cv2.CC_STAT_HEIGHT, cv2.CC_STAT_WIDTH]] * 1.5 + 8
        shifts = rng.uniform(-reach, reach, (_PLACES_TRIED, 2)).astype(int)
        # Places beyond the edge are mirrored back in.
        sources = [
            limits - 1 - np.abs((np.column_stack([rows, columns]) + shift) % (2 * limits - 1) - limits + 1)
            for shift in shifts
        ]
        for source in sorted(sources, key=lambda places: holes[places[:, 0], places[:, 1]].sum()):
            usable = left_over[rows, columns] & ~holes[source[:, 0], source[:, 1]]
            filled[rows[usable], columns[usable]] = image[source[usable, 0], source[usable, 1]]
            left_over[rows[usable], columns[usable]] = False
            if not left_over[rows, columns].any():
                break
    return filled, left_over


def _recolour(sprite: Pixels, rng: np.random.Generator) -> Pixels:
    hue, saturation, value = cv2.split(cv2.cvtColor(sprite[..., :3], cv2.COLOR_RGB2HSV_FULL))
    hue += np.uint8(rng.integers(256) if rng.random() < 0.5 else 0)
    saturation = cv2.convertScaleAbs(saturation, alpha=rng.uniform(0.6, 1.6))
    levels = (np.linspace(0, 1, 256) ** rng.uniform(0.7, 1.5) * 255 * rng.uniform(0.75, 1.15)).clip(0, 255)
    colours = cv2.cvtColor(
        cv2.merge([hue, saturation, cv2.LUT(value, levels.astype(np.uint8))]), cv2.COLOR_HSV2RGB_FULL
    )
    return np.dstack([colours, sprite[..., 3]])


def _deform(sprite: Pixels, side: float, rng: np.random.Generator) -> Pixels:
    height, width = sprite.shape[:2]
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.normal(0, 0.15) + rng.integers(4) * np.pi / 2
    rotation = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
    stretch = np.exp(rng.uniform(-0.2, 0.2, 2)) * (rng.choice((-1, 1)), 1)
    moved = (corners + rng.uniform(-0.08, 0.08, (4, 2)) * (width, height)) * stretch @ rotation
    moved *= max(1.0, side / max(width, height))
    moved -= moved.min(axis=0)
    matrix = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    size = np.ceil(moved.max(axis=0)).astype(int).clip(1).tolist()
    colours = cv2.warpPerspective(sprite[..., :3], matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    alpha = cv2.warpPerspective(sprite[..., 3], matrix, size)
    left, top, right, bottom = bounding_box(alpha > 127) or (0, 0, 1, 1)
    return fit_within(np.dstack([colours, alpha])[top:bottom, left:right], side, side)
