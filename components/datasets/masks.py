"""Mask files, however they were saved, to one boolean array; and fitting a mask to its image."""

import cv2
import numpy as np
from PIL import Image

from camoflow.components.datasets.images import Mask, Pixels, Preview, open_image, resize, turn, upright
from camoflow.components.errors import CamoflowError
from camoflow.components.rectangles import Rectangle

ASPECT_TOLERANCE = 0.05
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
        return values > 0, [("mask_values", "its values are colours or ids; all but black is object")]
    bright = values > 128
    if cv2.countNonZero(cv2.inRange(values, np.array(1), np.array(254))) == 0:
        return bright, []
    levels = np.flatnonzero(cv2.calcHist([values], [0], None, [256], [0, 256]))
    if not lossy and (levels[-1] <= 128 or (len(levels) == 2 and levels[0] == 0)):
        return values > 0, [("mask_values", f"its values reach only {levels[-1]}; all but black is object")]
    # Compression rings around a dark object colour, so there the cut follows the colour.
    cut = 128 if levels[-1] >= 250 or not lossy else levels[-1] // 2
    return values > cut, [("grey_mask", f"it has {len(levels)} grey levels; cut above {cut}")]


def fit_mask(mask: Mask, image: Preview, any_aspect: bool = False) -> tuple[Mask, list[Repair]]:
    """Bring a mask to its image's orientation and size."""
    repairs: list[Repair] = []
    if image.orientation != 1:
        turned = np.asarray(turn(Image.fromarray(mask.view(np.uint8)), image.orientation)) > 0
        if _drawn_before_turning(mask, turned, image):
            mask = turned
            repairs.append(("orientation", f"turned to follow its image's EXIF orientation {image.orientation}"))
    if mask.shape != (image.height, image.width):
        sizes = f"the mask is {mask.shape[1]}×{mask.shape[0]} and the image {image.width}×{image.height}"
        if not (any_aspect or aspects_agree(mask.shape, image)):
            raise LabelMisfit(f"{sizes}; their aspects differ by more than {ASPECT_TOLERANCE:.0%}")
        mask = resize(as_grey(mask), image.width, image.height) > 127
        repairs.append(("size_mismatch", f"{sizes}; the mask was resized"))
    return mask, repairs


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
        widened_grey = image.mode != "F" and not (values % 257).any()
        return ((values // 257).astype(np.uint8), False) if widened_grey else (values, True)
    red, green, blue, alpha = cv2.split(np.asarray(image.convert("RGBA")))
    brightest = cv2.max(cv2.max(red, green), blue)
    if alpha.min() < alpha.max():
        return alpha, False
    return brightest, not lossy and bool((red != green).any() or (green != blue).any())


def aspects_agree(size_hw: tuple[int, ...], image: Preview) -> bool:
    return bool(abs(size_hw[1] / size_hw[0] / (image.width / image.height) - 1) <= ASPECT_TOLERANCE)


def _drawn_before_turning(mask: Mask, turned: Mask, image: Preview) -> bool:
    """Some labelling tools obey EXIF and some do not. The shape tells, or else which outline follows the edges."""
    if aspects_agree(mask.shape, image) != aspects_agree(turned.shape, image):
        return aspects_agree(turned.shape, image)
    if not aspects_agree(mask.shape, image):
        return False
    side = 96
    grey = cv2.GaussianBlur(resize(image.grey, side, side).astype(np.float32), (0, 0), 0.7)
    edges = cv2.magnitude(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))
    as_is, as_turned = (resize(as_grey(candidate), side, side) for candidate in (mask, turned))
    if cv2.absdiff(as_is, as_turned).sum() <= 0.05 * as_is.sum():
        return False
    outlines = [cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3))) for small in (as_is, as_turned)]
    support, turned_support = (float((edges * outline).sum() / max(outline.sum(), 1)) for outline in outlines)
    if max(support, turned_support) <= 1.25 * min(support, turned_support):
        raise LabelMisfit(
            f"its image has EXIF orientation {image.orientation}, and the mask fits both before and after turning; "
            "save both upright, without the tag"
        )
    return turned_support > support
