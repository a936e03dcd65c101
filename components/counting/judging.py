"""Which tracks are items, and which are false alarms.

An item is seen in a fair share of the frames that it is in, however few those are. So one at the frame's edge, or in
a short clip, counts. A false alarm comes and goes, and the more of them a video has had, the more sightings are asked.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from camoflow.components.counting.track import Track

STEADY_SIGHTINGS = 3  # fewer could be chance, and tell little of a track's speed
_CHANCE = 0.2  # a track needs so many sightings that as many false alarms in a row are less likely than this
_FEW_FALSE_ALARMS = 0.1  # as a share of the tracks
_PRIOR_ITEMS = 2  # so that one false alarm does not condemn the detector


@dataclass(kw_only=True)
class Judge:
    """It learns from one video's tracks how far the detector can be trusted there."""

    min_share: float  # of its frames in view, that an item is seen in
    min_seconds: float  # of sightings, which is the most that is ever asked
    patience: float  # seconds after its last sighting, for which misses count against a track
    clear_items: int = 0  # among the tracks that have ended
    clear_false_alarms: int = 0

    def confirm(self, track: Track, interval: float) -> None:
        """Mark a track that would count even if it were never seen again. `interval` is the time between frames."""
        if track.kept_sightings >= self._most_asked(interval):
            track.is_confirmed |= track.kept_sightings >= self.min_share * (track.chances + self.patience / interval)

    def items_among(self, ended: Sequence[Track], live: Sequence[Track], interval: float) -> list[Track]:
        """Of tracks that have just ended, those that count."""
        if not ended:
            return []
        self.clear_items += sum(self._is_clear_item(track, interval) for track in ended)
        self.clear_false_alarms += sum(self._is_clear_false_alarm(track) for track in ended)
        items = self.clear_items + sum(self._is_clear_item(track, interval) for track in live)
        fading = [track for track in live if track.misses >= STEADY_SIGHTINGS]
        false_alarms = self.clear_false_alarms + sum(self._is_clear_false_alarm(track) for track in fading)
        false_share = false_alarms / (false_alarms + items + _PRIOR_ITEMS)
        return [track for track in ended if self._is_item(track, false_share, interval)]

    def _is_item(self, track: Track, false_share: float, interval: float) -> bool:
        if track.is_confirmed or self._is_clear_item(track, interval):
            return True
        if self._is_seen_often(track):
            return false_share**track.kept_sightings < _CHANCE
        # It surfaced for a moment, which only a detector with few false alarms is believed for.
        return false_share < _FEW_FALSE_ALARMS and track.kept_sightings >= self._most_asked(interval)

    def _is_clear_item(self, track: Track, interval: float) -> bool:
        return track.kept_sightings >= self._most_asked(interval) and self._is_seen_often(track)

    def _is_clear_false_alarm(self, track: Track) -> bool:
        return track.kept_sightings < STEADY_SIGHTINGS and not self._is_seen_often(track)

    def _is_seen_often(self, track: Track) -> bool:
        return track.kept_sightings >= self.min_share * track.chances

    def _most_asked(self, interval: float) -> int:
        return max(STEADY_SIGHTINGS, round(self.min_seconds / interval)) if interval else STEADY_SIGHTINGS
