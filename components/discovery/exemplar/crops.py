"""Boxes as the crop check sees them: cut out, enlarged, and embedded by DINOv2."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.dino import PATCH, FrozenDino, dino_width, patch_grid
from camoflow.components.discovery.exemplar.settings import VIEWS, ExemplarSettings
from camoflow.components.imaging.compositing import composite
from camoflow.components.imaging.images import Floats, Pixels, resize
from camoflow.components.pseudo.request import sprite_of
from camoflow.components.support.threads import batches

_CROPS_AT_ONCE = 96


class CropEmbedder:
    """Describes what a box holds as a unit vector of `width` channels."""

    def __init__(self, settings: ExemplarSettings) -> None:
        self.dino = FrozenDino(settings.checker, depths=(1.0,))
        self.width = dino_width(settings.checker)
        self.side = settings.crop_patches * PATCH
        self.context = settings.crop_context
        border = min(settings.crop_border, (settings.crop_patches - 1) // 2)
        self.inner = slice(border, settings.crop_patches - border)

    def embed_boxes(self, image: Pixels, boxes_xyxy: Floats, device: torch.device) -> Tensor:
        """Boxes × channels."""
        return self._embed([self._crop(image, xyxy) for xyxy in boxes_xyxy], device)

    def embed_examples(
        self, examples: Sequence[Sample], scenes: Sequence[Sample], blobs: Blobs, device: torch.device
    ) -> Tensor:
        """Examples × `VIEWS` × channels. A cut-out has no background of its own, so it is laid on one of `scenes`."""
        crops = []
        for number, example in enumerate(examples):
            if example.is_cut_out and scenes:
                crop = self._crop_on_scene(example, scenes[number % len(scenes)], blobs)
            else:
                crop = self._crop(load_image(example, blobs), example.boxes[0].xyxy)
            crops += _flips_and_turns(crop)
        return torch.unflatten(self._embed(crops, device), 0, (len(examples), VIEWS))

    def _crop(self, image: Pixels, xyxy: Sequence[float] | Floats) -> Pixels:
        """The box and a little of its surroundings, squashed to a square."""
        return squashed_crop(image, xyxy, side=self.side, context=self.context)

    def _crop_on_scene(self, example: Sample, scene: Sample, blobs: Blobs) -> Pixels:
        margin = round(example.boxes[0].side / 4)
        sprite = np.pad(sprite_of(example, blobs), ((margin, margin), (margin, margin), (0, 0)))
        height, width = sprite.shape[:2]
        photo = load_image(scene, blobs)
        lower_left = photo[photo.shape[0] // 2 :, : photo.shape[1] // 2 + 1]
        image = composite(resize(lower_left, width, height), sprite)
        return self._crop(image, (margin, margin, width - margin, height - margin))

    def _embed(self, crops: Sequence[Pixels], device: torch.device) -> Tensor:
        """The mean of each crop's inner patches. The class token would describe the ground as much as the object."""
        if not crops:
            return torch.zeros(0, self.width, device=device)
        embeddings = []
        for batch in batches(crops, _CROPS_AT_ONCE):
            features_bchw = patch_grid(self.dino.tokens(batch, device), self.side, self.side)
            inner_patches = features_bchw[..., self.inner, self.inner]
            embeddings.append(inner_patches.float().mean(dim=(2, 3)))
        return F.normalize(torch.cat(embeddings))


def squashed_crop(image: Pixels, xyxy: Sequence[float] | Floats, *, side: int, context: float = 1.0) -> Pixels:
    """A box, grown by the factor `context`, as a square. Beyond the image, its border is repeated."""
    left, top, right, bottom = map(float, xyxy)
    width = max(2, round((right - left) * context))
    height = max(2, round((bottom - top) * context))
    centre = ((left + right - 1) / 2, (top + bottom - 1) / 2)  # OpenCV puts whole numbers at pixels' centres
    return resize(cv2.getRectSubPix(image, (width, height), centre), side, side)


def _flips_and_turns(crop: Pixels) -> list[Pixels]:
    views = []
    for flipped in (crop, crop[:, ::-1]):
        views += [np.ascontiguousarray(np.rot90(flipped, turns)) for turns in range(4)]
    return views
