"""A drawn clip for the demo: bottles and balls that drift past a fixed camera."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camoflow.components.datasets.demo_images import GROUNDS, HEIGHT, WIDTH, draw_ball, draw_bottle, draw_ground
from camoflow.components.imaging.compositing import composite, fit_within
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.video_writing import write_video
from camoflow.components.support.hashing import pick, seed_from

BOTTLES = 8
_BALLS = 4
_LANES = 3
_LONGEST = 70  # pixels
_SPEED = 70  # pixels a second
_SECONDS_APART = 1.2
_RATE = 15  # frames a second


@dataclass(frozen=True, kw_only=True)
class _Drifter:
    sprite: Pixels
    top: int
    enters_at: float  # seconds


def draw_drifting_litter(file: Path, seed: int = 0) -> None:
    """Write a clip in which `BOTTLES` bottles pass from left to right, unless the file is there."""
    if file.exists():
        return
    rng = np.random.default_rng(seed_from(seed, "stream"))
    ground = draw_ground(rng, pick(list(GROUNDS), rng), grain=5)
    drifters = []
    for number, is_bottle in enumerate(rng.permutation([True] * BOTTLES + [False] * _BALLS)):
        sprite, side = (draw_bottle(rng), rng.uniform(50, _LONGEST)) if is_bottle else (draw_ball(rng), 34)
        top = number % _LANES * HEIGHT // _LANES + 6
        drifters.append(_Drifter(sprite=fit_within(sprite, side, side), top=top, enters_at=number * _SECONDS_APART))
    length = drifters[-1].enters_at + (WIDTH + _LONGEST) / _SPEED
    times = np.arange(0, length, 1 / _RATE).tolist()
    write_video(file, ((seconds, _frame(ground, drifters, seconds)) for seconds in times), _RATE)


def _frame(ground: Pixels, drifters: list[_Drifter], seconds: float) -> Pixels:
    # With room on both sides for what is partly out of view.
    wide = np.pad(ground, ((0, 0), (_LONGEST, _LONGEST), (0, 0)))
    for drifter in drifters:
        left = round((seconds - drifter.enters_at) * _SPEED)
        if 0 <= left <= WIDTH + _LONGEST:
            height, width = drifter.sprite.shape[:2]
            place = np.s_[drifter.top : drifter.top + height, left : left + width]
            wide[place] = composite(wide[place], drifter.sprite)
    return np.ascontiguousarray(wide[:, _LONGEST:-_LONGEST])
