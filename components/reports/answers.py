"""One model's scores on one dataset, as a sentence or two with counts. Importing this is quick."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from camoflow.components.reports.wording import as_count, as_percent, count_of, listed, noun_for

if TYPE_CHECKING:
    from camoflow.components.scoring.evaluation import DatasetScores

Row = Mapping[str, float]  # one image's metrics

OBJECT_NOUNS = {"hidden": "hidden object", "added": "added object", "seam": "bare seam", "salient": "salient object"}


def dataset_answer(scores: "DatasetScores", label: str | None = None) -> str:
    """Such as "Found 25 of 26 bottles in 16 photos, with no false alarms."

    Args:
        scores: What `evaluate` gives for one dataset. Images that training saw are left out, and the answer says so.
        label: What a detector looks for.
    """
    if not scores.images:
        total = count_of(scores.all_images.images, "photo")
        return f"There is no fair score: training {'may have seen' if scores.unchecked else 'saw'} all {total}."
    sentences = [answer(scores.metrics, list(unseen_rows(scores).values()), label, scores.by_class)]
    if scores.unscored_classes:
        sentences.append(f"Not scored, as the data has no such label: {', '.join(scores.unscored_classes)}.")
    if scores.leaked:
        sentences.append(f"That leaves out {count_of(len(scores.leaked), 'photo')} that training saw.")
    if scores.unchecked:
        sentences.append(f"That leaves out {count_of(len(scores.unchecked), 'photo')} that training may have seen.")
    return " ".join(sentences)


def answer(
    metrics: Mapping[str, float],
    rows: Sequence[Row],
    label: str | None = None,
    by_class: Mapping[str, Row] | None = None,
) -> str:
    """The same from what `score` gives: a dataset's `metrics`, the `rows` of its images, and each kind's metrics."""
    if "count_error" in metrics:
        kinds = by_class or {}
        sentence = detection_answer(
            photos=len(rows),
            objects=total(rows, "objects"),
            hits=total(rows, "hits"),
            false_alarms=total(rows, "false_alarms"),
            label=next(iter(kinds)) if len(kinds) == 1 else label,
        )
        return f"{sentence} {_by_kind(kinds)}" if len(kinds) > 1 else sentence
    if "salient_flagged" in metrics:
        return _salient_answer(metrics, rows)
    return _camouflage_answer(metrics, rows)


def detection_answer(*, photos: float, objects: float, hits: float, false_alarms: float, label: str | None) -> str:
    noun = noun_for(label)
    alarms = count_of(false_alarms, "false alarm") if false_alarms else "no false alarms"
    if not objects:
        return f"There were no {noun}s to find in {count_of(photos, 'photo')}, and it raised {alarms}."
    return f"Found {as_count(hits)} of {count_of(objects, noun)} in {count_of(photos, 'photo')}, with {alarms}."


def unseen_rows(scores: "DatasetScores") -> dict[str, Row]:
    """The images behind the headline scores, by name."""
    left_out = scores.leaked.keys() | scores.unchecked.keys()
    return {name: row for name, row in scores.per_image.items() if name not in left_out}


def total(rows: Sequence[Row], count: str) -> float:
    return sum(row.get(count, 0) for row in rows)


def flagged_objects(rows: Sequence[Row], kind: str) -> tuple[int, int]:
    """How many objects of a `kind` in `OBJECT_NOUNS` were flagged, and how many there are."""
    objects = f"{kind}_objects"
    flagged = sum(row[objects] * row[f"{objects}_flagged"] for row in rows if objects in row)
    return round(flagged), round(total(rows, objects))


def _by_kind(by_class: Mapping[str, Row]) -> str:
    parts = [f"{kind} {as_count(own['hits'])} of {as_count(own['objects'])}" for kind, own in by_class.items()]
    return f"By kind: {', '.join(parts)}."


def _camouflage_answer(metrics: Mapping[str, float], rows: Sequence[Row]) -> str:
    photos = count_of(len(rows), "photo")
    score = f"a structure score (S) of {metrics['s_measure']:.3f}"
    hidden = _objects_phrase(rows, "hidden")
    if hidden:
        first = f"Found {hidden} in {photos}, with {score}."
    else:
        first = f"The maps of {photos} have {score} and a pixel error (MAE) of {metrics['mae']:.3f}."
    distractions = [phrase for kind in ("added", "seam") if (phrase := _objects_phrase(rows, kind))]
    if not distractions:
        return first
    return f"{first} Flagged {listed(distractions)}, which it should leave alone."


def _salient_answer(metrics: Mapping[str, float], rows: Sequence[Row]) -> str:
    photos = count_of(len(rows), "photo")
    pixels = as_percent(metrics["salient_flagged"])
    objects = _objects_phrase(rows, "salient")
    if not objects:
        return f"Flagged {pixels} of salient objects' pixels in {photos}. It should flag none."
    return f"Flagged {objects} in {photos}, and {pixels} of their pixels. It should flag none."


def _objects_phrase(rows: Sequence[Row], kind: str) -> str | None:
    """None if there are no such objects, or if the scores come from maps whose objects were not counted."""
    flagged, objects = flagged_objects(rows, kind)
    return f"{flagged:,} of {count_of(objects, OBJECT_NOUNS[kind])}" if objects else None
