"""The `paste` generator, for people with no GPU: cut-outs from any dataset with masks.

A *donor* is a photo that an object is cut from, and a *sprite* is that cut-out in RGBA. A *seam control* is a sprite's
shape filled with the photo's own texture, so that a model cannot learn to spot pasted objects by their edges.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from camoflow.components.camdiff.cutout_pools import cutout_pools
from camoflow.components.camdiff.generation import Job, Result, Side, make_patch
from camoflow.components.camdiff.settings import PasteSettings
from camoflow.components.datasets.blobs import Blobs, load_image, load_mask
from camoflow.components.datasets.sample import Dataset, Edit, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.compositing import (
    BLEND_MARGIN,
    MIN_VISIBLE_CHANGE,
    alpha_of,
    at_most,
    colours_of,
    composite,
    cut_out,
    feather,
    fit_within,
    is_blank,
    texture_in_shape,
)
from camoflow.components.imaging.images import Mask, Pixels
from camoflow.components.imaging.shapes import Rectangle, size_of, slices
from camoflow.components.support.hashing import digest, fraction_from, seed_from
from camoflow.components.support.threads import in_threads

MAX_SPRITE_SIDE = 1024
ATTEMPTS = 5
_SIZE_RANGE = (0.85, 1)  # of the largest size that fits the region
_CACHED_SPRITES = 256


@dataclass(frozen=True, kw_only=True)
class _Pasted:
    edit: Edit
    contrast: float  # the mean difference from the background, in 0-255

    @property
    def is_visible(self) -> bool:
        return self.contrast >= MIN_VISIBLE_CHANGE


class PasteGenerator:
    """Adds objects by pasting them.

    Args:
        settings: Where to paste, and how much.
        objects: Photos with masks, to cut the objects from.
        blobs: Where the photos are read from, and the patches are stored.
    """

    shard_size = 128

    def __init__(self, settings: PasteSettings, objects: Dataset, blobs: Blobs) -> None:
        if objects.kind != "masks":
            raise CamoflowError("The objects to paste need masks, and this dataset has none.")
        self.settings = settings
        self.blobs = blobs
        self.pools = cutout_pools(objects, blobs)
        donors = {side: [(donor.image, donor.mask) for donor in pool] for side, pool in self.pools.items()}
        self.fingerprint = digest("paste", donors)
        self._sprite_of = lru_cache(maxsize=_CACHED_SPRITES)(self._load_sprite)

    def run(self, jobs: Sequence[Job]) -> Iterator[Result]:
        """One result for each job, in order."""
        for side in {job.side for job in jobs}:
            if not self.pools[side]:
                raise CamoflowError(
                    f"The objects dataset leaves no cut-out for {side} images. Training, validation and test images "
                    "never share one, so give at least three different photos, not all of them in a test folder."
                )
        return in_threads(self._paste, jobs)

    def _paste(self, job: Job) -> Result:
        result = Result()
        regions = job.regions(self.settings, self.blobs)
        if not regions:
            return result
        image = load_image(job.source, self.blobs)
        object_regions = regions[: self.settings.objects_per_image]
        spare_regions = regions[self.settings.objects_per_image :]

        for number, region in enumerate(object_regions):
            for attempt in range(ATTEMPTS):
                pasted = self._paste_sprite(image, region, side=job.side, seed=seed_from(job.seed, number, attempt))
                if pasted.is_visible:
                    result.edits.append(pasted.edit)
                    break
                result.rejected.append((pasted.edit, "the cut-out is blank or cannot be told from the background"))

        is_chosen_for_seam = fraction_from(job.seed, "seam") < self.settings.seam_controls
        if result.edits and spare_regions and is_chosen_for_seam:
            seam = self._paste_sprite(
                image,
                spare_regions[0],
                side=job.side,
                seed=seed_from(job.seed, "seam"),
                seam_texture=image[slices(object_regions[0])],
            )
            if seam.is_visible:
                result.edits.append(seam.edit)
        return result

    def _paste_sprite(
        self, image: Pixels, region: Rectangle, *, side: Side, seed: int, seam_texture: Pixels | None = None
    ) -> _Pasted:
        """Paste a random sprite into the region. With `seam_texture`, it is a seam control."""
        rng = np.random.default_rng(seed)
        donor = self._choose_donor(self.pools[side], region, rng)
        sprite = _resize_and_flip(self._sprite_of(donor), region, rng)
        if seam_texture is not None:
            sprite = texture_in_shape(alpha_of(sprite), seam_texture)
        sprite = feather(sprite)

        place = _random_place(sprite, region, rng)
        background = image[slices(place)]
        blended = composite(background, sprite)
        alpha = alpha_of(sprite)
        is_solid = alpha > 127
        contrast = 0 if is_blank(blended, is_solid) else _mean_difference(colours_of(sprite), background, is_solid)

        is_object = seam_texture is None
        edit = Edit(
            kind="object" if is_object else "seam",
            region=place,
            patch=make_patch(blended, alpha, self.blobs),
            generator="paste",
            seed=seed,
            prompt=donor.category if is_object else None,
            score=round(contrast / 255, 4) if is_object else None,
            cutout=donor.image,
        )
        return _Pasted(edit=edit, contrast=contrast)

    def _choose_donor(self, pool: Sequence[Sample], region: Rectangle, rng: np.random.Generator) -> Sample:
        """Of two random donors, the one whose object is shaped more like the region.

        A tall object in a wide region would come out too small to be salient.
        """
        region_width, region_height = size_of(region)

        def aspect_mismatch(donor: Sample) -> float:
            height, width = self._sprite_of(donor).shape[:2]
            return abs(math.log(width / height * region_height / region_width))

        two_donors: list[Sample] = [pool[index] for index in rng.integers(len(pool), size=2).tolist()]
        return min(two_donors, key=aspect_mismatch)

    def _load_sprite(self, donor: Sample) -> Pixels:
        sprite = cut_out(load_image(donor, self.blobs), load_mask(donor, self.blobs))
        if sprite is None:
            return np.zeros((1, 1, 4), np.uint8)  # an empty mask gives a sprite that is rejected as blank
        return at_most(sprite, MAX_SPRITE_SIDE)


def _resize_and_flip(sprite: Pixels, region: Rectangle, rng: np.random.Generator) -> Pixels:
    width, height = size_of(region)
    scale = rng.uniform(*_SIZE_RANGE)
    max_width = (width - 2 * BLEND_MARGIN) * scale
    max_height = (height - 2 * BLEND_MARGIN) * scale
    sprite = fit_within(sprite, max_width, max_height)
    return cv2.flip(sprite, 1) if rng.random() < 0.5 else sprite


def _random_place(sprite: Pixels, region: Rectangle, rng: np.random.Generator) -> Rectangle:
    height, width = sprite.shape[:2]
    region_left, region_top, _, _ = region
    region_width, region_height = size_of(region)
    left = region_left + int(rng.integers(region_width - width + 1))
    top = region_top + int(rng.integers(region_height - height + 1))
    return left, top, left + width, top + height


def _mean_difference(colours: Pixels, background: Pixels, where: Mask) -> float:
    mean_by_channel = cv2.mean(cv2.absdiff(colours, background), mask=where.view(np.uint8))
    return sum(mean_by_channel) / 3
