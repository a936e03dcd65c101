"""Items over time, as bars. A time without footage has no bar, which differs from a bar of no items."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from camoflow.components.counting.record import Count, Footage
from camoflow.components.reports.wording import count_of
from camoflow.components.totals.lottery import Numbers
from camoflow.components.totals.wording import amount_of, clock, duration

_MINUTE, _HOUR, _DAY, _WEEK = 60, 3600, 86_400, 604_800
_STEPS = (1, 2, 5, 10, 30, _MINUTE, 2 * _MINUTE, 5 * _MINUTE, 10 * _MINUTE, 30 * _MINUTE, _HOUR, 3 * _HOUR, 6 * _HOUR)
_STEPS_IN_DAYS = (1, 7, 28, 91, 364, 3640, 36_400, 364_000)  # the last few are for a camera whose clock was never set
_A_MONDAY = datetime(2001, 1, 1)  # times are seconds from here, so that days begin at midnight and weeks on Monday
_FEWEST_BARS, _MOST_BARS = 24, 100
_MOST_LABELS = 4
_THIN = 0.25  # of the usual amount of footage in a bar


@dataclass(frozen=True, kw_only=True)
class Bar:
    label: str  # when it begins
    description: str
    values: tuple[float, ...] | None  # by kind; None without footage
    is_thin: bool  # it rests on little footage


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    notes: list[str]
    bars: list[Bar]
    ticks: list[float]  # of the values, from 0 to the top
    labelled: list[int]  # the bars whose labels are shown


def charts_of(count: Count) -> list[Chart]:
    """One for the videos and one for the photos, because their amounts do not add up."""
    videos = [file for file in count.footage if file.is_video]
    photos = [file for file in count.footage if not file.is_video]
    return [_chart(footage, count.rules.kinds) for footage in (videos, photos) if footage]


def round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value)


class _Axis:
    """Where files lie along a chart, and its bars' edges. Files without times stand in the order of their names."""

    def __init__(self, footage: Sequence[Footage]) -> None:
        dated = [file for file in footage if file.taken_at]
        self.is_dated = bool(dated)
        self.is_video = footage[0].is_video
        self.footage = dated or sorted(footage, key=lambda file: file.name)
        self.lengths = np.array([file.seconds or 0 for file in self.footage], float)
        if self.is_dated:
            times = [file.taken_at.replace(tzinfo=None) for file in dated if file.taken_at]
            self.starts = np.array([(time - _A_MONDAY).total_seconds() for time in times])
        elif self.is_video:
            self.starts = np.cumsum(self.lengths) - self.lengths
        else:
            self.starts = np.arange(len(footage), dtype=float)

        first, last = self.starts.min(), (self.starts + self.lengths).max()
        # With many bars for a few items, each would be 0 or 1.
        most_bars = np.clip(sum(len(file.items) for file in self.footage) // 2, _FEWEST_BARS, _MOST_BARS)
        self.step = self._step_of_at_least((last - first) / most_bars)
        end = math.ceil(last / self.step) if self.is_video else last // self.step + 1
        self.edges = self.step * np.arange(first // self.step, max(end, first // self.step + 1) + 1)

    def footage_in_bars(self) -> Numbers:
        """In seconds of video, or in photos."""
        if not self.is_video:
            return np.histogram(self.starts, self.edges)[0].astype(float)
        before_edges = [np.clip(edge - self.starts, 0, self.lengths).sum() for edge in self.edges]
        return np.asarray(np.round(np.diff(before_edges), 3))

    def items_in_bars(self, kind: str) -> Numbers:
        times = []
        for file, start, length in zip(self.footage, self.starts, self.lengths, strict=True):
            latest = max(length - 0.01, 0)  # an item in the last frame must not fall into a bar without footage
            times += [start + min(item.counted_at, latest) for item in file.items if item.kind == kind]
        return np.histogram(times, self.edges)[0].astype(float)

    def label(self, edge: float) -> str:
        if not self.is_dated:
            return clock(edge) if self.is_video else f"photo {edge + 1:,.0f}"
        time = _A_MONDAY + timedelta(seconds=edge)
        if self.step >= _DAY:
            return f"{time.day} {time:%b %Y}"
        if self.edges[-1] - self.edges[0] > _DAY / 2:
            return f"{time.day} {time:%b %H:%M}"
        return f"{time:%H:%M}" if self.step >= _MINUTE else f"{time:%H:%M:%S}"

    def step_in_words(self) -> str:
        if not self.is_dated and not self.is_video:
            return count_of(self.step, "photo")
        for unit, length in (("week", _WEEK), ("day", _DAY), ("hour", _HOUR), ("minute", _MINUTE)):
            if self.step >= length:
                return count_of(self.step / length, unit)
        return count_of(self.step, "second")

    def _step_of_at_least(self, shortest: float) -> float:
        if not self.is_dated and not self.is_video:
            return round_up(max(shortest, 1))
        return next(step for step in (*_STEPS, *(days * _DAY for days in _STEPS_IN_DAYS)) if step >= shortest)


def _chart(footage: Sequence[Footage], kinds: Sequence[str]) -> Chart:
    axis = _Axis(footage)
    amounts = axis.footage_in_bars()
    items = np.stack([axis.items_in_bars(kind) for kind in kinds], axis=1)
    # Bars are rates, so that more footage does not look like more litter.
    if not axis.is_video:
        title, divisors = "Items counted per photo", amounts
    elif axis.step >= _HOUR:
        title, divisors = "Items counted per hour of video", amounts / _HOUR
    elif axis.step >= _MINUTE:
        title, divisors = "Items counted per minute of video", amounts / _MINUTE
    else:
        title, divisors = "Items counted", np.ones_like(amounts)

    thin_below = _THIN * np.median(amounts[amounts > 0]) if amounts.any() else 0
    bars = []
    for edge, amount, counts, divisor in zip(axis.edges[:-1], amounts, items, divisors, strict=True):
        amount_in_words = duration(amount) if axis.is_video else count_of(amount, "photo")
        bars.append(
            Bar(
                label=axis.label(edge),
                description=f"{count_of(counts.sum(), 'item')} in {amount_in_words}" if amount else "no footage",
                values=tuple(counts / divisor) if amount else None,
                is_thin=bool(0 < amount < thin_below),
            )
        )
    labelled = range(0, len(bars), math.ceil(len(bars) / _MOST_LABELS))
    return Chart(title=title, notes=_notes(axis, footage), bars=bars, ticks=_ticks(bars), labelled=list(labelled))


def _ticks(bars: Sequence[Bar]) -> list[float]:
    """One item in a moment of footage is a huge rate, so thin bars do not set the scale."""
    heights = [sum(bar.values) for bar in bars if bar.values and not bar.is_thin]
    highest = max(heights, default=0) or 1
    step = round_up(highest / 4)
    if all(height == round(height) for height in heights):
        step = max(step, 1)
    return [step * number for number in range(math.ceil(highest / step) + 1)]


def _notes(axis: _Axis, footage: Sequence[Footage]) -> list[str]:
    notes = [f"Each bar is {axis.step_in_words()}."]
    if axis.is_dated:
        is_utc = all(file.taken_at and file.taken_at.utcoffset() == timedelta(0) for file in axis.footage)
        notes.append("Times are in UTC." if is_utc else "Times are as the cameras recorded them.")
        if undated := [file for file in footage if not file.taken_at]:
            notes.append(f"The chart leaves out {amount_of(undated)} without a capture time.")
    elif len(footage) > 1:
        notes.append("The files have no capture times, so they stand in the order of their names.")
    return notes
