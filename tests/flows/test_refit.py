"""Kinds and answers, from a request to a refitted detector."""

import pytest

import camoflow
from camoflow.components.datasets.demo_images import draw_litter_demo
from camoflow.components.datasets.reviews import ReviewChange, TaggedBox, reviewed_boxes
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.shapes import Box
from camoflow.components.metrics.boxes import match_kept, of_kind
from camoflow.flows.inputs.data import open_data
from camoflow.flows.inputs.predictor import open_model
from camoflow.infra.store.reviews import all_reviews, record_changes
from tests.helpers import cli
from tests.tiny_models import FAINT_BOXES

SMALL = "facebook/dinov2-small"


def answer(workspace, photo, boxes, verdict):
    tagged = tuple(TaggedBox(Box(box.xyxy, box.label), (verdict,)) for box in boxes)
    record_changes(workspace.store, "survey", [ReviewChange(photo, added_boxes=tagged)])


@pytest.mark.slow
def test_real_weights_tell_kinds_apart_and_learn_from_answers(workspace, tmp_path):
    draw_litter_demo(tmp_path / "site", scenes=1, test=12)
    draw_litter_demo(tmp_path / "later", seed=1, scenes=1, test=8)
    site, later = tmp_path / "site/test", tmp_path / "later/test"
    quick = {"images": 160, "refiner_views": 500, "real_windows": 100, "example_windows": 30, "checker": SMALL}
    camoflow.discover(site, site, "litter", tmp_path / "out", label=["ball", "bottle"], shots=5, **quick)
    scores = camoflow.evaluate("litter", later).datasets["test"].by_class
    assert min(scores[kind]["ap50"] for kind in ("ball", "bottle")) > 0.8

    # It turns out that the balls are not wanted.
    first = open_model(workspace, "litter")
    photos = open_data(workspace, site).dataset.samples
    for photo, found in zip(photos, first.on_samples(photos), strict=True):
        kept = [box for box in found.boxes if box.kept]
        answer(workspace, photo, of_kind(kept, "ball"), "wrong")
        answer(workspace, photo, match_kept(kept, photo.boxes, kinds=["bottle"]).hits, "right")
    refitted = camoflow.refit("litter")
    assert (refitted.reference, refitted.comparison.default) == ("litter@2", "litter@2")
    before, after = (camoflow.predict(f"litter@{n}", later, tmp_path / f"v{n}").by_class for n in (1, 2))
    assert after["ball"] < before["ball"] / 3
    assert (
        camoflow.evaluate("litter", later).datasets["test"].by_class["bottle"]["recall"] >= scores["bottle"]["recall"]
    )


def test_refit_asks_for_answers_and_learns_each_once(workspace, drawn, tiny, tmp_path):
    request = {"examples": drawn / "litter/examples", "scenes": drawn / "litter/scenes", "images": 12}
    settings = tiny.settings("exemplar") | FAINT_BOXES
    camoflow.discover(name="bottles", out=tmp_path / "out", **request, **settings)
    with pytest.raises(CamoflowError, match=r"no answers about bottles yet.*camoflow browse"):
        camoflow.refit("bottles")

    photo = open_data(workspace, drawn / "litter/scenes").dataset.samples[0]
    right, wrong = Box((10, 10, 50, 50), "bottles"), Box((100, 100, 150, 150), "bottles")
    answer(workspace, photo, [right], "right")
    answer(workspace, photo, [wrong], "wrong")
    assert "Learned from 1 right and 1 wrong boxes. The detector is bottles@2." in cli("refit", "bottles").stdout
    again = cli("refit", "bottles@2", "--json")
    assert (again["version"], again["reused"], again["right"], again["wrong"]) == (2, True, 1, 1)

    # A whole training takes the same answers, and learns nothing from the rest of their photo.
    (reviewed,) = reviewed_boxes(all_reviews(workspace.store), "bottles").samples
    assert [(box.xyxy, box.kept) for box in reviewed.answers] == [(right.xyxy, True), (wrong.xyxy, False)]
    elsewhere = Box((200, 20, 240, 60), "bottles", score=0.9)
    assert match_kept([elsewhere], reviewed.boxes).ignored == [elsewhere]
    retrained = camoflow.discover(name="bottles", out=tmp_path / "again", **request, **settings)
    assert [seen.answers for seen in open_model(workspace, retrained.model).seen if seen.answers] == [reviewed.answers]
