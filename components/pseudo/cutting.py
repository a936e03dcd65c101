"""Cutting examples out of their photos with Segment Anything (Kirillov et al., 2023).

Its encoder costs seconds an image, whatever the image shows. So several examples share one image, the "sheet".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from camoflow.components.imaging.boxes import shape_mask
from camoflow.components.imaging.compositing import at_most
from camoflow.components.imaging.images import Floats, Mask, Pixels, resize
from camoflow.components.imaging.shapes import Box, Rectangle, size_of, slices
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.nn.weights import locate_weights
from camoflow.components.support.progress import track
from camoflow.components.support.threads import batches

_CELLS_PER_SIDE = 4  # of a sheet
_CONTEXT = 0.2  # how much of a box's surroundings its cell shows, on each side, as a share of the box
# Where in a photo its subject might lie: all of it for a tight crop, or this share of the way in.
_SUBJECT_INSETS = (0.0, 0.1, 0.22)


@dataclass(frozen=True, kw_only=True)
class _Placement:
    """The same box in two images."""

    in_photo: Rectangle
    on_sheet: Rectangle


@torch.no_grad()
def segment(prompts: Sequence[tuple[Pixels, Box | None]], source: str, device: torch.device) -> list[Mask]:
    """Find the outline of one object in each photo.

    Args:
        prompts: Photos, each with its object's box, or with None if the object is the photo's subject.
        source: The hub id or folder of a Segment Anything model.
        device: Where it runs.

    Returns:
        A mask at each photo's size.
    """
    from transformers import SamModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    model = SamModel.from_pretrained(locate_weights(source, "segmenter")).to(device).eval()
    side = model.config.vision_config.image_size
    masks = []
    for group in track(list(batches(prompts, _CELLS_PER_SIDE**2)), "Cutting out examples"):
        sheet = np.zeros((side, side, 3), np.uint8)
        placements = [_draw_in_cell(sheet, number, photo, box) for number, (photo, box) in enumerate(group)]
        embedding = model.get_image_embeddings(normalise(as_batch([sheet], device)))
        for (photo, box), placement in zip(group, placements, strict=True):
            candidates = _candidate_logits(model, embedding, placement.on_sheet, is_whole_photo=box is None)
            masks.append(_mask_in_photo(max(candidates, key=_merit), photo, box, placement.in_photo))
    return masks


def _draw_in_cell(sheet: Pixels, number: int, photo: Pixels, box: Box | None) -> _Placement:
    """Draw the box and its surroundings in the middle of the sheet's cell with this `number`."""
    height, width = photo.shape[:2]
    photo_wh = np.array([width, height])
    top_left, bottom_right = np.reshape(box.xyxy if box else (0, 0, width, height), (2, 2)).round()
    top_left = np.minimum(top_left, photo_wh - 1)
    bottom_right = np.maximum(bottom_right, top_left + 1)

    # A point of the photo lies in the cell at point × scale + offset.
    cell_side = len(sheet) // _CELLS_PER_SIDE
    scale = cell_side / ((bottom_right - top_left).max() * (1 + 2 * _CONTEXT))
    offset = cell_side / 2 - (top_left + bottom_right) / 2 * scale
    row, column = divmod(number, _CELLS_PER_SIDE)
    cell_left, cell_top = column * cell_side, row * cell_side
    cell = (cell_left, cell_top, cell_left + cell_side, cell_top + cell_side)
    sheet[slices(cell)] = _warped(photo, scale=scale, offset=offset, side=cell_side)

    return _Placement(
        in_photo=_rectangle(top_left, bottom_right),
        on_sheet=_rectangle(
            np.floor(top_left * scale + offset + (cell_left, cell_top)),
            np.ceil(bottom_right * scale + offset + (cell_left, cell_top)),
        ),
    )


def _warped(photo: Pixels, *, scale: float, offset: Floats, side: int) -> Pixels:
    """A square that shows the photo scaled and then moved."""
    # Warping alone would alias, so shrink by averaging first.
    height, width = photo.shape[:2]
    shrunk = at_most(photo, max(1, round(max(height, width) * scale)))
    remaining_scale = scale * np.divide((width, height), (shrunk.shape[1], shrunk.shape[0]))
    matrix = np.column_stack([np.diag(remaining_scale), offset + (remaining_scale - 1) / 2])
    # Beyond the photo goes its rim's usual colour. Mirroring or smearing would prolong an object at the edge.
    rim = np.concatenate([photo[0], photo[-1], photo[:, 0], photo[:, -1]])
    rim_colour = np.median(rim, axis=0).tolist()
    return cv2.warpAffine(shrunk, matrix, (side, side), flags=cv2.INTER_CUBIC, borderValue=rim_colour)


def _rectangle(top_left: Floats, bottom_right: Floats) -> Rectangle:
    return int(top_left[0]), int(top_left[1]), int(bottom_right[0]), int(bottom_right[1])


def _candidate_logits(model: Any, embedding: Tensor, on_sheet: Rectangle, *, is_whole_photo: bool) -> list[Floats]:
    """The model's answers within a box on the sheet: one for an object's box, and several for a whole photo."""
    width, height = size_of(on_sheet)
    inwards = np.array([width, height, -width, -height])
    insets = _SUBJECT_INSETS if is_whole_photo else (0.0,)
    boxes = np.array([[on_sheet + inset * inwards for inset in insets]], np.float32)
    output = model(
        image_embeddings=embedding,
        input_boxes=torch.from_numpy(boxes).to(embedding.device),
        multimask_output=is_whole_photo,
    )
    side = model.config.vision_config.image_size
    small_logits = output.pred_masks.flatten(0, 2).cpu().numpy()
    return [cv2.resize(logits, (side, side))[slices(on_sheet)] for logits in small_logits]


def _mask_in_photo(logits: Floats, photo: Pixels, box: Box | None, in_photo: Rectangle) -> Mask:
    """The mask at the photo's size. It stays within an oriented box."""
    height, width = photo.shape[:2]
    mask = np.zeros((height, width), bool)
    mask[slices(in_photo)] = _largest_solid_part(resize(logits, *size_of(in_photo)) > 0)
    oriented_box = shape_mask(box, width, height) if box else None
    return mask if oriented_box is None else mask & oriented_box


def _merit(logits: Floats) -> float:
    """How much an answer looks like a photo's subject, and not like its background or a detail.

    The subject has a crisp outline, is one solid piece, is large, and leaves the corners free.
    """
    mask = _largest_solid_part(logits > 0)
    crispness = (logits > 1).sum() / max((logits > -1).sum(), 1)
    solidity = (logits[mask] > 0).sum() / max(mask.sum(), 1)
    size = mask.mean() ** 0.5
    height, width = mask.shape
    corner_cover = mask[np.ix_(_outer_eighths(height), _outer_eighths(width))].mean()
    return float(crispness + solidity + (size - corner_cover) / 2)


def _outer_eighths(length: int) -> list[int]:
    """The indices at both ends of an axis."""
    count = length // 8 + 1
    return [*range(count), *range(-count, 0)]


def _largest_solid_part(mask: Mask) -> Mask:
    """The largest connected part, with its holes filled."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    solid = np.zeros(mask.shape, np.uint8)
    if outlines:
        largest = max(outlines, key=cv2.contourArea)
        cv2.drawContours(solid, [largest], contourIdx=-1, color=1, thickness=cv2.FILLED)
    return solid > 0
