"""The part of a request that needs networks: cutting the examples out, and searching the scenes for real objects."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.imaging.masks import encode_mask
from camoflow.components.pseudo.cleaning import ObjectFinder
from camoflow.components.pseudo.cut_out_report import require_enough_cut_outs
from camoflow.components.pseudo.cutting import segment
from camoflow.components.pseudo.example_masks import with_masks
from camoflow.components.pseudo.generation import sprites_of
from camoflow.components.pseudo.locating import located_in_scenes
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
        The materials after `cut_out_examples` and `search_scenes`.

    Raises:
        CamoflowError: If too few examples of a kind could be cut out.
    """
    materials = cut_out_examples(materials, settings, blobs, device)
    require_enough_cut_outs(materials)
    return search_scenes(materials, settings, blobs, device, cache)


def cut_out_examples(materials: Materials, settings: PseudoSettings, blobs: Blobs, device: torch.device) -> Materials:
    """Give each example and look-alike a mask and one box. The arguments are those of `prepare`.

    One that cannot be cut out has no mask, and a `note` that says why. It stays if it came with a box, which is true
    all the same, and otherwise moves to `left_out`.
    """
    segmenter = partial(segment, source=settings.segmenter, device=device)
    labels = [*map(materials.label_of, materials.examples), *(materials.label for _ in materials.look_alikes)]
    # In one call, so that the segmenter is loaded once.
    objects = with_masks([*materials.examples, *materials.look_alikes], labels, blobs, segmenter)
    example_count = len(materials.examples)
    examples, look_alikes = objects[:example_count], objects[example_count:]
    return replace(
        materials,
        examples=tuple(example for example in examples if example.boxes),
        look_alikes=tuple(look_alike for look_alike in look_alikes if look_alike.boxes),
        left_out=tuple(example for example in examples if not example.boxes),
        left_out_look_alikes=tuple(look_alike for look_alike in look_alikes if not look_alike.boxes),
    )


def search_scenes(
    materials: Materials, settings: PseudoSettings, blobs: Blobs, device: torch.device, cache: Path | None = None
) -> Materials:
    """Give each scene a mask of where real objects may be, unless `background_rule` is "none".

    The arguments are those of `prepare`, and the examples are cut out already. Large crops are put back into
    the scenes that they came from.
    """
    if settings.background_rule == "none":
        return materials
    materials = replace(materials, examples=located_in_scenes(materials.examples, materials.scenes, blobs))
    finder = ObjectFinder(settings.backbone, sprites_of(materials, settings, blobs), device, cache)
    scenes = []
    for scene, suspects in zip(materials.scenes, finder.find(materials.scenes, blobs), strict=True):
        scenes.append(replace(scene, mask=blobs.add(encode_mask(suspects))))
    return replace(materials, scenes=tuple(scenes))
