"""Images, masks and folders as people have them give the clean result, or a message that names the cause."""

import json
import os

import cv2
import numpy as np
import pytest
from PIL import Image

from camoflow.components.datasets.blobs import load_image, load_mask
from camoflow.components.datasets.formats.labels import MAX_IMAGE_LABEL_BYTES
from camoflow.components.datasets.ingest import listing
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging import images
from camoflow.components.imaging.boxes import encode_rle, shape_mask
from camoflow.components.imaging.images import decode_image, turn
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.scoring.map_files import score_folders
from tests.helpers import blob_mask, encoded, photo, write

MASK = blob_mask()
GREY = photo()[..., 0]


def with_object(orientation, format="JPEG", seed=0):
    stored = photo(seed) // 2
    stored[MASK] = 255
    exif = Image.Exif()
    exif[274] = orientation
    return encoded(stored, format, exif=exif.tobytes(), **({} if format == "TIFF" else {"quality": 95}))


def upright(mask, orientation):
    return np.asarray(turn(Image.fromarray(mask), orientation)) > 0


def bright(sample, blobs):
    return load_image(sample, blobs).min(axis=2) > 200


def paletted(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8), "P")
    image.putpalette(palette)
    return encoded(image)


@pytest.mark.parametrize(
    "saved",
    [
        encoded(GREY),
        encoded(Image.fromarray(GREY).convert("LA")),
        encoded(Image.fromarray(GREY).convert("CMYK"), "JPEG", quality=98),
        encoded(Image.fromarray(GREY).convert("P"), transparency=bytes([255] * 255 + [9])),
        encoded(GREY, "JPEG", quality=98, progressive=True),
        encoded(GREY, "AVIF", quality=98),
        encoded(GREY, "BMP"),
        encoded(GREY.astype(np.int32), "TIFF"),
        encoded(GREY.astype(np.float32) / 255, "TIFF"),
        encoded(GREY.astype(np.uint16) * 257, "TIFF", compression="tiff_lzw"),
        cv2.imencode(".png", np.dstack([GREY.astype(np.uint16) * 257] * 3))[1].tobytes(),
    ],
    ids=["grey", "alpha", "cmyk", "palette", "progressive", "avif", "bmp", "32-bit", "float", "16-bit", "48-bit"],
)
@pytest.mark.filterwarnings("error")
def test_any_kind_of_image_under_any_suffix_is_the_same_picture(tmp_path, blobs, saved):
    (sample,) = read_folder(write(tmp_path, {"A.JPEG": saved}), blobs).dataset.samples
    assert np.abs(load_image(sample, blobs).astype(int) - GREY[..., None]).mean() < 1.5


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_masks_follow_the_orientation_of_other_formats_too(tmp_path, blobs, orientation, format):
    files = {f"images/{name}.{format}": with_object(orientation, format) for name in ("stored", "upright")}
    files |= {"masks/stored.png": MASK, "masks/upright.png": upright(MASK, orientation)}
    stored, turned = read_folder(write(tmp_path, files), blobs).dataset.samples
    assert stored.mask == turned.mask
    assert (bright(stored, blobs) == load_mask(stored, blobs)).mean() > 0.99


def test_a_phones_heic_is_upright(tmp_path, blobs):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    files = {"images/IMG_1.HEIC": with_object(6, "HEIF"), "masks/IMG_1.png": upright(MASK, 6)}
    (sample,) = read_folder(write(tmp_path, files), blobs).dataset.samples
    assert (bright(sample, blobs) == load_mask(sample, blobs)).mean() > 0.99


@pytest.mark.parametrize("tool_obeys_exif", [True, False])
def test_boxes_stay_on_the_object_in_all_eight_orientations(tmp_path, blobs, tool_obeys_exif):
    document = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "a"}]}
    for n in range(1, 9):
        mask = upright(MASK, n if tool_obeys_exif else 1)
        write(tmp_path, {f"{n}.jpg": with_object(n, seed=n)})
        document["images"].append({"id": n, "file_name": f"{n}.jpg", "width": mask.shape[1], "height": len(mask)})
        shape = {"size": mask.shape, "counts": encode_rle(mask)}
        document["annotations"].append({"image_id": n, "category_id": 1, "segmentation": shape})
    built = read_folder(write(tmp_path, {"all.json": json.dumps(document)}), blobs)
    assert len(built.dataset.samples) == 8
    for n, sample in enumerate(built.dataset.samples, start=1):
        assert sample.boxes[0].xyxy == bounding_box(bright(sample, blobs))
        assert (shape_mask(sample.boxes[0], sample.width, sample.height) == upright(MASK, n)).all()
    assumed = [finding.file for finding in built.findings if finding.fault == "orientation_assumed"]
    assert assumed == (["2.jpg", "3.jpg", "4.jpg"] if tool_obeys_exif else [])


