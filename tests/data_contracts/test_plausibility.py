"""Data that parses but cannot be what was meant is stopped, with its likely cause."""

import json

import cv2
import numpy as np
import pytest

import camoflow
from camoflow.data_contracts.contracts import ContractError
from tests.helpers import blob_mask, photo, write

MASK = blob_mask()
RING = cv2.morphologyEx(MASK.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0


def coco(bbox, name="can", category_id=1):
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"image_id": 1, "category_id": category_id, "bbox": bbox}],
        "categories": [{"id": category_id, "name": name}],
    }
    return {"all.json": json.dumps(document)}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"masks/a.png": ~MASK}, "inverted"),
        ({"masks/a.png": RING}, "edge maps"),
        ({"images/a.png": MASK.astype(np.uint8)}, "masks taken for photos"),
        (coco([0.2, 0.2, 0.3, 0.4]), "shares taken for pixels"),
        (coco([9, 9, 20, 20], name="0.65 0.1 0.7"), "named by coordinates"),
    ],
)
def test_implausible_data_is_published_only_on_trust(workspace, tmp_path, files, cause):
    folder = write(tmp_path / "in", {"images/a.png": photo(), **files})
    with pytest.raises(ContractError, match=rf"{cause}[\s\S]*--trust"):
        camoflow.ingest(folder, "odd")
    assert camoflow.ingest(folder, "odd", trust=True).samples == 1


def test_one_odd_sample_among_sound_ones_is_only_marked(workspace, tmp_path):
    for seed, mask in enumerate([MASK, MASK, ~MASK]):
        write(tmp_path / "in", {f"images/{seed}.png": photo(seed), f"masks/{seed}.png": mask})
    findings = camoflow.ingest(tmp_path / "in", "mostly").findings
    assert [(finding.file, finding.fault) for finding in findings] == [("masks/2.png", "inverted_mask")]


def test_a_source_in_which_only_ids_changed_keeps_its_version_and_exports_the_new_ids(workspace, tmp_path):
    write(tmp_path / "in", {"images/a.png": photo()})
    versions = set()
    for number in (1, 8):
        versions.add(camoflow.ingest(write(tmp_path / "in", coco([9, 9, 20, 20], category_id=number)), "ids").version)
    camoflow.export("ids", tmp_path / "out")
    assert len(versions) == 1
    assert json.loads((tmp_path / "out/annotations.json").read_text())["categories"] == [{"id": 8, "name": "can"}]
