"""A count's footage, cut into the units that a person can check: photos, and short clips of videos."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from camoflow.components.counting.record import Count, Footage, Item, Rules
from camoflow.components.support.hashing import digest

_CLIP_SECONDS = (10, 20, 30, 60)
_ITEMS_IN_A_CLIP = 2
_SHORTEST_SECONDS = 0.01


@dataclass(frozen=True, kw_only=True)
class Unit:
    footage: Footage
    start: float  # seconds into the video; 0 for a photo
    end: float
    items: tuple[Item, ...]


class Units:
    """All units of a count, numbered through. Months of video have a million, so they are kept as arrays.

    Attributes:
        identities: Of each file.
        clips: How many units each file has.
        file_of: Each unit's file, as a position in the count's footage.
        effort: How much footage each unit is. A photo and a clip of the usual length are 1.
        counted: The detector's counts, by unit and kind.
    """

    def __init__(self, count: Count, clip_seconds: float) -> None:
        self.footage = count.footage
        self.kinds = count.rules.kinds
        rules = _what_is_asked(count.rules)
        self.identities = [digest(rules, file.name, file.fingerprint, file.seconds)[:16] for file in count.footage]
        self.clips = [max(round((file.seconds or 0) / clip_seconds), 1) for file in count.footage]
        self.file_of = np.repeat(np.arange(len(self.clips)), self.clips)
        self._first = np.cumsum([0, *self.clips])
        self._file_by_identity = {identity: file for file, identity in enumerate(self.identities)}

        efforts = [_effort_in(file, clip_seconds) for file in count.footage]
        self.effort = (np.array(efforts) / self.clips)[self.file_of]
        self.counted = np.zeros((len(self.file_of), len(self.kinds)))
        columns = {kind: column for column, kind in enumerate(self.kinds)}
        for file, footage in enumerate(count.footage):
            for item in footage.items:
                self.counted[self._first[file] + self._clip_of(item, file), columns[item.kind]] += 1

    def position_of(self, identity: str, clip: int) -> int | None:
        """None if the count no longer has this file, as it was."""
        file = self._file_by_identity.get(identity)
        return None if file is None else int(self._first[file]) + clip

    def clip_at(self, position: int) -> int:
        return position - int(self._first[self.file_of[position]])

    def unit_at(self, position: int) -> Unit:
        file, clip = int(self.file_of[position]), self.clip_at(position)
        footage = self.footage[file]
        length = (footage.seconds or 0) / self.clips[file]
        items = tuple(item for item in footage.items if self._clip_of(item, file) == clip)
        return Unit(footage=footage, start=clip * length, end=(clip + 1) * length, items=items)

    def _clip_of(self, item: Item, file: int) -> int:
        seconds = self.footage[file].seconds
        return min(int(item.counted_at * self.clips[file] / seconds), self.clips[file] - 1) if seconds else 0


def clip_seconds_for(footage: Sequence[Footage]) -> int:
    """Where items are rare, clips are longer, so that a check is likely to have something to count."""
    videos = [file for file in footage if file.is_video]
    items = sum(len(video.items) for video in videos)
    seconds = sum(video.seconds or 0 for video in videos)
    long_enough = (length for length in _CLIP_SECONDS if items * length >= _ITEMS_IN_A_CLIP * seconds)
    return next(long_enough, _CLIP_SECONDS[-1])


def _what_is_asked(rules: Rules) -> str:
    """The rules that decide the true number. A person's check outlives a change of detector or threshold."""
    return digest(sorted(rules.kinds), rules.line, rules.region)


def _effort_in(footage: Footage, clip_seconds: float) -> float:
    return 1 if footage.seconds is None else max(footage.seconds, _SHORTEST_SECONDS) / clip_seconds
