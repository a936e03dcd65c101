"""However a dataset declares its splits, test images never train; and exports keep splits and ids."""

import json

import pytest
import yaml
from pycocotools.coco import COCO

from camoflow.components.datasets.export import export_dataset
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.infra.store.manifest import from_parquet, to_parquet, version_of
from tests.helpers import blob_mask, photo, write

STEMS = ["a", "b.1", "c"]
IMAGES = {f"images/{stem}.png": photo(seed) for seed, stem in enumerate(STEMS)}
YOLO = {f"labels/{stem}.txt": "0 .5 .5 .2 .2" for stem in STEMS}
VOC = {f"Annotations/{stem}.xml": "<annotation/>" for stem in STEMS}
MASKS = {f"masks/{stem}.png": blob_mask() for stem in STEMS}
SIDES = list(zip(STEMS, ["train", "val", "test"], strict=True))


def coco(ids, categories=((5, "net"), (9, "unused"), (20, "can"))):
    return json.dumps(
        {
            "images": [{"id": number, "file_name": f"{stem}.png"} for stem, number in ids.items()],
            "annotations": [{"image_id": number, "category_id": 20, "bbox": [4, 4, 9, 9]} for number in ids.values()],
            "categories": [{"id": number, "name": name} for number, name in categories],
        }
    )


DECLARED = {
    "voc": VOC
    | {f"ImageSets/Main/{split}.txt": f"{stem}\r\n" for stem, split in SIDES}
    | {"ImageSets/Main/trainval.txt": "a\nb.1", "ImageSets/Main/can_test.txt": "a -1", "ImageSets/Layout/val.txt": "a"},
    "masks": MASKS | {f"ImageSets/Segmentation/{split}.txt": stem for stem, split in SIDES},
    "pairs": MASKS | {f"{split}_list.txt": f"images/{stem}.png masks/{stem}.png" for stem, split in SIDES},
    "tables": MASKS | {f"{split}.csv": f"image,note\n{stem}.png,wet" for stem, split in SIDES},
    "coco": {f"annotations/instances_{split}2017.json": coco({stem: 1}) for stem, split in SIDES},
    "darknet": YOLO | {f"{split}.txt": f"C:\\data\\images\\{stem}.png\n" for stem, split in SIDES},
    "yaml lists": YOLO
    | {f"lists/{number}.txt": f"./images/{stem}.png" for number, stem in enumerate(STEMS)}
    | {"set.yaml": "path: /home/me/set\ntrain: lists/0.txt\nval: [lists/1.txt]\ntest: lists/2.txt\nnames: [can]"},
    "label folders": {f"labels/{split}/{stem}.txt": "0 .5 .5 .2 .2" for stem, split in SIDES},
    "cvat": {
        "annotations.xml": "<annotations>"
        + "".join(f'<image name="{stem}.png" subset="{split.title()}"/>' for stem, split in SIDES)
        + "</annotations>"
    },
    "csv": {
        "boxes.csv": "file,x1,y1,x2,y2,split\n" + "".join(f"{stem}.png,4,4,9,9,{split}\n" for stem, split in SIDES)
    },
}


def splits(dataset):
    return [sample.split for sample in dataset.samples]


@pytest.mark.parametrize("form", DECLARED)
def test_every_declared_split_is_kept(tmp_path, blobs, form):
    folder = write(tmp_path / "in", IMAGES | DECLARED[form])
    dataset = read_folder(folder, blobs).dataset
    assert splits(dataset) == ["train", "validation", "test"]
    assert [sample.name for sample in read_folder(folder, blobs, split="test").dataset.samples] == ["c"]
    assert splits(read_folder(folder, blobs, format="images").dataset) == splits(dataset)
    for format in ("coco", "yolo") if dataset.kind == "boxes" else ("masks",):
        export_dataset(dataset, blobs, tmp_path / format, format)
        assert splits(read_folder(tmp_path / format, blobs).dataset) == splits(dataset)


