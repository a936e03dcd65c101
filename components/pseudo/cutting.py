"""Cutting examples out of their photos with Segment Anything (Kirillov et al., 2023).

Its encoder costs seconds an image, whatever the image shows. So several examples share one image, the "sheet".
Its decoder is cheap, so an example is asked for in several ways, and `outlines` judges the answers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from camoflow.components.devices import mixed_precision
from camoflow.components.imaging.boxes import shape_mask
from camoflow.components.imaging.compositing import at_most
from camoflow.components.imaging.images import Floats, Mask, Pixels, resize
from camoflow.components.imaging.shapes import Box, Rectangle, size_of, slices
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.nn.weights import locate_weights
from camoflow.components.pseudo.outlines import (
    IN_DRAWN_BOX,
    IN_WHOLE_PICTURE,
    Outline,
    best_retry,
    largest_solid_part,
    measure_outlines,
    rim_of,
)
from camoflow.components.support.progress import track
from camoflow.components.support.threads import batches

_CELLS_PER_SIDE = 4  # of a sheet
_CONTEXT = 0.2  # how much of a box's surroundings its cell shows, on each side, as a share of the box
# Where in a photo its subject might lie: all of it for a tight crop, or this share of the way in.
_SUBJECT_INSETS = (0.0, 0.1, 0.22, 0.32)
_CORNER_INSET = 0.04  # this far in, a photo's corners are taken for ground
_WIDENED_BOX_INSET = -0.08

_Point = tuple[float, float]  # x and y on a sheet


@dataclass(frozen=True, kw_only=True)
class _Prompt:
    """One way of asking for an object."""

    box: Sequence[float] = ()
    on_object: _Point | None = None
    on_ground: Sequence[_Point] = ()
    has_one_answer: bool = False  # otherwise it has three, such as a part, the whole and its surroundings


_Decode = Callable[[_Prompt], list[Floats]]


@dataclass(frozen=True, kw_only=True)
class _Placement:
    """The same box in two images."""

    in_photo: Rectangle
    on_sheet: Rectangle


@torch.no_grad()
def segment(prompts: Sequence[tuple[Pixels, Box | None]], source: str, device: torch.device) -> list[Mask | str]:
    """Find the outline of one object in each photo.

    Args:
        prompts: Photos, each with its object's box, or with None if the object is the photo's subject.
        source: The hub id or folder of a Segment Anything model.
        device: Where it runs.

    Returns:
        For each photo a mask at its size, or in words why no prompt gave a sound one.
    """
    from transformers import SamModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    model = SamModel.from_pretrained(locate_weights(source, "segmenter")).to(device).eval()
    side = model.config.vision_config.image_size
    results: list[Mask | str] = []
    for group in track(list(batches(prompts, _CELLS_PER_SIDE**2)), "Cutting out examples"):
        sheet = np.zeros((side, side, 3), np.uint8)
        placements = [_draw_in_cell(sheet, number, photo, box) for number, (photo, box) in enumerate(group)]
        with mixed_precision(device):
            embedding = model.get_image_embeddings(normalise(as_batch([sheet], device))).float()
        for (photo, box), placement in zip(group, placements, strict=True):
            decode = partial(_decode, model, embedding, placement.on_sheet)
            cut = _cut_from_box if box else _cut_from_picture
            outline = cut(decode, sheet, placement.on_sheet)
            if isinstance(outline, Outline):
                results.append(_mask_in_photo(outline.logits, photo, box, placement.in_photo))
            else:
                results.append(outline)
    return results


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
    rim_colour = np.median(rim_of(photo), axis=0).tolist()
    return cv2.warpAffine(shrunk, matrix, (side, side), flags=cv2.INTER_CUBIC, borderValue=rim_colour)


def _rectangle(top_left: Floats, bottom_right: Floats) -> Rectangle:
    return int(top_left[0]), int(top_left[1]), int(bottom_right[0]), int(bottom_right[1])


def _cut_from_box(decode: _Decode, sheet: Pixels, frame: Rectangle) -> Outline | str:
    """The object in a drawn box, or why it could not be cut out. Other prompts are tried only if the box fails."""
    answers = [decode(_Prompt(box=_inset(frame, 0), has_one_answer=True))]
    (first,) = measure_outlines(answers, sheet, frame, IN_DRAWN_BOX)
    fault = first.fault(IN_DRAWN_BOX)
    if fault is None:
        return first
    prompts = [
        _Prompt(box=_inset(frame, 0)),
        _Prompt(box=_inset(frame, 0), on_object=_most_distinct_point(sheet, frame)),
        _Prompt(box=_inset(frame, _WIDENED_BOX_INSET)),
    ]
    answers += map(decode, prompts)
    return best_retry(measure_outlines(answers, sheet, frame, IN_DRAWN_BOX), IN_DRAWN_BOX) or fault


def _cut_from_picture(decode: _Decode, sheet: Pixels, frame: Rectangle) -> Outline | str:
    """A picture's subject, or why it could not be cut out. Its place is unknown, so every prompt is tried."""
    point = _most_distinct_point(sheet, frame)
    left, top, right, bottom = _inset(frame, _CORNER_INSET)
    corners = ((left, top), (left, bottom), (right, top), (right, bottom))
    prompts = [
        *(_Prompt(box=_inset(frame, share)) for share in _SUBJECT_INSETS),
        _Prompt(on_object=point, on_ground=corners),
        _Prompt(on_object=point),
    ]
    # Around the picture lies only padding, whose border must not count as an edge.
    picture = sheet[slices(frame)]
    answers = [decode(prompt) for prompt in prompts]
    outlines = measure_outlines(answers, picture, (0, 0, *size_of(frame)), IN_WHOLE_PICTURE)
    best = max(outlines, key=lambda outline: outline.merit)
    fault = best.fault(IN_WHOLE_PICTURE)
    if fault is None:
        return best
    return best_retry(outlines, IN_WHOLE_PICTURE) or fault


