"""A survey's files for a detector with several kinds, and for a labelling tool."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.imaging.drawing import overlay
from camoflow.components.imaging.shapes import Box
from camoflow.components.model import Prediction
from camoflow.components.survey.outputs import write_predictions
from camoflow.components.survey.photos import survey_at
from tests.fixed_models import Kinds, KindsSettings
from tests.helpers import encoded, gps_tags, photo, video, write

CAN, CUP = Box((3.25, 10, 40.5, 30), "can", 0.9), Box((20, 35, 60, 62.75), "cup", 0.8)
FAINT_CUP = Box((1, 1, 9, 9), "cup", 0.1, kept=False)
BLACK = np.zeros((64, 96, 3), np.uint8)


class CanAndCup(Kinds):
    """It finds nothing in the dark."""

    def __init__(self):
        super().__init__(KindsSettings(kinds=("cup", "bag", "can")))

    def predict(self, images):
        return [Prediction(boxes=(CAN, CUP, FAINT_CUP) if image.any() else ()) for image in images]


def test_every_file_counts_each_kind(tmp_path):
    photos = write(tmp_path / "in", {"a.jpg": encoded(photo(), "JPEG", exif=gps_tags(51.5, 7)), "b.png": BLACK})
    out = tmp_path / "out"
    assert write_predictions(CanAndCup(), survey_at(photos), out).by_class == {"cup": 1, "bag": 0, "can": 1}
    rows = [row[:6] for row in csv.reader((out / "detections.csv").read_text().splitlines())]
    assert rows == [
        ["file", "count", "count_cup", "count_bag", "count_can", "label"],
        ["a.jpg", "2", "1", "0", "1", "can"],
        ["a.jpg", "2", "1", "0", "1", "cup"],
        ["b.png", "0", "0", "0", "0", ""],
    ]
    (point,) = json.loads((out / "detections.geojson").read_text())["features"]
    assert point["properties"] == {"file": "a.jpg", "count": 2, "count_cup": 1, "count_bag": 0, "count_can": 1}
    coco = json.loads((out / "detections.json").read_text())
    assert [category["name"] for category in coco["categories"]] == ["cup", "bag", "can"]
    assert [annotation["category_id"] for annotation in coco["annotations"]] == [3, 1, 1]


def test_an_overlay_gives_each_kind_its_colour_and_its_name_in_any_script():
    def drawn(label, kinds):
        return overlay(np.zeros((200, 300, 3), np.uint8), boxes=[Box((50, 50, 90, 90), label, 0.9)], kinds=kinds)

    frame = np.s_[70, 48]
    assert tuple(drawn("can", ["can", "cup"])[frame]) != tuple(drawn("cup", ["can", "cup"])[frame])
    names = ["can", "cup", "банка", "чашка", "缶", "杯"]
    assert len({drawn(name, [name, "bag"]).tobytes() for name in names}) == len(names)
    assert (drawn("can", []) == drawn("cup", [])).all()


@pytest.fixture
def survey(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    files = {
        "images/plain.jpg": photo(1),
        "images/turned.jpg": encoded(photo(2), "JPEG", exif=turned),
        "images/empty.png": BLACK,
        "images/clip.mp4": video([photo(3), photo(4)], rate=1),
    }
    return write(tmp_path / "in", files)


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_ingest_reads_the_kept_boxes_back(survey, tmp_path, blobs, format):
    out = tmp_path / "out"
    write_predictions(CanAndCup(), survey_at(survey), out, format=format)
    built = read_folder(out / "for-labelling", blobs)
    labels = (Box(CAN.xyxy, "can"), Box(CUP.xyxy, "cup"))
    assert {sample.name: (sample.width, sample.boxes) for sample in built.dataset.samples} == {
        "plain": (96, labels),
        "turned": (64, labels),
        "empty": (96, ()),
        "clip.mp4/00000.000s": (96, labels),
        "clip.mp4/00001.000s": (96, labels),
    }
    assert [name for _, name in built.dataset.numbering.classes] == ["cup", "bag", "can"]
    # A tool that ignores EXIF must see the photo that the boxes are for.
    assert Image.open(out / "for-labelling/images/turned.png").size == (64, 96)
    assert read_folder(out, blobs).dataset == built.dataset


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_a_survey_with_no_kept_box_is_read_back_whole(survey, tmp_path, blobs, format):
    write_predictions(CanAndCup(), survey_at(survey), tmp_path / "out", format=format, threshold=1)
    dataset = read_folder(tmp_path / "out", blobs).dataset
    assert (dataset.kind, [sample.boxes for sample in dataset.samples]) == ("boxes", [()] * 5)


def test_guesses_within_the_survey_are_taken_neither_for_its_photos_nor_for_its_labels(tmp_path, blobs):
    write(tmp_path, {"a.jpg": photo()})
    write_predictions(CanAndCup(), survey_at(tmp_path), tmp_path / "found", format="coco")
    dataset = read_folder(tmp_path, blobs).dataset
    assert (dataset.kind, [sample.name for sample in dataset.samples]) == ("images", ["a"])
