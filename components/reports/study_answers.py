"""The sentences that a study's report opens with: the answer to its question, with counts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from camoflow.components.reports.answers import OBJECT_NOUNS, dataset_answer, detection_answer
from camoflow.components.reports.changes import Change, Contrast, change_between, contrasts
from camoflow.components.reports.results import BASELINE, GENERATED, Cell, by_row, mean_total, per_image_means
from camoflow.components.reports.wording import as_percent, count_of, listed

_HELPED = "helped"
_HARMED = "harmed"
_MIXED = "had mixed effects on"
_NO_DIFFERENCE = "made no clear difference to"
_UNKNOWN = "cannot be judged for"


def camdiff_answer(cells: Sequence[Cell], tests: Sequence[str]) -> list[str]:
    """Whether generated data helped, how much, on what, and whether beyond noise.

    Args:
        cells: The study's models.
        tests: The names of its clean test sets.

    Returns:
        Paragraphs. The first is the answer, and any others give it for each model and training set.
    """
    compared = contrasts(cells, tests)
    paragraphs = [_paragraph(contrast) for contrast in compared]
    about_generated_data = [contrast for contrast in compared if contrast.adds_generated_data]
    if not about_generated_data:
        return [
            "This study cannot say whether generated data helps, as it does not train a model both with and without. "
            f"Put '{BASELINE}' and '{GENERATED}' in training_sets to find out.",
            *paragraphs,
        ]
    # Recipes may list their training sets in any order. The comparison without salient photos leads.
    leading = [each for each in about_generated_data if each.row.training_set == GENERATED] or about_generated_data
    if len(leading) > 1:
        return [_overview(leading), *paragraphs]
    paragraphs.insert(0, paragraphs.pop(compared.index(leading[0])))
    return paragraphs


def discovery_answer(comparisons: Mapping[str, Sequence[Cell]], label: str | None) -> list[str]:
    """What was found, and in a comparison which row did best and whether beyond noise.

    Args:
        comparisons: The models of each table, by its title.
        label: What they look for.

    Returns:
        A paragraph for each comparison.
    """
    paragraphs = []
    for title, cells in comparisons.items():
        if not cells[0].datasets:
            return ["Nothing was scored. To learn how much the model finds, give the recipe labelled photos as `test`."]
        rows = list(by_row(cells).values())
        text = _best_row(rows, label) if len(rows) > 1 else _what_was_found(rows[0], label)
        paragraphs.append(f"{title}{'' if title.endswith('?') else ':'} {text}" if len(comparisons) > 1 else text)
    return paragraphs


def _overview(compared: Sequence[Contrast]) -> str:
    methods = defaultdict(list)
    for contrast in compared:
        methods[_outcome(contrast)].append(contrast.row.method)
    clauses = [f"{outcome} {len(names)} ({', '.join(names)})" for outcome, names in methods.items()]
    return f"Of {len(compared)} models, {_what_was_added(compared[0])} {listed(clauses)}."


def _paragraph(contrast: Contrast) -> str:
    opening = f"{_what_was_added(contrast).capitalize()} {_outcome(contrast)} {contrast.row.method}"
    scores = []
    for change, kind in ((contrast.generated_s, "generated"), (contrast.clean_s, "clean")):
        if change:
            photos = count_of(change.photos, f"{kind} test photo")
            scores.append(
                f"{change.verb} from {change.before:.3f} to {change.after:.3f} on {photos} ({change.certainty})"
            )
    if not scores:
        return f"{opening}: no test photo is left that training did not see."
    sentences = [f"{opening}: its structure score (S) {', and '.join(scores)}.", _counts(contrast)]
    # Shares of pixels can decide the outcome too, so they are shown unless they only confirm a rise in S.
    s_rose = any(change and change.rose for change in (contrast.generated_s, contrast.clean_s))
    for kind, change in _deciding_shares(contrast).items():
        if s_rose and _is_better(kind, change):
            continue
        shares = f"from {as_percent(change.before)} to {as_percent(change.after)}"
        what = f"{OBJECT_NOUNS[kind]}s' pixels {'found' if kind == 'hidden' else 'flagged'}"
        sentences.append(f"The share of {what} {change.verb} {shares}.")
    return " ".join(filter(None, sentences))


def _what_was_added(contrast: Contrast) -> str:
    if not contrast.adds_salient_photos:
        return "generated data" if contrast.row.training_set == GENERATED else "beside salient photos, generated data"
    if contrast.adds_generated_data:
        return "generated data together with real salient photos"
    return f"adding real salient photos to the {contrast.data_before}"


def _outcome(contrast: Contrast) -> str:
    scores = [change for change in (contrast.generated_s, contrast.clean_s) if change]
    if all(change.has_too_few_photos for change in scores):
        return _UNKNOWN
    improved = [_is_better(kind, change) for kind, change in _deciding_shares(contrast).items()]
    improved += [change.rose for change in scores if change.rose or change.fell]
    gained, lost = True in improved, False in improved
    if contrast.has_collapsed:
        return _HARMED if lost else _UNKNOWN
    if gained:
        return _MIXED if lost else _HELPED
    return _HARMED if lost else _NO_DIFFERENCE


def _deciding_shares(contrast: Contrast) -> dict[str, Change]:
    """The shares of pixels that clearly changed. Seams are only a control, and decide nothing."""
    return {kind: change for kind, change in contrast.pixels.items() if kind != "seam" and (change.rose or change.fell)}


def _is_better(kind: str, share: Change) -> bool:
    return share.rose if kind == "hidden" else share.fell


def _counts(contrast: Contrast) -> str:
    clauses = []
    if hidden := contrast.objects_in_words("hidden"):
        clauses.append(f"finds {hidden}")
    distractions = [words for kind in ("added", "salient") if (words := contrast.objects_in_words(kind))]
    if distractions:
        clauses.append(f"flags {listed(distractions)}")
    if not clauses:
        return ""
    subject = "It" if len(contrast.after) == 1 else f"On average over {len(contrast.after)} seeds, it"
    return f"{subject} {', and '.join(clauses)}."


def _what_was_found(seeds: Sequence[Cell], label: str | None) -> str:
    datasets = seeds[0].datasets
    sentences = []
    for test, scores in datasets.items():
        if len(seeds) == 1 or not scores.images:
            sentence = dataset_answer(scores, label)
        else:
            sentence = detection_answer(
                photos=float(np.mean([cell.datasets[test].images for cell in seeds])),
                objects=mean_total(seeds, test, "objects"),
                hits=mean_total(seeds, test, "hits"),
                false_alarms=mean_total(seeds, test, "false_alarms"),
                label=label,
            )
        sentences.append(f"{test}: {sentence}" if len(datasets) > 1 else sentence)
    if len(seeds) > 1:
        sentences.append(f"Counts are averages over {len(seeds)} seeds.")
    return " ".join(sentences)


def _best_row(rows: Sequence[Sequence[Cell]], label: str | None) -> str:
    """Rows are ranked by their misses and false alarms, on the photos that none of them trained on."""
    tests = list(rows[0][0].datasets)
    errors = [per_image_means(seeds, tests, "errors") for seeds in rows]
    photos = sorted(set.intersection(*map(set, errors)))
    if not photos:
        return "The rows cannot be ranked: no test photo is left that none of them trained on."
    totals = [sum(of_row[photo] for photo in photos) for of_row in errors]
    first, second = np.argsort(totals, kind="stable")[:2].tolist()
    best, runner_up = rows[first], rows[second]
    best_name, runner_up_name = f"“{best[0].method}”", f"“{runner_up[0].method}”"
    fewest, next_fewest = count_of(totals[first], "error"), count_of(totals[second], "error")
    if fewest == next_fewest:
        ranking = (
            f"{best_name} ties with {runner_up_name} for the fewest errors (misses and false alarms), at {fewest}."
        )
    else:
        lead = change_between(runner_up, best, tests, "errors")
        assert lead is not None
        ranking = (
            f"{best_name} did best, with {fewest} (misses and false alarms) "
            f"against {next_fewest} for {runner_up_name} ({lead.certainty})."
        )
    return f"{ranking} {_what_was_found(best, label)}"
