from dataclasses import replace

import cv2
import numpy as np
import pytest

from camoflow.components.camdiff.generation import generate, sides_of
from camoflow.components.camdiff.paste import PasteGenerator
from camoflow.components.camdiff.settings import PasteSettings
from camoflow.components.datasets.blobs import load_added, load_image, load_mask
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.sample import NO_REGION
from camoflow.components.imaging.compositing import BLEND_MARGIN
from camoflow.components.imaging.masks import encode_mask
from camoflow.components.imaging.shapes import slices
from tests.helpers import blob_mask, photo, write


def pasted(source, objects, blobs, seed=0, for_test=False, **settings):
    return generate(
        source, PasteGenerator(PasteSettings(**settings), objects, blobs), seed, "test" if for_test else "train"
    ).dataset


def test_only_the_placed_shapes_and_their_margin_change(hidden, salient, blobs):
    samples = pasted(hidden, salient, blobs, objects_per_image=2, seam_controls=1).samples
    assert {tuple(edit.kind for edit in sample.edits) for sample in samples} >= {("object", "object", "seam")}
    for sample, source in zip(samples, hidden.samples, strict=True):
        changed = (load_image(sample, blobs) != load_image(source, blobs)).any(axis=2)
        added, seam = load_added(sample, blobs), load_added(sample, blobs, "seam")
        reach = cv2.dilate((added | seam).view(np.uint8), np.ones((4 * BLEND_MARGIN + 1,) * 2)) > 0
        assert changed[added].mean() > 0.95
        assert (changed & ~reach).sum() <= 0.02 * changed.sum()  # a hair-thin limb is blended but not labelled
        assert not (changed & load_mask(source, blobs)).any()
        assert sample.mask == source.mask


def test_a_sample_depends_on_the_seed_and_itself_alone(hidden, salient, blobs):
    def made(source, seed=0, variants=1):
        return pasted(source, salient, blobs, seed, for_test=True, variants=variants).samples

    whole = made(hidden, variants=2)
    assert made(hidden.only(hidden.samples[5:6])) == whole[10:11]
    assert (whole[11].name, whole[11].original) == (f"{whole[10].name}__v2", whole[10].name)
    assert whole[10].edits != whole[11].edits
    assert made(hidden, seed=1)[0].edits != whole[0].edits


@pytest.mark.parametrize("objects_have_splits", [True, False])
def test_training_validation_and_test_images_never_share_a_cut_out(hidden, salient, blobs, objects_have_splits):
    objects = salient if objects_have_splits else salient.only(replace(s, split=None) for s in salient.samples)
    used = {"train": set(), "validation": set(), "test": set()}
    for dataset in (
        pasted(hidden, objects, blobs, variants=4),
        pasted(hidden, objects, blobs, for_test=True, variants=4),
    ):
        for sample, side in zip(dataset.samples, sides_of(dataset), strict=True):
            used[side] |= {edit.cutout for edit in sample.edits}
    assert all(used.values())
    assert len(set.union(*used.values())) == sum(map(len, used.values()))


def test_an_image_with_no_region_stays_once_and_says_why(hidden, salient, blobs):
    full = replace(hidden.samples[0], mask=blobs.add(encode_mask(np.ones((256, 320), bool))))
    (sample,) = pasted(hidden.only([full]), salient, blobs, variants=3).samples
    assert sample == replace(full, note=NO_REGION)


def test_sizes_that_eight_does_not_divide_stay_as_they_are(tmp_path, salient, blobs):
    odd = read_folder(write(tmp_path, {"images/a.jpg": photo(0, 203, 151), "masks/a.png": blob_mask(203, 151)}), blobs)
    (sample,) = pasted(odd.dataset, salient, blobs, for_test=True, seam_controls=0).samples
    image, source, place = load_image(sample, blobs), load_image(odd.dataset.samples[0], blobs), sample.edits[0].region
    assert (image[slices(place)] != source[slices(place)]).any()
    image[slices(place)] = source[slices(place)]
    assert np.array_equal(image, source)
