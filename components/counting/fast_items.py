"""A thing that crosses the frame in a few steps is too far from its last sighting to be matched with it.

Three lone sightings at even steps along a straight line give it away.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from camoflow.components.counting.track import Track, centre_of
from camoflow.components.imaging.shapes import Box

_ON_LINE = 0.5  # of its size
_ON_LINE_BY_STEP = 0.05  # and of its step, since water is not quite steady
_MAX_TRIPLES = 64  # among more, some would line up by chance


def aim_fast_tracks(tracks: Sequence[Track], boxes: Sequence[Box], seconds: float) -> list[Track]:
    """Put each track that began in the previous frame on the box, of the frame at `seconds`, that completes a line.

    Returns:
        The tracks of one sighting that began those lines. They are no things of their own.
    """
    older = [track for track in tracks if track.sightings == 1 and track.age == 2]
    fresh = [track for track in tracks if track.sightings == 1 and track.age == 1]
    if len(older) * len(fresh) * len(boxes) > _MAX_TRIPLES:
        return []
    beginnings: dict[int, Track] = {}  # by the number of the track that goes on
    for first, second, box in product(older, fresh, boxes):
        if second.number in beginnings or first in beginnings.values():
            continue
        (x1, y1), (x2, y2) = first.origin, second.origin
        interval, elapsed = second.first_seen - first.first_seen, seconds - second.first_seen
        velocity_x, velocity_y = (x2 - x1) / interval, (y2 - y1) / interval
        x, y = x2 + velocity_x * elapsed, y2 + velocity_y * elapsed
        tolerance = _ON_LINE * second.size + _ON_LINE_BY_STEP * math.dist(first.origin, second.origin)
        if math.dist((x, y), centre_of(box)) <= tolerance:
            second.motion = replace(second.motion, x=x, y=y, velocity_x=velocity_x, velocity_y=velocity_y)
            beginnings[second.number] = first
    return list(beginnings.values())
