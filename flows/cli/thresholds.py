"""The option `--threshold`."""

from collections.abc import Sequence
from typing import Annotated

from typer import Option

from camoflow.components.errors import CamoflowError

_HELP = "The lowest score of a box that counts, in place of the detector's own. KIND=NUMBER may be repeated."
_EXPECTED = "expected one number such as 0.4, or KIND=NUMBER for each kind to change, such as bottle=0.4"

Thresholds = Annotated[list[str] | None, Option("--threshold", metavar="[KIND=]NUMBER", help=_HELP)]


def threshold_from(texts: Sequence[str] | None) -> float | dict[str, float] | None:
    """What the option's values mean as the argument `threshold`."""
    if not texts:
        return None
    mistake = CamoflowError(f"--threshold got {', '.join(map(repr, texts))}; {_EXPECTED}.")
    by_kind = {}
    for text in texts:
        kind, _, number = text.rpartition("=")
        try:
            by_kind[kind] = float(number)
        except ValueError:
            raise mistake from None
    is_for_all_kinds = "" in by_kind
    if len(by_kind) < len(texts) or (is_for_all_kinds and len(texts) > 1):
        raise mistake
    return by_kind[""] if is_for_all_kinds else by_kind
