"""Views that are updated in place, in a team's own MongoDB. Each test has photos of its own."""

import os
import shutil
import signal
import subprocess

import pytest

import camoflow
from camoflow.components.datasets.reviews import Review, ReviewChange, TaggedBox, reviewed_boxes
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import match_kept
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.infra.services.mongodb import database, find_mongod
from camoflow.infra.store.reviews import all_reviews, record_changes, reviews_of
from camoflow.infra.viewer import views
from camoflow.infra.viewer.connection import connected, load_fiftyone
from camoflow.infra.viewer.fields import RECORD
from camoflow.infra.viewer.verdicts import Selection, give_verdict
from camoflow.infra.workspace import Workspace
from tests import fixed_models
from tests.fixed_models import FAINT, FALSE_ALARM, HEIGHT, HIT, MISSED, WIDTH, write_photos
from tests.helpers import COMMAND, needs, service_processes

pytestmark = needs(find_mongod(), "MongoDB")


@pytest.fixture(scope="module")
def team_database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with database(Workspace(folder, str(folder / "store"))) as uri:
        yield uri


@pytest.fixture
def fo(workspace, team_database, monkeypatch):
    monkeypatch.setenv("FIFTYONE_DATABASE_URI", team_database)
    fixed_models.register(monkeypatch)
    with connected(workspace):
        yield load_fiftyone()
        load_fiftyone().delete_datasets("*")
    assert not (workspace.root / "mongodb").exists()


@pytest.fixture
def scenes(fo, tmp_path):
    camoflow.ingest(write_photos(tmp_path / "scenes", [0, 1, 2]), "scenes")
    return fo.load_dataset(camoflow.browse("scenes", ["boxes"], serve=False).dataset)


def tag_box(view, corners, tag, field="by_boxes_objects"):
    """On the first photo."""
    (box,) = [box for box in view.first()[field].detections if box.bounding_box[0] == corners[0] / WIDTH]
    view.select_labels(ids=box.id).tag_labels(tag, label_fields=field)


def trained_on(workspace):
    """The one reviewed photo's objects, and which of the detector's boxes it says nothing about."""
    collect_reviews(workspace)
    (photo,) = reviewed_boxes(all_reviews(workspace.store), "object").samples
    guesses = [Box(corners, "object", 0.9) for corners in (HIT, FALSE_ALARM, FAINT, MISSED)]
    unanswered = match_kept(guesses, photo.boxes).ignored
    return {box.xyxy for box in photo.boxes if not box.crowd}, {box.xyxy for box in unanswered}


def test_untagged_detections_stay_undecided_whatever_is_browsed_next(workspace, fo, scenes):
    tag_box(scenes, FALSE_ALARM, "wrong")
    camoflow.browse("scenes", serve=False)
    assert scenes.count("by_boxes_objects.detections") == 9
    assert trained_on(workspace) == (set(), {HIT, FAINT, MISSED})

    fo.delete_dataset("scenes")
    anew = fo.load_dataset(camoflow.browse("scenes", serve=False).dataset)
    anew.untag_labels("wrong")
    anew.tag_labels("right")
    assert trained_on(workspace) == ({FALSE_ALARM}, {HIT, FAINT, MISSED})


def test_peoples_work_outlives_an_update(workspace, fo, scenes, tmp_path):
    ids = scenes.values("id")
    sample = scenes.first()
    sample["drawn"] = fo.Detections(detections=[fo.Detection(bounding_box=[0.5, 0.5, 0.25, 0.25], size="big")])
    sample["by_whom"] = "Ada"
    sample.save()
    scenes.save_view("mine", scenes.filter_labels("by_boxes_objects", fo.ViewField("confidence") > 0.6))
    scenes.update_label_schema("by_whom", {"type": "str", "component": "text"})

    camoflow.ingest(write_photos(tmp_path / "scenes", [3]), "scenes")
    camoflow.browse("scenes", ["other"], serve=False)
    assert (scenes.values("id")[:3], len(scenes)) == (ids, 4)
    assert (scenes.first().by_whom, scenes.first().drawn.detections[0].size) == ("Ada", "big")
    assert scenes.load_saved_view("mine").count("by_boxes_objects.detections") == 3
    assert "by_whom" in scenes.label_schemas

    fo.delete_dataset("scenes")
    anew = fo.load_dataset(camoflow.browse("scenes", serve=False).dataset)
    assert anew.values("drawn.detections.bounding_box") == [[[0.5, 0.5, 0.25, 0.25]], None, None, None]


