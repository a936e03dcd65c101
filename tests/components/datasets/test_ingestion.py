import warnings

import numpy as np
import pytest
from PIL import Image

from camoflow.components.datasets.blobs import MemoryBlobs, load_image, load_mask
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.splits import validation_flags
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import MAX_PIXELS
from tests.helpers import REAL_DATA, blob_mask, encoded, needs_real_data, photo, write

MASK = blob_mask()


def faults(built):
    return {(finding.file, finding.kind, finding.fault) for finding in built.findings}


@pytest.mark.parametrize(
    ("image", "mask", "name", "split"),
    [
        ("Imgs/a.jpg", "GT/a.png", "a", None),
        ("Image/a.jpg", "GT_Object/a.png", "a", None),
        ("JPEGImages/a.JPG", "Masks/A.PNG", "a", None),
        ("images/a.jpg", "masks/a_mask.png", "a", None),
        ("a.jpg", "a_mask.png", "a", None),
        ("Train/Image/a.jpg", "Train/GT/a.png", "Train/a", "train"),
        ("images/val/a.jpg", "masks/val/a.png", "val/a", "validation"),
        ("Images/Test/a.jpg", "GT/a.png", "Test/a", "test"),
        ("DUTS-TE/DUTS-TE-Image/a.jpg", "DUTS-TE/DUTS-TE-Mask/a.png", "DUTS-TE/a", "test"),
        ("images/été 1/cafe\u0301.jpg", "masks/été 1/café.png", "été 1/café", None),
    ],
)
def test_layouts_pair_by_name(tmp_path, blobs, image, mask, name, split):
    clutter = {"__MACOSX/._a.jpg": b"x", "Thumbs.db": b"x", "._a.jpg": b"x"}
    built = read_folder(write(tmp_path, {image: photo(), mask: MASK, **clutter}), blobs)
    (sample,) = built.dataset.samples
    assert (sample.name, sample.split, built.findings) == (name, split, ())
    assert (load_mask(sample, blobs) == MASK).all()


def test_edges_and_instances_are_not_taken_for_masks(tmp_path, blobs):
    files = {"Image/a.jpg": photo(), "GT_Object/a.png": MASK, "GT_Edge/a.png": ~MASK, "GT_Instance/a.png": ~MASK}
    (sample,) = read_folder(write(tmp_path, files), blobs).dataset.samples
    assert (load_mask(sample, blobs) == MASK).all()


def test_plain_folders_keep_every_photo(tmp_path, blobs):
    files = {"face masks/a.jpg": photo(0), "river/a.jpg": photo(1), "river/a.png": photo(2)}
    dataset = read_folder(write(tmp_path, files), blobs).dataset
    assert dataset.kind == "images"
    assert [sample.name for sample in dataset.samples] == ["face masks/a", "river/a.jpg", "river/a.png"]


def test_a_place_called_edge_beside_a_folder_called_photos_holds_photos(tmp_path, blobs):
    files = {"photos/a.jpg": photo(0), "river edge/b.jpg": photo(1)}
    assert len(read_folder(write(tmp_path, files), blobs).dataset.samples) == 2


def palette_mask():
    image = Image.fromarray(MASK.astype(np.uint8), "P")
    image.putpalette([0, 0, 0, 128, 0, 0])
    return encoded(image)


@pytest.mark.parametrize(
    "saved",
    [
        encoded(MASK),
        encoded(MASK.astype(np.uint8)),
        palette_mask(),
        encoded(MASK[..., None] * np.array([0, 0, 90], np.uint8)),
        encoded(MASK * np.where(np.arange(96) < 20, 300, 7).astype(np.uint16)),
        encoded(np.where(MASK, 200, np.arange(96) % 100).astype(np.uint8)),
        encoded(MASK.astype(np.uint8) * 255, "JPEG", quality=80),
        encoded(np.dstack([np.zeros((64, 96, 3), np.uint8), MASK.astype(np.uint8) * 255])),
    ],
    ids=["1-bit", "0/1", "palette", "colour", "16-bit ids", "grey", "jpeg", "alpha"],
)
def test_masks_as_people_save_them_give_the_clean_sample(tmp_path, blobs, saved):
    clean = read_folder(write(tmp_path / "clean", {"images/a.png": photo(), "masks/a.png": MASK}), blobs)
    other = read_folder(write(tmp_path / "other", {"images/a.png": photo(), "masks/a.png": saved}), blobs)
    assert other.dataset == clean.dataset


@pytest.mark.parametrize("mask_is_upright", [True, False])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_mask_stays_on_the_object_in_every_exif_orientation(tmp_path, blobs, orientation, mask_is_upright):
    from camoflow.components.imaging.images import turn

    stored = photo() // 2
    stored[MASK] = 255
    exif = Image.Exif()
    exif[274] = orientation
    mask = np.asarray(turn(Image.fromarray(MASK), orientation)) > 0 if mask_is_upright else MASK
    files = {"images/a.jpg": encoded(stored, "JPEG", exif=exif, quality=95), "masks/a.png": mask}
    (sample,) = read_folder(write(tmp_path, files), blobs).dataset.samples
    image = load_image(sample, blobs)
    assert image.shape[:2] == (sample.height, sample.width)
    assert ((image.min(axis=2) > 200) == load_mask(sample, blobs)).mean() > 0.99


