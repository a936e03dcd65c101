"""Bringing a mask or boxes to their image's size and orientation."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from camoflow.components.datasets.formats.labels import NORMALISED
from camoflow.components.imaging.boxes import decode_rle, encode_rle
from camoflow.components.imaging.images import Floats, Mask, Preview, resize, turn
from camoflow.components.imaging.masks import LabelMisfit, Repair, as_grey
from camoflow.components.imaging.shapes import Box

ASPECT_TOLERANCE = 0.05
# For each EXIF orientation: whether x and y run backwards, once those from 5 on have swapped them.
_MIRRORED = {2: (1, 0), 3: (1, 1), 4: (0, 1), 5: (0, 0), 6: (1, 0), 7: (1, 1), 8: (0, 1)}
BOXES_TURNED, BOXES_NOT_TURNED = "orientation", "orientation_assumed"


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


def fit_boxes(
    boxes: Sequence[Box], frame: tuple[int, int] | None, image: Preview, drawn_unturned: bool = False
) -> tuple[tuple[Box, ...], list[Repair]]:
    """From the frame that the labels assume to the decoded image's pixels, clipped to the image.

    Where the frame's shape does not tell whether they were drawn before the EXIF turn, `drawn_unturned` does.
    """
    # A file of predictions lists boxes under the threshold too, and those are no labels.
    boxes = [box for box in boxes if box.kept]
    size = (image.width, image.height)
    orientation, repairs = _turn_for(frame, image, drawn_unturned) if boxes else (1, [])
    turned_size = size[::-1] if orientation >= 5 else size
    frame = frame or turned_size
    if boxes and frame not in (turned_size, NORMALISED):
        sizes = f"its labels are for {frame[0]}×{frame[1]} and the image is {size[0]}×{size[1]}"
        if not aspects_agree(frame if orientation >= 5 else frame[::-1], image):
            raise LabelMisfit(f"{sizes}; their aspects differ")
        repairs.append(("size_mismatch", f"{sizes}; the boxes were scaled"))

    def moved(coordinates: Sequence[float]) -> Floats:
        shares = np.reshape(coordinates, (-1, 2)) / frame
        if orientation != 1:
            shares = shares[:, ::-1] if orientation >= 5 else shares
            shares = np.where(_MIRRORED[orientation], 1 - shares, shares)
        return np.asarray((shares * size).round(3) + 0.0)

    fitted, outside = [], 0
    for box in boxes:
        corners = np.sort(moved(box.xyxy), axis=0)
        inside = corners.clip(0, size)
        outside += bool(np.abs(corners - inside).max() > 0.5)
        left, top, right, bottom = inside.ravel().tolist()
        rle = box.rle
        if rle and (frame != size or orientation != 1):
            turned = turn(Image.fromarray(as_grey(decode_rle(rle, *frame))), orientation)
            rle = encode_rle(resize(np.asarray(turned), *size) > 127)
        if right > left and bottom > top:
            polygons = tuple(tuple(moved(polygon).ravel().tolist()) for polygon in box.polygons)
            fitted.append(Box((left, top, right, bottom), box.label, polygons=polygons, rle=rle, crowd=box.crowd))
    if outside:
        repairs.append(("box_outside", f"{outside} of its boxes left the image, and were clipped"))
    if len(fitted) < len(boxes):
        repairs.append(
            ("empty_box", f"{len(boxes) - len(fitted)} of its boxes had no area in the image, and were dropped")
        )
    return tuple(fitted), repairs


def _turn_for(frame: tuple[int, int] | None, image: Preview, drawn_unturned: bool) -> tuple[int, list[Repair]]:
    """The orientation to apply to an image's boxes."""
    if image.orientation == 1:
        return 1, []
    turned = [(BOXES_TURNED, f"its boxes were turned to follow its EXIF orientation {image.orientation}")]
    if frame and frame != NORMALISED and image.orientation >= 5:
        fits_turned, fits_upright = aspects_agree(frame, image), aspects_agree(frame[::-1], image)
        if fits_turned != fits_upright:
            return (image.orientation, turned) if fits_turned else (1, [])
    if drawn_unturned:
        return image.orientation, turned
    detail = f"it has EXIF orientation {image.orientation}; its boxes are taken to be drawn on the upright photo"
    return 1, [(BOXES_NOT_TURNED, detail)]