def test_a_tag_given_in_the_middle_of_an_update_is_kept(workspace, scenes, monkeypatch):
    write_all, waiting = views.write_all, ["reject"]

    def tag_then_write(view, writes):
        if waiting:
            scenes.limit(1).tag_samples(waiting.pop())
            tag_box(scenes.skip(1), HIT, "right")
        return write_all(view, writes)

    monkeypatch.setattr(views, "write_all", tag_then_write)
    camoflow.browse("scenes", ["other", "boxes"], serve=False)
    assert (scenes.count_sample_tags(), scenes.count_label_tags()) == ({"reject": 1}, {"right": 1})
    assert scenes.count("by_other_objects.detections") == 3
    assert len(all_reviews(workspace.store)) == 2


def test_reviews_show_and_are_taken_back_under_any_name(workspace, fo, scenes, tmp_path):
    scenes.skip(2).tag_samples("reject")
    tag_box(scenes, HIT, "right")
    camoflow.ingest(tmp_path / "scenes", "again")
    again = fo.load_dataset(camoflow.browse("again", serve=False).dataset)
    assert (len(again.load_saved_view("rejected")), again.count_label_tags()) == (1, {"right": 1})

    again.untag_samples("reject")
    again.untag_labels("right")
    collect_reviews(workspace)
    assert (scenes.count_sample_tags(), scenes.count_label_tags(), all_reviews(workspace.store)) == ({}, {}, [])


def test_tags_that_the_store_has_lost_are_copied_again_and_not_erased(workspace, scenes):
    scenes.limit(1).tag_samples("reject")
    collect_reviews(workspace)
    shutil.rmtree(workspace.root / "store/reviews")
    collect_reviews(workspace)
    assert scenes.count_sample_tags() == {"reject": 1}
    assert [review.tags for review in all_reviews(workspace.store)] == [("reject",)]


def test_nothing_unanswered_is_background_after_verdicts_on_crops_or_on_the_photo(workspace, scenes):
    crops = scenes.load_saved_view("check")
    first_photo = crops.match({"_sample_id": scenes.first()._id})
    first_photo.limit(1).tag_samples("wrong")  # the popup's two ways: the crop, and its box
    first_photo.skip(1).tag_labels("right")
    assert trained_on(workspace) == ({HIT}, {FAINT, MISSED})
    assert len(scenes.load_saved_view("checked")) == 2

    tag_box(scenes, FAINT, "right")
    assert trained_on(workspace) == ({HIT, FAINT}, {MISSED})


def test_a_selection_that_holds_judged_crops_does_not_change_their_verdict(scenes):
    ids = scenes.load_saved_view("check").values("id")
    for verdict, selected in (("wrong", ids[:2]), ("right", ids[:5])):
        give_verdict(scenes.load_saved_view("check"), Selection(ids=selected, label_ids=[], shown_fields=[]), verdict)
    assert scenes.count_label_tags() == {"wrong": 2, "right": 3}


