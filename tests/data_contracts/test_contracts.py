from dataclasses import replace

import numpy as np
import pytest

from camoflow.components.camdiff.generation import generate
from camoflow.components.camdiff.paste import PasteGenerator
from camoflow.components.camdiff.settings import PasteSettings
from camoflow.components.datasets.blobs import load_image, load_mask
from camoflow.components.datasets.sample import Dataset
from camoflow.components.datasets.splits import validation_flags
from camoflow.components.imaging.boxes import box_of_mask
from camoflow.components.imaging.images import decode_image, encode_png
from camoflow.components.imaging.masks import bounding_box, encode_mask
from camoflow.components.imaging.shapes import Box
from camoflow.data_contracts.contracts import ContractError, check_generated, check_ingested, check_pseudo, enforce
from camoflow.data_contracts.facts import ingested_facts
from camoflow.data_contracts.suites import ingested_suite
from tests.helpers import blob_mask


@pytest.fixture(scope="module")
def generated(hidden, salient, blobs):
    return generate(hidden, PasteGenerator(PasteSettings(seam_controls=0), salient, blobs)).dataset


def with_first(dataset, **changes):
    return dataset.only([replace(dataset.samples[0], **changes), *dataset.samples[1:]])


def broken(check, *arguments):
    with pytest.raises(ContractError) as error:
        check(*arguments)
    assert all(finding.file in str(error.value) for finding in error.value.findings[:10])
    return {(finding.file, finding.detail) for finding in error.value.findings}


def test_sound_data_passes(hidden, generated, blobs):
    assert "every file decodes" in check_ingested(hidden, blobs)
    assert "the label is unchanged" in check_generated(generated, hidden, blobs, 0.9)


def test_each_expectation_of_ingested_data_can_fail(hidden, blobs):
    truncated = blobs.add(blobs.read(hidden.samples[0].image)[:2000])
    assert broken(check_ingested, with_first(hidden, image=truncated), blobs) == {("000", "every file decodes")}
    small_mask = blobs.add(encode_mask(blob_mask()))
    assert broken(check_ingested, with_first(hidden, mask=small_mask), blobs) == {
        ("000", "image and label sizes agree")
    }
    assert broken(check_ingested, with_first(hidden, name="001"), blobs) == {("001", "names are unique")}
    with pytest.raises(ContractError, match="at least one sample"):
        check_ingested(hidden.only([]), blobs)
    copied = hidden.only([*hidden.samples, replace(hidden.samples[0], name="copy")])
    facts = ingested_facts(copied, copied.samples[-1:], blobs)
    assert broken(enforce, ingested_suite(), facts) == {("copy", "validation data is apart from training data")}


def test_files_that_were_just_decoded_still_have_their_sizes_checked(hidden, blobs):
    assert check_ingested(hidden, blobs, decoded=True)
    for changes in ({"width": 7}, {"mask": blobs.add(encode_mask(blob_mask()))}):
        assert broken(check_ingested, with_first(hidden, **changes), blobs, True) == {
            ("000", "image and label sizes agree")
        }


def test_a_fact_that_was_not_measured_does_not_pass():
    with pytest.raises(ContractError, match="sizes agree"):
        enforce(ingested_suite(), [{"name": "a", "decodable": True, "crosses_split": False}])
    with pytest.raises(ContractError, match="decodes"):
        enforce(ingested_suite(), [{"name": "a", "decodable": None, "sizes_agree": True, "crosses_split": False}])


def test_each_expectation_of_generated_data_can_fail(hidden, generated, blobs):
    sample = generated.samples[0]
    (edit,), mask = sample.edits, load_mask(sample, blobs)
    left, top, right, bottom = edit.region
    x, y = bounding_box(mask)[:2]
    black = decode_image(blobs.read(edit.patch), "RGBA") * np.array([0, 0, 0, 1], np.uint8)
    retouched = load_image(hidden.samples[0], blobs).copy()
    retouched[mask] ^= 1
    spoilt = [
        ("the label is unchanged", {"mask": blobs.add(encode_mask(np.roll(mask, 1, 0)))}),
        ("pixels outside the edit are unchanged", {"edits": (replace(edit, region=(left, top, right - 9, bottom)),)}),
        ("pixels outside the edit are unchanged", {"image": blobs.add(encode_png(retouched))}),
        ("the region is clear of the hidden object", {"edits": (replace(edit, region=(x, y, x + 200, y + 200)),)}),
        ("the added object is not blank", {"edits": (replace(edit, patch=blobs.add(encode_png(black))),)}),
        ("every file decodes", {"edits": (replace(edit, patch=blobs.add(b"junk")),)}),
        ("image and label sizes agree", {"width": 7}),
    ]
    for rule, changes in spoilt:
        assert ("000", rule) in broken(check_generated, with_first(generated, **changes), hidden, blobs, 0.5)
    unedited = with_first(generated, edits=(), note="all 11 candidates were rejected")
    ((name, rule),) = broken(check_generated, unedited, hidden, blobs, 0.99)
    assert (name, rule[:12]) == ("000", "at least 99%")


def test_a_cut_out_on_both_sides_of_the_split_fails(hidden, generated, blobs):
    shared = generated.only(replace(s, edits=(replace(s.edits[0], cutout="same"),)) for s in generated.samples)
    held_out = {s.name for s, flag in zip(shared.samples, validation_flags(shared.samples), strict=True) if flag}
    assert {name for name, _ in broken(check_generated, shared, hidden, blobs, 0.5)} == held_out


def test_each_expectation_of_box_and_pseudo_data_can_fail(hidden, blobs):
    exact = box_of_mask(blob_mask(320, 256), "a")

    def boxes(*given):
        return Dataset("boxes", (replace(hidden.samples[0], mask=None, boxes=given),))

    assert check_pseudo(boxes(exact), blobs)
    assert broken(check_ingested, boxes(Box((0, 0, 321, 9), "a")), blobs) == {
        ("000", "every box lies within its image")
    }
    assert broken(check_ingested, boxes(Box((5, 0, 5, 9), "a")), blobs) == {("000", "every box has an area")}
    assert broken(check_pseudo, boxes(exact, exact), blobs) == {("000", "no pixel belongs to two objects")}
    ((_, rule),) = broken(check_pseudo, boxes(replace(exact, xyxy=(0, 0, 200, 200))), blobs)
    assert "fits exactly" in rule
    with pytest.raises(ContractError, match="some object was pasted"):
        check_pseudo(boxes(), blobs)
