"""Cut-outs, and the one compositor that every kind of pasting goes through."""

import cv2
import numpy as np

from camoflow.components.imaging.images import Floats, Mask, Pixels, resize
from camoflow.components.imaging.masks import as_grey, bounding_box

BLEND_MARGIN = 2  # pixels beyond a cut-out's mask that feathering may change
MIN_VISIBLE_CHANGE = 2.0  # mean difference, in grey levels, between something added and what it covers


# NumPy copies interleaved channels a byte at a time, so these three go through OpenCV.
def colours_of(sprite: Pixels) -> Pixels:
    return cv2.cvtColor(sprite, cv2.COLOR_RGBA2RGB)


def alpha_of(sprite: Pixels) -> Pixels:
    return cv2.extractChannel(sprite, 3)


def with_alpha(colours: Pixels, alpha: Pixels) -> Pixels:
    return cv2.insertChannel(alpha, cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA), 3)


def cut_out(image: Pixels, mask: Mask) -> Pixels | None:
    """The masked object as a tight RGBA sprite."""
    box = bounding_box(mask)
    if box is None:
        return None
    left, top, right, bottom = box
    return with_alpha(image[top:bottom, left:right], as_grey(mask[top:bottom, left:right]))


def fit_within(sprite: Pixels, width: float, height: float) -> Pixels:
    """Resize to the largest size that fits, keeping the aspect."""
    own_height, own_width = sprite.shape[:2]
    scale = min(width / own_width, height / own_height)
    return resize(sprite, max(1, int(own_width * scale)), max(1, int(own_height * scale)))


def at_most(sprite: Pixels, side: int) -> Pixels:
    """Shrink to fit a square, but never enlarge."""
    return fit_within(sprite, side, side) if max(sprite.shape[:2]) > side else sprite


def feather(sprite: Pixels, softness: float = 0.8) -> Pixels:
    """Soften a sprite's edge. It grows by `BLEND_MARGIN` on every side."""
    margins = (BLEND_MARGIN,) * 4
    grown = cv2.copyMakeBorder(sprite, *margins, cv2.BORDER_REPLICATE)
    alpha = cv2.copyMakeBorder(alpha_of(sprite), *margins, cv2.BORDER_CONSTANT, value=0)
    kernel_side = 2 * BLEND_MARGIN + 1
    soft_alpha = cv2.GaussianBlur(alpha, (kernel_side, kernel_side), softness)
    cv2.insertChannel(soft_alpha, grown, 3)
    return grown


def composite(background: Pixels, sprite: Pixels, opacity: float = 1.0, additive: bool = False) -> Pixels:
    """An RGBA sprite over, or added to, a background of the same size. Where alpha is 0 the background is kept."""
    alpha: Floats = alpha_of(sprite).astype(np.float32) * np.float32(opacity / 255)
    colours = colours_of(sprite)
    if additive:
        return cv2.add(background, (colours * alpha[..., None]).round().astype(np.uint8))
    return cv2.blendLinear(colours, background, alpha, 1 - alpha)


def texture_in_shape(outline: Pixels, texture: Pixels) -> Pixels:
    """A seam control: an object's alpha filled with background, so that there is a seam and no object."""
    height, width = outline.shape
    return with_alpha(resize(texture, width, height), outline)


def is_blank(pixels: Pixels, where: Mask | None = None) -> bool:
    """Black, as a safety checker or a numerical overflow leaves it; or one flat colour with no outline."""
    mask = None if where is None else np.ascontiguousarray(where).view(np.uint8)
    mean, deviation = cv2.meanStdDev(pixels, mask=mask)
    fills_its_box = where is None or np.count_nonzero(where) > 0.9 * where.size
    is_flat = deviation.max() < 1
    is_black = mean.max() < 1
    return bool(is_flat and (fills_its_box or is_black))
