import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask

from camoflow.components.datasets.blobs import MemoryBlobs, load_image
from camoflow.components.datasets.export import export_coco, export_dataset, export_yolo
from camoflow.components.datasets.formats.coco import parse_coco
from camoflow.components.datasets.formats.dota import parse_dota
from camoflow.components.datasets.formats.labels import BadLabel
from camoflow.components.datasets.formats.voc import parse_voc
from camoflow.components.datasets.formats.yolo import parse_yolo
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.boxes import corners_of, encode_rle, shape_mask
from tests.helpers import REAL_DATA, encoded, needs_real_data, photo, write

BOX = [24, 16, 48, 48]
NAMES = {"data.yaml": "path: /gone\nnames: [can, plastic bottle]"}
VOC = "<annotation><size><width>96</width><height>64</height></size><object><name>plastic bottle</name><bndbox><xmin>25</xmin><ymin>17</ymin><xmax>48</xmax><ymax>48</ymax></bndbox></object></annotation>"  # noqa: E501


def coco(annotation, file_name="a.png", size=(96, 64)):
    return json.dumps({
        "images": [{"id": 7, "file_name": file_name, "width": size[0], "height": size[1]}],
        "annotations": [{"id": 1, "image_id": 7, "category_id": 3, **annotation}],
        "categories": [{"id": 3, "name": "plastic bottle"}],
    })  # fmt: skip


@pytest.mark.parametrize(
    "labels",
    [
        {"labels/a.txt": "1 0.375 0.5 0.25 0.5\n", **NAMES},
        {"labels/a.txt": "\ufeff\r\n1\t0.375 0.5 0.25 0.5 \r\n\r\n", "classes.txt": "can\r\nplastic bottle\r\n"},
        {"labels/a.txt": "1 0.25 0.5 0.375 0.25 0.5 0.5 0.375 0.75", **NAMES},
        {"labels/a.txt": "1 0.25 0.25 0.5 0.25 0.5 0.75", **NAMES},
        {"labelTxt/a.txt": "imagesource:x\ngsd:1\n24 32 36 16 48 32 36 48 plastic bottle 0"},
        {"Annotations/a.xml": VOC},
        {"annotations/all.json": coco({"bbox": [24, 16, 24, 32]})},
        {"all.json": "\ufeff" + coco({"bbox": [24, 16, 24, 32]}, r"C:\Users\me\data\images\A.PNG")},
        {"all.json": coco({"bbox": [48, 32, 48, 64]}, size=(192, 128))},
        {"all.json": coco({"segmentation": [[24, 16, 48, 16, 48, 48]]})},
    ],
)
def test_every_format_gives_the_same_box_and_keeps_backgrounds(tmp_path, blobs, labels):
    folder = write(tmp_path, {"images/a.png": photo(0), "images/b.png": photo(1), **labels})
    built = read_folder(folder, blobs, unlabelled="background")
    labelled, background = built.dataset.samples
    assert [(list(box.xyxy), box.label) for box in labelled.boxes] == [(BOX, "plastic bottle")]
    assert background.boxes == ()
    assert built.counts["backgrounds"] == 1


def test_predictions_under_their_threshold_are_no_labels(tmp_path, blobs):
    write(tmp_path, {"a.png": photo(), "detections.json": coco({"bbox": [1, 1, 9, 9], "score": 0.02, "kept": False})})
    assert read_folder(tmp_path, blobs).dataset.samples[0].boxes == ()


def ring():
    mask = np.zeros((64, 96), bool)
    mask[16:48, 24:48] = mask[2:6, 80:90] = True
    mask[24:40, 30:42] = False
    return mask


@pytest.mark.parametrize("compressed", [True, False])
def test_run_lengths_keep_holes_and_parts_through_import_and_export(tmp_path, blobs, compressed):
    edges = np.flatnonzero(np.diff(ring().ravel("F"), prepend=False, append=True))
    counts = encode_rle(ring()) if compressed else np.diff(edges, prepend=0).tolist()
    files = {"a.png": photo(), "all.json": coco({"segmentation": {"size": [64, 96], "counts": counts}})}
    dataset = read_folder(write(tmp_path / "in", files), blobs).dataset
    assert (shape_mask(dataset.samples[0].boxes[0], 96, 64) == ring()).all()
    assert export_coco(dataset, blobs, tmp_path / "coco") == []
    exported = json.loads((tmp_path / "coco/annotations.json").read_text())["annotations"][0]
    assert (coco_mask.decode(exported["segmentation"]) == ring()).all()
    assert [finding.fault for finding in export_yolo(dataset, blobs, tmp_path / "yolo")] == [
        "shape_lost",
        "no_validation",
    ]


