"""The part of a request that needs networks: cutting the examples out, and searching the scenes for real objects."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.imaging.masks import encode_mask
from camoflow.components.pseudo.cleaning import ObjectFinder
from camoflow.components.pseudo.cutting import segment
from camoflow.components.pseudo.generation import sprites_of
from camoflow.components.pseudo.request import Request, with_masks
from camoflow.components.pseudo.settings import PseudoSettings


def prepare(
    request: Request, settings: PseudoSettings, blobs: Blobs, device: torch.device, cache: Path | None = None
) -> Request:
    cutter = partial(segment, source=settings.segmenter, device=device)
    objects = with_masks([*request.examples, *request.look_alikes], request.label, blobs, cutter)
    request = replace(request, examples=objects[: len(request.examples)], look_alikes=objects[len(request.examples) :])
    if settings.background_rule == "none":
        return request
    finder = ObjectFinder(settings.backbone, sprites_of(request, settings, blobs), device, cache)
    masks = (blobs.add(encode_mask(mask)) for mask in finder.find(request.scenes, blobs))
    return replace(request, scenes=tuple(replace(s, mask=mask) for s, mask in zip(request.scenes, masks, strict=True)))
