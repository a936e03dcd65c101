"""How a total was measured, for a reader who knows neither detectors nor statistics."""

from collections.abc import Sequence
from datetime import date, timedelta

from camoflow.components.counting.record import Count, Footage
from camoflow.components.reports.wording import count_of, listed
from camoflow.components.totals.totals import Total
from camoflow.components.totals.wording import amount_of, unit_noun

_MOST_LISTED = 3


def method_of(count: Count, total: Total) -> dict[str, str]:
    """Paragraphs, by their headings."""
    paragraphs = {"Counting": _counting(count)}
    if total.corrected:
        paragraphs["Checking"] = _checking(total, unit_noun(count.footage))
        paragraphs["The margin"] = _margin(total)
    else:
        paragraphs["Checking"] = (
            "Too little has been checked to correct the count. A detector misses some items and takes other things "
            "for items, so the true number may be far higher or lower."
        )
    paragraphs["Limits"] = _limits(count)
    return paragraphs


def period_of(footage: Sequence[Footage]) -> str:
    """Such as "3 May 2026 to 9 June 2026". Empty without capture times."""
    days = [day for file in footage for day in _first_and_last_day(file)]
    ends = dict.fromkeys([min(days), max(days)]) if days else {}
    return " to ".join(f"{day.day} {day:%B %Y}" for day in ends)


def _first_and_last_day(file: Footage) -> list[date]:
    if not file.taken_at:
        return []
    return [file.taken_at.date(), (file.taken_at + timedelta(seconds=file.seconds or 0)).date()]


def _counting(count: Count) -> str:
    models = list(dict.fromkeys(file.model for file in count.footage))
    sentences = [
        f"A detector ({_some_of(models)}), which is a program that recognises things in pictures, searched "
        f"{amount_of(count.footage)}."
    ]
    if any(file.is_video for file in count.footage):
        sentences.append(
            f"In video it looked at a frame every {count.rules.every:g} s, and followed each item from frame to "
            "frame so as to count it once."
        )
        if count.rules.line:
            sentences.append("There, only items that crossed a set line were counted.")
    if count.rules.region:
        sentences.append("Items outside a set part of the picture were left out.")
    return " ".join(sentences)


def _checking(total: Total, noun: str) -> str:
    found = (
        f"The true number in them was {total.true_in_checks:,}, where the detector had counted "
        f"{total.counted_in_checks:,}."
    )
    if not total.checks_to_halve:
        return f"A person counted the items in each of {count_of(total.checked, noun)}. {found}"
    return (
        f"A person counted the items in {count_of(total.checked, noun)}, which were drawn at random. {found} "
        "Those checks were used to correct the detector's count of the rest. Fuller ones were more likely to be "
        "drawn, and the correction allows for that."
    )


def _margin(total: Total) -> str:
    if not total.checks_to_halve:
        return "Nothing was left to estimate, so the total has no margin."
    return (
        "Another sample would give a somewhat different total. An interval that is made in this way is meant to hold "
        f"the true number 95 times in 100. About {count_of(total.checks_to_halve, 'more check')} would make it half "
        "as wide."
    )


def _limits(count: Count) -> str:
    sentences = [
        "The total is of what a person can see in this footage. It says nothing of other times and places, and an "
        "item that appears in two files is counted twice."
    ]
    if count.unread:
        sentences.append(
            f"It leaves out all or part of {count_of(len(count.unread), 'file')} that could not be read: "
            f"{_some_of(list(count.unread))}."
        )
    return " ".join(sentences)


def _some_of(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return listed([*names[:_MOST_LISTED], f"{more:,} more"] if more > 0 else names)
