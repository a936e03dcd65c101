"""Totals, footage and the rule for checking, in plain words. The terminal and the page say the same."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from camoflow.components.counting.record import Footage, Rules
from camoflow.components.reports.wording import count_of, listed

if TYPE_CHECKING:
    from camoflow.components.totals.totals import Total

_TIME_UNITS = (("hour", 3600), ("minute", 60), ("second", 1))


def clock(seconds: float) -> str:
    """A time into a video, such as 0:01:20."""
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def duration(seconds: float) -> str:
    """Such as "20 seconds" or "3.5 hours"."""
    unit, length = next((unit for unit in _TIME_UNITS if seconds >= 2 * unit[1]), _TIME_UNITS[-1])
    number = seconds / length
    return count_of(round(number, 1 if number < 10 else 0), unit)


def amount_of(footage: Sequence[Footage]) -> str:
    """Such as "12 photos and 3 hours of video"."""
    seconds = [file.seconds for file in footage if file.seconds is not None]
    photos = len(footage) - len(seconds)
    parts = [count_of(photos, "photo")] if photos else []
    if seconds:
        parts.append(f"{duration(sum(seconds))} of video")
    return listed(parts)


def unit_noun(footage: Sequence[Footage]) -> str:
    """What one check is of."""
    are_videos = {file.is_video for file in footage}
    if len(are_videos) > 1:
        return "picture"
    return "clip" if True in are_videos else "photo"


def what_counts(rules: Rules, footage: Sequence[Footage]) -> list[str]:
    """The rule by which a person gives each item to exactly one photo or clip, as the count does."""
    within = " inside the drawn region" if rules.region else ""
    sentences = []
    if not all(file.is_video for file in footage):
        sentences.append(f"In a photo, count every item{within}, with or without a box.")
    if any(file.is_video for file in footage) and rules.line:
        sentences.append(f"In a clip, count each item that crosses the line{within}, either way, once.")
    elif any(file.is_video for file in footage):
        sentences.append(
            f"In a clip, count each item that comes into view{within}, with or without a box. Leave out what is "
            "already there in its first frame, unless the clip is from 0:00:00."
        )
    return sentences


def caveats(total: "Total", noun: str) -> list[str]:
    """What a reader must know beside a corrected total. `noun` is what one check is of."""
    sentences = []
    if total.newer_files:
        sentences.append(
            f"No check stands for {count_of(total.newer_files, 'file')} that the checked sample was not drawn from. "
            f"The detector counted {count_of(total.counted_in_newer_files, 'more item')} there. "
            "That figure is uncorrected, and is not in the total."
        )
    if total.skipped:
        sentences.append(
            f"The check skipped {count_of(total.skipped, noun)} of the sample. Skipped ones are often the crowded "
            "ones, so the total may be low, and the interval was widened."
        )
    return sentences
