"""One pseudo image: a cleaned view of a scene, seam controls, and objects with exact labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from camoflow.components.imaging.compositing import alpha_of, composite, feather, texture_in_shape
from camoflow.components.imaging.images import Mask, Pixels, resize
from camoflow.components.imaging.shapes import Rectangle, size_of
from camoflow.components.pseudo.rules import erase, vary_object
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.support.hashing import pick

MIN_OBJECT_SIDE = 13
MIN_VISIBLE = 0.55  # of an object, after the frame and later objects have taken their share
_CLOSE_UPS = 0.2
_OVERVIEWS = 0.1
_PLACES_TRIED = 10


@dataclass(frozen=True)
class Scene:
    pixels: Pixels
    suspects: Mask  # where real objects may be


@dataclass(frozen=True)
class Sprites:
    objects: Sequence[Pixels]
    look_alikes: Sequence[Pixels]
    zoom: float  # the scale at which a detector will first look at the scenes

    @cached_property
    def outlines(self) -> list[Pixels]:
        return [alpha_of(sprite) for sprite in self.objects]

    @cached_property
    def typical_side(self) -> float:
        return float(np.median([max(outline.shape) for outline in self.outlines]))


@dataclass(frozen=True)
class PseudoImage:
    pixels: Pixels
    region: Rectangle
    objects: list[Mask]  # what is visible of each


def synthesise(scene: Scene, sprites: Sprites, settings: PseudoSettings, rng: np.random.Generator) -> PseudoImage:
    side = settings.side
    close_up = settings.views == "windows" and rng.random() < _CLOSE_UPS
    if close_up:
        # A small example is blurred when it fills the frame, so the scene is enlarged alike: blur must be no cue.
        zoom = max(1.0, 0.6 * side / sprites.typical_side) * _log_uniform(0.5, 1.2, rng)
    else:
        zoom = (
            0 if settings.views == "whole" or rng.random() < _OVERVIEWS else sprites.zoom * _log_uniform(0.6, 1.6, rng)
        )
    region, canvas = _clean_view(scene, zoom, settings, rng)
    if close_up and rng.random() < 0.25:
        canvas = cv2.GaussianBlur(canvas, (0, 0), _log_uniform(2, 30, rng))  # as behind a subject in focus

    def varied(choices: Sequence[Pixels]) -> Pixels:
        sprite = pick(choices, rng)
        largest = min(0.55 * side, max(2.2 * max(sprite.shape) * sprites.zoom, 2 * MIN_OBJECT_SIDE))
        smallest = min(max(MIN_OBJECT_SIDE, 0.08 * largest), largest)
        size = side * rng.uniform(0.4, 1.05) if close_up else _log_uniform(smallest, largest, rng)
        if not close_up and rng.random() < 0.5:
            size = min(max(max(sprite.shape) * sprites.zoom * _log_uniform(0.7, 1.4, rng), size / 2), 2 * size)
        return vary_object(sprite, settings.object_rule, max(size, smallest), rng)

    count = int(rng.integers(3) if close_up else rng.integers(settings.max_objects + 1))
    # The number of seams does not depend on the number of objects, or seams would predict objects.
    for _ in range(rng.poisson(settings.seam_controls * (1 if close_up else settings.max_objects / 2))):
        shape = varied(sprites.outlines)
        texture = _ground(scene, shape.shape, size_of(region)[0] / side, rng) if rng.random() < 0.5 else None
        if texture is None:
            top, left = (rng.integers(max(1, side - n + 1)) for n in shape.shape)
            texture = canvas[top : top + shape.shape[0], left : left + shape.shape[1]]
        _place(
            canvas, texture_in_shape(shape, cv2.flip(texture, -1) if rng.random() < 0.5 else texture), [], settings, rng
        )
    placed: list[tuple[Mask, int]] = []
    roles = rng.permutation([True] * count + [False] * (rng.integers(count + 2) if sprites.look_alikes else 0))
    wanted = [
        role
        for role in roles
        if _place(canvas, varied(sprites.objects if role else sprites.look_alikes), placed, settings, rng)
    ]
    return PseudoImage(canvas, region, [visible for (visible, _), role in zip(placed, wanted, strict=True) if role])


def _clean_view(
    scene: Scene, zoom: float, settings: PseudoSettings, rng: np.random.Generator
) -> tuple[Rectangle, Pixels]:
    """A random square at `zoom`, or as much as the scene has."""
    height, width = scene.suspects.shape
    span = max(2, round(settings.side / zoom)) if zoom else max(width, height)
    spans = (width, height) if settings.views == "whole" else (min(span, width, height),) * 2
    left, top = (int(rng.integers(limit - n + 1)) for limit, n in zip((width, height), spans, strict=True))
    window = slice(top, top + spans[1]), slice(left, left + spans[0])
    size = (settings.side, settings.side)
    view = resize(scene.pixels[window], *size)
    holes = cv2.resize(scene.suspects[window].view(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0
    view = erase(view, holes, settings.background_rule, rng)
    return (left, top, left + spans[0], top + spans[1]), cv2.flip(view, 1) if rng.random() < 0.5 else view


def _ground(scene: Scene, shape: Sequence[int], scale: float, rng: np.random.Generator) -> Pixels | None:
    """Some part of the scene, `scale` times as large as `shape`, that shows no real object. None if none turns up."""
    height, width = (min(max(1, round(n * scale)), limit) for n, limit in zip(shape, scene.suspects.shape, strict=True))
    limits = np.subtract(scene.suspects.shape, (height, width))
    for top, left in rng.integers(limits, size=(_PLACES_TRIED, 2), endpoint=True).tolist():
        window = np.s_[top : top + height, left : left + width]
        if not scene.suspects[window].any():
            return scene.pixels[window]
    return None


def _place(
    canvas: Pixels, sprite: Pixels, placed: list[tuple[Mask, int]], settings: PseudoSettings, rng: np.random.Generator
) -> bool:
    """Paste where enough of it, and of all that is `placed` (visible mask, full area), stays in view."""
    sprite = feather(sprite, rng.uniform(0.3, 1))
    height, width = sprite.shape[:2]
    solid = alpha_of(sprite) > 127
    area = int(np.count_nonzero(solid))
    overhang = 0.25 if settings.object_rule == "augreal" else 0
    for _ in range(_PLACES_TRIED if area else 0):
        top, left = (
            round(rng.uniform(*sorted((-overhang * n, limit - n + overhang * n))))
            for n, limit in zip((height, width), canvas.shape, strict=False)
        )
        window = slice(max(top, 0), top + height), slice(max(left, 0), left + width)
        part = np.s_[max(-top, 0) : canvas.shape[0] - top, max(-left, 0) : canvas.shape[1] - left]
        covered = np.zeros(canvas.shape[:2], bool)
        covered[window] = solid[part]
        after = [*((visible & ~covered, full) for visible, full in placed), (covered, area)]
        if all(np.count_nonzero(visible) >= MIN_VISIBLE * full for visible, full in after):
            canvas[window] = composite(canvas[window], sprite[part], settings.beta, additive=settings.blend == "add")
            placed[:] = after
            return True
    return False


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
