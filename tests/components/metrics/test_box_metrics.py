import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.datasets.leaks import Leaks
from camoflow.components.datasets.reviews import Review, TaggedBox, reviewed_boxes
from camoflow.components.datasets.sample import Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.boxes import corners_of, intersections
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import IGNORED, match, match_kept, score_boxes, summarise_boxes, summarise_kinds
from camoflow.components.scoring.box_files import score_coco
from camoflow.components.scoring.evaluation import SavedPrediction, score_detections


@pytest.mark.parametrize("labels", [("a",), ("a", "b")])
@pytest.mark.parametrize("seed", range(3))
def test_ap_agrees_with_pycocotools(tmp_path, seed, labels):
    rng = np.random.default_rng(seed)

    def box(near=None, **fields):
        corner, size = rng.integers(0, 150, 2), rng.integers(15, 60, 2)
        xyxy = np.array([*corner, *(corner + size)]) if near is None else near.xyxy + rng.integers(-5, 6, 4)
        return Box(tuple(xyxy.tolist()), near.label if near else str(rng.choice(labels)), **fields)

    truth, found = [], []
    for number in range(12):
        objects = [box(crowd=rng.random() < 0.15) for _ in range(rng.integers(6))]
        guesses = [*objects, *objects[:2], *[None] * (220 if number == 0 else rng.integers(4))]
        truth.append(CocoImage(f"{number}.jpg", 256, 256, tuple(objects)))
        found.append(CocoImage(f"{number}.jpg", 256, 256, tuple(box(g, score=round(rng.random(), 2)) for g in guesses)))
    files = {name: tmp_path / f"{name}.json" for name in ("truth", "found", "results")}
    files["truth"].write_bytes(as_coco(truth))
    files["found"].write_bytes(as_coco(found))
    files["results"].write_text(json.dumps(json.loads(as_coco(found))["annotations"]))
    reference = COCO(files["truth"])
    judge = COCOeval(reference, reference.loadRes(str(files["results"])), "bbox")
    for step in (judge.evaluate, judge.accumulate, judge.summarize):
        step()
    for form in ("found", "results"):
        metrics = score_coco(files[form], files["truth"], None).metrics
        assert (metrics["ap"], metrics["ap50"]) == pytest.approx(tuple(judge.stats[:2]), abs=1e-9)
    images = [score_boxes(guess.boxes, true.boxes, kinds=labels) for guess, true in zip(found, truth, strict=True)]
    metrics = summarise_boxes(images)
    assert (metrics["ap"], metrics["ap50"]) == pytest.approx(tuple(judge.stats[:2]), abs=1e-9)
    ap_by_category = judge.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
    assert [kind["ap"] for kind in summarise_kinds(images).values()] == pytest.approx(ap_by_category, abs=1e-9)


def test_a_box_of_the_wrong_kind_is_a_false_alarm_and_a_miss():
    can, cup = Box((0, 0, 9, 9), "can"), Box((20, 20, 29, 29), "cup")
    predicted = [Box(can.xyxy, "can", 0.9), Box(cup.xyxy, "can", 0.8), Box((40, 40, 49, 49), "bag", 0.7)]
    kinds = ("can", "cup", "bag")
    matched = match_kept(predicted, [can, cup], kinds=kinds)
    assert (matched.hits, matched.false_alarms, matched.missed) == (predicted[:1], predicted[1:], [cup])
    score = score_boxes(predicted, [can, cup], kinds=kinds)
    assert (score.hits, score.false_alarms, score.metrics["misses"]) == (1, 2, 1)
    # No bag is labelled, so bags have no AP and do not lower the mean.
    ap50 = {kind: own.get("ap50") for kind, own in summarise_kinds([score]).items()}
    assert ap50 == {
        "can": 1,
        "cup": 0,
        "bag": None,
    }
    assert summarise_boxes([score])["ap50"] == 0.5
    assert score_boxes(predicted, [can, cup]).hits == 2