def test_rejected_follows_an_original_and_holds_the_generators_rejects(workspace, fo, drawn, tiny):
    camoflow.ingest(drawn / "test", "set")
    plain = fo.load_dataset(camoflow.browse("set", serve=False).dataset)
    plain.limit(1).tag_samples("odd")
    networks = {"inpainter": tiny.inpainter, "gate": tiny.clip, "variant": None}
    camoflow.generate_camdiff(
        drawn / "test", "set", **networks, gate_threshold=1, attempts=1, steps=2, min_acceptance=0
    )
    view = fo.load_dataset(camoflow.browse("set", ["left"], serve=False).dataset)
    candidates = view.load_saved_view("rejected")
    assert len(candidates) == len(view.load_saved_view("accepted")) == 6
    assert all("gate" in note for note in candidates.values("note"))
    assert view.select_group_slices("original").count_sample_tags() == {"odd": 2}

    view.select_group_slices("original").match_tags("odd").tag_samples("reject")
    assert (len(view.load_saved_view("rejected")), len(view.load_saved_view("accepted"))) == (7, 5)


def test_a_view_of_0_2_0_is_upgraded_in_place(workspace, fo, tmp_path):
    camoflow.ingest(write_photos(tmp_path / "old", [0, 1], labelled=True), "old")
    first, second = workspace.store.load(workspace.store.find("old")).samples
    earlier = TaggedBox(Box(FAINT, "object"), ("wrong",))
    record_changes(workspace.store, "old", [ReviewChange.between(Review(second), Review(second, ("odd",), (earlier,)))])
    view = fo.Dataset("old", persistent=True)
    view.tags, view.info = ["camoflow"], {"camoflow_key": "of 0.2.0"}
    for sample in (first, second):
        own = {"name": sample.name, "identity": sample.identity, "record": RECORD.dump_json(sample).decode()}
        view.add_sample(fo.Sample("gone.png", **own, by_boxes_objects=2, by_boxes_errors=2))
    view.set_values("truth", [fo.Detections(detections=[fo.Detection(bounding_box=[0.5, 0.5, 0.25, 0.25])]), None])
    faint = fo.Detection(label="object", bounding_box=[220 / WIDTH, 30 / HEIGHT, 60 / WIDTH, 0.25], tags=["wrong"])
    view.set_values("reviewed", [None, fo.Detections(detections=[faint])])
    view.limit(1).tag_samples("reject")
    view.save_view("rejected", view.match_tags("rejected"))
    view.save_view("mine", view.match(fo.ViewField("by_boxes_errors") > 1))
    ids = view.values("id")

    camoflow.browse("old", ["boxes"], serve=False)
    assert (view.values("id"), view.values("tags")) == (ids, [["reject"], []])
    assert view.count("drawn.detections") == 1
    assert view.count_label_tags("by_boxes_objects") == view.count_label_tags() == {"wrong": 1}
    assert [len(view.load_saved_view(name)) for name in ("mine", "rejected")] == [2, 1]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_browse_stops_on_a_signal_with_its_tags_stored(workspace, tmp_path, stop):
    camoflow.ingest(write_photos(tmp_path / "scenes", [0]), "scenes")
    with subprocess.Popen([*COMMAND, "browse", "scenes"], stderr=subprocess.PIPE, text=True) as browsing:
        try:
            next(line for line in browsing.stderr if "FiftyOne is at" in line)
            with connected(workspace):
                load_fiftyone().load_dataset("scenes", reload=True).tag_samples("reject")
            browsing.send_signal(getattr(signal, stop))
            assert "Stopping" in browsing.stderr.readline()
            browsing.send_signal(getattr(signal, stop))  # people are impatient, and terminals hang up twice
            assert (browsing.wait(120), browsing.stderr.read()) == (0, "")
        finally:
            browsing.terminate()
    assert [review.tags for review in reviews_of(workspace.store, "scenes").values()] == [("reject",)]
    assert service_processes(workspace) == []


def test_photos_without_labels_say_how_many_of_each_kind_were_found(fo, tmp_path):
    camoflow.ingest(write_photos(tmp_path / "scenes", [0]), "scenes")
    view = fo.load_dataset(camoflow.browse("scenes", ["kinds"], serve=False).dataset)
    assert view.values("by_kinds_result") == ["bag: 1; can: 2"]
