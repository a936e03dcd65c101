import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import score_boxes, summarise_boxes
from camoflow.components.scoring.box_files import score_coco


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