def _inset(frame: Rectangle, share: float) -> list[float]:
    """The frame with each side moved inwards by this share of its size."""
    left, top, right, bottom = frame
    step_x, step_y = share * (right - left), share * (bottom - top)
    return [left + step_x, top + step_y, right - step_x, bottom - step_y]


def _most_distinct_point(sheet: Pixels, frame: Rectangle) -> _Point:
    """Where the object most likely is: near the frame's middle, and unlike its rim in colour."""
    lab = cv2.cvtColor(sheet[slices(frame)], cv2.COLOR_RGB2LAB)
    height, width = lab.shape[:2]
    difference = np.linalg.norm(lab - np.median(rim_of(lab), axis=0), axis=2)
    smooth = cv2.GaussianBlur(difference, (0, 0), sigmaX=min(height, width) / 16)
    centrality = np.outer(np.hanning(height), np.hanning(width))
    row, column = divmod(int((smooth * centrality).argmax()), width)
    return frame[0] + column, frame[1] + row


def _decode(model: Any, embedding: Tensor, frame: Rectangle, prompt: _Prompt) -> list[Floats]:
    """The logits of the model's answers to one prompt, within a frame on the sheet."""

    def as_input(values: Sequence[Any], dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor([[values]], dtype=dtype, device=embedding.device)

    inputs = {}
    if prompt.box:
        inputs["input_boxes"] = as_input(prompt.box)
    if prompt.on_object:
        inputs["input_points"] = as_input([prompt.on_object, *prompt.on_ground])
        inputs["input_labels"] = as_input([1] + [0] * len(prompt.on_ground), torch.long)
    with mixed_precision(embedding.device):
        output = model(image_embeddings=embedding, multimask_output=not prompt.has_one_answer, **inputs)
    side = model.config.vision_config.image_size
    small_logits = output.pred_masks.flatten(0, 2).float().cpu().numpy()
    return [cv2.resize(logits, (side, side))[slices(frame)] for logits in small_logits]


def _mask_in_photo(logits: Floats, photo: Pixels, box: Box | None, in_photo: Rectangle) -> Mask:
    """The mask at the photo's size. It stays within an oriented box."""
    height, width = photo.shape[:2]
    mask = np.zeros((height, width), bool)
    mask[slices(in_photo)] = largest_solid_part(resize(logits, *size_of(in_photo)) > 0)
    oriented_box = shape_mask(box, width, height) if box else None
    return mask if oriented_box is None else mask & oriented_box
