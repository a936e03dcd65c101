"""Finding the real objects in unlabelled scenes. Left there, they would teach a detector "pasted" for "wanted"."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.devices import each_on_device
from camoflow.components.dino import PATCH, FrozenDino, patch_grid
from camoflow.components.imaging.images import Floats, Mask
from camoflow.components.pseudo.pyramid import DEPTHS, WINDOW, levels
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.pseudo.synthesis import Scene, Sprites, synthesise

_PROBE_SCENES = 16
_PROBES_PER_SCENE = 4
_MAX_ERASED = 0.4


class ObjectFinder:
    """Pastes the examples into a few scenes, to learn how their patches differ from the scenes' own."""

    def __init__(self, backbone: str, sprites: Sprites, device: torch.device, cache: Path | None) -> None:
        self.dino = FrozenDino(backbone, DEPTHS)
        self.sprites = replace(sprites, look_alikes=())
        self.device = device
        self.cache = cache

    def find(self, scenes: Sequence[Sample], blobs: Blobs) -> Iterator[Mask]:
        """For each scene, at its own size, where real objects may be."""
        objects, ground = self._probe(scenes[:_PROBE_SCENES], blobs)
        centre = ground.mean(0)
        direction = F.normalize(objects.mean(0) - centre, dim=0)

        def likeness(patches: Tensor) -> Floats:
            return (F.normalize(patches - centre, dim=-1) @ direction).cpu().numpy()

        # Halfway between a typical patch of scene and a typical patch of object, so no share is set by hand.
        threshold = (np.median(likeness(ground)) + np.median(likeness(objects))) / 2

        def suspects_in(scene: Sample) -> Mask:
            finest = next(levels(load_image(scene, blobs), self.sprites.zoom, self.dino, self.device, self.cache))
            scores = likeness(finest.features_chw.permute(1, 2, 0).float())
            suspects = (scores > max(threshold, np.quantile(scores, 1 - _MAX_ERASED))).astype(np.float32)
            # Interpolating, and cutting low, adds half a patch of margin.
            return np.asarray(cv2.resize(suspects, (scene.width, scene.height), interpolation=cv2.INTER_LINEAR) > 0.05)

        return each_on_device(suspects_in, scenes, self.device, "Searching the scenes")

    def _probe(self, scenes: Sequence[Sample], blobs: Blobs) -> tuple[Tensor, Tensor]:
        side = WINDOW * PATCH
        settings = PseudoSettings(side=side, background_rule="none", seam_controls=0)
        rng = np.random.default_rng(0)
        objects, ground = [], []
        for sample in scenes:
            scene = Scene(load_image(sample, blobs), np.zeros((sample.height, sample.width), bool))
            for _ in range(max(_PROBES_PER_SCENE, 32 // len(scenes))):
                probe = synthesise(scene, self.sprites, settings, rng)
                patches = (
                    patch_grid(self.dino.tokens([probe.pixels], self.device, self.cache), side, side)[0]
                    .flatten(1)
                    .T.float()
                )
                for visible in probe.objects:
                    cover = cv2.resize(
                        visible.astype(np.float32), (WINDOW, WINDOW), interpolation=cv2.INTER_AREA
                    ).ravel()
                    # A few patches from each, or the large objects would drown the small.
                    objects.append(patches[rng.choice(np.flatnonzero(cover >= 0.6 * cover.max()), 4)])
            finest = next(levels(scene.pixels, self.sprites.zoom, self.dino, self.device, self.cache))
            patches = finest.features_chw.flatten(1).T
            ground.append(patches[rng.integers(len(patches), size=1024)].float())
        return torch.cat(objects), torch.cat(ground)
