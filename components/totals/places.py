"""Where the items were, as circles on a plain map with a scale bar. It needs no map tiles."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from camoflow.components.counting.record import Footage
from camoflow.components.imaging.location import Location
from camoflow.components.totals.timeline import round_up
from camoflow.components.totals.wording import amount_of

_ASPECT, _ASPECT_FOR_ONE_PLACE = 1.6, 3.0
_METRES_PER_DEGREE = 111_195
_MARGIN = 1.45  # keeps circles and their names clear of the edges and the scale bar
_NARROWEST_METRES = 100
_CELLS_ACROSS = 32  # files in one cell share a circle
_MOST_NAMED = 8


@dataclass(frozen=True, kw_only=True)
class Place:
    name: str | None  # its cameras, if it has some
    coordinates: str
    x: float  # shares of the map, from the top left
    y: float
    items: int
    amount: str  # of footage


@dataclass(frozen=True, kw_only=True)
class Map:
    places: list[Place]  # the fullest first
    named: list[Place]  # those that get a number on the map, and a row beneath it
    aspect: float  # its width over its height
    scale: str  # the scale bar's length
    scale_share: float  # of the map's width
    centre: str
    without_position: str  # how much footage is not on it


def map_of(footage: Sequence[Footage]) -> Map | None:
    """None if no file has a position."""
    located = [file for file in footage if file.location]
    if not located:
        return None
    longitudes, latitudes = np.array([file.location for file in located]).T
    # A site may lie on both sides of 180°.
    longitudes = longitudes[0] + _wrapped(longitudes - longitudes[0])
    centre = (longitudes.min() + longitudes.max()) / 2, (latitudes.min() + latitudes.max()) / 2
    east = (longitudes - centre[0]) * _METRES_PER_DEGREE * math.cos(math.radians(centre[1]))
    north = (latitudes - centre[1]) * _METRES_PER_DEGREE
    width = max(_MARGIN * np.ptp(east), _MARGIN * np.ptp(north) * _ASPECT, _NARROWEST_METRES)

    cells = defaultdict(list)
    columns, rows = (np.round(metres / width * _CELLS_ACROSS).tolist() for metres in (east, north))
    for position, cell in enumerate(zip(columns, rows, strict=True)):
        cells[cell].append(position)
    places = []
    for positions in cells.values():
        files = [located[position] for position in positions]
        places.append(
            Place(
                name=", ".join(sorted({file.camera for file in files if file.camera})) or None,
                coordinates=_in_degrees((longitudes[positions].mean(), latitudes[positions].mean())),
                x=0.5 + east[positions].mean() / width,
                y=0.5 - north[positions].mean() / width * _ASPECT,
                items=sum(len(file.items) for file in files),
                amount=amount_of(files),
            )
        )
    places.sort(key=lambda place: -place.items)
    bar = round_up(width / 10)
    return Map(
        places=places,
        named=places if len(places) <= _MOST_NAMED else [place for place in places[:3] if place.items],
        aspect=_ASPECT if len(places) > 1 else _ASPECT_FOR_ONE_PLACE,
        scale=f"{bar / 1000:,.0f} km" if bar >= 1000 else f"{bar:.0f} m",
        scale_share=bar / width,
        centre=_in_degrees(centre),
        without_position=amount_of([file for file in footage if not file.location]),
    )


def _wrapped(degrees: np.ndarray) -> np.ndarray:
    return np.asarray((degrees + 180) % 360 - 180)


def _in_degrees(location: Location) -> str:
    longitude, latitude = float(_wrapped(np.array(location[0]))), location[1]
    return f"{abs(latitude):.5f}° {'S' if latitude < 0 else 'N'}, {abs(longitude):.5f}° {'W' if longitude < 0 else 'E'}"
