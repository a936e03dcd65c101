"""A pseudo image while it is being made: sprites are pasted at random places, and none is buried."""

from dataclasses import dataclass, replace

import numpy as np

from camoflow.components.imaging.compositing import alpha_of, composite, feather
from camoflow.components.imaging.images import Mask, Pixels
from camoflow.components.pseudo.settings import PseudoSettings

MIN_VISIBLE = 0.55  # the share of an object that stays in view, after the frame and later objects have cut it
_MAX_OVERHANG = 0.25  # the share of its side by which a sprite may stick out of the frame, under `augreal`
_PLACES_TRIED = 10


@dataclass(frozen=True, kw_only=True)
class _Pasted:
    visible: Mask
    full_area: int
    label: str | None  # None if it counts as background

    def is_visible_enough(self) -> bool:
        return bool(np.count_nonzero(self.visible) >= MIN_VISIBLE * self.full_area)


class Canvas:
    """Changes `pixels` in place. A sprite for which no place turns up is left out."""

    def __init__(self, pixels: Pixels, settings: PseudoSettings, rng: np.random.Generator) -> None:
        self.pixels = pixels
        self.settings = settings
        self.rng = rng
        self._objects: list[_Pasted] = []

    def paste_seam(self, sprite: Pixels) -> None:
        """Paste something that counts as background, and may be covered. Seams go on before any object."""
        self._paste(sprite, label=None)

    def paste_object(self, sprite: Pixels, *, label: str | None) -> None:
        """Paste an object where enough of it, and of all earlier ones, stays in view. A look-alike has no `label`."""
        self._objects = self._paste(sprite, label=label)

    def wanted_objects(self) -> list[tuple[Mask, str]]:
        """What is visible of each wanted object, and its label."""
        return [(pasted.visible, pasted.label) for pasted in self._objects if pasted.label is not None]

    def _paste(self, sprite: Pixels, *, label: str | None) -> list[_Pasted]:
        """Returns what is then visible of the earlier objects, and of this sprite if it found a place."""
        sprite = feather(sprite, softness=self.rng.uniform(0.3, 1))
        solid = alpha_of(sprite) > 127
        full_area = int(np.count_nonzero(solid))
        if full_area == 0:
            return self._objects
        height, width = solid.shape
        canvas_height, canvas_width = self.pixels.shape[:2]
        for _ in range(_PLACES_TRIED):
            top = self._random_start(height, canvas_height)
            left = self._random_start(width, canvas_width)
            # The part that lies within the frame, as the canvas and as the sprite see it.
            on_canvas = np.s_[max(top, 0) : top + height, max(left, 0) : left + width]
            on_sprite = np.s_[max(-top, 0) : canvas_height - top, max(-left, 0) : canvas_width - left]
            covered = np.zeros((canvas_height, canvas_width), bool)
            covered[on_canvas] = solid[on_sprite]

            after = [replace(earlier, visible=earlier.visible & ~covered) for earlier in self._objects]
            after.append(_Pasted(visible=covered, full_area=full_area, label=label))
            if all(pasted.is_visible_enough() for pasted in after):
                self.pixels[on_canvas] = composite(
                    self.pixels[on_canvas],
                    sprite[on_sprite],
                    opacity=self.settings.beta,
                    additive=self.settings.blend == "add",
                )
                return after
        return self._objects

    def _random_start(self, sprite_length: int, canvas_length: int) -> int:
        overhang = _MAX_OVERHANG * sprite_length if self.settings.object_rule == "augreal" else 0
        # A sprite that is larger than the canvas has these two the other way round.
        first, last = sorted((-overhang, canvas_length - sprite_length + overhang))
        return round(self.rng.uniform(first, last))