@pytest.mark.parametrize(
    ("suffix", "format", "mode"),
    [
        (".webp", "WEBP", "RGB"),
        (".tif", "TIFF", "CMYK"),
        (".png", "PNG", "RGBA"),
        (".png", "PNG", "I;16"),
        (".HEIC", "HEIF", "RGB"),
    ],
)
def test_image_formats_decode_to_the_same_picture(tmp_path, blobs, suffix, format, mode):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    grey = photo()[..., 0]
    image = Image.fromarray(grey.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    (sample,) = read_folder(
        write(
            tmp_path, {f"a{suffix}": encoded(image, format, quality=98) if mode == "RGB" else encoded(image, format)}
        ),
        blobs,
    ).dataset.samples
    assert np.abs(load_image(sample, blobs).astype(int) - grey[..., None]).mean() < 2


def test_every_input_is_kept_or_set_aside_with_a_reason(tmp_path, blobs):
    bomb = encoded(Image.new("1", (20_000, MAX_PIXELS // 20_000 + 1)))
    images = {
        "good": encoded(photo(), "JPEG"),
        "png": encoded(photo(1)),
        "cut": encoded(photo(), "JPEG")[:700],
        "empty": b"",
        "bomb": bomb,
    }
    images |= {name: encoded(photo(2), "JPEG") for name in ("near", "far", "alone")}
    masks = dict.fromkeys([*images, "stray"], MASK) | {"near": blob_mask(94, 64), "far": blob_mask(64, 64)}
    del masks["alone"]
    write(
        tmp_path,
        {f"Imgs/{n}.jpg": x for n, x in images.items()}
        | {f"GT/{n}.png": x for n, x in masks.items()}
        | {"readme.md": "hi"},
    )
    (tmp_path / "Imgs/loop").symlink_to(tmp_path)
    with warnings.catch_warnings(action="ignore"):
        built = read_folder(tmp_path, blobs)
    assert [sample.name for sample in built.dataset.samples] == ["good", "near", "png"]
    assert any("the mask is 94×64 and the image 96×64" in finding.detail for finding in built.findings)
    assert built.counts == {"read": 10, "kept": 3, "set_aside": 7}
    assert faults(built) == {
        *((f"Imgs/{name}.jpg", "set_aside", "undecodable") for name in ("cut", "empty", "bomb")),
        ("Imgs/png.jpg", "repaired", "wrong_suffix"),
        ("GT/near.png", "repaired", "size_mismatch"),
        ("GT/far.png", "set_aside", "label_misfit"),
        ("Imgs/alone.jpg", "set_aside", "unpaired_image"),
        ("GT/stray.png", "set_aside", "unpaired_mask"),
        ("readme.md", "set_aside", "not_an_image"),
        ("Imgs/loop/", "marked", "link_loop"),
    }


def test_cod10k_names_give_the_class_and_non_camouflaged_images_are_counted_apart(tmp_path, blobs):
    stems = ["COD10K-CAM-1-Aquatic-3-Crab-72", "COD10K-NonCAM-5-Background-2-Sky-4500"]
    for number, stem in enumerate(stems):
        write(tmp_path, {f"Train/Image/{stem}.jpg": photo(number), f"Train/GT_Object/{stem}.png": MASK & (number == 0)})
    built = read_folder(tmp_path, blobs)
    assert [sample.category for sample in built.dataset.samples] == ["Crab"]
    assert (built.counts["train_camouflaged"], built.counts["train_non_camouflaged"]) == (1, 1)
    assert len(read_folder(tmp_path, blobs, keep_non_camouflaged=True).dataset.samples) == 2


def test_published_diff_cod_images_join_their_originals(tmp_path, blobs):
    for n in range(12):
        write(tmp_path, {f"Imgs/{n}x.jpg": photo(n), f"Imgs/{n}x-0.jpg": photo(n + 50, 512, 512), f"GT/{n}x.png": MASK})
    samples = read_folder(tmp_path, blobs).dataset.samples
    variant = next(sample for sample in samples if sample.name == "3x-0")
    assert variant.original == "3x"
    assert abs(load_mask(variant, blobs).mean() - MASK.mean()) < 0.005
    sides = dict(zip((sample.name for sample in samples), validation_flags(samples), strict=True))
    assert any(sides.values())
    assert all(sides[f"{n}x"] == sides[f"{n}x-0"] for n in range(12))


def test_splits_are_chosen_and_copies_across_them_marked(tmp_path, blobs):
    write(tmp_path, {"train/a.png": photo(0), "test/b.jpg": photo(0, 192, 128), "test/c.png": photo(1)})
    assert faults(read_folder(tmp_path, blobs)) == {("test/b.jpg", "marked", "duplicate_across_splits")}
    assert [s.name for s in read_folder(tmp_path, blobs, split="test").dataset.samples] == ["test/b", "test/c"]
    with pytest.raises(CamoflowError, match="no validation split"):
        read_folder(tmp_path, blobs, split="val")


@needs_real_data
def test_the_faults_of_the_public_cod_sets_are_found():
    built = read_folder(REAL_DATA / "cod", MemoryBlobs())
    found = {(file.rpartition("/")[2].partition(".")[0], fault) for file, _, fault in faults(built)}
    leaked = [f"camourflage_00{n}" for n in (156, 169, 463)]
    leaked += [f"animal-{n}" for n in (39, 33, 40, 65, 56, 6, 24, 63, 70, 54, 8, 55, 74)]
    assert found == {
        *((f"camourflage_00{n}", "unpaired_mask") for n in (328, 285, 470)),
        ("camourflage_00347", "grey_mask"),
        *((f"animal-{n}", "wrong_suffix") for n in (19, 28)),
        *((f"animal-{n}", "size_mismatch") for n in (62, 74)),
        *((stem, "duplicate_across_splits") for stem in leaked),
    }
