"""The paper's object rules, which make a new object of an example. A sprite is a cut-out in RGBA."""

import cv2
import numpy as np

from camoflow.components.imaging.compositing import alpha_of, at_most, colours_of, fit_within, with_alpha
from camoflow.components.imaging.images import Floats, Pixels
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.imaging.shapes import slices
from camoflow.components.support.hashing import pick

# The shares of the objects that get each change.
_BLURRED_SHARE = 0.2
_NEW_HUE_SHARE = 0.5
_ANY_ANGLE_SHARE = 0.6  # the others are turned by about a multiple of a right angle

_BRIGHTNESS_LEVELS = np.linspace(0, 1, 256)


def vary_object(sprite: Pixels, rule: str, side: float, rng: np.random.Generator) -> Pixels:
    """A random variant of a sprite.

    Args:
        sprite: RGBA, or only its alpha. For that, the same numbers are drawn and only the alpha is returned.
        rule: `randpaste` only resizes; `augcolor` also recolours; `augreal` also turns, warps and blurs.
        side: The longer side of the result, in pixels.
        rng: Decides the changes.
    """
    sprite = at_most(sprite, round(2 * side))
    if rule != "randpaste":
        sprite = _recolour(sprite, rng)
    if rule != "augreal":
        return fit_within(sprite, side, side)
    sprite = _deform(sprite, side, rng)
    blur_sigma = rng.uniform(0.4, 1) if rng.random() < _BLURRED_SHARE else 0
    if blur_sigma and _has_colour(sprite):
        blurred = cv2.GaussianBlur(colours_of(sprite), (0, 0), blur_sigma)
        return with_alpha(blurred, alpha_of(sprite))
    return sprite


def partly_hidden(sprite: Pixels, rng: np.random.Generator) -> Pixels:
    """The sprite with gaps in which the background shows, as if it lay behind twigs or half under something."""
    height, width = sprite.shape[:2]
    if rng.random() < 0.5:
        cover = np.zeros((height, width), np.uint8)
        for start, end in (rng.uniform(-0.2, 1.2, (rng.integers(2, 7), 2, 2)) * (width, height)).astype(int).tolist():
            thickness = max(1, round(max(height, width) * rng.uniform(0.02, 0.07)))
            cv2.line(cover, start, end, color=255, thickness=thickness, lineType=cv2.LINE_AA)
    else:
        hills = cv2.resize(rng.random((4, 4)), (width, height), interpolation=cv2.INTER_CUBIC)
        cover = np.where(hills > np.quantile(hills, rng.uniform(0.55, 0.85)), 255, 0).astype(np.uint8)
    return with_alpha(colours_of(sprite), np.minimum(alpha_of(sprite), 255 - cover))


def _has_colour(sprite: Pixels) -> bool:
    return sprite.ndim == 3


def _recolour(sprite: Pixels, rng: np.random.Generator) -> Pixels:
    hue_shift = np.uint8(rng.integers(256) if rng.random() < _NEW_HUE_SHARE else 0)  # bytes wrap round, as hues do
    saturation_gain = rng.uniform(0.6, 1.6)
    gamma = rng.uniform(0.7, 1.5)
    brightness_gain = rng.uniform(0.75, 1.15)
    if not _has_colour(sprite):
        return sprite
    hue, saturation, brightness = cv2.split(cv2.cvtColor(colours_of(sprite), cv2.COLOR_RGB2HSV_FULL))
    brightness_table = (_BRIGHTNESS_LEVELS**gamma * 255 * brightness_gain).clip(0, 255).astype(np.uint8)
    changed = [
        hue + hue_shift,
        cv2.convertScaleAbs(saturation, alpha=saturation_gain),
        cv2.LUT(brightness, brightness_table),
    ]
    return with_alpha(cv2.cvtColor(cv2.merge(changed), cv2.COLOR_HSV2RGB_FULL), alpha_of(sprite))


def _deform(sprite: Pixels, side: float, rng: np.random.Generator) -> Pixels:
    """Show the sprite from another viewpoint, cropped tightly and fitted to `side`."""
    height, width = sprite.shape[:2]
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    moved = _move_corners(corners, (width, height), rng)
    moved *= max(1.0, side / max(width, height))  # a small sprite is enlarged by the warp itself
    moved -= moved.min(axis=0)
    matrix = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    size = np.ceil(moved.max(axis=0)).astype(int).clip(1).tolist()

    alpha = cv2.warpPerspective(alpha_of(sprite) if _has_colour(sprite) else sprite, matrix, size)
    tight = slices(bounding_box(alpha > 127) or (0, 0, 1, 1))
    if not _has_colour(sprite):
        return fit_within(alpha[tight], side, side)
    # Cubic interpolation is slower, and shows only where the result is not shrunk afterwards.
    interpolation = cv2.INTER_CUBIC if max(width, height) < 1.5 * side else cv2.INTER_LINEAR
    warped = cv2.warpPerspective(sprite, matrix, size, flags=interpolation, borderMode=cv2.BORDER_REPLICATE)
    warped = cv2.insertChannel(alpha, warped, 3)
    return fit_within(warped[tight], side, side)


def _move_corners(corners: Floats, size_wh: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Jitter each corner, which gives some perspective. Then stretch, perhaps mirror, and turn them all."""
    if rng.random() < _ANY_ANGLE_SHARE:
        angle = rng.uniform(0, 2 * np.pi)
    else:
        angle = rng.normal(0, 0.15) + rng.integers(4) * np.pi / 2
    rotation = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
    stretch_xy = np.exp(rng.uniform(-0.2, 0.2, 2))
    mirror_xy = (pick((-1, 1), rng), 1)
    jitter = rng.uniform(-0.08, 0.08, (4, 2)) * size_wh
    return np.asarray(((corners + jitter) * (stretch_xy * mirror_xy)) @ rotation)
