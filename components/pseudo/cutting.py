"""Cutting examples out of their photos with Segment Anything (Kirillov et al., 2023)."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from camoflow.components.imaging.boxes import shape_mask
from camoflow.components.imaging.compositing import at_most
from camoflow.components.imaging.images import Floats, Mask, Pixels, resize
from camoflow.components.imaging.shapes import Box, Rectangle, size_of, slices
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.nn.weights import locate_weights
from camoflow.components.support.progress import track
from camoflow.components.support.threads import batches

_CELLS = 4  # the encoder costs seconds an image whatever is in it, so examples share one, in a grid this wide
_CONTEXT = 0.2  # of the box, on each side
# Where in a photo its subject might lie: all of it for a tight crop, or some way in.
_INSETS = (0.0, 0.1, 0.22)


@torch.no_grad()
def segment(prompts: Sequence[tuple[Pixels, Box | None]], source: str, device: torch.device) -> list[Mask]:
    """The object in each box, or each photo's subject."""
    from transformers import SamModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    model = SamModel.from_pretrained(locate_weights(source, "segmenter")).to(device).eval()
    side = model.config.vision_config.image_size
    masks = []
    for group in track(list(batches(prompts, _CELLS**2)), "Cutting out examples"):
        sheet = np.zeros((side, side, 3), np.uint8)
        places = [_lay_on(sheet, number, photo, box) for number, (photo, box) in enumerate(group)]
        embedding = model.get_image_embeddings(normalise(as_batch([sheet], device)))
        for (photo, box), (in_photo, on_sheet) in zip(group, places, strict=True):
            inwards = np.tile(size_of(on_sheet), 2) * (1, 1, -1, -1)
            asked = np.array([[on_sheet + inset * inwards for inset in _INSETS[: 1 if box else None]]], np.float32)
            boxes = torch.from_numpy(asked).to(device)
            output = model(image_embeddings=embedding, input_boxes=boxes, multimask_output=box is None)
            answers = [
                cv2.resize(x, (side, side))[slices(on_sheet)] for x in output.pred_masks.flatten(0, 2).cpu().numpy()
            ]
            best = max(answers, key=_merit)
            mask = np.zeros(photo.shape[:2], bool)
            mask[slices(in_photo)] = _solid(resize(best, *size_of(in_photo)) > 0)
            oriented = shape_mask(box, *photo.shape[1::-1]) if box else None
            masks.append(mask if oriented is None else mask & oriented)
    return masks


def _lay_on(sheet: Pixels, number: int, photo: Pixels, box: Box | None) -> tuple[Rectangle, Rectangle]:
    """Draw the box and its surroundings in a cell of the sheet. Returns the box in the photo and on the sheet."""
    cell = len(sheet) // _CELLS
    low, high = np.reshape(box.xyxy if box else (0, 0, *photo.shape[1::-1]), (2, 2)).round()
    low = np.minimum(low, np.array(photo.shape[1::-1]) - 1)
    high = np.maximum(high, low + 1)
    scale = cell / ((high - low).max() * (1 + 2 * _CONTEXT))
    offset = cell / 2 - (low + high) / 2 * scale
    # Beyond the photo, its rim's usual colour: mirroring or smearing would prolong an object that touches the edge.
    beyond = np.median(np.concatenate([photo[0], photo[-1], photo[:, 0], photo[:, -1]]), axis=0).tolist()
    small = at_most(photo, max(1, round(max(photo.shape[:2]) * scale)))
    zoom = scale * np.divide(photo.shape[1::-1], small.shape[1::-1])
    matrix = np.column_stack([np.diag(zoom), offset + (zoom - 1) / 2])
    corner = np.array(divmod(number, _CELLS)[::-1]) * cell
    view = cv2.warpAffine(small, matrix, (cell, cell), flags=cv2.INTER_CUBIC, borderValue=beyond)
    sheet[corner[1] : corner[1] + cell, corner[0] : corner[0] + cell] = view
    left, top, right, bottom = np.append(low, high).astype(int).tolist()
    x0, y0, x1, y1 = (
        np.append(np.floor(low * scale + offset + corner), np.ceil(high * scale + offset + corner)).astype(int).tolist()
    )
    return (left, top, right, bottom), (x0, y0, x1, y1)


def _merit(logits: Floats) -> float:
    """Asked about a whole photo, the model may answer with its background or a detail.

    The subject has a crisp outline, is one solid piece, is large, and leaves the corners free.
    """
    mask = _solid(logits > 0)
    crispness = (logits > 1).sum() / max((logits > -1).sum(), 1)
    solidity = (logits[mask] > 0).sum() / max(mask.sum(), 1)
    rows, columns = (np.r_[: n // 8 + 1, -(n // 8) - 1 : 0] for n in mask.shape)
    return float(crispness + solidity + (mask.mean() ** 0.5 - mask[np.ix_(rows, columns)].mean()) / 2)


def _solid(mask: Mask) -> Mask:
    """The largest part, without holes."""
    outlines = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    solid = np.zeros(mask.shape, np.uint8)
    if outlines:
        cv2.drawContours(solid, [max(outlines, key=cv2.contourArea)], -1, 1, cv2.FILLED)
    return solid > 0