@pytest.mark.parametrize(
    ("description", "wanted"),
    [
        ("train: ../day1/images\ntest: /gone/set/day2/images", ["train", "test"]),
        ("train: .\nval: .", [None, None]),
        ("train: .", [None, None]),
        ("train: day1\nval: day1\ntest: day2", [None, "test"]),
        ("train: .\ntest: day2", ["train", "test"]),
        ("test: ../test/day1", [None, None]),
    ],
)
def test_a_description_names_folders(tmp_path, blobs, description, wanted):
    for number in (1, 2):
        write(tmp_path / f"day{number}", {"images/a.png": photo(number), "labels/a.txt": "0 .5 .5 .2 .2"})
    assert splits(read_folder(write(tmp_path, {"data.yaml": description}), blobs).dataset) == wanted


def test_cvat_subsets_tell_images_of_one_name_apart(tmp_path, blobs):
    box = '<box label="can" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    images = f'<image name="a.png" subset="Test">{box}</image><image name="a.png" subset="Train"/>'
    files = {"images/Test/a.png": photo(), "images/Train/a.png": photo(1)}
    built = read_folder(write(tmp_path, files | {"annotations.xml": f"<annotations>{images}</annotations>"}), blobs)
    assert [(sample.split, len(sample.boxes)) for sample in built.dataset.samples] == [("test", 1), ("train", 0)]


def test_an_image_in_two_lists_is_test_data(tmp_path, blobs):
    built = read_folder(write(tmp_path, IMAGES | YOLO | {"train.txt": "a\nb.1\nc", "test.txt": "c\nd"}), blobs)
    assert splits(built.dataset) == ["train", "train", "test"]
    assert {finding.fault for finding in built.findings} == {"several_splits", "unknown_in_list"}


def test_a_label_file_that_is_named_like_a_split_declares_none(tmp_path, blobs):
    files = {"test_1.png": photo(1), "test_1.txt": "0 .5 .5 .2 .2", "0.png": photo(), "0.txt": ""}
    assert splits(read_folder(write(tmp_path, files), blobs).dataset) == [None, None]


def test_exports_keep_the_sources_ids_which_are_no_part_of_the_version(tmp_path, blobs):
    ids = {"a": 31, "b.1": 4, "c": 1000}
    dataset = read_folder(write(tmp_path / "in", IMAGES | {"all.json": coco(ids)}), blobs).dataset
    stored = from_parquet(to_parquet(dataset))
    assert export_dataset(stored, blobs, tmp_path / "coco", "coco") == []
    exported = COCO(tmp_path / "coco/annotations.json")
    assert {image["file_name"]: number for number, image in exported.imgs.items()} == {
        f"{stem}.png": number for stem, number in ids.items()
    }
    assert {number: category["name"] for number, category in exported.cats.items()} == {
        5: "net",
        9: "unused",
        20: "can",
    }
    assert {annotation["category_id"] for annotation in exported.anns.values()} == {20}

    export_dataset(stored, blobs, tmp_path / "yolo", "yolo")
    assert yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())["names"] == {0: "net", 1: "unused", 2: "can"}
    assert version_of(read_folder(tmp_path / "yolo", blobs).dataset) == version_of(dataset)


def test_ids_that_clash_between_files_are_reported(tmp_path, blobs):
    files = {"train.json": coco({"a": 1, "b.1": 2}), "test.json": coco({"c": 1}, categories=[(20, "cup")])}
    dataset = read_folder(write(tmp_path / "in", IMAGES | files), blobs).dataset
    assert [finding.fault for finding in export_dataset(dataset, blobs, tmp_path / "out", "coco")] == [
        "ids_changed"
    ] * 2
    assert read_folder(tmp_path / "out", blobs).dataset == dataset


def test_ultralytics_accepts_an_export_that_had_no_splits(tmp_path, blobs, monkeypatch):
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    utils = pytest.importorskip("ultralytics.data.utils")
    monkeypatch.setattr(utils, "check_font", lambda *_: None)  # it would download one
    export_dataset(read_folder(write(tmp_path / "in", IMAGES | YOLO), blobs).dataset, blobs, tmp_path / "out", "yolo")
    described = utils.check_det_dataset(str(tmp_path / "out/data.yaml"), autodownload=False)
    train, validation = ((tmp_path / described[split]).read_text().split() for split in ("train", "val"))
    assert train
    assert validation
    assert sorted(train + validation) == [f"./{file}" for file in IMAGES]