def test_two_parts_are_one_mask_as_polygons_or_as_run_lengths(tmp_path, blobs):
    mask = np.zeros((64, 96), bool)
    mask[16:48, 24:48] = mask[2:6, 80:90] = True
    polygons = [[24, 16, 48, 16, 48, 48, 24, 48], [80, 2, 90, 2, 90, 6, 80, 6]]
    for number, shape in enumerate((polygons, {"size": [64, 96], "counts": encode_rle(mask)})):
        folder = write(tmp_path / f"in{number}", {"a.png": photo(), "all.json": coco({"segmentation": shape})})
        export_coco(read_folder(folder, blobs).dataset, blobs, tmp_path / f"out{number}")
        (box,) = read_folder(tmp_path / f"out{number}", blobs).dataset.samples[0].boxes
        assert (shape_mask(box, 96, 64) == mask).all()


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_exports_read_back_the_same(tmp_path, drawn, blobs, format):
    dataset = read_folder(drawn / "litter/test", blobs).dataset
    export_dataset(dataset, blobs, tmp_path, format)
    assert read_folder(tmp_path, blobs).dataset == dataset
    with pytest.raises(CamoflowError, match="already exists"):
        export_dataset(dataset, blobs, tmp_path, format)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_before_turning_stay_on_the_object(tmp_path, blobs, orientation):
    stored = np.zeros((64, 96, 3), np.uint8)
    stored[8:24, 8:40] = 255
    exif = Image.Exif()
    exif[274] = orientation
    write(tmp_path, {"a.jpg": encoded(stored, "JPEG", exif=exif), "all.json": coco({"bbox": [8, 8, 32, 16]}, "a.jpg")})
    (sample,) = read_folder(tmp_path, blobs).dataset.samples
    left, top, right, bottom = map(round, sample.boxes[0].xyxy)
    assert load_image(sample, blobs)[top:bottom, left:right].min() > 200


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0,5 0,5 0,2 0,2", "decimal point"),
        ("0 48 32 10 10", "pixels"),
        ("9 .5 .5 .2 .2", "class is 9"),
        ("0 .5 nan .2 .2", "nan"),
    ],
)
def test_a_bad_label_sets_its_image_aside_and_names_the_line(tmp_path, blobs, line, cause):
    files = {
        "images/a.png": photo(0),
        "images/b.png": photo(1),
        "labels/a.txt": f"\n{line}",
        "labels/b.txt": "0 .9 .5 .4 .2",
    }
    built = read_folder(write(tmp_path, files | NAMES), blobs)
    assert corners_of(built.dataset.samples[0].boxes).round().tolist() == [[67, 26, 96, 38]]
    bad, clipped = built.findings
    assert "labels/a.txt: line 2" in bad.detail
    assert cause in bad.detail
    assert clipped.fault == "box_outside"


def test_labels_pull_in_nothing_from_outside_and_broken_json_is_refused(tmp_path, blobs):
    write(
        tmp_path,
        {"secret.png": photo(1), "set/a.png": photo(0), "set/all.json": coco({"bbox": [1, 1, 9, 9]}, "../secret.png")},
    )
    with pytest.raises(CamoflowError, match="no label names an image"):
        read_folder(tmp_path / "set", blobs)
    with pytest.raises(CamoflowError, match="not valid JSON"):
        read_folder(write(tmp_path / "set", {"all.json": '{"images": ['}), blobs)


JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["size", "counts"]), inner),
    max_leaves=12,
)
RUNS = st.fixed_dictionaries({"size": st.just([64, 96]), "counts": st.text(max_size=12) | JSON})


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.binary(max_size=40) | st.text("01.- e\nx", max_size=40).map(str.encode), JSON, JSON | RUNS)
def test_parsers_give_finite_boxes_or_a_label_error(data, bbox, segmentation):
    parsers = [parse_dota, parse_voc, lambda text: parse_yolo(text, {})]
    parsers.append(lambda _: parse_coco(coco({"bbox": bbox, "segmentation": segmentation}).encode())[0])
    for parse in parsers:
        with suppress(BadLabel):
            assert np.isfinite(corners_of(parse(data).boxes)).all()


@needs_real_data
def test_the_litter_sets_read_the_same_in_both_formats():
    river = [read_folder(REAL_DATA / "litter/river/valid", MemoryBlobs(), format=f).dataset for f in ("coco", "yolo")]
    for as_coco, as_yolo in zip(river[0].samples, river[1].samples, strict=True):
        assert [box.label for box in as_coco.boxes] == [box.label for box in as_yolo.boxes]
        np.testing.assert_allclose(corners_of(as_coco.boxes), corners_of(as_yolo.boxes), atol=2)
    campus = read_folder(REAL_DATA / "litter/campus", MemoryBlobs())
    assert campus.counts["kept"] == 134
    assert {"background", "box_outside"} <= {finding.fault for finding in campus.findings}
