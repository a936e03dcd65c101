"""Mask files, however they were saved, to one boolean array."""

import cv2
import numpy as np
from PIL import Image

from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import Mask, Pixels, UnreadableImage, open_image, upright
from camoflow.components.imaging.shapes import Rectangle

_MAX_MASK_COLOURS = 4096

Repair = tuple[str, str]  # fault, detail


class LabelMisfit(CamoflowError):
    pass


def encode_mask(mask: Mask) -> bytes:
    """One encoding for every mask, so that equal masks have equal hashes."""
    return cv2.imencode(".png", mask.view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()


def decode_mask(data: bytes) -> Mask:
    return read_mask(data)[0]


def read_mask(data: bytes) -> tuple[Mask, list[Repair]]:
    with open_image(data) as file:
        lossy = file.format == "JPEG" or (file.format == "WEBP" and b"VP8L" not in data[:64])
        image = upright(file)
        if image.mode == "1":
            return np.asarray(image).view(np.uint8) > 0, []
        values, are_ids = _object_values(image, lossy)
    if are_ids:
        return _all_but_black(values), [("mask_values", "its values are colours or ids; all but black is object")]
    bright = values > 128
    if np.count_nonzero(values) == np.count_nonzero(values == 255):
        return bright, []
    levels = np.flatnonzero(cv2.calcHist([values], [0], None, [256], [0, 256]))
    if not lossy and (levels[-1] <= 128 or (len(levels) == 2 and levels[0] == 0)):
        return _all_but_black(values), [("mask_values", f"its values reach only {levels[-1]}; all but black is object")]
    # Compression rings around a dark object colour, so there the cut follows the colour.
    cut = 128 if levels[-1] >= 250 or not lossy else levels[-1] // 2
    return values > cut, [("grey_mask", f"it has {len(levels)} grey levels; cut above {cut}")]


def _all_but_black(values: Pixels) -> Mask:
    if 0 < values.min() < values.max():
        raise UnreadableImage("it has several values and none is black, so the background is unknown; save that as 0")
    return np.asarray(values > 0)


def as_grey(mask: Mask) -> Pixels:
    return mask.view(np.uint8) * np.uint8(255)


def bounding_box(mask: Mask) -> Rectangle | None:
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    return (left, top, left + width, top + height) if width else None


def _object_values(image: Image.Image, lossy: bool) -> tuple[Pixels, bool]:
    """One value per pixel, and whether those are ids (any but 0 is object) instead of 8-bit grey."""
    if image.mode == "L":
        return np.asarray(image), False
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if image.mode == "F" and values.max() <= 1:
            return cv2.convertScaleAbs(values, alpha=255), False
        widened_grey = image.mode != "F" and not (values % 257).any()
        return ((values // 257).astype(np.uint8), False) if widened_grey else (values, True)
    red, green, blue, alpha = cv2.split(np.asarray(image.convert("RGBA")))
    brightest = cv2.max(cv2.max(red, green), blue)
    if alpha.min() < alpha.max():
        return alpha, False
    coloured_anyhow = bool((red != green).any() or (green != blue).any())
    coloured = coloured_anyhow and not lossy
    if coloured_anyhow and _is_photo(image, brightest):
        raise UnreadableImage("it looks like a photo, and not like a mask")
    has_ids = image.mode == "P" and len(image.getcolors() or ()) > 1
    if has_ids and (brightest.min() > 0 if coloured else brightest.max() == 0):
        # A palette without a black, or with nothing else, is only a way to show the ids.
        return np.asarray(image), True
    if coloured and brightest.min() > 0:
        return cv2.merge([red, green, blue, alpha]).view(np.uint32)[..., 0], True
    return brightest, coloured


def _is_photo(image: Image.Image, brightest: Pixels) -> bool:
    """Even a compressed mask has most of its pixels at about two levels."""
    shares = np.sort(cv2.calcHist([brightest], [0], None, [16], [0, 256]).ravel()) / brightest.size
    return image.getcolors(_MAX_MASK_COLOURS) is None and bool(shares[-2:].sum() < 0.7)
