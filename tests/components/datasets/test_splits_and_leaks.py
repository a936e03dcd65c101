from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from camoflow.components.camdiff.generation import generate
from camoflow.components.camdiff.paste import PasteGenerator
from camoflow.components.camdiff.settings import PasteSettings
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.leaks import find_leaks
from camoflow.components.datasets.splits import validation_flags, view_groups
from camoflow.components.datasets.training_data import split_for_training
from camoflow.components.errors import CamoflowError
from tests.helpers import photo, write


def sides(folder, blobs):
    samples = read_folder(folder, blobs).dataset.samples
    return dict(zip((sample.name for sample in samples), validation_flags(samples), strict=True))


def test_sides_stay_put_as_data_grows_and_copies_follow_their_photo(tmp_path, blobs):
    before = sides(write(tmp_path, {f"{n}.png": photo(n) for n in range(60)}), blobs)
    write(
        tmp_path, {f"{n}.png": photo(n) for n in range(60, 90)} | {f"{n}copy.jpg": photo(n, 72, 48) for n in range(60)}
    )
    after = sides(tmp_path, blobs)
    assert 2 <= sum(before.values()) <= 14
    assert all(after[name] == after[f"{name}copy"] == side for name, side in before.items())


def test_a_copy_is_a_leak_but_another_frame_of_a_fixed_camera_is_not(tmp_path, blobs):
    frame, later = photo(0, 320, 240), photo(0, 320, 240)
    frame[40:52, 40:52] = later[150:162, 200:212] = 255
    seen = read_folder(write(tmp_path / "seen", {"frame.png": frame}), blobs).dataset.samples
    files = {
        "recompressed.jpg": frame,
        "shrunk.png": frame[::2, ::2],
        "later.png": later,
        "other.png": photo(1, 320, 240),
    }
    test = read_folder(write(tmp_path / "test", files), blobs).dataset.samples
    assert set(find_leaks(test, seen, blobs).found) == {"recompressed", "shrunk"}


@pytest.mark.parametrize("turn", list(Image.Transpose))
def test_a_mirrored_or_turned_copy_is_a_leak_but_a_turned_later_frame_is_not(tmp_path, blobs, turn):
    frame, later = photo(0, 320, 240), photo(0, 320, 240)
    frame[40:52, 40:52] = later[150:162, 200:212] = 255
    seen = read_folder(write(tmp_path / "seen", {"frame.png": frame}), blobs).dataset.samples
    upright = {"copy.jpg": frame, "shrunk.png": frame[::2, ::2], "later.png": later, "other.png": photo(1, 320, 240)}
    turned = {name: np.array(Image.fromarray(pixels).transpose(turn)) for name, pixels in upright.items()}
    test = read_folder(write(tmp_path / "test", turned), blobs).dataset.samples
    assert set(find_leaks(test, seen, blobs).found) == {"copy", "shrunk"}


def test_no_mirrored_copy_of_a_validation_photo_trains(tmp_path, blobs):
    files = {f"{n}.png": photo(n) for n in range(60)} | {f"{n}-mirrored.png": photo(n)[:, ::-1] for n in range(60)}
    data = split_for_training([read_folder(write(tmp_path, files), blobs).dataset], None, blobs)
    train, validation = ({sample.name.partition("-")[0] for sample in side} for side in (data.train, data.validation))
    assert validation
    assert train == set(map(str, range(60))) - validation


def test_buckets_find_the_same_groups_as_comparing_all_pairs(tmp_path, blobs, monkeypatch):
    write(tmp_path, {f"{n}.png": photo(n % 40, 96 - n // 40 * 12, 64 - n // 40 * 8) for n in range(100)})
    samples = read_folder(tmp_path, blobs).dataset.samples
    exact = view_groups(samples)
    monkeypatch.setattr("camoflow.components.datasets.duplicates._COMPARE_ALL", 0)
    assert view_groups(samples) == exact
    assert len(set(exact)) == 40


def test_test_data_never_trains(salient, blobs):
    assert {sample.name.partition("/")[0] for sample in split_for_training([salient], None, blobs).seen} == {"train"}
    only_test = salient.only(replace(sample, split="test") for sample in salient.samples)
    with pytest.raises(CamoflowError, match="test data"):
        split_for_training([only_test], None, blobs)


def test_two_datasets_train_together_and_the_variants_of_test_images_never_do(hidden, salient, blobs):
    declared = hidden.only(replace(s, split="test" if n < 6 else "train") for n, s in enumerate(hidden.samples))
    variants = generate(declared, PasteGenerator(PasteSettings(), salient, blobs)).dataset
    data = split_for_training([declared, variants, salient], None, blobs)
    usable = [*declared.samples[6:], *salient.for_training().samples]
    assert {sample.image for sample in data.seen} == {sample.image for sample in usable}
    assert data.validation
    assert not {sample.image for sample in data.train} & {sample.image for sample in data.validation}
