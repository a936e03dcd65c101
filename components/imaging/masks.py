"""Mask files, however they were saved, to one boolean array."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.bit_depth import to_eight_bits
from camoflow.components.imaging.images import Mask, Pixels, UnreadableImage, decode_image, open_image, upright
from camoflow.components.imaging.shapes import Rectangle

_MAX_MASK_COLOURS = 4096
_VOID = 255
_VOC_VOID_COLOUR = (224, 224, 192)
_MAX_ID_BESIDE_VOID = 64

Repair = tuple[str, str]  # fault, detail


@dataclass(frozen=True)
class MaskLabel:
    """What a mask file says."""

    object: Mask
    repairs: tuple[Repair, ...] = ()
    void: Mask | None = None  # what its labeller left undecided, such as a border around the object


class LabelMisfit(CamoflowError):
    pass


def encode_mask(mask: Mask) -> bytes:
    """One encoding for every mask, so that equal masks have equal hashes."""
    return cv2.imencode(".png", mask.view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()


def decode_mask(data: bytes) -> Mask:
    """Where the object is."""
    return read_mask(data).object


def decode_map(data: bytes) -> Pixels:
    """A file of probabilities as 8-bit grey. They may be stored as transparency, and are never stretched."""
    with open_image(data) as file:
        if file.mode.startswith(("I", "F")):
            values = np.asarray(upright(file))
            # 16-bit files often hold 8-bit values.
            return to_eight_bits(values.astype(np.int32) if values.dtype.kind == "u" else values)
        if not file.has_transparency_data:
            return np.asarray(upright(file).convert("L"))
    grey, alpha = cv2.split(decode_image(data, "LA"))
    if not _is_drawn_in_alpha(grey, alpha):
        return grey
    red, _, blue, _ = cv2.split(decode_image(data, "RGBA"))
    visible = grey[alpha > 0]
    is_grey_map_on_nothing = (red == blue).all() and visible.size > 0 and visible.min() < visible.max()
    return np.minimum(grey, alpha) if is_grey_map_on_nothing else alpha


def read_mask(data: bytes) -> MaskLabel:
    """Read a mask in any of the ways that people save one.

    Raises:
        UnreadableImage: If it is no image, is a photo, or does not show which value is the background.
    """
    with open_image(data) as file:
        is_lossy = file.format == "JPEG" or (file.format == "WEBP" and b"VP8L" not in data[:64])
        image = upright(file)
        if image.mode == "1":
            return MaskLabel(np.asarray(image).view(np.uint8) > 0)
        values, are_ids = _object_values(image, is_lossy)
        is_black_and_white = not are_ids and np.count_nonzero(values) == np.count_nonzero(values == 255)
        void = None if is_lossy or (is_black_and_white and image.mode != "P") else _void_of(image, values)
    if void is not None:
        ids = np.asarray(image) if image.mode == "P" else values
        repair = ("void", "its value 255 marks undecided pixels, which are not scored; all else but 0 is object")
        return MaskLabel((ids > 0) & ~void, (repair,), void)
    if are_ids:
        repair = ("mask_values", "its values are colours or ids; all but black is object")
        return MaskLabel(_all_but_black(values), (repair,))
    return MaskLabel(values > 128) if is_black_and_white else _cut_grey(values, is_lossy)


def as_grey(mask: Mask) -> Pixels:
    """0 and 255."""
    return mask.view(np.uint8) * np.uint8(255)


def bounding_box(mask: Mask) -> Rectangle | None:
    """None for an empty mask."""
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    return (left, top, left + width, top + height) if width else None


def _cut_grey(values: Pixels, is_lossy: bool) -> MaskLabel:
    levels = np.flatnonzero(cv2.calcHist([values], [0], None, [256], [0, 256]))
    darkest, brightest = levels[0], levels[-1]
    is_one_shade_on_black = len(levels) == 2 and darkest == 0
    if not is_lossy and (brightest <= 128 or is_one_shade_on_black):
        repair = ("mask_values", f"its values reach only {brightest}; all but black is object")
        return MaskLabel(_all_but_black(values), (repair,))
    # Compression rings around a dark object colour, so there the cut follows the colour.
    cut = brightest // 2 if is_lossy and brightest < 250 else 128
    return MaskLabel(values > cut, (("grey_mask", f"it has {len(levels)} grey levels; cut above {cut}"),))


def _all_but_black(values: Pixels) -> Mask:
    if 0 < values.min() < values.max():
        raise UnreadableImage(
            "it has several values and none is black, as in a trimap, so the background is unknown; save that as 0"
        )
    return np.asarray(values > 0)


def _void_of(image: Image.Image, values: Pixels) -> Mask | None:
    """Segmentation datasets number their classes from 1, and mark with 255 what is neither object nor background."""
    if image.mode in ("P", "RGB"):
        void = cv2.inRange(np.asarray(image.convert("RGB")), _VOC_VOID_COLOUR, _VOC_VOID_COLOUR) > 0
        if void.any() and not values.all():
            return np.asarray(void)
    ids = np.asarray(image) if image.mode == "P" else values
    void = ids == _VOID
    objects = (ids > 0) & ~void
    if not (void.any() and objects.any()) or ids.all() or ids[objects].max() > _MAX_ID_BESIDE_VOID:
        return None
    if image.mode == "P" and (values[void] == 0).all() and (values[ids == 0] > 0).all():
        return None  # a palette that runs from white to black
    # Resizing and compression leave faint specks around a white object, while classes fill whole regions.
    interior = cv2.erode(objects.view(np.uint8), np.ones((3, 3), np.uint8))
    has_regions = np.count_nonzero(interior) > np.count_nonzero(objects) / 4
    return void if has_regions and not _is_halo(objects, void) else None


def _is_halo(faint: Mask, white: Mask) -> bool:
    """Whether faint values lie around white ones, like a soft edge. A void border lies around its object instead."""
    beside_background = cv2.dilate((~faint & ~white).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    white_interior = cv2.erode(white.view(np.uint8), np.ones((3, 3), np.uint8))
    return bool(white_interior.any() and not (white & beside_background).any())


def _object_values(image: Image.Image, is_lossy: bool) -> tuple[Pixels, bool]:
    """One value per pixel, and whether those are ids (any but 0 is object) instead of 8-bit grey."""
    if image.mode == "L":
        return np.asarray(image), False
    if image.mode.startswith(("I", "F")):
        return _deep_values(np.asarray(image))
    red, green, blue, alpha = cv2.split(np.asarray(image.convert("RGBA")))
    brightest = cv2.max(cv2.max(red, green), blue)
    if _is_drawn_in_alpha(brightest, alpha):
        return alpha, False
    has_colour = bool((red != green).any() or (green != blue).any())
    if has_colour and _is_photo(image, brightest):
        raise UnreadableImage("it looks like a photo, and not like a mask")
    # Compression tints grey pixels, so only a lossless file's colours stand for classes.
    colours_are_ids = has_colour and not is_lossy
    has_no_black = brightest.min() > 0
    is_all_black = brightest.max() == 0
    has_indices = image.mode == "P" and len(image.getcolors() or ()) > 1
    if has_indices and (has_no_black if colours_are_ids else is_all_black):
        # A palette without a black, or with nothing else, is only a way to show the ids.
        return np.asarray(image), True
    if colours_are_ids and has_no_black:
        return cv2.merge([red, green, blue, alpha]).view(np.uint32)[..., 0], True
    return brightest, colours_are_ids


def _deep_values(values: Pixels) -> tuple[Pixels, bool]:
    if values.dtype.kind == "f":
        return (cv2.convertScaleAbs(values, alpha=255), False) if values.max() <= 1 else (values, True)
    # 8-bit grey that was saved with 16 bits holds multiples of 257.
    is_widened_grey = not (values % 257).any()
    return ((values // 257).astype(np.uint8), False) if is_widened_grey else (values, True)


def _is_drawn_in_alpha(shade: Pixels, alpha: Pixels) -> bool:
    """A wholly transparent file of one colour is an empty drawing of this kind."""
    return bool(alpha.min() < alpha.max() or (alpha.max() < 255 and shade.min() == shade.max()))


def _is_photo(image: Image.Image, brightest: Pixels) -> bool:
    """Even a compressed mask has most of its pixels at about two levels."""
    shares = np.sort(cv2.calcHist([brightest], [0], None, [16], [0, 256]).ravel()) / brightest.size
    has_many_colours = image.getcolors(_MAX_MASK_COLOURS) is None
    return has_many_colours and bool(shares[-2:].sum() < 0.7)
