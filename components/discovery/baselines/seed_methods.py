"""`lost` (Siméoni et al., 2021) and `tokencut` (Wang et al., 2022), which need no training.

Each finds one object. For several, the patches of what was found are taken out of the graph and the method runs
again, as in MaskCut. Neither has a score, which tiles need, so the n-th box gets its contrast with the rest ÷ n.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from camoflow.components.discovery.detector import Detections
from camoflow.components.discovery.normalised_cut import fiedler_vectors, token_graph
from camoflow.components.discovery.patch_boxes import as_detections, component_at, contrast
from camoflow.components.discovery.tiled_detector import TiledDetector, TiledSettings
from camoflow.components.errors import require_between
from camoflow.components.imaging.images import Mask, Pixels
from camoflow.components.nn.vit import DINO_S16, FrozenVit, LastBlock

_LOST_CANDIDATES = 100  # patches that may join the first seed


@dataclass(frozen=True)
class SeedSettings(TiledSettings):
    backbone: str = DINO_S16
    max_boxes: int = 1
    max_side: int = 640  # larger images are shrunk, as the graph grows with the square of their area
    similarity: float = 0.2  # TokenCut's threshold for an edge

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, max_boxes=(1, 100), max_side=(32, 2048), similarity=(-1, 1))


class SeedMethod(TiledDetector[SeedSettings]):
    """A subclass gives `split`. The object is the connected part of the foreground that holds the seed."""

    Settings = SeedSettings
    finds = "one object, or up to max_boxes"
    needs_training = False
    thread_safe = True
    frozen_networks = ("backbone",)

    def __init__(self, settings: SeedSettings) -> None:
        super().__init__(settings)
        self.vit = FrozenVit(settings.backbone)

    def split(self, keys: Tensor) -> tuple[Tensor, int]:
        """From patches × channels: whether each patch is foreground, and the position of the seed among them."""
        raise NotImplementedError

    def detect_in_each(self, images: Sequence[Pixels]) -> list[Detections]:
        blocks = self.vit.last_blocks(images, self.settings.max_side, self.device, self.feature_cache)
        return [self._detect_in(image, block) for image, block in zip(images, blocks, strict=True)]

    def _detect_in(self, image: Pixels, block: LastBlock) -> Detections:
        keys = block.keys.flatten(1)
        remaining = np.arange(len(keys))
        objects: list[Mask] = []
        while len(objects) < self.settings.max_boxes and len(remaining) > 2:
            is_foreground, seed = self.split(keys[remaining.tolist()])
            foreground = np.zeros(len(keys), bool)
            foreground[remaining] = is_foreground.cpu().numpy()
            component = component_at(foreground.reshape(block.grid), patch=int(remaining[seed]))
            if component is None:
                break
            # Once the objects are used up, the cut falls across the background, which reaches the corners.
            if objects and _corners_covered(component) >= 2:
                break
            objects.append(component)
            is_taken = component.ravel()[remaining]
            remaining = remaining[~is_taken]
        scores = [contrast(keys, torch.from_numpy(area).flatten()) / rank for rank, area in enumerate(objects, start=1)]
        return as_detections(objects, scores, patch_size=block.patch_size, image=image)


class Lost(SeedMethod):
    """An object is smaller than its background, so the seed is the patch that resembles the fewest others."""

    def split(self, keys: Tensor) -> tuple[Tensor, int]:
        similarity = keys @ keys.T
        degrees = (similarity > 0).sum(1)
        candidates = torch.argsort(degrees, stable=True)[:_LOST_CANDIDATES]
        seed = int(candidates[0])
        expanded_seeds = candidates[similarity[seed, candidates] > 0]
        return similarity[expanded_seeds].sum(0) > 0, seed


class TokenCut(SeedMethod):
    """A normalised cut parts the patches in two."""

    def split(self, keys: Tensor) -> tuple[Tensor, int]:
        graph = token_graph(keys[None], threshold=self.settings.similarity)
        return split_at_mean(fiedler_vectors(graph)[0])


def split_at_mean(eigenvector: Tensor) -> tuple[Tensor, int]:
    """The foreground and the seed. The seed is the entry of largest size, and its side of the mean is foreground."""
    seed = int(eigenvector.abs().argmax())
    is_above = eigenvector > eigenvector.mean()
    return is_above == is_above[seed], seed


def _corners_covered(mask: Mask) -> int:
    return int(mask[np.ix_([0, -1], [0, -1])].sum())
