from dataclasses import replace

import numpy as np
import pytest
import torch

from camoflow.components.datasets.blobs import load_image, load_mask
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.boxes import shape_mask
from camoflow.components.imaging.shapes import Box, slices
from camoflow.components.pseudo.cut_out_report import cut_out_findings, examples_sheet, require_enough_cut_outs
from camoflow.components.pseudo.outlines import (
    HOLDS_GROUND,
    IN_DRAWN_BOX,
    IN_WHOLE_PICTURE,
    IS_FRAGMENT,
    best_retry,
    measure_outlines,
)
from camoflow.components.pseudo.preparation import cut_out_examples
from camoflow.components.pseudo.request import Materials, draw_examples
from camoflow.components.pseudo.settings import PseudoSettings
from tests.helpers import REAL_DATA, needs_real_data, write

WHOLE, SQUARE, CORNER = (0, 0, 100, 100), (30, 30, 70, 70), (30, 30, 45, 45)


def square_on_water():
    picture = np.random.default_rng(0).integers(80, 84, (100, 100, 3), np.uint8)
    picture[slices(SQUARE)] = (220, 60, 60)
    return picture


def measured(frame, *answers):
    """Each answer is a rectangle, given to a prompt of its own."""
    logits = np.full((len(answers), 1, 100, 100), -5, np.float32)
    for of_prompt, answer in zip(logits, answers, strict=True):
        of_prompt[0][slices(answer)] = 5
    standard = IN_WHOLE_PICTURE if frame == WHOLE else IN_DRAWN_BOX
    return measure_outlines([[each[0][slices(frame)]] for each in logits], square_on_water(), frame, standard)


def test_a_cut_out_with_its_water_fails_and_a_retry_takes_the_object():
    outlines = measured(WHOLE, WHOLE, SQUARE, SQUARE)
    assert outlines[0].fault(IN_WHOLE_PICTURE) == HOLDS_GROUND
    assert best_retry(outlines, IN_WHOLE_PICTURE) is outlines[1]
    assert best_retry(measured(WHOLE, WHOLE, (5, 5, 95, 95)), IN_WHOLE_PICTURE) is None


@pytest.mark.parametrize(("answer", "fault"), [(SQUARE, None), (CORNER, IS_FRAGMENT), ((0, 0, 0, 0), IS_FRAGMENT)])
def test_a_square_may_fill_its_box_but_a_part_of_it_is_no_cut_out(answer, fault):
    (outline,) = measured(SQUARE, answer)
    assert outline.fault(IN_DRAWN_BOX) == fault


def test_a_box_on_calm_water_holds_no_object():
    calm = (75, 75, 95, 95)
    (outline,) = measured(calm, calm)
    assert outline.fault(IN_DRAWN_BOX) == HOLDS_GROUND


@pytest.mark.parametrize(("given", "usable", "is_enough"), [(1, 1, True), (1, 0, False), (10, 3, True), (10, 2, False)])
def test_too_few_cut_outs_of_a_kind_are_an_error_that_names_the_failures(bottles, given, usable, is_enough):
    good = replace(bottles.examples[0], category="can")
    failed = replace(good, name="can/wet", mask=None, boxes=(), note=HOLDS_GROUND)
    examples = (replace(good, category="cup"), *[good] * usable)
    materials = Materials("object", examples, (), (), kinds=("can", "cup"), left_out=(failed,) * (given - usable))
    if is_enough:
        require_enough_cut_outs(materials)
    else:
        with pytest.raises(CamoflowError, match=f"Only {usable} of the {given} examples of 'can'.*\n- can/wet.png"):
            require_enough_cut_outs(materials)


@pytest.mark.slow
@needs_real_data
def test_real_weights_cut_river_litter_from_loose_crops_and_name_what_is_only_water(tmp_path, blobs):
    river = read_folder(REAL_DATA / "litter/river/valid", blobs, format="coco").dataset
    files, truths = {}, {}
    for number, example in enumerate(draw_examples(river, None, 10, seed=0)):
        left, top, right, bottom = example.boxes[0].xyxy
        margin = example.boxes[0].side / 2
        crop = slices([max(0, round(edge)) for edge in (left - margin, top - margin, right + margin, bottom + margin)])
        files[f"{number}.png"] = load_image(example, blobs)[crop]
        truths[str(number)] = shape_mask(example.boxes[0], example.width, example.height)[crop]
    (with_open_water,) = (photo for photo in river.samples if photo.stem.startswith("Aerial_Location_1_358_jpg"))
    files["water.png"] = load_image(with_open_water, blobs)[100:200, 100:200]
    files["without-waves.png"] = np.random.default_rng(0).integers(80, 86, (100, 100, 3), np.uint8)
    *crops, water, calm = read_folder(write(tmp_path, files), blobs).dataset.samples
    boxed_water = replace(calm, name="boxed", boxes=(Box((20, 20, 80, 80), "litter"),))

    materials = Materials("litter", (*crops, water, boxed_water), (), ())
    materials = cut_out_examples(materials, PseudoSettings(), blobs, torch.device("cpu"))

    *cut, boxed = materials.examples
    shares_on_object = [truths[example.name][load_mask(example, blobs)].mean() for example in cut]
    assert sum(share > 0.7 for share in shares_on_object) >= 8
    assert (boxed.mask, boxed.boxes) == (None, boxed_water.boxes)
    named = {(finding.file, finding.kind) for finding in cut_out_findings(materials)}
    assert {("boxed", "marked"), ("water.png", "set_aside")} <= named
    assert (examples_sheet(materials, blobs) == (220, 30, 30)).all(axis=2).any()
