"""Labels as other tools write them give the right box, or a message that names the cause."""

import base64
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camoflow.components.datasets.blobs import MemoryBlobs
from camoflow.components.datasets.export import export_coco
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.boxes import shape_mask
from camoflow.infra.store.manifest import from_parquet, to_parquet
from tests.helpers import encoded, photo, write

BOX = (24, 16, 48, 48)  # in an image of 96 × 64
ROW = "0 0.375 0.5 0.25 0.5"
OUTLINE = "0 0.25 0.25 0.5 0.25 0.5 0.75 0.3 0.7 0.25 0.75"
NAMES = "names: [can]\n"


def coco(file_name="a.png", **annotation):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": file_name, "width": 96, "height": 64}],
            "annotations": [{"image_id": 7, "category_id": 3, "bbox": [24, 16, 24, 32], **annotation}],
            "categories": [{"id": 3, "name": "can"}],
        }
    )


def voc(inside):
    return f"<annotation><object><name>can</name>{inside}</object></annotation>"


def cvat(shapes):
    return f'<annotations><image id="0" name="a.png" width="96" height="64">{shapes}</image></annotations>'


def labelme(*shapes):
    shapes = [{"label": "can", "shape_type": kind, "points": points, **more} for kind, points, more in shapes]
    return json.dumps({"shapes": shapes, "imagePath": "..\\old.png", "imageWidth": 96, "imageHeight": 64})


def label_studio(*values, image="/data/upload/3/5f0c11ab-a.png"):
    results = [{"id": "x", "original_width": 96, "original_height": 64, "value": value} for value in values]
    return json.dumps([{"data": {"image": image}, "annotations": [{"result": results}]}])


