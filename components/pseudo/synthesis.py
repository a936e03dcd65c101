"""One pseudo image: a cleaned view of a scene, seam controls, and objects with exact labels.

A seam control is a piece of background, pasted in an object's shape. It teaches that a seam alone is no object.
The order of the random draws decides every pixel, so changing it changes every dataset's version.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from camoflow.components.imaging.compositing import alpha_of, texture_in_shape
from camoflow.components.imaging.images import Mask, Pixels, resize
from camoflow.components.imaging.shapes import Rectangle, size_of, slices
from camoflow.components.pseudo.canvas import Canvas
from camoflow.components.pseudo.erasing import erase
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.components.pseudo.variation import partly_hidden, vary_object
from camoflow.components.support.hashing import log_uniform, pick

MIN_OBJECT_SIDE = 13  # in pixels
_CLOSE_UP_SHARE = 0.2  # of the images have objects that nearly fill them
_BLURRED_CLOSE_UP_SHARE = 0.25  # of those have a blurred background, as behind a subject in focus
_MAX_CLOSE_UP_OBJECTS = 2
_OVERVIEW_SHARE = 0.1  # of the other images show as much of the scene as a square can
_GROUND_PLACES_TRIED = 10


@dataclass(frozen=True)
class Scene:
    pixels: Pixels
    suspects: Mask  # where real objects may be


@dataclass(frozen=True)
class Sprites:
    """The examples and look-alikes as RGBA cut-outs."""

    objects: Sequence[Pixels]
    labels: Sequence[str]  # of each object
    look_alikes: Sequence[Pixels]
    zoom: float  # the scale at which a detector will first look at the scenes
    resolution: float = 1.0  # how much the cut-outs were shrunk, as they need less detail where the scenes are shrunk

    @cached_property
    def outlines(self) -> list[Pixels]:
        return [alpha_of(sprite) for sprite in self.objects]

    @cached_property
    def typical_side(self) -> float:
        return float(np.median([self.side_of(outline) for outline in self.outlines]))

    def side_of(self, sprite: Pixels) -> float:
        """Its longer side before it was shrunk."""
        return float(max(sprite.shape) / self.resolution)


@dataclass(frozen=True, kw_only=True)
class PseudoImage:
    pixels: Pixels
    region: Rectangle  # the part of the scene that it shows
    objects: list[tuple[Mask, str]]  # what is visible of each, and its label


def synthesise(scene: Scene, sprites: Sprites, settings: PseudoSettings, rng: np.random.Generator) -> PseudoImage:
    """Make one square pseudo image from a scene. `rng` alone decides where it looks and what is pasted."""
    return _Composition(scene, sprites, settings, rng).make()


class _Composition:
    """The random choices that make up one image."""

    def __init__(self, scene: Scene, sprites: Sprites, settings: PseudoSettings, rng: np.random.Generator) -> None:
        self.scene = scene
        self.sprites = sprites
        self.settings = settings
        self.rng = rng
        self.is_close_up = settings.views == "windows" and rng.random() < _CLOSE_UP_SHARE
        # Objects must suit their ground, so they shrink with a scene that is squashed.
        self.zoom = sprites.zoom if settings.views == "windows" else settings.side / math.sqrt(scene.suspects.size)

    def make(self) -> PseudoImage:
        region = self._choose_region()
        canvas = Canvas(self._background(region), self.settings, self.rng)

        max_objects = _MAX_CLOSE_UP_OBJECTS if self.is_close_up else self.settings.max_objects
        object_count = int(self.rng.integers(max_objects + 1))
        # Seams follow the mean number of objects, not this image's, or they would predict objects.
        mean_objects = max_objects / 2
        for _ in range(self.rng.poisson(self.settings.seam_controls * mean_objects)):
            canvas.paste_seam(self._seam_control(canvas, region))

        look_alike_count = self.rng.integers(object_count + 2) if self.sprites.look_alikes else 0
        for is_wanted in self.rng.permutation([True] * object_count + [False] * look_alike_count):
            if is_wanted:
                sprite, label = pick(list(zip(self.sprites.objects, self.sprites.labels, strict=True)), self.rng)
            else:
                sprite, label = pick(self.sprites.look_alikes, self.rng), None
            sprite = self._varied(sprite)
            if self.settings.hidden_share and self.rng.random() < self.settings.hidden_share:
                sprite = partly_hidden(sprite, self.rng)
            canvas.paste_object(sprite, label=label)
        return PseudoImage(pixels=canvas.pixels, region=region, objects=canvas.wanted_objects())

    def _choose_region(self) -> Rectangle:
        scene_height, scene_width = self.scene.suspects.shape
        if self.settings.views == "whole":
            width, height = scene_width, scene_height
        else:
            width = height = min(scene_width, scene_height)
            zoom = self._choose_zoom()
            if zoom is not None:
                width = height = min(width, max(2, round(self.settings.side / zoom)))
        left = int(self.rng.integers(scene_width - width + 1))
        top = int(self.rng.integers(scene_height - height + 1))
        return left, top, left + width, top + height

    def _choose_zoom(self) -> float | None:
        """How much the scene is enlarged, or None for an overview."""
        if self.is_close_up:
            # A small example is blurred when it fills the frame. The scene is enlarged alike, so that blur is no cue.
            object_zoom = max(self.sprites.resolution, 0.6 * self.settings.side / self.sprites.typical_side)
            return object_zoom * log_uniform(0.5, 1.2, self.rng)
        if self.rng.random() < _OVERVIEW_SHARE:
            return None
        return self.sprites.zoom * log_uniform(0.6, 1.6, self.rng)

    def _background(self, region: Rectangle) -> Pixels:
        """The region at the image's size, without its real objects, and perhaps mirrored or blurred."""
        size = (self.settings.side, self.settings.side)
        view = resize(self.scene.pixels[slices(region)], *size)
        suspects = self.scene.suspects[slices(region)].view(np.uint8)
        holes = cv2.resize(suspects, size, interpolation=cv2.INTER_NEAREST) > 0
        view = erase(view, holes, self.settings.background_rule, self.rng)
        if self.rng.random() < 0.5:
            view = cv2.flip(view, 1)
        if self.is_close_up and self.rng.random() < _BLURRED_CLOSE_UP_SHARE:
            view = cv2.GaussianBlur(view, (0, 0), log_uniform(2, 30, self.rng))
        return view

    def _varied(self, sprite: Pixels) -> Pixels:
        return vary_object(sprite, self.settings.object_rule, self._choose_object_side(sprite), self.rng)

    def _choose_object_side(self, sprite: Pixels) -> float:
        own_side = self.sprites.side_of(sprite)
        largest = max(2.2 * own_side * self.zoom, 2 * MIN_OBJECT_SIDE)
        largest = min(largest, 0.55 * self.settings.side)
        smallest = min(max(MIN_OBJECT_SIDE, 0.08 * largest), largest)
        if self.is_close_up:
            return max(self.settings.side * self.rng.uniform(0.4, 1.05), smallest)
        side = log_uniform(smallest, largest, self.rng)
        if self.rng.random() < 0.5:
            # Half of the objects move towards the size that a detector will see them at, by up to a factor of 2.
            natural_side = own_side * self.zoom * log_uniform(0.7, 1.4, self.rng)
            side = min(max(natural_side, side / 2), 2 * side)
        return max(side, smallest)

    def _seam_control(self, canvas: Canvas, region: Rectangle) -> Pixels:
        """An object's outline, filled from elsewhere in the scene or from the canvas itself."""
        outline = self._varied(pick(self.sprites.outlines, self.rng))
        height, width = outline.shape
        texture = None
        if self.rng.random() < 0.5:
            to_scene_pixels = size_of(region)[0] / self.settings.side
            texture = self._bare_ground(round(height * to_scene_pixels), round(width * to_scene_pixels))
        if texture is None:
            top = self.rng.integers(max(1, self.settings.side - height + 1))
            left = self.rng.integers(max(1, self.settings.side - width + 1))
            texture = canvas.pixels[top : top + height, left : left + width]
        if self.rng.random() < 0.5:
            texture = cv2.flip(texture, -1)
        return texture_in_shape(outline, texture)

    def _bare_ground(self, height: int, width: int) -> Pixels | None:
        """A part of the scene, of about this size, that shows no real object. None if none turns up."""
        scene_height, scene_width = self.scene.suspects.shape
        height = min(max(1, height), scene_height)
        width = min(max(1, width), scene_width)
        last_corner = np.array([scene_height - height, scene_width - width])
        for top, left in self.rng.integers(last_corner, size=(_GROUND_PLACES_TRIED, 2), endpoint=True).tolist():
            place = np.s_[top : top + height, left : left + width]
            if not self.scene.suspects[place].any():
                return self.scene.pixels[place]
        return None
