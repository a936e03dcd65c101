"""Did a model learn that an object is obvious, or only that it was added?"""

from collections.abc import Sequence

import numpy as np

from camoflow.components.reports.answers import OBJECT_NOUNS
from camoflow.components.reports.changes import NOTICEABLE_SHARE, Change, Contrast, contrasts, sets_with
from camoflow.components.reports.metric_names import heading
from camoflow.components.reports.results import FLAGGED_NOTE, GENERATED, Cell, by_row, per_image_means
from camoflow.components.reports.tables import NO_FIGURE, Table
from camoflow.components.reports.wording import as_percent, listed

_CARRIES_OVER = 0.5  # of the relative fall on added objects, the share that real ones must show too
_DISTRACTIONS = {"added": "added objects", "salient": "real salient objects"}


def shortcut_table(cells: Sequence[Cell], tests: Sequence[str]) -> Table:
    """The share of each kind of object that each model flags, by pixels and by objects."""
    rows = []
    for row, seeds in by_row(cells).items():
        pixels = [_share_of_pixels(seeds, tests, kind) for kind in OBJECT_NOUNS]
        objects = [_share_of_objects(seeds, tests, kind) for kind in OBJECT_NOUNS]
        rows.append([*row, *pixels, *objects])
    shares = [heading(f"{kind}_{share}") for share in ("flagged", "objects_flagged") for kind in OBJECT_NOUNS]
    return Table(
        "Shortcut check: what does each model flag?",
        ["model", "trained on", *shares],
        rows,
        f"{FLAGGED_NOTE} A seam is background pasted in an object's shape, so only pasting makes them. "
        "The shares are over all test sets, and maps are never stretched for them.",
    )


def verdicts(cells: Sequence[Cell], tests: Sequence[str]) -> list[str]:
    """For each model that trained on more than the originals, whether a gain carries over to real photos."""
    lines = []
    for contrast in contrasts(cells, tests):
        method, training_set = contrast.row
        sentences = [_figures(contrast), _conclusion(contrast), _cost(contrast)]
        lines.append(f"{method}, trained on {training_set}: {' '.join(filter(None, sentences))}")
    return lines


def _figures(contrast: Contrast) -> str:
    shares = []
    for kind, name in _DISTRACTIONS.items():
        if change := contrast.pixels.get(kind):
            shares.append(f"{as_percent(change.after)} of {name}' pixels ({as_percent(change.before)} before)")
    against = contrast.data_before
    if not shares:
        return f"it cannot be compared with training on {against} alone."
    return f"compared with {against} alone, it flags {listed(shares)}."


def _conclusion(contrast: Contrast) -> str:
    """The first case that applies decides, so that no gain is claimed while something speaks against it."""
    added, real = contrast.pixels.get("added"), contrast.pixels.get("salient")
    if contrast.has_collapsed:
        return f"It fails to find hidden objects ({_hidden_figures(contrast)}), so none of this is a gain."
    if added is None and real is None:
        return "No added or salient object was left to score."
    risen = [name for kind, name in _DISTRACTIONS.items() if kind in contrast.pixels and contrast.pixels[kind].rose]
    if risen:
        return f"That is worse: it flags more of {listed(risen)} than before, beyond noise."
    if real is None:
        return "What it does on real photos is unknown: give the recipe a salient_test that training does not see."
    if real.has_too_few_photos:
        return "There are too few real salient photos to tell what it does on those."
    if real.before < NOTICEABLE_SHARE:
        return "Real salient objects were hardly flagged to begin with, so this test cannot show a gain on them."
    if contrast.adds_salient_photos:
        return _with_salient_photos(contrast, real)
    if added is None or not added.fell:
        if real.fell:
            return "It flags less of real salient objects, beyond noise, though there is no clear gain on added ones."
        return "There is no clear gain on either."
    return _carry_over(added, real)


def _with_salient_photos(contrast: Contrast, real: Change) -> str:
    if not real.fell:
        return "There is no clear gain on real photos."
    if contrast.adds_generated_data:
        return (
            "It also trained on real salient photos, so the gain on those cannot be credited to generated data. "
            f"Add '{GENERATED}' to training_sets to tell the two apart."
        )
    return "This gain on real photos comes from training on real salient photos, and not from generated data."


def _carry_over(added: Change, real: Change) -> str:
    """`added` fell. The gain carries over if `real` falls by at least half as much, in proportion."""
    needed_fall = _CARRIES_OVER * real.before * (1 - added.after / added.before)
    if real.is_beyond_noise and -real.amount >= needed_fall:
        return "The gain carries over to real photos."
    largest_likely_fall = -real.interval.low if real.interval else 1.0
    if largest_likely_fall >= needed_fall:
        return "The figures for real photos are too noisy to tell whether the gain holds there."
    extent = "Most of the gain does" if real.fell else "The gain does"
    return f"{extent} not carry over to real photos: it may have learned only to spot what was added."


def _cost(contrast: Contrast) -> str:
    changes = [contrast.clean_s, contrast.pixels.get("hidden")]
    if contrast.has_collapsed or not any(change and change.fell for change in changes):
        return ""
    return f"It is somewhat worse at finding hidden objects ({_hidden_figures(contrast)})."


def _hidden_figures(contrast: Contrast) -> str:
    figures = []
    if s := contrast.clean_s:
        figures.append(f"S went from {s.before:.3f} to {s.after:.3f}")
    if found := contrast.pixels.get("hidden"):
        figures.append(
            f"the share of their pixels found went from {as_percent(found.before)} to {as_percent(found.after)}"
        )
    return ", and ".join(figures)


def _share_of_pixels(seeds: Sequence[Cell], tests: Sequence[str], kind: str) -> str:
    shares = per_image_means(seeds, sets_with(kind, tests), f"{kind}_flagged")
    return f"{np.mean(list(shares.values())):.3f}" if shares else NO_FIGURE


def _share_of_objects(seeds: Sequence[Cell], tests: Sequence[str], kind: str) -> str:
    shares = per_image_means(seeds, sets_with(kind, tests), f"{kind}_objects_flagged")
    if not shares:
        return NO_FIGURE
    objects = per_image_means(seeds, sets_with(kind, tests), f"{kind}_objects")
    return f"{np.average(list(shares.values()), weights=[objects[photo] for photo in shares]):.3f}"
