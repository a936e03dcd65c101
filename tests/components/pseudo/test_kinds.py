import pytest

from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.shapes import Box
from camoflow.components.pseudo.kinds import choose_labels, draw_each_kind, narrowed_to, require_labelled_alike
from camoflow.components.pseudo.request import draw_examples
from tests.helpers import blob_mask, photo, write


@pytest.fixture
def pictures(tmp_path, blobs):
    def read(*files):
        contents = {file: blob_mask() if "masks/" in file else photo(seed) for seed, file in enumerate(files)}
        return read_folder(write(tmp_path, contents), blobs).dataset

    return read


@pytest.mark.parametrize(
    ("files", "label", "expected"),
    [
        ("bottle/a.png can/b.png", None, "bottle can"),
        ("bottle/a.png can/b.png", "litter", "litter"),
        ("bottle/a.png can/b.png", "can", "can"),
        ("bottle/a.png can/b.png cup/c.png loose.png", ["cup", "can"], "can cup"),
        ("a.png b.png", None, "object"),
        ("crops/a.png crops/b.png", None, "object"),
        ("a.png more/b.png", None, "object"),
        ("images/a.png masks/a.png", None, "object"),
        ("train/a.png valid/b.png test/c.png", None, "object"),
        ("train/can/a.png valid/cup/b.png test/net/c.png", None, "can cup"),
        ("can/images/a.png can/masks/a.png cup/images/b.png cup/masks/b.png", None, "can cup"),
        ("export/can/red/a.png export/can/blue/b.png export/cup/c.png", None, "can cup"),
        ("bide\u0301/a.png 瓶/b.png", None, "bidé 瓶"),
        ("bidé/a.png 瓶/b.png", ["瓶", "bide\u0301"], "bidé 瓶"),
    ],
)
def test_subfolders_are_kinds_unless_they_are_layout_or_one_label_merges_them(pictures, files, label, expected):
    assert choose_labels(pictures(*files.split()), label) == tuple(expected.split())


@pytest.mark.parametrize(
    ("label", "message"),
    [(None, "'loose.png' is in none of them"), (["can", "cups"], "Did you mean 'cup'"), (["can", ""], "not empty")],
)
def test_a_request_whose_kinds_are_unclear_is_refused(pictures, label, message):
    with pytest.raises(CamoflowError, match=message):
        choose_labels(pictures("can/a.png", "cup/b.png", "loose.png"), label)


def test_a_kind_gets_the_examples_that_it_gets_alone(pictures, tmp_path, drawn, blobs):
    def of_kind(kind, examples):
        return [(example.image, example.boxes) for example in examples if example.category in (kind, None)]

    folders = pictures(*(f"{kind}/{number}.png" for kind in ("can", "cup") for number in range(6)))
    boxes = read_folder(drawn / "litter/test", blobs).dataset
    for seed in range(3):
        alone = draw_examples(read_folder(tmp_path / "cup", blobs).dataset, "cup", 2, seed)
        assert of_kind("cup", draw_each_kind(folders, ("can", "cup"), 2, seed)) == of_kind("cup", alone)
        alone = draw_examples(boxes, "bottle", 2, seed)
        assert of_kind("bottle", draw_each_kind(boxes, ("ball", "bottle"), 2, seed)) == of_kind("bottle", alone)


def test_one_example_makes_a_kind_and_too_few_for_the_shots_name_theirs(pictures):
    folders = pictures("can/a.png", "can/b.png", "cup/c.png")
    assert [example.category for example in draw_each_kind(folders, ("can", "cup"), None, 0)] == ["can", "can", "cup"]
    with pytest.raises(CamoflowError, match="only 1 examples of 'cup'"):
        draw_each_kind(folders, ("can", "cup"), 2, 0)


def test_one_picture_cannot_be_two_kinds(tmp_path, blobs):
    folders = read_folder(write(tmp_path, {"can/a.png": photo(), "cup/b.png": photo()}), blobs).dataset
    with pytest.raises(CamoflowError, match="'can/a' and 'cup/b' are the same"):
        draw_each_kind(folders, ("can", "cup"), None, 0)


def test_labelled_photos_may_lack_a_kind_but_not_call_it_by_another_name(drawn, blobs):
    boxes = read_folder(drawn / "litter/test", blobs).dataset
    require_labelled_alike(boxes, ("ball", "bottle", "cup"), "site")
    with pytest.raises(CamoflowError, match=r"no label 'balls'\. Did you mean 'ball'\? Known in 'site'"):
        require_labelled_alike(boxes, ("balls", "bottle"), "site")


def test_a_photo_with_answers_about_another_kind_can_be_shown_but_does_not_train():
    cup = Box((0, 0, 9, 9), "cup")
    reviewed = Dataset("boxes", (Sample("a", "a" * 64, ".png", 99, 99, "", boxes=(cup,), answers=(cup,)),))
    assert len(reviewed.with_label("can").samples) == 1
    assert narrowed_to(reviewed, ["can"]).samples == ()
    assert narrowed_to(reviewed, ["cup"]) == reviewed
