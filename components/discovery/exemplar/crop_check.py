"""A second look at each box: enlarged and alone, is it more like the examples than the site's other objects are?"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.dino import PATCH, FrozenDino, dino_width, patch_grid
from camoflow.components.imaging.compositing import composite
from camoflow.components.imaging.images import Floats, Pixels, resize
from camoflow.components.imaging.shapes import Box
from camoflow.components.pseudo.request import sprite_of
from camoflow.components.support.threads import batches

_PATCHES = 7
_CONTEXT = 1.15
_NEIGHBOURS = 4
_MAX_REFERENCES = 1024  # buffers have a fixed size, so that any checkpoint fits them
_SPREAD_NEIGHBOURS = 8
_SPREAD = 0.4
_SPREAD_ROUNDS = 4
_STRENGTH = 0.55
_FEW_PROPOSALS = 20
_MIN_SPREAD = 0.05
_LONE_EXAMPLE = 0.5


def crop(image: Pixels, xyxy: Sequence[float] | Floats) -> Pixels:
    left, top, right, bottom = map(float, xyxy)
    size = max(2, round((right - left) * _CONTEXT)), max(2, round((bottom - top) * _CONTEXT))
    around = cv2.getRectSubPix(image, size, ((left + right - 1) / 2, (top + bottom - 1) / 2))
    return resize(around, _PATCHES * PATCH, _PATCHES * PATCH)


def embed_examples(
    examples: Sequence[Sample], scenes: Sequence[Sample], blobs: Blobs, dino: FrozenDino, device: torch.device
) -> Tensor:
    """Examples × all eight flips and turns × channels. One that has no background gets some of a scene."""
    crops = []
    for number, example in enumerate(examples):
        image, box = load_image(example, blobs), example.boxes[0]
        if example.is_cut_out and scenes:
            margin = round(box.side / 4)
            sprite = np.pad(sprite_of(example, blobs), ((margin, margin), (margin, margin), (0, 0)))
            scene = load_image(scenes[number % len(scenes)], blobs)
            ground = resize(scene[len(scene) // 2 :, : scene.shape[1] // 2 + 1], *sprite.shape[1::-1])
            image, box = (
                composite(ground, sprite),
                Box((margin, margin, sprite.shape[1] - margin, len(sprite) - margin), ""),
            )
        seen = crop(image, box.xyxy)
        crops += [np.ascontiguousarray(np.rot90(side, turns)) for side in (seen, seen[:, ::-1]) for turns in range(4)]
    return torch.unflatten(embed(crops, dino, device), 0, (len(examples), 8))


def embed(crops: Sequence[Pixels], dino: FrozenDino, device: torch.device) -> Tensor:
    """The mean of the inner patches. The class token would describe the ground as much as the object."""
    if not crops:
        return torch.zeros(0, dino_width(dino.source), device=device)
    grids = (patch_grid(dino.tokens(group, device), *group[0].shape[:2]) for group in batches(crops, 96))
    return F.normalize(torch.cat([grid[..., 1:-1, 1:-1].float().mean((2, 3)) for grid in grids]))


class CropCheck(nn.Module):
    wanted: Tensor
    unwanted: Tensor
    site: Tensor  # what the head proposed in the scenes
    site_likeness: Tensor
    centre: Tensor
    scale: Tensor  # an example's typical likeness, and the spread of the site's

    def __init__(self, width: int) -> None:
        super().__init__()
        for name in ("wanted", "unwanted", "site"):
            self.register_buffer(name, torch.zeros(_MAX_REFERENCES, width))
        self.register_buffer("site_likeness", torch.zeros(_MAX_REFERENCES))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.tensor([0.0, 1.0]))

    def forward(self, embeddings: Tensor) -> Floats:
        """A factor for each box's score: near 1 for one that is as like the examples as they are like each other."""
        centred = self._centred(embeddings)
        likeness = self._with_neighbours(centred, self._likeness(centred, _filled(self.wanted)))
        if len(unwanted := _filled(self.unwanted)):
            likeness -= 2 * (_nearest(centred, unwanted) - _nearest(centred, _filled(self.wanted))).clamp(min=0)
        return (((likeness - self.scale[0]) / self.scale[1]).sigmoid() ** _STRENGTH).cpu().numpy()

    def fit(self, wanted: Tensor, unwanted: Tensor, site: Tensor) -> None:
        """`wanted` and `unwanted` are objects × views × channels, and `site` is proposals × channels, best first."""
        # Centring on the site's other objects leaves what sets the requested one apart. With few, it is partial.
        self.centre.copy_(site.sum(0) / (len(site) + _FEW_PROPOSALS))
        wanted, site = self._centred(wanted), self._centred(site[:: 1 + len(site) // _MAX_REFERENCES])
        for buffer, rows in ((self.wanted, wanted), (self.unwanted, self._centred(unwanted)), (self.site, site)):
            rows = rows.flatten(0, -2)[:_MAX_REFERENCES]
            buffer.zero_()[: len(rows)] = rows
        own = self._likeness(site, wanted.flatten(0, 1))
        self.site_likeness[: len(site)] = own
        for _ in range(_SPREAD_ROUNDS):
            self.site_likeness[: len(site)] = self._with_neighbours(site, own)
        others = [torch.cat([wanted[:n], wanted[n + 1 :]]).flatten(0, 1) for n in range(len(wanted))]
        left_out = [self._likeness(one, rest).mean() for one, rest in zip(wanted, others, strict=True) if len(rest)]
        typical = torch.stack(left_out).median() if left_out else site.new_tensor(_LONE_EXAMPLE)
        if len(own):
            # Studio shots resemble each other more than they do the same thing outdoors, so the site's best count too.
            typical = typical.minimum(self.site_likeness[: len(site)].quantile(0.9).maximum(typical / 2))
        self.scale.copy_(torch.tensor([float(typical), max(float(own.std()) if len(own) > 1 else 0, _MIN_SPREAD)]))

    def _centred(self, embeddings: Tensor) -> Tensor:
        return F.normalize(embeddings - self.centre, dim=-1)

    def _likeness(self, centred: Tensor, wanted: Tensor) -> Tensor:
        """To the nearest views of the examples, and to what they have in common."""
        return (_nearest(centred, wanted) + centred @ F.normalize(wanted.mean(0), dim=0)) / 2

    def _with_neighbours(self, centred: Tensor, likeness: Tensor) -> Tensor:
        """A site shows the same things again and again, so an awkward view borrows from the views that resemble it."""
        similarity, nearest = (centred @ self.site.T).topk(_SPREAD_NEIGHBOURS)
        weights = similarity.clamp(min=0) ** 2 * _SPREAD
        return (likeness + (weights * self.site_likeness[nearest]).sum(1)) / (1 + weights.sum(1))


def _filled(buffer: Tensor) -> Tensor:
    return buffer[buffer.any(1)]


def _nearest(centred: Tensor, references: Tensor) -> Tensor:
    return (centred @ references.T).topk(_NEIGHBOURS).values.mean(1)
