import numpy as np
import pytest

from camoflow.components.datasets.blobs import MemoryBlobs
from camoflow.components.datasets.leaks import Leaks
from camoflow.components.datasets.sample import Edit, Sample
from camoflow.components.imaging.drawing import ADDED, MISSED, PREDICTED, SEAM, TRUTH, overlay
from camoflow.components.imaging.images import encode_png
from camoflow.components.imaging.masks import encode_mask
from camoflow.components.imaging.shapes import Box
from camoflow.components.imaging.sheets import contact_sheet
from camoflow.components.reports.worst_cases import box_errors, cases_with_errors, draw_case, gallery_of, key_to
from camoflow.components.scoring.evaluation import SavedPrediction, score_maps
from tests.components.reports.cells import detector

GREY = np.full((512, 512, 3), 100, np.uint8)
HIDDEN, SEAM_AT, ADDED_AT = np.s_[50:150, 50:150], np.s_[300:400, 50:150], np.s_[300:400, 300:400]


def box(left, score=None, **more):
    return Box((left, 100, left + 10, 110), "瓶", score, **more)


def has(picture, colour):
    return bool((np.abs(picture.astype(int) - colour).max(axis=2) < 40).any())


def scored_maps(flagged_in_each, salient=False):
    blobs = MemoryBlobs()
    mask = np.zeros((512, 512), bool)
    mask[HIDDEN] = True
    patch = blobs.add(encode_png(np.full((100, 100, 4), (100, 100, 100, 255), np.uint8)))
    edits = (
        Edit("seam", (50, 300, 150, 400), patch, "paste", 0),
        Edit("object", (300, 300, 400, 400), patch, "paste", 0),
    )
    samples, predictions = [], []
    for name, areas in flagged_in_each.items():
        image, label = blobs.add(encode_png(GREY)), blobs.add(encode_mask(mask))
        samples.append(Sample(name, image, ".png", 512, 512, "", label, edits=() if salient else edits))
        probabilities = np.zeros((512, 512), np.uint8)
        for area in areas:
            probabilities[area] = 255
        predictions.append(SavedPrediction(blobs.add(encode_png(probabilities))))
    first = draw_case(samples[0], predictions[0], blobs, salient)
    return score_maps(samples, predictions, blobs, Leaks(), salient), first


def test_only_maps_with_errors_are_worst_cases_and_misses_and_seams_are_marked():
    scores, picture = scored_maps(
        {"bad": [SEAM_AT], "perfect": [HIDDEN], "distracted": [HIDDEN, np.s_[300:320, 300:400]]}
    )
    assert {case.name: case.errors[:2] for case in cases_with_errors(scores)} == {
        "bad": ["missed 100% of the hidden object", "flagged 100% of the bare seam"],
        "distracted": ["flagged 20% of the added object"],
    }
    assert has(picture[HIDDEN], MISSED) and not has(picture[200:], MISSED)
    assert np.argmax(picture[350, 100]) == np.argmax(PREDICTED)
    assert has(picture[:200], TRUTH) and has(picture[250:, :200], SEAM) and has(picture[250:, 250:], ADDED)
    assert set(key_to(scores).values()) == {PREDICTED, TRUTH, MISSED, SEAM, ADDED}


def test_a_salient_object_that_is_left_alone_is_no_error():
    scores, picture = scored_maps({"left alone": [], "flagged": [HIDDEN]}, salient=True)
    assert [case.name for case in cases_with_errors(scores)] == ["flagged"]
    assert has(picture, ADDED) and not has(picture, TRUTH)


@pytest.mark.parametrize(
    ("hits", "summary", "shown"),
    [([2, 2], "No errors in 2 photos.", 0), ([2] + [1] * 7, "Errors in 7 of 8 photos. These are the worst 6.", 6)],
)
def test_a_gallery_says_how_many_photos_have_errors(hits, summary, shown):
    gallery = gallery_of("", detector("net", hits).datasets["test"], lambda rank: b"")
    assert (gallery.summary, len(gallery.pictures)) == (summary, shown)


def test_boxes_are_marked_as_the_scores_count_them():
    truth = [box(0), box(20), box(40), box(80, crowd=True)]
    hit, duplicate, in_crowd, under_threshold = box(1, 0.9), box(2, 0.8), box(80, 0.7), box(20, 0.1, kept=False)
    marks = box_errors([duplicate, hit, in_crowd, under_threshold], truth)
    assert [(mark.xyxy[0], mark.colour, mark.text) for mark in marks] == [
        (1, TRUTH, ""),
        (20, MISSED, ""),
        (40, MISSED, ""),
        (2, PREDICTED, "0.80"),
    ]
    assert box_errors([], []) == []


def test_scores_cover_neither_small_objects_nor_each_other():
    def lettering(boxes):
        return int((overlay(GREY, boxes=boxes).min(axis=2) > 200).sum())

    neighbours = [box(100, 0.88), box(117, 0.88), Box((100, 80, 110, 90), "", 0.88)]
    picture = overlay(GREY, boxes=neighbours)
    for left, top, right, bottom in (neighbour.xyxy for neighbour in neighbours):
        assert (picture[top:bottom, left:right] == 100).all()
    assert lettering(neighbours) == 3 * lettering(neighbours[:1]) > 0
    assert lettering([Box((505, 0, 512, 9), "", 0.88)]) == lettering(neighbours[:1])
    assert (GREY == 100).all()


def test_a_photo_smaller_than_a_score_still_gets_its_overlay():
    assert overlay(GREY[:3, :5], boxes=[Box((0, 0, 5, 3), "", 0.5)]).shape == (3, 5, 3)


def test_captions_in_any_script_tell_pictures_apart_and_the_key_is_on_the_sheet():
    names = ["река", "море", "川", "海", "a" + "x" * 99, "b" + "x" * 99, "x" * 99 + "a", "x" * 99 + "b", ""]
    sheets = [contact_sheet([GREY], 1, captions=[name], key={"missed": MISSED}) for name in names]
    assert len({sheet.tobytes() for sheet in sheets}) == len(names)
    assert has(sheets[0][:24], MISSED)