@pytest.mark.parametrize(
    ("saved", "wanted"),
    [
        (encoded(MASK & False), MASK & False),
        (encoded(np.zeros((64, 96), np.uint8), "JPEG"), MASK & False),
        (encoded(np.full((64, 96), 255, np.uint8)), MASK | True),
        (encoded(np.ones((64, 96), np.uint8)), MASK | True),
        (paletted(MASK & False, [255, 255, 255]), MASK | True),
        (encoded(np.dstack([MASK.astype(np.uint8) * 255] * 3)), MASK),
        (encoded(MASK.astype(np.uint16) * 65535), MASK),
        (encoded(np.where(MASK, 0.9, 0.1).astype(np.float32), "TIFF"), MASK),
        (paletted(MASK, [68, 1, 84, 253, 231, 36]), MASK),
        (paletted(MASK, [0] * 6), MASK),
        (paletted(~MASK, [255, 255, 255, 0, 0, 0]), MASK),
    ],
    ids=["empty", "empty jpeg", "full", "full of ones", "full palette", "rgb", "16-bit", "float",
         "no black", "all black", "white first"],
)  # fmt: skip
def test_more_masks_as_people_save_them(tmp_path, blobs, saved, wanted):
    (sample,) = read_folder(write(tmp_path, {"images/a.png": photo(), "masks/a.png": saved}), blobs).dataset.samples
    assert (load_mask(sample, blobs) == wanted).all()


@pytest.mark.parametrize("values", [np.where(MASK[..., None], (253, 231, 36), (68, 1, 84)), MASK + 1])
def test_a_mask_with_no_black_is_set_aside_instead_of_taken_as_full(tmp_path, blobs, values):
    built = read_folder(write(tmp_path, {"images/a.png": photo(), "masks/a.png": values.astype(np.uint8)}), blobs)
    assert [(f.file, "none is black" in f.detail) for f in built.findings] == [("masks/a.png", True)]
    assert built.dataset.samples == ()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("IMAGES/a.jpg", "gt/a-GT.png"),
        ("img/a.jpg", "masks/a.jpg.png"),
        ("img/a.jpg", "masks/a.JPG_mask.png"),
        ("images/0001.jpg", "ground_truth_mask/0001.png"),
        ("animals/animal-7.jpg", "masks/mask-7.png"),
        ("images/a.jpg", "masks/mask_a.png"),
        ("DUT-OMRON-image/im005.jpg", "pixelwiseGT-new-PNG/im005.png"),
        ("a_image.jpg", "a_mask.png"),
        ("x/y/My Images/z/a.b.jpg", "x/y/My Masks/z/a.b.png"),
    ],
)
def test_more_names_pair(tmp_path, blobs, image, mask):
    (sample,) = read_folder(write(tmp_path / "set", {image: photo(), mask: MASK}), blobs).dataset.samples
    assert (load_mask(sample, blobs) == MASK).all()
    assert score_folders(write(tmp_path / "maps", {f"{sample.stem}.png": MASK}), tmp_path / "set").metrics["mae"] == 0


@pytest.mark.parametrize(
    "files",
    [
        ("animals/cat-1.jpg", "animals/dog-1.jpg", "masks/mask-1.png"),
        ("one/images/a.jpg", "other/masks/a.png"),
        ("train_images/a.jpg", "test_masks/a.png"),
    ],
)
def test_a_loose_name_is_no_licence_to_guess(tmp_path, blobs, files):
    built = read_folder(write(tmp_path, {file: photo() if "jpg" in file else MASK for file in files}), blobs)
    assert (built.dataset.samples, len(built.findings) >= 2) == ((), True)


def test_photos_are_not_scored_against_as_if_they_were_masks(tmp_path):
    write(tmp_path, {"maps/a.png": MASK, "Imgs/a.jpg": photo(0, 200, 150)})
    with pytest.raises(CamoflowError, match="looks like a photo"):
        score_folders(tmp_path / "maps", tmp_path / "Imgs")