BNDBOX = "<bndbox><xmin>25</xmin><ymin>17</ymin><xmax>48</xmax><ymax>48</ymax></bndbox>"
PER_CENT = {"x": 25, "y": 25, "width": 25, "height": 50}
FULL_PATCH = base64.b64encode(encoded(np.ones((32, 24), bool))).decode()
SOUND = {
    "pose": {"labels/a.txt": f"{ROW} 0.3 0.4 2 0.4 0.6 0", "data.yaml": NAMES + "kpt_shape: [2, 3]"},
    "flat pose": {"labels/a.txt": f"{ROW} 0.3 0.4 0.4 0.6", "data.yaml": NAMES + "kpt_shape: [2, 2]"},
    "tracked pose": {"labels/a.txt": f"{ROW} 0.3 0.4 0.9 0.8 12", "data.yaml": NAMES + "kpt_shape: [1, 3]"},
    "undeclared pose": {"labels/a.txt": f"{ROW} 0.3 0.4 2 0.4 0.6 1", "data.yaml": NAMES},
    "undeclared pose with confidence": {"labels/a.txt": f"{ROW} 0.3 0.4 2 0.4 0.6 1 0.9", "data.yaml": NAMES},
    "undeclared hidden pose": {"labels/a.txt": f"{ROW} 0.3 0.4 1 0.4 0.6 1 0 0 0", "labels.txt": "can"},
    "confidence": {"labels/a.txt": f"{ROW} 0.87", "data.yaml": NAMES},
    "track": {"labels/a.txt": f"{ROW} 31", "data.yaml": NAMES},
    "confidence and first track": {"labels/a.txt": f"{ROW} 0.87 1", "data.yaml": NAMES},
    "outline with confidence": {"labels/a.txt": f"{OUTLINE} 0.87", "data.yaml": NAMES},
    "tracked outline": {"labels/a.txt": f"{OUTLINE} 0.87 4", "data.yaml": NAMES},
    "any yaml": {"labels/a.txt": ROW, "litter.yml": NAMES, "args.yaml": "epochs: 3"},
    "any names": {"labels/a.txt": ROW, "cfg/litter.names": "can\n"},
    "prefixed": {"labels/5f0c11ab-a.txt": ROW, "classes.txt": "can"},
    "suffix kept": {"labels/a.png.txt": ROW, "classes.txt": "can"},
    "dota confidence": {"labelTxt/a.txt": "24 16 48 16 48 48 24 48 can 0.93"},
    "coco turned": {"all.json": coco(bbox=[20, 20, 32, 24], attributes={"rotation": 90})},
    "coco text": {"all.json": coco(bbox=["24", "16", "24", "32"], iscrowd="0", image_id="7", category_id=3.0)},
    "coco prefixed": {"result.json": coco("images/5f0c11ab__a.png")},
    "coco download": {
        "annotations/instances_2017.json": coco(),
        "annotations/person_keypoints_2017.json": coco(bbox=[1, 1, 5, 5]),
        "annotations/words.json": coco().replace('"bbox"', '"caption"'),
    },
    "voc turned": {
        "a.xml": voc(
            "<bndbox><xmin>21</xmin><ymin>21</ymin><xmax>52</xmax><ymax>44</ymax></bndbox>"
            "<attributes><attribute><name>rotation</name><value>270</value></attribute></attributes>"
        )
    },
    "cvat box": {"annotations.xml": cvat('<box label="can" xtl="24" ytl="16" xbr="48" ybr="48"/><tag label="x"/>')},
    "cvat turned": {"annotations.xml": cvat('<box label="can" xtl="20" ytl="20" xbr="52" ybr="44" rotation="90"/>')},
    "cvat polygon": {"annotations.xml": cvat('<polygon label="can" points="24,16;48,16;48,48"/>')},
    "cvat ellipse": {"annotations.xml": cvat('<ellipse label="can" cx="36" cy="32" rx="12" ry="16"/>')},
    "cvat mask": {
        "annotations.xml": cvat('<mask label="can" rle="1, 767" left="24" top="16" width="24" height="32"/>')
    },
    "labelme backwards": {"a.json": labelme(("rectangle", [[48, 48], [24, 16]], {}), ("point", [[1, 1]], {}))},
    "labelme parts": {
        "a.json": labelme(
            ("polygon", [[24, 16], [30, 16], [30, 20]], {"group_id": 0}),
            ("polygon", [[40, 40], [48, 40], [48, 48]], {"group_id": 0}),
        )
    },
    "labelme mask": {"a.json": labelme(("mask", [[24, 16], [47, 47]], {"mask": FULL_PATCH}))},
    "studio": {"project.json": label_studio(PER_CENT | {"rectanglelabels": ["can"]})},
    "studio apart": {"project.json": label_studio(PER_CENT, {"labels": ["can"]}, image="/files/?d=my%20set/a.png")},
    "studio turned": {
        "project.json": label_studio(
            {"x": 50, "y": 25, "width": 100 / 3, "height": 37.5, "rotation": 90, "rectanglelabels": ["can"]}
        )
    },
    "csv": {"boxes.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,192,128,can,48,32,96,96\n"},
    "csv spreadsheet": {
        "boxes.csv": "\ufeffSurvey\r\n\r\nImage;Label;X min;Y min;X max;Y max\r\na.png;can;24,0;16;48;48\r\n;;;;;\r\n"
    },
    "csv sizes": {"boxes.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncan,24,16,24,32,a.png"},
    "csv centred shares": {"boxes.tsv": "image_id\tclass\tx_center\ty_center\tw\th\na\tcan\t.375\t.5\t.25\t.5"},
}


def read(folder, labels, **options):
    return read_folder(write(folder, {"images/a.png": photo(), **labels}), MemoryBlobs(), **options)


@pytest.mark.parametrize("form", SOUND)
def test_each_form_gives_the_same_box(tmp_path, form):
    (sample,) = read(tmp_path, SOUND[form]).dataset.samples
    assert [(box.xyxy, box.label, box.crowd) for box in sample.boxes] == [(BOX, "can", False)]


def test_a_turn_is_clockwise_and_a_cvat_mask_runs_along_rows(tmp_path):
    shapes = (
        '<box label="can" xtl="28" ytl="30" xbr="68" ybr="34" rotation="45"/>'
        '<mask label="can" rle="0, 3, 2, 1" left="10" top="20" width="3" height="2"/>'
    )
    turned, patch = read(tmp_path, {"annotations.xml": cvat(shapes)}).dataset.samples[0].boxes
    assert shape_mask(turned, 96, 64)[42, 58]
    assert not shape_mask(turned, 96, 64)[22, 58]
    assert shape_mask(patch, 96, 64)[20:22, 10:13].tolist() == [[True, True, True], [False, False, True]]


