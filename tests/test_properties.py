"""Seeded properties of compositing, box conversion, the store and our own parsers. Regions have theirs beside them."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from camoflow.components.camdiff.generation import make_patch
from camoflow.components.datasets.blobs import MemoryBlobs, load_added, load_image
from camoflow.components.datasets.built import Built
from camoflow.components.datasets.formats.coco import CocoImage, as_coco, parse_coco
from camoflow.components.datasets.formats.yolo import as_yolo, parse_yolo
from camoflow.components.datasets.ingest.fitting import fit_boxes
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.sample import Dataset, Edit, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.boxes import corners_of, decode_rle, encode_rle
from camoflow.components.imaging.compositing import BLEND_MARGIN, alpha_of, composite, feather
from camoflow.components.imaging.images import Preview, UnreadableImage, decode_image, encode_png, preview_image
from camoflow.components.imaging.location import location_of
from camoflow.components.imaging.shapes import Box
from camoflow.components.pseudo.erasing import erase
from camoflow.components.support.yaml_files import parse_yaml
from camoflow.infra.store.blobs import StoredBlobs
from camoflow.infra.store.datasets import Store
from camoflow.infra.store.disk import DiskStorage
from camoflow.infra.store.manifest import version_of
from tests.helpers import encoded, gps_tags, photo, write

seeded = settings(max_examples=150, deadline=None, derandomize=True, database=None)
SEEDS, SIDES = st.integers(0, 2**32), st.integers(1, 40)
WIDTH, HEIGHT = 97, 61


@st.composite
def boxes(draw):
    left, top = draw(st.floats(0, WIDTH - 2)), draw(st.floats(0, HEIGHT - 2))
    return Box(
        (left, top, draw(st.floats(left + 1, WIDTH)), draw(st.floats(top + 1, HEIGHT))), draw(st.sampled_from("ab"))
    )


def sample(**fields):
    return Sample(
        **{"name": "a", "image": "", "suffix": ".png", "width": WIDTH, "height": HEIGHT, "thumbprint": ""} | fields
    )


@seeded
@given(SEEDS, SIDES, SIDES, st.integers(0, 50), st.integers(0, 15))
def test_a_stored_patch_gives_the_composite_and_changes_nothing_else(seed, width, height, left, top):
    rng, blobs = np.random.default_rng(seed), MemoryBlobs()
    source, sprite = (
        rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8),
        rng.integers(0, 256, (height, width, 4), np.uint8),
    )
    sprite[..., 3] = rng.choice([0, 255], (height, width))
    sprite = feather(sprite)
    region = (left, top, left + width + 2 * BLEND_MARGIN, top + height + 2 * BLEND_MARGIN)
    place, alpha = np.s_[top : region[3], left : region[2]], alpha_of(sprite)
    wanted = source.copy()
    wanted[place] = composite(source[place], sprite)
    edit = Edit("object", region, make_patch(wanted[place], alpha, blobs), "paste", seed)
    edited = sample(image=blobs.add(encode_png(source)), edits=(edit,))
    assert (load_image(edited, blobs) == wanted).all()
    assert (load_added(edited, blobs)[place] == (alpha > 127)).all()
    assert (wanted[place][alpha == 0] == source[place][alpha == 0]).all()
    share = alpha[..., None] / 255
    assert np.abs(wanted[place] - (share * sprite[..., :3] + (1 - share) * source[place])).max() <= 1


@seeded
@given(SEEDS, st.floats(0, 0.3))
def test_erasing_takes_every_hole_from_clean_pixels_and_leaves_the_rest(seed, share):
    rng = np.random.default_rng(seed)
    holes = np.kron(rng.random((16, 16)) < share, np.ones((4, 4), bool))
    image = np.where(holes[..., None], 255, rng.integers(0, 100, (64, 64, 3))).astype(np.uint8)
    erased = erase(image, holes, "randpaste", rng)
    assert (erased[~holes] == image[~holes]).all()
    assert erased.max() < 200


@seeded
@given(st.lists(boxes(), max_size=5))
def test_boxes_survive_coco_and_yolo(drawn):
    image = Preview(WIDTH, HEIGHT, "PNG", 1, np.zeros((1, 1)))
    (coco,) = parse_coco(as_coco([CocoImage("a.png", WIDTH, HEIGHT, tuple(drawn))]))
    yolo = parse_yolo(as_yolo(sample(boxes=tuple(drawn)), "ab").encode(), {0: "a", 1: "b"})
    for back in (coco.boxes, fit_boxes(yolo.boxes, yolo.frame, image)[0]):
        assert [box.label for box in back] == [box.label for box in drawn]
        np.testing.assert_allclose(corners_of(back), corners_of(drawn), atol=2e-3)


@seeded
@given(SEEDS, SIDES, SIDES, st.floats(0, 1))
def test_any_mask_survives_run_lengths(seed, width, height, share):
    mask = np.random.default_rng(seed).random((height, width)) < share
    (image,) = parse_coco(as_coco([CocoImage("a", width, height, (Box((0, 0, 1, 1), "a", rle=encode_rle(mask)),))]))
    assert (decode_rle(image.boxes[0].rle, width, height) == mask).all()


SAMPLES = st.builds(
    sample, name=st.text(max_size=8), boxes=st.lists(boxes(), max_size=2).map(tuple),
    note=st.none() | st.text(max_size=4), split=st.sampled_from([None, "train", "test"]),
)  # fmt: skip


@settings(seeded, max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["a", "a.b", "é"]), st.lists(SAMPLES, min_size=1, max_size=3)), max_size=5))
def test_the_store_gives_back_every_version_that_was_published(tmp_path_factory, publications):
    folder = tmp_path_factory.mktemp("workspace")
    store = Store(StoredBlobs(DiskStorage(folder / "store"), cache=folder / "cache"), in_words="the store")
    newest, everything = {}, {}
    for name, samples in publications:
        dataset = Dataset("boxes", tuple(samples))
        newest[name] = everything[store.publish(name, Built(dataset, (), 0, {}), {}, ()).reference] = dataset
        assert version_of(dataset) != version_of(dataset.only([replace(samples[0], width=1), *samples[1:]]))
    assert store.names() == sorted(newest)
    assert {reference: store.load(store.find(reference)) for reference in newest | everything} == newest | everything


SOUND = {
    "all.json": json.dumps({
        "images": [{"id": 1, "file_name": "a.png", "width": 96, "height": 64}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "segmentation": [[1, 2, 30, 2, 30, 40]]},
            {"image_id": 1, "category_id": 1, "segmentation": {"size": [64, 96], "counts": [70, 9, 6065]}},
        ],
        "categories": [{"id": 1, "name": "can"}],
    }),
    "labels/a.txt": "0 0.5 0.5 0.2 0.2\n0 0.1 0.1 0.9 0.1 0.9 0.9\n",
    "labelTxt/a.txt": "gsd:1\n24 32 36 16 48 32 36 48 can 0\n",
    "a.xml": "<annotation><size><width>96</width><height>64</height></size><object><name>can</name><bndbox>"
    "<xmin>2</xmin><ymin>3</ymin><xmax>40</xmax><ymax>50</ymax></bndbox></object></annotation>",
    "data.yaml": "path: x\nnames: {0: &a can, 1: *a}\n",
}  # fmt: skip
SPLINTERS = ["", "-", "0", "1e999", "9" * 30, "nan", "null", "true", "[]", "{}",
             '"', "\\ud800", "\\u0000", "\0", "\n", " ", "../", "!!int ", "*a", "é"]  # fmt: skip
CHANGES = st.lists(
    st.tuples(st.integers(0, 400), st.integers(0, 4), st.sampled_from(SPLINTERS)), min_size=1, max_size=3
)


def changed(text, changes):
    for position, length, splinter in changes:
        position %= len(text) + 1
        text = text[:position] + splinter + text[position + length :]
    return text


@pytest.mark.parametrize("file", SOUND)
@settings(seeded, max_examples=400)
@given(changes=CHANGES)
def test_damaged_labels_give_boxes_within_the_image_or_a_message(tmp_path_factory, file, changes):
    root = tmp_path_factory.getbasetemp() / f"fuzz-{file.replace('/', '-')}"
    beside = {"labels/a.txt": SOUND["labels/a.txt"]} if file == "data.yaml" else {}
    write(root, {"images/a.png": photo(), file: changed(SOUND[file], changes), **beside})
    with suppress(CamoflowError):
        built = read_folder(root, MemoryBlobs())
        assert built.dataset.samples or built.findings
        assert version_of(built.dataset)
        for left, top, right, bottom in (box.xyxy for kept in built.dataset.samples for box in kept.boxes):
            assert 0 <= left < right <= 96
            assert 0 <= top < bottom <= 64


@seeded
@given(
    st.lists(
        st.sampled_from(
            [*SPLINTERS, "&a ", "<<: ", "? ", ": ", "- ", "[", "]", "!!bool x", "!!timestamp x", "2026-13-45"]
        )
    )
)
def test_any_yaml_gives_plain_values_or_a_message(parts):
    with suppress(CamoflowError):
        assert isinstance(parse_yaml("".join(parts), "a"), dict | list | str | int | float | None)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "AVIF"])
@seeded
@example(changes=[(356, 1)])
@given(changes=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=4))
def test_damaged_images_give_the_size_that_they_were_stored_under_or_a_message(format, changes):
    data = bytearray(encoded(photo(0, 24, 16), format, exif=gps_tags(1, 2).tobytes()))
    for position, value in changes:
        data[position % len(data)] = value
    location_of(bytes(data))
    with suppress(UnreadableImage):
        preview = preview_image(bytes(data))
        assert decode_image(bytes(data)).shape == (preview.height, preview.width, 3)