def test_one_stem_in_two_folders_keeps_its_own_mask_and_a_read_only_source_is_untouched(tmp_path, blobs):
    write(
        tmp_path,
        {"images/x/a.jpg": photo(0), "images/y/a.jpg": photo(1), "masks/x/a.png": MASK, "masks/y/a.png": ~MASK},
    )
    paths = [tmp_path, *tmp_path.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    before = [(path, path.stat().st_ctime_ns) for path in paths]
    one, other = read_folder(tmp_path, blobs).dataset.samples
    assert (load_mask(one, blobs) == MASK).all()
    assert (load_mask(other, blobs) == ~MASK).all()
    assert [(path, path.stat().st_ctime_ns) for path in [tmp_path, *tmp_path.rglob("*")]] == before


def test_links_are_followed_but_no_photo_counts_twice(tmp_path, blobs):
    root = write(tmp_path, {"set/monday/a.jpg": photo(0), "elsewhere/b.jpg": photo(1), "c.jpg": photo(2)}) / "set"
    links = {"latest": "monday", "far": "../elsewhere", "c.jpg": "../c.jpg", "self.jpg": "self.jpg", "gone.jpg": "no"}
    for link, target in links.items():
        (root / link).symlink_to(target)
    os.mkfifo(root / "pipe.jpg")
    built = read_folder(root, blobs)
    assert [sample.name for sample in built.dataset.samples] == ["c", "far/b", "monday/a"]
    assert [finding.file for finding in built.findings] == ["gone.jpg", "latest/", "pipe.jpg", "self.jpg"]


def test_links_that_multiply_and_deep_folders_are_refused(tmp_path, blobs):
    for level in range(25):
        (tmp_path / str(level)).mkdir()
        for name in "ab":
            (tmp_path / str(level) / name).symlink_to(tmp_path / str(level + 1))
    with pytest.raises(CamoflowError, match="more often than the limit"):
        read_folder(tmp_path / "0", blobs)
    with pytest.raises(CamoflowError, match="nested deeper than the limit"):
        read_folder(write(tmp_path / "deep", {"a/" * (listing.MAX_DEPTH + 1) + "a.jpg": photo()}), blobs)


def test_oversized_files_are_set_aside_unread(tmp_path, blobs):
    files = {f"images/{name}.jpg": photo(n) for n, name in enumerate("abc")}
    write(tmp_path, files | {f"labels/{name}.txt": "0 .5 .5 .2 .2" for name in "abc"})
    os.truncate(tmp_path / "images/a.jpg", 100 * images.MAX_IMAGE_BYTES)
    os.truncate(tmp_path / "labels/b.txt", 6000 * MAX_IMAGE_LABEL_BYTES)
    built = read_folder(tmp_path, blobs)
    assert [sample.name for sample in built.dataset.samples] == ["c"]
    assert ["larger than the limit" in finding.detail for finding in built.findings] == [True, True]


@pytest.mark.filterwarnings("ignore")
def test_a_header_that_claims_too_many_pixels_is_refused_before_decoding():
    jpeg = encoded(photo(), "JPEG")
    size = jpeg.index(b"\xff\xc0") + 5
    with pytest.raises(images.UnreadableImage, match="limit of 120,000,000 pixels"):
        decode_image(jpeg[:size] + b"\xff\x00" * 2 + jpeg[size + 4 :])


def test_xml_entities_neither_multiply_nor_read_files(tmp_path, blobs):
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    entities = {"a": f'<!ENTITY e0 "ha">{laughs}', "b": f'<!ENTITY e10 SYSTEM "file://{tmp_path}/secret">'}
    for name, declared in entities.items():
        text = f"<!DOCTYPE annotation [{declared}]><annotation><object><name>&e10;</name></object></annotation>"
        write(tmp_path, {"secret": "key", f"set/{name}.jpg": photo(), f"set/{name}.xml": text})
    built = read_folder(tmp_path / "set", blobs)
    assert ["not valid XML" in finding.detail for finding in built.findings] == [True, True]


def test_class_names_come_from_just_above_a_split_and_from_nowhere_else(tmp_path, blobs):
    write(tmp_path, {"data.yaml": "\ufeffpath: C:\\gone\r\n\r\nnames: [no]\r\n"})
    for folder, label in (("train", "no"), ("other", "0")):
        files = {"images/a.jpg": photo(), "labels/a.txt": "0 .5 .5 .2 .2", "images/b.jpg": photo(1), "labels/b.txt": ""}
        built = read_folder(write(tmp_path / folder, files), blobs)
        assert (built.dataset.labels, built.counts["kept"], built.counts["backgrounds"]) == ([label], 2, 1)