def test_an_outline_that_ends_on_the_images_edge_is_no_track(tmp_path):
    (box,) = read(tmp_path, {"labels/a.txt": "0 0.25 0.25 0.5 0.25 0.5 0.75 0.25 1"}).dataset.samples[0].boxes
    assert box.xyxy == (24, 16, 48, 64)


@pytest.mark.parametrize(
    "labels",
    [
        {"a.xml": voc(f"<difficult>1</difficult>{BNDBOX}")},
        {"labelTxt/a.txt": "24 16 48 16 48 48 24 48 can 1"},
        {"all.json": coco(attributes={"difficult": "true"})},
    ],
)
def test_difficult_objects_stay_so_through_the_store_and_an_export(tmp_path, labels):
    blobs = MemoryBlobs()
    dataset = read_folder(write(tmp_path / "in", {"images/a.png": photo(), **labels}), blobs).dataset
    export_coco(from_parquet(to_parquet(dataset)), blobs, tmp_path / "out")
    (box,) = read_folder(tmp_path / "out", blobs).dataset.samples[0].boxes
    assert (box.crowd, box.difficult) == (True, True)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ({"labels/a.txt": f"{ROW} 0.3 0.4 2", "data.yaml": NAMES + "kpt_shape: [4, 3]"}, "12 keypoint values"),
        ({"labels/a.txt": f"{ROW} 1.57"}, "expected a confidence"),
        ({"labels/a.txt": "0 10 10 50 10 50 50 10 50"}, "looks like pixels"),
        ({"labelTxt/a.txt": "1 10 10 50 10 50 50 10 50 0.5 12.5"}, "found the numbers"),
        ({"a.json": labelme(("line", [[1, 1], [9, 9]], {}))}, "no area (line)"),
        ({"project.json": label_studio({"rle": [1], "brushlabels": ["can"]})}, "brush"),
        ({"boxes.csv": 'file,x1,y1,x2,y2\na.png,1,1,"1,024",9'}, "thousands"),
    ],
)
def test_what_fits_no_form_is_set_aside_with_its_cause(tmp_path, labels, cause):
    built = read(tmp_path, labels)
    assert built.dataset.samples == ()
    assert [cause in finding.detail for finding in built.findings] == [True]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"labels/other.txt": ROW}, "no label names an image"),
        ({"all.json": coco("other.png")}, "no label names an image"),
        ({"label_2/a.txt": "Car 0 0 1.5 24 16 48 48 1 1 3 2 1 9 0.1"}, "KITTI"),
        ({"gt/gt.txt": "1,1,24,16,24,32,1,1,1"}, "MOT"),
        ({"via.json": '{"a.png123": {"filename": "a.png", "regions": []}}'}, "VGG Image Annotator"),
        ({"boxes.json": '[{"image": "a.png", "annotations": []}]'}, "Create ML"),
        ({"annotations.xml": '<annotations><track label="can"/></annotations>'}, "CVAT for video"),
        ({"annotations.xml": "<annotations><image"}, "not valid XML"),
        ({"boxes.csv": "a.png,24,16,48,48,can"}, "header does not name"),
        ({"boxes.csv": "file,x1,y1,x2,y2\na.png,1,1,9,9".encode("utf-16")}, "UTF-8"),
        ({"train.tfrecord": b"\x00"}, "TFRecord"),
        ({"labels/a.txt": ROW, "one.yaml": NAMES, "two.yaml": "names: [cup]"}, "name the classes differently"),
    ],
)
def test_labels_that_cannot_be_used_stop_the_work_by_name(tmp_path, labels, message):
    with pytest.raises(CamoflowError, match=message):
        read(tmp_path, labels)
    assert len(read(tmp_path, labels, format="images").dataset.samples) == 1


def test_files_that_are_no_labels_leave_a_folder_of_photos_alone(tmp_path):
    others = {
        "a.txt": "a red can",
        "a.json": '{"title": "x"}',
        "log.csv": "file,lat,lon\na.png,1.5,2",
        "x.yaml": "a: [",
    }
    others |= {"gps/geo.txt": "a.png 46.8 -91.9 120 0.5", "train_log.txt": "epoch one\na good start\nepoch two"}
    dataset = read(tmp_path, others).dataset
    assert (dataset.kind, len(dataset.samples)) == ("images", 1)
    assert dataset.samples[0].split is None


