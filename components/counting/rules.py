"""One folder holds one count, so all its footage is counted by the same rules."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from camoflow.components.counting.finder import Finder
from camoflow.components.counting.record import Count, Rules
from camoflow.components.errors import CamoflowError

DEFAULT_EVERY = 0.2


def rules_to_go_on_with(earlier: Count | None, rules: Rules, finder: Finder, folder: Path, *, new_model: bool) -> Rules:
    """The `rules` for adding to the `earlier` count in `folder`, which are refused if they differ from its own.

    With `new_model`, the detector may be another, and any kinds that it brings are added.
    """
    if earlier is None or not earlier.footage:
        return rules
    latest = earlier.footage[-1]
    if latest.model_key != finder.key and not new_model:
        other = "another detector of that name" if latest.model == finder.reference else finder.reference
        raise CamoflowError(
            f"'{folder}' was counted by {latest.model}, and this is {other}. Choose another --out to count everything "
            "again, or add --new-model to count only the new footage with it."
        )
    shared_kinds = [kind for kind in earlier.rules.kinds if kind in rules.kinds]
    before, now = _as_options(earlier.rules, shared_kinds), _as_options(rules, shared_kinds)
    for option in before:
        if before[option] != now[option]:
            raise CamoflowError(
                f"'{folder}' was counted with {_in_words(option, before[option])}, and this run has "
                f"{_in_words(option, now[option])}. Count as before, or choose another --out."
            )
    return replace(
        rules,
        kinds=tuple(dict.fromkeys([*earlier.rules.kinds, *rules.kinds])),
        thresholds=(earlier.rules.thresholds or {}) | (rules.thresholds or {}) or None,
    )


def _as_options(rules: Rules, kinds: list[str]) -> dict[str, str]:
    """Each option's value as it would be typed. It is empty if the option was left out."""
    thresholds = rules.thresholds or {}
    return {
        "--every": str(float(rules.every)),
        "--threshold": " ".join(f"{kind}={float(thresholds[kind])}" for kind in kinds if kind in thresholds),
        "--line": ",".join(f"{number:g}" for number in np.ravel(rules.line or ())),
        "--region": ",".join(f"{number:g}" for number in np.ravel(rules.region or ())),
    }


def _in_words(option: str, value: str) -> str:
    return f"{option} {value}" if value else f"no {option}"
