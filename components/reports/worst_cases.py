"""The photos on which a model went most wrong, with each error named and marked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.illustration import BOX_SIDE, SALIENT_KEY, illustrate, map_key, with_marks
from camoflow.components.datasets.sample import Sample
from camoflow.components.imaging.drawing import MISSED, PREDICTED, TRUTH, Mark, mark_of
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.shapes import Box
from camoflow.components.imaging.sheets import Key, contact_sheet
from camoflow.components.metrics.boxes import match_kept
from camoflow.components.reports.answers import OBJECT_NOUNS, flagged_objects
from camoflow.components.reports.report import Gallery, Picture
from camoflow.components.reports.wording import as_percent, count_of
from camoflow.components.scoring.evaluation import DatasetScores, SavedPrediction, worst_cases

SHOWN = 6
ERROR_KEY: Key = {"false alarm, with its score": PREDICTED, "missed": MISSED, "found": TRUTH}

# Where an imperfect map becomes an error worth a look.
_DISTRACTED = 0.1  # of the pixels of something that should be left alone
_POOR_S = 0.7


@dataclass(frozen=True)
class Case:
    name: str  # of the sample
    errors: list[str]  # in words


def cases_with_errors(scores: DatasetScores) -> list[Case]:
    """The images on which something went wrong, from the worst down."""
    cases = [Case(name, _errors_in(scores.per_image[name])) for name in worst_cases(scores)]
    return [case for case in cases if case.errors]


def draw_case(
    sample: Sample, prediction: SavedPrediction, blobs: Blobs, salient: bool, kinds: Sequence[str] = ()
) -> Pixels:
    """The picture of one case, in the colours of `key_to`. `kinds` are those that were scored apart."""
    probabilities = prediction.load_map(blobs)
    if probabilities is not None:
        return illustrate(sample, blobs, probabilities, salient=salient)
    return with_marks(sample, blobs, box_errors(prediction.boxes, sample.boxes, kinds))


def key_to(scores: DatasetScores) -> Key:
    measured = scores.all_images.metrics
    if "s_measure" not in measured:
        return ERROR_KEY
    if "salient_flagged" in measured:
        return SALIENT_KEY
    return map_key(added="added_flagged" in measured, seams="seam_flagged" in measured)


def sheet_of_cases(cases: Sequence[Case], pictures: Sequence[Pixels], key: Key) -> Pixels:
    """One picture that explains itself, for places with no page around it."""
    captions = ["\n".join([case.name, *case.errors]) for case in cases]
    side = max(pictures[0].shape[:2])
    columns = min(len(pictures), 2 if side == BOX_SIDE else 3)
    return contact_sheet(pictures, columns, side, captions, key)


def gallery_of(title: str, scores: DatasetScores, read_picture: Callable[[int], bytes]) -> Gallery:
    """A report's section. `read_picture` gives the JPEG of a case by its rank, from 1 to `SHOWN`."""
    cases = cases_with_errors(scores)
    photos = count_of(len(scores.per_image), "photo")
    summary = f"Errors in {len(cases):,} of {photos}." if cases else f"No errors in {photos}."
    if len(cases) > SHOWN:
        summary += f" These are the worst {SHOWN}."
    pictures = [
        Picture(name=case.name, caption=", ".join(case.errors), jpeg=read_picture(rank))
        for rank, case in enumerate(cases[:SHOWN], start=1)
    ]
    return Gallery(
        title=title, summary=summary, key=key_to(scores), pictures=pictures, large=key_to(scores) == ERROR_KEY
    )


def box_errors(predicted: Sequence[Box], truth: Sequence[Box], kinds: Sequence[str] = ()) -> list[Mark]:
    """A mark for each hit, miss and false alarm that the scores count. Errors come last, so that they lie on top."""
    matched = match_kept(predicted, truth, kinds=kinds)
    return [
        *(Mark(box.xyxy, TRUTH, faint=True) for box in matched.hits),
        *(mark_of(box, MISSED, named=bool(kinds)) for box in matched.missed),
        *(mark_of(box, named=bool(kinds)) for box in matched.false_alarms),
    ]


def _errors_in(row: Mapping[str, float]) -> list[str]:
    errors = []
    if row.get("misses"):
        errors.append(f"missed {row['misses']:.0f} of {row['objects']:.0f}")
    if row.get("false_alarms"):
        errors.append(count_of(row["false_alarms"], "false alarm"))
    found, hidden = flagged_objects([row], "hidden")
    if found < hidden == 1:
        errors.append(f"missed {as_percent(1 - row['hidden_flagged'])} of the hidden object")
    elif found < hidden:
        errors.append(f"missed {hidden - found} of {hidden} hidden objects")
    for kind in ("added", "seam", "salient"):
        share = row.get(f"{kind}_flagged", 0)
        if share >= _DISTRACTED:
            errors.append(f"flagged {as_percent(share)} of the {OBJECT_NOUNS[kind]}")
    # Against a salient object's mask, a low S is what is wanted.
    if "salient_flagged" not in row and row.get("s_measure", 1) < _POOR_S:
        errors.append(f"structure score {row['s_measure']:.2f}")
    return errors