def test_captions_beside_yolo_labels_are_not_taken_for_faulty_ones(tmp_path):
    (sample,) = read(tmp_path, {"labels/a.txt": ROW, "captions/a.txt": "A red can."}).dataset.samples
    assert sample.boxes[0].xyxy == BOX


def test_classes_that_differ_only_in_spelling_are_marked(tmp_path):
    table = "file,class,x1,y1,x2,y2\na.png,tin can,1,1,9,9\na.png,tin\xa0can,2,2,9,9\na.png,Tin can.,3,3,9,9"
    built = read(tmp_path, {"boxes.csv": table})
    assert built.dataset.labels == ["Tin can.", "tin can"]
    assert [finding.fault for finding in built.findings] == ["similar_classes"]


def test_each_part_of_a_merged_dataset_keeps_its_own_names(tmp_path):
    for seed, name in enumerate(["can", "cup"]):
        write(tmp_path / name, {"images/a.png": photo(seed), "labels/a.txt": ROW, "data.yaml": f"names: [{name}]"})
    samples = read_folder(tmp_path, MemoryBlobs()).dataset.samples
    assert [sample.boxes[0].label for sample in samples] == ["can", "cup"]


def test_unlabelled_images_are_background_only_while_they_are_few(tmp_path):
    write(tmp_path, {f"images/{number}.png": photo(number) for number in range(10)})
    write(tmp_path, {f"labels/{number}.txt": ROW for number in range(9)})
    assert read_folder(tmp_path, MemoryBlobs()).counts["backgrounds"] == 1
    (tmp_path / "labels/8.txt").unlink()
    with pytest.raises(CamoflowError, match=r"2 of the 10 images .* --unlabelled background"):
        read_folder(tmp_path, MemoryBlobs())
    kept = [read_folder(tmp_path, MemoryBlobs(), unlabelled=choice).counts["kept"] for choice in ("background", "skip")]
    assert kept == [10, 8]


@pytest.mark.parametrize(
    "files", [{"all.json": coco(), "images/b.png": photo(1)}, {"labels/a.txt": ROW, "previews/a.png": photo(1)}]
)
def test_unlisted_images_and_previews_are_left_out(tmp_path, files):
    built = read(tmp_path, files)
    assert [sample.name for sample in built.dataset.samples] == ["a"]
    assert [(finding.kind, finding.fault) for finding in built.findings] == [("set_aside", "unlabelled")]


SPLINTERS = ["", "-", "0", "1e999", "9" * 30, "99999", "nan", "null", "true", "[]", "{}",
             '"', ",", ";", "<", "\\ud800", "\0", "\n", " ", "é"]  # fmt: skip
CHANGES = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 5), st.sampled_from(SPLINTERS)), min_size=1, max_size=3
)
SPLIT_FILES = {"train.txt": "./images/a.png\n", "data.yaml": "path: /x\ntrain: [images]\ntest: train.txt\n" + NAMES}


@settings(max_examples=600, deadline=None, derandomize=True, database=None)
@given(form=st.sampled_from([*SOUND, "splits"]), which=st.integers(0, 2), changes=CHANGES)
def test_damaged_files_give_boxes_within_the_image_or_a_message(tmp_path_factory, form, which, changes):
    labels = dict(SOUND.get(form, SPLIT_FILES))
    file = list(labels)[which % len(labels)]
    for position, length, splinter in changes:
        position %= len(labels[file]) + 1
        labels[file] = labels[file][:position] + splinter + labels[file][position + length :]
    with suppress(CamoflowError):
        built = read(tmp_path_factory.getbasetemp() / f"damaged {form}", labels)
        assert built.dataset.samples or built.findings
        for sample in built.dataset.samples:
            assert from_parquet(to_parquet(built.dataset)) == built.dataset
            for left, top, right, bottom in (box.xyxy for box in sample.boxes):
                assert 0 <= left < right <= 96
                assert 0 <= top < bottom <= 64
