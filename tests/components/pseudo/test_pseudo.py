from dataclasses import replace

import numpy as np
import pytest
import torch

from camoflow.components.datasets.blobs import load_mask
from camoflow.components.datasets.demo_images import draw_bottle, draw_littered_ground
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.boxes import corners_of, ious
from camoflow.components.imaging.compositing import composite
from camoflow.components.imaging.masks import bounding_box
from camoflow.components.pseudo.cutting import segment
from camoflow.components.pseudo.erasing import erase
from camoflow.components.pseudo.generation import generate
from camoflow.components.pseudo.preparation import prepare
from camoflow.components.pseudo.request import Materials, choose_scenes, draw_examples
from camoflow.components.pseudo.settings import PRESETS, PseudoSettings
from camoflow.components.pseudo.synthesis import Scene, Sprites, synthesise
from tests.helpers import photo

CPU = torch.device("cpu")


def plain_sprite(channel):
    sprite = np.zeros((40, 60, 4), np.uint8)
    sprite[..., [channel, 3]] = 255
    return sprite


@pytest.mark.parametrize("seed", range(25))
def test_labels_cover_exactly_what_is_visible_and_no_look_alike(seed):
    scene = Scene(np.zeros((300, 400, 3), np.uint8), np.zeros((300, 400), bool))
    settings = PseudoSettings(object_rule="randpaste", max_objects=12)
    sprites = Sprites([plain_sprite(0), plain_sprite(1)], ["red", "green"], [plain_sprite(2)], zoom=1)
    made = synthesise(scene, sprites, settings, np.random.default_rng(seed))
    for channel, label in enumerate(sprites.labels):
        masks = [mask for mask, own in made.objects if own == label]
        labelled = np.sum([np.zeros((224, 224), int), *masks], axis=0)
        assert labelled.max() <= 1
        assert (labelled[made.pixels[..., channel] > 200] == 1).all()
        assert (labelled[made.pixels[..., channel] < 30] == 0).all()


def test_objects_shrink_with_a_scene_that_is_squashed():
    scene = Scene(np.zeros((672, 672, 3), np.uint8), np.zeros((672, 672), bool))
    settings = PseudoSettings(views="whole", object_rule="randpaste", hidden_share=0)
    sprites = Sprites([plain_sprite(0)], ["red"], [], zoom=1)
    made = [synthesise(scene, sprites, settings, np.random.default_rng(seed)) for seed in range(20)]
    widths = [mask.any(axis=0).sum() for image in made for mask, _ in image.objects]
    assert np.median(widths) == pytest.approx(60 / 3, rel=0.25)


def test_the_papers_blend_adds_six_tenths_of_the_object():
    paper = PseudoSettings(**PRESETS["paper"].pseudo)
    blended = composite(np.full((40, 60, 3), 50, np.uint8), plain_sprite(0), paper.beta, paper.blend == "add")
    assert blended[0, 0].tolist() == [50 + 153, 50, 50]


@pytest.mark.parametrize("rule", ["randpaste", "inpaint", "paintpaste"])
def test_every_background_rule_removes_the_object_and_little_else(rule):
    scene, hole = photo(0, 160, 120), np.zeros((120, 160), bool)
    hole[:30, 60:100] = hole[70:90, 20:50] = True
    scene[hole] = (255, 0, 255)
    cleaned = erase(scene, hole, rule, np.random.default_rng(0))
    assert np.abs(cleaned.astype(int) - (255, 0, 255)).sum(axis=2).min() > 60
    assert (cleaned != scene).any(axis=2)[~hole].mean() < 0.02


def test_pseudo_data_repeats_and_validates_on_scenes_of_its_own(bottles, pseudo, blobs):
    assert generate(bottles, PseudoSettings(images=24), blobs).dataset == pseudo
    assert set(pseudo.samples) < set(generate(bottles, PseudoSettings(images=40), blobs).dataset.samples)
    assert not set(pseudo.samples) & set(generate(bottles, PseudoSettings(images=24), blobs, seed=1).dataset.samples)
    train, validation = (
        {s.synthesis.scene for s in pseudo.samples if s.split == split} for split in ("train", "validation")
    )
    assert validation
    assert not train & validation


def test_examples_are_drawn_by_label_and_seed(drawn, blobs):
    dataset = read_folder(drawn / "litter/test", blobs).dataset
    draws = [draw_examples(dataset, "bottle", 2, seed) for seed in (0, 0, 1, 2)]
    assert [[box.label for box in example.boxes] for example in draws[0]] == [["bottle"]] * 2
    assert draws[0] == draws[1]
    assert len({tuple(draw) for draw in draws}) > 1
    with pytest.raises(CamoflowError, match="only"):
        draw_examples(dataset, "bottle", 99, 0)


def test_real_weights_find_the_bottles_in_unlabelled_scenes(drawn, bottles, blobs):
    labelled = read_folder(drawn / "litter/test", blobs).dataset
    examples = tuple(replace(example, mask=None, boxes=()) for example in bottles.examples)
    materials = prepare(Materials("bottle", examples, (), choose_scenes(labelled, 100)), PseudoSettings(), blobs, CPU)
    suspects = {scene.image: load_mask(scene, blobs) for scene in materials.scenes}
    centres = [
        (s.image, *np.reshape(b.xyxy, (2, 2)).mean(0).astype(int))
        for s in labelled.with_label("bottle").samples
        for b in s.boxes
    ]
    assert all(suspects[image][y, x] for image, x, y in centres)
    assert np.mean(list(suspects.values())) < 0.3


@pytest.mark.slow
def test_real_weights_cut_objects_out_of_boxes_crops_and_photos():
    rng = np.random.default_rng(0)
    scene, boxes = draw_littered_ground(rng)
    bottle = draw_bottle(rng)
    roomy = np.pad(bottle, ((40, 30), (25, 45), (0, 0)))
    pictures = [composite(photo(0, *sprite.shape[1::-1]) // 3, sprite) for sprite in (bottle, roomy)]
    boxed, *whole = segment(
        [(scene, boxes[0]), *((picture, None) for picture in pictures)], PseudoSettings().segmenter, CPU
    )
    assert ious(np.array([bounding_box(boxed)]), corners_of(boxes[:1])) > 0.8
    for found, truth in zip(whole, (bottle[..., 3] > 127, roomy[..., 3] > 127), strict=True):
        assert (found & truth).sum() / (found | truth).sum() > 0.8
