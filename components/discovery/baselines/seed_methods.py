"""`lost` (Siméoni et al., 2021) and `tokencut` (Wang et al., 2022), which need no training.

Each finds one object. For several, the patches of what was found are taken out of the graph and the method runs
again, as in MaskCut. Neither has a score, so the n-th box gets 1/n.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from camoflow.components.discovery.detector import Detections, Detector, DetectorSettings
from camoflow.components.discovery.normalised_cut import fiedler_vectors, token_graph
from camoflow.components.discovery.patch_boxes import as_detections, component_at
from camoflow.components.errors import require_between
from camoflow.components.imaging.images import Mask, Pixels
from camoflow.components.nn.vit import DINO_S16, FrozenVit

_LOST_SEEDS = 100


@dataclass(frozen=True)
class SeedSettings(DetectorSettings):
    backbone: str = DINO_S16
    max_boxes: int = 1
    max_side: int = 640  # larger images are shrunk, as the graph grows with the square of their area
    similarity: float = 0.2  # TokenCut's threshold for an edge

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, max_boxes=(1, 100), max_side=(32, 2048), similarity=(-1, 1))


class SeedMethod(Detector[SeedSettings]):
    Settings = SeedSettings
    finds = "one object, or up to max_boxes"
    needs_training = False
    thread_safe = True
    frozen_networks = ("backbone",)

    def __init__(self, settings: SeedSettings) -> None:
        super().__init__(settings)
        self.vit = FrozenVit(settings.backbone)

    def split(self, keys: Tensor) -> tuple[Tensor, int]:
        """Which patches are foreground, and which of them is the seed."""
        raise NotImplementedError

    def detect(self, image: Pixels) -> Detections:
        block = self.vit.last_block(image, self.settings.max_side, self.device)
        keys = block.keys.flatten(1)
        remaining = np.arange(len(keys))
        found: list[tuple[Mask, float]] = []
        while len(found) < self.settings.max_boxes and len(remaining) > 2:
            side, seed = self.split(keys[remaining])
            foreground = np.zeros(len(keys), bool)
            foreground[remaining] = side.cpu().numpy()
            area = component_at(foreground.reshape(block.grid), int(remaining[seed]))
            # Once the objects are used up, the cut falls across the background, which reaches the corners.
            if area is None or (found and area[:: block.grid[0] - 1, :: block.grid[1] - 1].sum() >= 2):
                break
            found.append((area, 1 / (len(found) + 1)))
            remaining = remaining[~area.ravel()[remaining]]
        return as_detections(found, block.patch_size, image)


class Lost(SeedMethod):
    def split(self, keys: Tensor) -> tuple[Tensor, int]:
        similarity = keys @ keys.T
        rarest = torch.argsort((similarity > 0).sum(1), stable=True)[:_LOST_SEEDS]
        seeds = rarest[similarity[rarest[0], rarest] > 0]
        return similarity[seeds].sum(0) > 0, int(rarest[0])


class TokenCut(SeedMethod):
    def split(self, keys: Tensor) -> tuple[Tensor, int]:
        return split_at_mean(fiedler_vectors(token_graph(keys[None], self.settings.similarity))[0])


def split_at_mean(eigenvector: Tensor) -> tuple[Tensor, int]:
    """The seed is the entry of largest size, and its side is the foreground, whichever sign the vector has."""
    seed = int(eigenvector.abs().argmax())
    above = eigenvector > eigenvector.mean()
    return above == above[seed], seed
