"""Counts and lists as they stand in a sentence."""

import re
from collections.abc import Sequence

# An English word whose plural only adds an s.
_REGULAR_NOUN = re.compile(r"[a-z ]*[a-z]{2}[abcdegklmnprtw]")
_MASS_NOUNS = ("litter", "plastic", "waste", "garbage", "foam", "wood", "metal", "paper", "vegetation", "sheep", "deer")


def count_of(number: float, noun: str) -> str:
    """Such as "1 photo" or "1,200 photos". A mean over seeds keeps one decimal."""
    return f"{as_count(number)} {noun}{'' if number == 1 else 's'}"


def as_count(number: float) -> str:
    return f"{number:,.1f}".removesuffix(".0")


def noun_for(label: str | None) -> str:
    """What to count a user's label in. A label may be in any language, so most are quoted rather than inflected."""
    if not label or label == "object":
        return "object"
    if _REGULAR_NOUN.fullmatch(label) and not label.endswith(_MASS_NOUNS):
        return label
    return f"“{label}” object"


def as_percent(share: float) -> str:
    """Rounding never turns some into none, or most into all."""
    if 0 < share < 0.005:
        return "under 1%"
    if 0.995 <= share < 1:
        return "over 99%"
    return f"{share:.0%}"


def listed(parts: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} and {parts[-1]}"