def test_a_box_that_touches_no_answer_is_excused_in_a_reviewed_photo():
    rng = np.random.default_rng(0)

    def random_box(longest):
        corner = rng.integers(0, 200 - longest, 2)
        return Box((*corner.tolist(), *(corner + rng.integers(4, longest, 2)).tolist()), "can", 0.9)

    answered = [random_box(20) for _ in range(12)]
    verdicts = tuple(TaggedBox(box, ("wrong",)) for box in answered)
    sample = Sample(name="a", image="a" * 64, suffix=".png", width=200, height=200, thumbprint="")
    (reviewed,) = reviewed_boxes([Review(sample, boxes=verdicts)], "can").samples
    guesses = [random_box(90) for _ in range(400)]
    elsewhere = [box for box in guesses if not intersections(corners_of([box]), corners_of(answered)).any()]
    assert len(elsewhere) > 50
    assert (match(elsewhere, reviewed.boxes) == IGNORED).all()
    assert score_boxes(answered, reviewed.boxes).false_alarms == len(answered)


def test_the_counting_metrics_on_a_worked_case():
    def at(x, score=None, kept=True):
        return Box((x, 0, x + 10, 10), "a", score, kept)

    two_objects = score_boxes([at(0, 0.9), at(1, 0.8), at(50, 0.7), at(20, 0.1, kept=False)], [at(0), at(20)])
    one_object = score_boxes([at(50, 0.9), at(0, 0.8)], [at(0)])
    metrics = summarise_boxes([two_objects, one_object, score_boxes([], [])])
    wanted = {
        "recall": 2 / 3,
        "corloc_all": 2 / 5,
        "corloc_multi": 1 / 3,
        "miou": 2 / 6,
        "corloc_single": 1 / 2,
        "count_error": 2 / 3,
    }
    assert {name: metrics[name] for name in wanted} == pytest.approx(wanted)


def test_a_detectors_own_label_answers_the_class_that_is_asked_for(tmp_path):
    can, cup = Box((0, 0, 9, 9), "can"), Box((20, 20, 29, 29), "cup")
    (tmp_path / "truth.json").write_bytes(as_coco([CocoImage("a.jpg", 64, 64, (can, cup))]))
    (tmp_path / "found.json").write_bytes(as_coco([CocoImage("images/a.jpg", 64, 64, (Box(can.xyxy, "tins", 0.9),))]))
    files = tmp_path / "found.json", tmp_path / "truth.json"
    assert [score_coco(*files, label).metrics["ap50"] for label in ("can", "cup")] == [1, 0]
    with pytest.raises(CamoflowError, match="--label"):
        score_coco(*files, None)


def test_each_kind_is_scored_both_without_and_with_what_the_model_has_seen():
    can = Box((0, 0, 9, 9), "can")
    samples = [
        Sample(name=name, image=name, suffix=".png", width=9, height=9, thumbprint="", boxes=(can,)) for name in "ab"
    ]
    predicted = [SavedPrediction(boxes=(can,)), SavedPrediction()]
    scores = score_detections(samples, predicted, Leaks({"a": "seen"}), kinds=("can", "cup"))
    assert (scores.by_class["can"]["recall"], scores.all_images.by_class["can"]["recall"]) == (0, 0.5)


def test_with_several_kinds_only_what_was_answered_about_a_kind_counts_for_it():
    answered, elsewhere = (10, 10, 40, 40), (100, 100, 150, 150)
    sample = Sample(name="a", image="a" * 64, suffix=".png", width=200, height=200, thumbprint="")
    review = Review(sample, boxes=(TaggedBox(Box(answered, "cup"), ("wrong",)),))
    (reviewed,) = reviewed_boxes([review], "can", "cup").samples
    guesses = [Box(corners, kind, 0.9) for corners in (answered, elsewhere) for kind in ("can", "cup")]
    assert match_kept(guesses, reviewed.boxes, kinds=("can", "cup")).false_alarms == [Box(answered, "cup", 0.9)]
