"""The part of a request that needs networks: cutting the examples out, and searching the scenes for real objects."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.imaging.masks import encode_mask
from camoflow.components.pseudo.cleaning import ObjectFinder
from camoflow.components.pseudo.cutting import segment
from camoflow.components.pseudo.example_masks import with_masks
from camoflow.components.pseudo.generation import sprites_of
from camoflow.components.pseudo.request import Materials
from camoflow.components.pseudo.settings import PseudoSettings


def prepare(
    materials: Materials, settings: PseudoSettings, blobs: Blobs, device: torch.device, cache: Path | None = None
) -> Materials:
    """Give every example, look-alike and scene its mask.

    Args:
        materials: As the user gave them.
        settings: They name the two networks, and say whether the scenes are cleaned.
        blobs: Holds the images, and gets the masks.
        device: Where the networks run.
        cache: A folder that keeps the scenes' features.

    Returns:
        The materials, in which each example and look-alike has a mask and one box. Each scene has a mask of where
        real objects may be, unless `background_rule` is "none".
    """
    segmenter = partial(segment, source=settings.segmenter, device=device)
    labels = [*map(materials.label_of, materials.examples), *(materials.label for _ in materials.look_alikes)]
    # In one call, so that the segmenter is loaded once.
    objects = with_masks([*materials.examples, *materials.look_alikes], labels, blobs, segmenter)
    example_count = len(materials.examples)
    materials = replace(materials, examples=objects[:example_count], look_alikes=objects[example_count:])
    if settings.background_rule == "none":
        return materials

    finder = ObjectFinder(settings.backbone, sprites_of(materials, settings, blobs), device, cache)
    scenes = []
    for scene, suspects in zip(materials.scenes, finder.find(materials.scenes, blobs), strict=True):
        scenes.append(replace(scene, mask=blobs.add(encode_mask(suspects))))
    return replace(materials, scenes=tuple(scenes))
