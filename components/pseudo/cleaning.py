"""Finding the real objects in unlabelled scenes.

Left in a pseudo image, a real object has no label. A detector would learn from it to find only what was pasted.
"""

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
from camoflow.components.dino import FrozenDino, patch_grid
from camoflow.components.imaging.images import Floats, Mask, Pixels
from camoflow.components.pseudo.pyramid import DEPTHS, WINDOW_PATCHES, WINDOW_SIDE, Tiling, levels
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.pseudo.synthesis import Scene, Sprites, synthesise

# A probe is a pseudo image that is made only to see what the examples' patches look like in a scene.
_PROBE_SETTINGS = PseudoSettings(side=WINDOW_SIDE, background_rule="none", seam_controls=0, hidden_share=0)
_PROBE_SCENES = 16
_MIN_PROBES_PER_SCENE = 4
_PROBES_FOR_FEW_SCENES = 32
_PATCHES_PER_OBJECT = 4  # the same from each, or the large objects would drown the small
_PATCHES_PER_SCENE = 1024
_MIN_COVER = 0.6  # an object's patch is covered at least this much, relative to its most covered one
_MAX_ERASED_SHARE = 0.4


class ObjectFinder:
    """Pastes the examples into a few scenes, to learn how their patches differ from the scenes' own."""

    def __init__(self, backbone: str, sprites: Sprites, device: torch.device, cache: Path | None) -> None:
        self.dino = FrozenDino(backbone, DEPTHS)
        self.sprites = replace(sprites, look_alikes=())
        self.device = device
        self.cache = cache

    def find(self, scenes: Sequence[Sample], blobs: Blobs) -> Iterator[Mask]:
        """For each scene, at its own size, where real objects may be."""
        object_patches, scene_patches = self._sample_patches(scenes[:_PROBE_SCENES], blobs)
        scene_mean = scene_patches.mean(0)
        towards_objects = F.normalize(object_patches.mean(0) - scene_mean, dim=0)

        def likeness(patches: Tensor) -> Floats:
            return (F.normalize(patches - scene_mean, dim=-1) @ towards_objects).cpu().numpy()

        # Halfway between a typical patch of scene and a typical patch of object, so no share is set by hand.
        threshold = (np.median(likeness(scene_patches)) + np.median(likeness(object_patches))) / 2

        def suspects_in(scene: Sample) -> Mask:
            features_chw = self._finest_features(load_image(scene, blobs))
            scores = likeness(features_chw.permute(1, 2, 0).float())
            is_suspect = scores > max(threshold, np.quantile(scores, 1 - _MAX_ERASED_SHARE))
            size = (scene.width, scene.height)
            enlarged = cv2.resize(is_suspect.astype(np.float32), size, interpolation=cv2.INTER_LINEAR)
            # Cutting the interpolated edge low adds half a patch of margin.
            return np.asarray(enlarged > 0.05)

        return each_on_device(suspects_in, scenes, self.device, "Searching the scenes")

    def _sample_patches(self, scenes: Sequence[Sample], blobs: Blobs) -> tuple[Tensor, Tensor]:
        """Features of pasted objects, and features of the scenes as they are. Both are patches × channels."""
        rng = np.random.default_rng(0)
        probes_per_scene = max(_MIN_PROBES_PER_SCENE, _PROBES_FOR_FEW_SCENES // len(scenes))
        object_patches, scene_patches = [], []
        for sample in scenes:
            scene = Scene(pixels=load_image(sample, blobs), suspects=np.zeros((sample.height, sample.width), bool))
            for _ in range(probes_per_scene):
                object_patches += self._probe(scene, rng)
            patches = self._finest_features(scene.pixels).flatten(1).T
            chosen = rng.integers(len(patches), size=_PATCHES_PER_SCENE).tolist()
            scene_patches.append(patches[chosen].float())
        return torch.cat(object_patches), torch.cat(scene_patches)

    def _probe(self, scene: Scene, rng: np.random.Generator) -> list[Tensor]:
        """Paste some examples into the scene. Returns the features of a few patches of each."""
        probe = synthesise(scene, self.sprites, _PROBE_SETTINGS, rng)
        tokens = self.dino.tokens([probe.pixels], self.device, self.cache)
        patches = patch_grid(tokens, WINDOW_SIDE, WINDOW_SIDE)[0].flatten(1).T.float()
        grid = (WINDOW_PATCHES, WINDOW_PATCHES)
        object_patches = []
        for mask, _ in probe.objects:
            cover = cv2.resize(mask.astype(np.float32), grid, interpolation=cv2.INTER_AREA).ravel()
            well_covered = np.flatnonzero(cover >= _MIN_COVER * cover.max())
            object_patches.append(patches[rng.choice(well_covered, _PATCHES_PER_OBJECT).tolist()])
        return object_patches

    def _finest_features(self, image: Pixels) -> Tensor:
        finest = next(levels(image, self.sprites.zoom, self.dino, Tiling(), self.device, self.cache))
        return finest.features_chw
