import subprocess
import sys

import numpy as np
import pytest

from camoflow.components.datasets.blobs import MemoryBlobs
from camoflow.components.datasets.leaks import Leaks
from camoflow.components.datasets.sample import Edit, Sample
from camoflow.components.imaging.images import encode_png
from camoflow.components.imaging.masks import encode_mask
from camoflow.components.imaging.shapes import Box
from camoflow.components.reports.answers import dataset_answer
from camoflow.components.reports.metric_names import METRICS, heading
from camoflow.components.reports.wording import as_percent, count_of, noun_for
from camoflow.components.scoring.evaluation import SavedPrediction, score_detections, score_maps


def box(left, score=None):
    return Box((left, 0, left + 10, 10), "bottle", score)


def detections(photos, leaks=None):
    """`photos` holds the left edges of each photo's labelled and predicted boxes."""
    samples = [Sample(str(n), "", "", 99, 99, "", boxes=tuple(map(box, truth))) for n, (truth, _) in enumerate(photos)]
    predicted = [SavedPrediction(boxes=tuple(box(left, 0.9) for left in found)) for _, found in photos]
    return score_detections(samples, predicted, leaks or Leaks())


def area(*rectangles):
    mask = np.zeros((100, 100), bool)
    for left, top, right, bottom in rectangles:
        mask[top:bottom, left:right] = True
    return mask


def maps(photos, edits=(), salient=False):
    """`photos` holds each photo's mask and flagged area, and `edits` the kind, region and generator of their edits."""
    blobs = MemoryBlobs()
    patch = blobs.add(encode_png(np.full((20, 20, 4), 255, np.uint8)))
    edits = tuple(Edit(kind, region, patch, generator, 0) for kind, region, generator in edits)
    samples = [
        Sample(str(n), "", "", 100, 100, "", blobs.add(encode_mask(mask)), edits=edits)
        for n, (mask, _) in enumerate(photos)
    ]
    predicted = [SavedPrediction(blobs.add(encode_png(flagged.astype(np.uint8) * 255))) for _, flagged in photos]
    return score_maps(samples, predicted, blobs, Leaks(), salient)


@pytest.mark.parametrize(
    ("photos", "expected"),
    [
        ([([0, 20], [0]), ([0], [0])], "Found 2 of 3 bottles in 2 photos, with no false alarms."),
        ([([0], [50])], "Found 0 of 1 bottle in 1 photo, with 1 false alarm."),
        ([([], [0, 20])], "There were no bottles to find in 1 photo, and it raised 2 false alarms."),
    ],
)
def test_a_detector_s_answer_has_counts(photos, expected):
    assert dataset_answer(detections(photos), "bottle") == expected


def test_an_answer_leaves_out_what_training_saw_and_says_so():
    photos = [([0], [0]), ([0], []), ([0], [0])]
    assert dataset_answer(detections(photos, Leaks({"0": "seen"}, {"2": "file gone"}))) == (
        "Found 0 of 1 object in 1 photo, with no false alarms. That leaves out 1 photo that training saw. "
        "That leaves out 1 photo that training may have seen."
    )
    all_seen = detections(photos, Leaks(dict.fromkeys("012", "seen")))
    assert dataset_answer(all_seen) == "There is no fair score: training saw all 3 photos."


def test_a_bit_of_every_object_is_told_from_the_whole_of_a_few():
    mask = area((0, 0, 20, 20))
    a_bit_of_each = maps([(mask, area((0, 0, 5, 20)))] * 4, salient=True)
    all_of_one = maps([(mask, mask), *[(mask, area())] * 3], salient=True)
    assert a_bit_of_each.metrics["salient_flagged"] == all_of_one.metrics["salient_flagged"] == 0.25
    assert dataset_answer(a_bit_of_each).startswith(
        "Flagged 0 of 4 salient objects in 4 photos, and 25% of their pixels"
    )
    assert dataset_answer(all_of_one).startswith("Flagged 1 of 4 salient objects in 4 photos, and 25% of their pixels")


def test_each_object_counts_once_and_fragments_do_not():
    three_and_a_speck = area((0, 0, 20, 20), (30, 0, 50, 20), (60, 0, 80, 20), (90, 90, 92, 92))
    scores = maps(
        [(three_and_a_speck, area((0, 0, 20, 20))), (area((0, 0, 9, 9)), area((0, 0, 9, 9))), (area(), area())]
    )
    assert scores.metrics["hidden_objects_flagged"] == 0.5
    assert dataset_answer(scores).startswith(
        "Found 2 of 4 hidden objects in 3 photos, with a structure score (S) of 0."
    )


@pytest.mark.parametrize(("generator", "flagged"), [("paste", 0), ("diffusion:abc", 1)])
def test_a_drawn_object_need_not_fill_its_rectangle_to_count_as_flagged(generator, flagged):
    edits = [("object", (50, 50, 70, 70), generator), ("seam", (0, 50, 20, 70), "paste")]
    scores = maps([(area((0, 0, 20, 20)), area((50, 50, 58, 70), (0, 50, 20, 70)))], edits)
    assert f"Flagged {flagged} of 1 added object and 1 of 1 bare seam" in dataset_answer(scores)


def test_every_metric_has_a_plain_name_and_a_direction():
    edits = [("object", (50, 50, 70, 70), "paste"), ("seam", (0, 50, 20, 70), "paste")]
    photo = [(area((0, 0, 20, 20)), area())]
    for scores in (maps(photo, edits), maps(photo, salient=True), detections([([0, 20], [0])])):
        assert all(METRICS[key].direction and METRICS[key].meaning for key in scores.metrics)
        assert scores.per_image["0"].keys() <= METRICS.keys()
    assert heading("corloc_all") == "precision (CorLoc) ↑"
    assert heading("s_measure", salient=True) == "structure score (S) ↓"
    assert heading("salient_flagged", salient=True) == "salient pixels flagged ↓"
    assert heading("my_own") == "my_own"


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("plastic bag", "2 plastic bags"),
        ("litter", "2 “litter” objects"),
        ("box", "2 “box” objects"),
        ("瓶", "2 “瓶” objects"),
    ],
)
def test_a_label_is_inflected_only_where_that_is_safe(label, expected):
    assert count_of(2, noun_for(label)) == expected


def test_rounding_keeps_some_from_none():
    assert [as_percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "under 1%", "50%", "over 99%", "100%"]


def test_names_and_answers_import_nothing_heavy():
    code = (
        "import sys, camoflow.components.reports.answers, camoflow.components.reports.metric_names; print(*sys.modules)"
    )
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
