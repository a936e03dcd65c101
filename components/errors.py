"""Errors that a user can act on. The command line prints their message and no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class CamoflowError(Exception):
    """Says what arrived, what was expected and what to try."""


class DamagedFile(CamoflowError):
    """Something that camoflow stored is missing, or is no longer what was stored."""


def unknown(what: str, name: str, known: Iterable[str], searched: str = "") -> CamoflowError:
    """The error for a name that is none of `known`. `searched` says where those were looked for."""
    choices = sorted(known)
    closest = get_close_matches(name, choices, n=1)
    hint = f" Did you mean '{closest[0]}'?" if closest else ""
    where = f" in {searched}" if searched else ""
    return CamoflowError(f"There is no {what} '{name}'.{hint} Known{where}: {', '.join(choices) or 'none yet'}.")


def require(condition: bool, setting: str, value: object, expected: str) -> None:
    if not condition:
        raise CamoflowError(f"The setting '{setting}' is {value!r}; expected {expected}.")


def require_between(settings: object, **ranges: tuple[float, float]) -> None:
    for name, (low, high) in ranges.items():
        value = getattr(settings, name)
        require(low <= value <= high, name, value, f"a number from {low:g} to {high:g}")
