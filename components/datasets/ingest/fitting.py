"""Bringing a mask or boxes to their image's size and orientation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image

from camoflow.components.datasets.formats.labels import NORMALISED
from camoflow.components.imaging.boxes import decode_rle, encode_rle
from camoflow.components.imaging.images import Floats, Mask, Pixels, Preview, resize, turn
from camoflow.components.imaging.masks import LabelMisfit, MaskLabel, Repair, as_grey
from camoflow.components.imaging.shapes import Box

ASPECT_TOLERANCE = 0.05
# For each EXIF orientation: whether x and y run backwards, once those from 5 on have swapped them.
_MIRRORED = {2: (1, 0), 3: (1, 1), 4: (0, 1), 5: (0, 0), 6: (1, 0), 7: (1, 1), 8: (0, 1)}
BOXES_TURNED = "orientation"
BOXES_NOT_TURNED = "orientation_assumed"
_COMPARED_SIDE = 96


def fit_mask(label: MaskLabel, image: Preview, any_aspect: bool = False) -> MaskLabel:
    """Bring a mask to its image's orientation and size, adding to its repairs.

    Raises:
        LabelMisfit: If their aspects differ and `any_aspect` is not set, or if the right orientation is unknown.
    """
    if image.orientation != 1 and _drawn_before_turning(label.object, image):
        repair = ("orientation", f"turned to follow its image's EXIF orientation {image.orientation}")
        label = _repaired(label, repair, lambda mask: _turned(mask, image.orientation))
    height, width = label.object.shape
    if (width, height) != (image.width, image.height):
        sizes = f"the mask is {width}×{height} and the image {image.width}×{image.height}"
        if not (any_aspect or _aspects_agree(width, height, image)):
            raise LabelMisfit(f"{sizes}; their aspects differ by more than {ASPECT_TOLERANCE:.0%}")
        repair = ("size_mismatch", f"{sizes}; the mask was resized")
        label = _repaired(label, repair, lambda mask: _resized(mask, image.width, image.height))
    return label


def fit_boxes(
    boxes: Sequence[Box], frame: tuple[int, int] | None, image: Preview, drawn_unturned: bool = False
) -> tuple[tuple[Box, ...], list[Repair]]:
    """Bring boxes to the decoded image's pixels, clipped to the image.

    Args:
        boxes: As their file gives them.
        frame: The width and height that they assume, if the file says.
        image: Their image.
        drawn_unturned: Whether they were drawn before the EXIF turn, for when the frame's shape does not tell.

    Returns:
        The boxes that have an area in the image, and what had to be repaired.
    """
    # A file of predictions lists boxes under the threshold too, and those are no labels.
    boxes = [box for box in boxes if box.kept]
    if not boxes:
        return (), []
    orientation, repairs = _turn_for(frame, image, drawn_unturned)
    size = (image.width, image.height)
    size_as_drawn = size[::-1] if orientation >= 5 else size
    frame = frame or size_as_drawn
    if frame not in (size_as_drawn, NORMALISED):
        sizes = f"its labels are for {frame[0]}×{frame[1]} and the image is {image.width}×{image.height}"
        upright_width, upright_height = frame[::-1] if orientation >= 5 else frame
        if not _aspects_agree(upright_width, upright_height, image):
            raise LabelMisfit(f"{sizes}; their aspects differ")
        repairs.append(("size_mismatch", f"{sizes}; the boxes were scaled"))

    mapping = _Mapping(frame=frame, orientation=orientation, size=size)
    fitted = []
    clipped = 0
    for box in boxes:
        corners = np.sort(mapping.points(box.xyxy), axis=0)
        inside = corners.clip(0, size)
        clipped += bool(np.abs(corners - inside).max() > 0.5)
        left, top, right, bottom = inside.ravel().tolist()
        if right > left and bottom > top:
            polygons = tuple(tuple(mapping.points(polygon).ravel().tolist()) for polygon in box.polygons)
            rle = mapping.run_lengths(box.rle) if box.rle else None
            fitted.append(replace(box, xyxy=(left, top, right, bottom), score=None, polygons=polygons, rle=rle))
    if clipped:
        repairs.append(("box_outside", f"{clipped} of its boxes left the image, and were clipped"))
    dropped = len(boxes) - len(fitted)
    if dropped:
        repairs.append(("empty_box", f"{dropped} of its boxes had no area in the image, and were dropped"))
    return tuple(fitted), repairs


@dataclass(frozen=True, kw_only=True)
class _Mapping:
    """From the frame that labels were drawn in to the decoded image. Both are a width and a height."""

    frame: tuple[int, int]
    orientation: int
    size: tuple[int, int]

    def points(self, coordinates: Sequence[float]) -> Floats:
        shares = np.reshape(coordinates, (-1, 2)) / self.frame
        if self.orientation >= 5:
            shares = shares[:, ::-1]
        if self.orientation != 1:
            shares = np.where(_MIRRORED[self.orientation], 1 - shares, shares)
        # Adding zero turns -0.0 into 0.0, which would otherwise hash differently.
        return np.asarray((shares * self.size).round(3) + 0.0)

    def run_lengths(self, rle: str) -> str:
        if self.frame == self.size and self.orientation == 1:
            return rle
        return encode_rle(_resized(_turned(decode_rle(rle, *self.frame), self.orientation), *self.size))


def _repaired(label: MaskLabel, repair: Repair, change: Callable[[Mask], Mask]) -> MaskLabel:
    void = None if label.void is None else change(label.void)
    return MaskLabel(object=change(label.object), repairs=(*label.repairs, repair), void=void)


def _turned(mask: Mask, orientation: int) -> Mask:
    return np.asarray(turn(Image.fromarray(mask.view(np.uint8)), orientation)) > 0


def _resized(mask: Mask, width: int, height: int) -> Mask:
    return resize(as_grey(mask), width, height) > 127


def _aspects_agree(width: int, height: int, image: Preview) -> bool:
    return abs(width / height / (image.width / image.height) - 1) <= ASPECT_TOLERANCE


def _drawn_before_turning(mask: Mask, image: Preview) -> bool:
    """Some labelling tools obey EXIF and some do not. The shape tells, or else which outline follows the edges."""
    turned = _turned(mask, image.orientation)
    fits_as_is = _aspects_agree(mask.shape[1], mask.shape[0], image)
    fits_turned = _aspects_agree(turned.shape[1], turned.shape[0], image)
    if not (fits_as_is and fits_turned):
        return fits_turned

    small = resize(as_grey(mask), _COMPARED_SIDE, _COMPARED_SIDE)
    small_turned = resize(as_grey(turned), _COMPARED_SIDE, _COMPARED_SIDE)
    is_symmetric = cv2.absdiff(small, small_turned).sum() <= 0.05 * small.sum()
    if is_symmetric:
        return False
    grey = cv2.GaussianBlur(resize(image.grey, _COMPARED_SIDE, _COMPARED_SIDE).astype(np.float32), (0, 0), 0.7)
    edges = cv2.magnitude(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))
    support, turned_support = _along_outline(edges, small), _along_outline(edges, small_turned)
    if max(support, turned_support) <= 1.25 * min(support, turned_support):
        raise LabelMisfit(
            f"its image has EXIF orientation {image.orientation}, and the mask fits both before and after turning; "
            "save both upright, without the tag"
        )
    return turned_support > support


def _along_outline(edges: Floats, mask: Pixels) -> float:
    """The mean strength of a photo's edges along a mask's outline."""
    outline = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    return float((edges * outline).sum() / max(outline.sum(), 1))


def _turn_for(frame: tuple[int, int] | None, image: Preview, drawn_unturned: bool) -> tuple[int, list[Repair]]:
    """The orientation to apply to an image's boxes."""
    if image.orientation == 1:
        return 1, []
    turned = [(BOXES_TURNED, f"its boxes were turned to follow its EXIF orientation {image.orientation}")]
    if frame and frame != NORMALISED and image.orientation >= 5:
        width, height = frame
        fits_upright, fits_turned = _aspects_agree(width, height, image), _aspects_agree(height, width, image)
        if fits_turned != fits_upright:
            return (image.orientation, turned) if fits_turned else (1, [])
    if drawn_unturned:
        return image.orientation, turned
    detail = f"it has EXIF orientation {image.orientation}; its boxes are taken to be drawn on the upright photo"
    return 1, [(BOXES_NOT_TURNED, detail)]
