"""From `odr`'s heat map to boxes, with scores that can be compared across images."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.discovery.detector import Detections
from camoflow.components.discovery.odr.settings import OdrSettings
from camoflow.components.discovery.patch_boxes import as_detections, connected_components, contrast
from camoflow.components.imaging.images import Floats, Mask, Pixels
from camoflow.components.nn.vit import LastBlock

_HEAT_STRIDE = 2  # input pixels along a cell of the enlarged heat map
_HOT_SHARES = {"cut": 0.35, "pasted": 0.5}
_MIN_RECURRENCE = 0.01  # so that a network which has seen no data still ranks by the other two factors


def boxes_from_heat(
    heat_n: Tensor, block: LastBlock, image: Pixels, *, typical_object_c: Tensor, settings: OdrSettings
) -> Detections:
    """Each hot component is an object. `heat_n` has a value for each patch of `block`, which shows `image`."""
    cells = settings.input_side // _HEAT_STRIDE
    heat = cv2.resize(heat_n.view(block.grid).cpu().numpy(), (cells, cells), interpolation=cv2.INTER_LINEAR)
    hot_share = settings.hot_share or _HOT_SHARES[settings.foreground]
    objects = connected_components(heat > hot_share * heat.max())[: settings.slots]

    def score_of(area: Mask) -> float:
        if settings.foreground == "pasted":  # that heat already means the same in every image, but has no upper limit
            return float(np.tanh(heat[area].mean()))
        if settings.score == "peak":
            return float(heat[area].max())
        return _recurrence_score(area, heat, block, typical_object_c)

    height, width = image.shape[:2]
    return as_detections(objects, list(map(score_of, objects)), patch_size=(width / cells, height / cells), image=image)


def _recurrence_score(area: Mask, heat: Floats, block: LastBlock, typical_object_c: Tensor) -> float:
    """The geometric mean of an area's heat, its contrast, and its likeness to what recurred in training."""
    inside = cv2.resize(area.astype(np.float32), block.grid, interpolation=cv2.INTER_AREA)
    inside_n = torch.from_numpy(inside).flatten().to(block.tokens)
    recurrence = float(F.cosine_similarity(inside_n @ block.tokens, typical_object_c, dim=0))
    factors = (float(heat[area].mean()), contrast(block.keys.flatten(1), inside_n), max(recurrence, _MIN_RECURRENCE))
    return float(np.cbrt(np.prod(factors)))
