"""What the student trains on: small views of labelled images, drawn afresh in every epoch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.discovery.centres import centre_targets
from camoflow.components.discovery.student.network import STRIDE
from camoflow.components.discovery.student.search import LEVEL_STEP, LEVELS, MAX_SIDE, MIN_SIDE
from camoflow.components.discovery.student.settings import StudentSettings
from camoflow.components.discovery.views import recoloured, view_near
from camoflow.components.imaging.boxes import corners_of, grown
from camoflow.components.imaging.images import Floats, Pixels, resize
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import Batch, Example
from camoflow.components.pseudo.scale import box_margin
from camoflow.components.support.hashing import log_uniform, pick
from camoflow.components.support.threads import in_threads

_MAX_BYTES_IN_MEMORY = 1_500_000_000  # images past this are decoded for each view
_SCALE_JITTER = 1.4  # a view is up to this many times larger or smaller than its level
_OBJECT_SHARE = 0.65  # of the views of photos show an object; the others are anywhere
_LEVEL_SHARES = (0.7, 0.2, 0.1)  # of those others
_PSEUDO_SCALES = (0.5, 1.1)
_HUGE_SIDE = 1.6 * MAX_SIDE  # a coarser level finds such an object, and its parts must not be taken for small ones


@dataclass(frozen=True, kw_only=True)
class _Picture:
    """A labelled image, no larger than training needs it."""

    sample: Sample
    scale: float  # from the sample's size to this one's
    boxes: tuple[Box, ...]
    held_pixels: Pixels | None = None

    def pixels(self, blobs: Blobs) -> Pixels:
        if self.held_pixels is not None:
            return self.held_pixels
        width, height = (max(1, round(side * self.scale)) for side in (self.sample.width, self.sample.height))
        return resize(load_image(self.sample, blobs), width, height)


class Lessons:
    """For a student that will look at real images at this `zoom`."""

    def __init__(self, data: TrainingData, settings: StudentSettings, zoom: float) -> None:
        self.blobs = data.blobs
        self.settings = settings
        self.zoom = zoom
        # Pseudo images have tight boxes, and must teach those that the user would draw.
        margin = box_margin(data.examples, data.blobs)
        photos = [_picture(s, scale=min(1.0, zoom * _SCALE_JITTER)) for s in data.train if not s.synthesis]
        pseudo_images = [_picture(s, margin=margin) for s in data.train if s.synthesis]
        pictures = self._held_in_memory([*photos, *pseudo_images])
        self.photos, self.pseudo_images = pictures[: len(photos)], pictures[len(photos) :]
        self.objects = [(photo, box) for photo in self.photos for box in photo.boxes if not box.crowd]

    def examples(self) -> Sequence[Example]:
        share = self.settings.pseudo_share if self.photos and self.pseudo_images else float(not self.photos)
        pseudo_views = round(share * self.settings.views)
        return [self._pseudo_view] * pseudo_views + [self._photo_view] * (self.settings.views - pseudo_views)

    def _held_in_memory(self, pictures: Sequence[_Picture]) -> list[_Picture]:
        sizes = [3 * picture.sample.width * picture.sample.height * picture.scale**2 for picture in pictures]
        fitting = int((np.cumsum(sizes) <= _MAX_BYTES_IN_MEMORY).sum())
        decoded = in_threads(partial(_Picture.pixels, blobs=self.blobs), pictures[:fitting])
        held = [replace(picture, held_pixels=pixels) for picture, pixels in zip(pictures, decoded, strict=False)]
        return [*held, *pictures[fitting:]]

    def _pseudo_view(self, rng: np.random.Generator) -> Batch:
        picture = pick(self.pseudo_images, rng)
        middle_xy = np.array([picture.sample.width, picture.sample.height]) / 2
        return self._view(picture, middle_xy, log_uniform(*_PSEUDO_SCALES, rng), rng)

    def _photo_view(self, rng: np.random.Generator) -> Batch:
        if self.objects and rng.random() < _OBJECT_SHARE:
            photo, box = pick(self.objects, rng)
            place_xy = np.reshape(box.xyxy, (2, 2)).mean(axis=0)
            level = pick(_levels_for(box.side / photo.scale * self.zoom), rng)
        else:
            photo = pick(self.photos, rng)
            place_xy = rng.uniform(0, (photo.sample.width, photo.sample.height)) * photo.scale
            level = int(rng.choice(LEVELS, p=_LEVEL_SHARES))
        scale = self.zoom / LEVEL_STEP**level / photo.scale * log_uniform(1 / _SCALE_JITTER, _SCALE_JITTER, rng)
        return self._view(photo, place_xy, scale, rng)

    def _view(self, picture: _Picture, place_xy: Floats, scale: float, rng: np.random.Generator) -> Batch:
        side = self.settings.view_side
        boxes = [box for box in picture.boxes if box.crowd or box.side * scale < _HUGE_SIDE or picture.sample.synthesis]
        pixels, visible = view_near(place_xy, picture.pixels(self.blobs), boxes, scale=scale, side=side, rng=rng)
        targets = centre_targets(visible, self.settings.labels, side=side, stride=STRIDE)
        return {"image": recoloured(pixels, rng), **targets}


def _picture(sample: Sample, *, scale: float = 1.0, margin: float = 1.0) -> _Picture:
    corners = (grown(corners_of(sample.boxes), margin) * scale).tolist()
    boxes = tuple(replace(box, xyxy=tuple(xyxy)) for box, xyxy in zip(sample.boxes, corners, strict=True))
    return _Picture(sample=sample, scale=scale, boxes=boxes)


def _levels_for(side: float) -> list[int]:
    """The levels that answer for an object which has this side in the finest one."""
    fitting = [level for level in range(LEVELS) if MIN_SIDE <= side / LEVEL_STEP**level <= MAX_SIDE]
    return fitting or [0 if side < MIN_SIDE else LEVELS - 1]
