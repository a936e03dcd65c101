"""Cutting examples out of their photos with Segment Anything (Kirillov et al., 2023)."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from camoflow.components.datasets.boxes import shape_mask
from camoflow.components.datasets.images import Mask, Pixels, resize
from camoflow.components.datasets.sample import Box
from camoflow.components.dino import as_batch, normalise
from camoflow.components.progress import batches, track
from camoflow.components.weights import locate_weights

_CELLS = 4  # the encoder costs seconds an image whatever is in it, so examples share one, in a grid this wide
_CONTEXT = 0.2  # of the box, on each side


@torch.no_grad()
def segment(prompts: Sequence[tuple[Pixels, Box | None]], source: str, device: torch.device) -> list[Mask]:
    """The object in each box, or each photo's subject."""
    from transformers import SamModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    model = SamModel.from_pretrained(locate_weights(source, "segmenter")).to(device).eval()
    side = model.config.vision_config.image_size
    cell = side // _CELLS
    masks = []
    for group in track(list(batches(prompts, _CELLS**2)), "Cutting out examples"):
        sheet = np.zeros((side, side, 3), np.uint8)
        places, boxes = [], []
        for number, (photo, box) in enumerate(group):
            left, top, right, bottom = map(round, box.xyxy) if box else (0, 0, photo.shape[1], photo.shape[0])
            right, bottom = max(right, left + 1), max(bottom, top + 1)
            scale = cell / (max(right - left, bottom - top) * (1 + 2 * _CONTEXT))
            corner = np.array(divmod(number, _CELLS)[::-1]) * cell
            offset = cell / 2 - np.array([left + right, top + bottom]) / 2 * scale
            sheet[corner[1] : corner[1] + cell, corner[0] : corner[0] + cell] = _view(photo, scale, offset, cell)
            boxes.append((np.array([[left, top], [right, bottom]]) * scale + offset + corner).ravel())
            places.append((left, top, right, bottom))
        prompt = torch.tensor(np.array([boxes]), dtype=torch.float32, device=device)
        output = model(normalise(as_batch([sheet], device)), input_boxes=prompt, multimask_output=False)
        for (photo, box), place, edges, logits in zip(group, places, boxes, output.pred_masks[0, :, 0], strict=True):
            left, top, right, bottom = place
            x0, y0, x1, y1 = np.round(edges).astype(int)
            within = cv2.resize(logits.cpu().numpy(), (side, side))[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]
            mask = np.zeros(photo.shape[:2], bool)
            mask[top:bottom, left:right] = _tidy(resize(within, right - left, bottom - top) > 0, box is None)
            oriented = shape_mask(box, *photo.shape[1::-1]) if box else None
            masks.append(mask if oriented is None else mask & oriented)
    return masks


def _view(photo: Pixels, scale: float, offset: np.ndarray, side: int) -> Pixels:
    if scale < 1:
        photo = resize(photo, max(1, round(photo.shape[1] * scale)), max(1, round(photo.shape[0] * scale)))
        scale = 1
    matrix = np.column_stack([np.eye(2) * scale, offset + (scale - 1) / 2])
    return cv2.warpAffine(photo, matrix, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _tidy(mask: Mask, whole_photo: bool) -> Mask:
    """The largest part, without holes."""
    rim = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    rows, columns = (slice(n // 3, n - n // 3) for n in mask.shape)
    if whole_photo and rim.mean() > 0.7 and mask[rows, columns].mean() < rim.mean() - 0.1:
        mask = ~mask  # asked about a whole photo, the model may answer with its background
    outlines = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    solid = np.zeros(mask.shape, np.uint8)
    if outlines:
        cv2.drawContours(solid, [max(outlines, key=cv2.contourArea)], -1, 1, cv2.FILLED)
    return solid > 0
