"""`score` says what it scored: every class, every test set, and every box of a dense scene."""

import json

import numpy as np
import pytest

from camoflow.components.datasets.formats.coco import CocoImage, as_coco
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.leaks import Leaks
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import score_boxes
from camoflow.components.scoring.box_files import score_coco
from camoflow.components.scoring.evaluation import SavedPrediction, score_maps
from camoflow.components.scoring.map_files import score_folders
from tests.helpers import blob_mask, encoded, photo, write

MASK = blob_mask()
CAN, CUP = Box((0, 0, 9, 9), "can"), Box((20, 20, 29, 29), "cup")


def score(folder, boxes_by_image, rows, label=None):
    truth = [CocoImage(name, 200, 200, tuple(boxes)) for name, boxes in boxes_by_image.items()]
    write(folder, {"truth.json": as_coco(truth), "found.json": json.dumps(rows)})
    return score_coco(folder / "found.json", folder / "truth.json", label)


def row(box, **fields):
    left, top, right, bottom = box.xyxy
    return {"image_id": 1, "category_id": 1, "bbox": [left, top, right - left, bottom - top], "score": 0.9, **fields}


def test_a_class_that_was_never_predicted_counts(tmp_path):
    scored = score(tmp_path, {"a.jpg": [CAN, CUP]}, [row(CAN)])
    assert scored.metrics["ap50"] == 0.5
    assert {name: metrics["ap50"] for name, metrics in scored.by_class.items()} == {"can": 1, "cup": 0}
    assert score(tmp_path, {"a.jpg": [CAN, CUP]}, [row(CAN)], label="can").metrics["ap50"] == 1
    assert score(tmp_path, {"a.jpg": [CAN, CUP]}, []).metrics["ap50"] == 0


def test_a_rows_file_name_comes_before_its_id(tmp_path):
    truth = {"0002.jpg": [], "0001.jpg": [CAN], "reef.jpg": [CAN]}
    rows = [row(CAN, image_id=1, file_name="0001.jpg"), row(CAN, image_id="reef")]
    assert score(tmp_path, truth, rows).metrics["ap50"] == 1
    with pytest.raises(CamoflowError, match="image_id 9"):
        score(tmp_path, truth, [row(CAN, image_id=9)])


def test_a_dense_scene_is_scored_whole_beside_cocos_figure(tmp_path):
    boxes = [Box((x, y, x + 8, y + 8), "can") for x in range(0, 200, 10) for y in range(0, 100, 10)]
    scored = score(tmp_path, {"a.jpg": boxes}, [row(box) for box in boxes])
    assert (scored.metrics["ap50"], scored.metrics["ap50_at_100"]) == pytest.approx((1, 51 / 101))
    assert [finding.fault for finding in scored.findings] == ["many_boxes"]


def test_a_difficult_object_is_neither_missed_nor_a_false_alarm():
    difficult = Box((20, 20, 60, 60), "can", crowd=True, difficult=True)
    assert score_boxes([CAN], [CAN, difficult]).metrics["errors"] == 0
    assert score_boxes([CAN, Box(difficult.xyxy, "can")], [CAN, difficult]).metrics["errors"] == 0
    assert score_boxes([CAN, CUP], [CAN, difficult]).metrics["false_alarms"] == 1


def test_each_test_set_is_scored_apart(tmp_path):
    write(tmp_path / "truth", {"CAMO/GT/a.png": MASK, "NC4K/GT/a.png": MASK})
    write(tmp_path / "maps", {"CAMO/a.png": MASK, "NC4K/a.png": ~MASK})
    by_set = score_folders(tmp_path / "maps", tmp_path / "truth").by_set
    assert {name: metrics["mae"] for name, metrics in by_set.items()} == {"CAMO": 0, "NC4K": 1}
    by_set = score(tmp_path, {"x/river/a.jpg": [CAN], "x/shore/a.jpg": [CAN]}, [row(CAN)]).by_set
    assert {name: metrics["ap50"] for name, metrics in by_set.items()} == {"river": 1, "shore": 0}


@pytest.mark.parametrize("mask", [MASK, MASK & False])
@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (255, 0, 0)])
def test_a_map_may_be_stored_as_transparency(tmp_path, mask, colour):
    drawing = np.dstack([np.full((64, 96, 3), colour), mask * 255]).astype(np.uint8)
    write(tmp_path, {"truth/a.png": mask, "maps/a.png": drawing})
    assert score_folders(tmp_path / "maps", tmp_path / "truth").metrics["mae"] == 0


def test_what_a_map_says_of_void_pixels_is_no_error(tmp_path, blobs):
    ids = MASK.astype(np.uint8)
    ids[32:36, 12:32] = 255
    write(tmp_path, {"truth/images/a.png": photo(), "truth/masks/a.png": ids, "maps/a.png": ids > 0})
    assert score_folders(tmp_path / "maps", tmp_path / "truth").metrics["mae"] == 0
    samples = read_folder(tmp_path / "truth", blobs).dataset.samples
    assert score_maps(samples, [SavedPrediction(blobs.add(encoded(ids > 0)))], blobs, Leaks()).metrics["mae"] == 0


def test_a_map_named_like_predicts_tables_is_scored(tmp_path):
    mask = np.zeros((32, 32), np.uint8)
    mask[8:24, 8:24] = 255
    write(tmp_path, {"truth/detections.png": mask, "maps/detections.png": mask, "maps/detections.csv": b"file"})
    scored = score_folders(tmp_path / "maps", tmp_path / "truth")
    assert (scored.images, scored.metrics["mae"], scored.findings) == (1, 0, ())
