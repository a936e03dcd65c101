"""People's tags, from a real FiftyOne database to the next training."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import camoflow
from camoflow.components.datasets.reviews import ReviewChange, reviewed_boxes
from camoflow.components.imaging.shapes import Box
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.infra.services.mongodb import find_mongod
from camoflow.infra.store.reviews import all_reviews, record_changes, reviews_of
from camoflow.infra.viewer.connection import connected, load_fiftyone
from camoflow.infra.viewer.fields import RECORD
from camoflow.infra.workspace import Workspace
from tests.helpers import needs

needs_mongodb = needs(find_mongod(), "MongoDB")


def samples_of(workspace, name):
    return workspace.store.load(workspace.store.find(name)).samples


def test_tags_given_at_the_same_time_are_all_kept(workspace, drawn):
    camoflow.ingest(drawn / "test", "set")
    sample = samples_of(workspace, "set")[0]
    tags = [f"tag{n}" for n in range(8)]

    def tag(text):
        record_changes(Workspace.current().store, "set", [ReviewChange(sample, (text,))])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(tag, tags))
    assert reviews_of(workspace.store, "set")[sample.identity].tags == tuple(tags)


def test_a_snapshot_with_a_box_that_has_no_label_opens(workspace, drawn):
    camoflow.ingest(drawn / "litter/scenes", "scenes")
    sample = samples_of(workspace, "scenes")[0]
    boxes = [
        {"box": {"xyxy": [10, 10, 50, 50], "label": None}, "tags": ["right"]},
        {"box": {"xyxy": [100, 100, 150, 150], "label": "bottle"}, "tags": ["wrong"]},
    ]
    snapshot = {sample.identity: {"sample": RECORD.dump_python(sample, mode="json"), "boxes": boxes}}
    workspace.store.storage.write("reviews/scenes.json", json.dumps(snapshot).encode())
    assert camoflow.ingest(drawn / "litter/scenes", "scenes").samples == 8
    assert camoflow.gc().versions == []
    (reviewed,) = reviewed_boxes(all_reviews(workspace.store), "bottle").samples
    assert reviewed.answers == (Box((10, 10, 50, 50), "bottle"), Box((100, 100, 150, 150), "bottle", kept=False))


@needs_mongodb
def test_a_box_drawn_without_a_label_takes_that_of_its_field(workspace, drawn):
    fo = load_fiftyone()
    camoflow.ingest(drawn / "litter/test", "site")
    with connected(workspace):
        view = fo.load_dataset(camoflow.browse("site", serve=False).dataset)
        view.set_field("truth.detections.label", "bottle").save()
        sample = view.first()
        sample["truth"].detections = [
            fo.Detection(bounding_box=[0.25, 0.25, 0.25, 0.5], tags=["right"]),
            fo.Detection(tags=["right"]),
        ]
        sample.save()
        collect_reviews(workspace)
    (reviewed,) = reviewed_boxes(all_reviews(workspace.store), "bottle").samples
    assert reviewed.answers == (Box((80, 64, 160, 192), "bottle"),)


@needs_mongodb
def test_a_view_takes_back_only_the_tags_that_it_showed(workspace, drawn):
    fo = load_fiftyone()
    camoflow.ingest(drawn / "test", "set")
    first = samples_of(workspace, "set")[0]
    with connected(workspace):
        view = fo.load_dataset(camoflow.browse("set", serve=False).dataset)
        record_changes(workspace.store, "set", [ReviewChange(first, ("from another workspace",))])
        view.limit(1).tag_samples(["reject", "odd"])
        collect_reviews(workspace)
        view.limit(1).untag_samples("odd")
        collect_reviews(workspace)
    assert reviews_of(workspace.store, "set")[first.identity].tags == ("from another workspace", "reject")


@needs_mongodb
def test_names_that_fiftyone_cannot_tell_apart_are_browsed_and_reviewed(workspace, drawn):
    fo = load_fiftyone()
    names = ["蛾", "site_a", "Site-A"]
    with connected(workspace):
        for position, name in enumerate(names):
            camoflow.ingest(drawn / "test", name)
            shown_as = camoflow.browse(name, serve=False).dataset
            assert camoflow.browse(name, serve=False).dataset == shown_as
            fo.load_dataset(shown_as).limit(position + 1).tag_samples(f"seen in {name}")
        collect_reviews(workspace)
    assert [len(reviews_of(workspace.store, name)) for name in names] == [1, 2, 3]


@needs_mongodb
def test_the_views_of_a_moved_workspace_show_its_own_files(workspace, drawn, tmp_path, monkeypatch):
    fo = load_fiftyone()
    name = camoflow.browse(drawn / "test", serve=False).dataset
    monkeypatch.setenv("CAMOFLOW_HOME", str(shutil.move(workspace.root, tmp_path / "moved")))
    with connected(Workspace.current()):
        images, masks = fo.load_dataset(name, reload=True).values(["filepath", "mask.mask_path"])
    assert all(Path(file).is_relative_to(tmp_path / "moved") and Path(file).exists() for file in images + masks)
    assert not workspace.root.exists()


@pytest.mark.parametrize("generated_too", [False, True])
def test_a_rejected_original_does_not_train_when_its_dataset_is_given_by_name(workspace, drawn, tiny, generated_too):
    from camoflow.flows.inputs.predictor import open_model

    data = [camoflow.ingest(drawn / "train", "set").name]
    if generated_too:
        data.append(camoflow.generate_camdiff("set", "more", "paste", drawn / "salient").reference)
    camoflow.train("dinocod", data, "moths", **tiny.settings("dinocod"))
    rejected = samples_of(workspace, "set")[3]
    record_changes(workspace.store, "set", [ReviewChange(rejected, ("reject",))])
    again = camoflow.train("dinocod", data, "moths", **tiny.settings("dinocod"))
    photos = {sample.image for sample in open_model(workspace, again.reference).seen}
    assert (again.reused, len(photos), rejected.image in photos) == (False, 23, False)
