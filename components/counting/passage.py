"""A track's way through the picture, as far as the rules care: when it entered the region, and crossed the line."""

from dataclasses import dataclass
from typing import Any, Self

from camoflow.components.counting.geometry import crossing_share, directions_of, distance_across, is_within
from camoflow.components.counting.record import Point, Rules
from camoflow.components.counting.track import centre_of, size_of
from camoflow.components.imaging.shapes import Box

_MIN_TRAVEL = 0.5  # of its size: how far across the line a thing must have moved, for more than jitter


@dataclass(frozen=True, kw_only=True)
class Moment:
    """When and where a thing is counted."""

    seconds: float
    xyxy: tuple[float, float, float, float]
    direction: str | None = None


@dataclass(kw_only=True)
class Passage:
    """Crossings in opposite directions cancel, so a thing that bobs on the line counts once if it goes on."""

    start: Point
    latest: Point
    latest_seconds: float
    size: float = 0.0
    crossings: int = 0  # in the first of the line's directions, less those in the second
    counted: Moment | None = None

    def add(self, seconds: float, box: Box, rules: Rules) -> None:
        """Take in a sighting."""
        centre = centre_of(box)
        if rules.line is None:
            if self.counted is None and box.kept and is_within(centre, rules.region):
                self.counted = Moment(seconds=seconds, xyxy=box.xyxy)
        elif (share := crossing_share(self.latest, centre, rules.line)) is not None:
            self._cross(seconds, box, rules, share)
        self.latest, self.latest_seconds, self.size = centre, seconds, size_of(box)

    def moment(self, rules: Rules) -> Moment | None:
        """After the last sighting: when it is counted, or None if the rules leave it out."""
        if rules.line is None:
            return self.counted
        travel = abs(distance_across(self.latest, rules.line) - distance_across(self.start, rules.line))
        return self.counted if self.crossings and travel >= _MIN_TRAVEL * self.size else None

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        """One that has been through JSON."""
        counted = stored["counted"] and Moment(**stored["counted"] | {"xyxy": tuple(stored["counted"]["xyxy"])})
        fields: dict[str, Any] = stored | {"counted": counted}
        return cls(**fields)

    def _cross(self, seconds: float, box: Box, rules: Rules, share: float) -> None:
        """It met the line after this `share` of the way from its latest sighting to `box`."""
        assert rules.line
        x, y = centre_of(box)
        back_x, back_y = (1 - share) * (x - self.latest[0]), (1 - share) * (y - self.latest[1])
        if not is_within((x - back_x, y - back_y), rules.region):
            return
        is_forwards = distance_across((x, y), rules.line) > 0
        if self.crossings == 0:
            left, top, right, bottom = box.xyxy
            self.counted = Moment(
                seconds=self.latest_seconds + share * (seconds - self.latest_seconds),
                xyxy=(left - back_x, top - back_y, right - back_x, bottom - back_y),
                direction=directions_of(rules.line)[0 if is_forwards else 1],
            )
        self.crossings += 1 if is_forwards else -1
