import cv2
import numpy as np
import pytest
import torch

from camoflow.components.camdiff.generation import generate
from camoflow.components.camdiff.paste import PasteGenerator
from camoflow.components.camdiff.settings import PasteSettings
from camoflow.components.checkpoint import load_checkpoint, save_checkpoint
from camoflow.components.cod.dinocod.camouflage_score import CamouflageScorer, ObjectExample
from camoflow.components.cod.objects import MAX_OBJECTS, ScoredObjects, as_prediction, object_masks
from camoflow.components.datasets.training_data import TrainingData, split_for_training
from camoflow.components.dino import FrozenDino
from camoflow.components.model import predictions
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.support.threads import in_threads
from camoflow.components.training.loop import fit
from tests.helpers import photo

CPU = torch.device("cpu")


def snake():
    field = -np.ones((128, 128), np.float32)
    field[::2] = field[1::4, -1] = field[3::4, 0] = 1
    return field


def blotches(seed, grain):
    return cv2.resize(np.random.default_rng(seed).standard_normal((grain, grain), np.float32), (128, 128)) - 0.2


@pytest.mark.parametrize(
    "logits", [snake(), snake().T.copy(), -np.abs(snake()), *(blotches(n, 4 * 2**n) for n in range(6))]
)
def test_objects_are_the_connected_components(logits):
    count, labels = cv2.connectedComponents((logits > 0).view(np.uint8))
    areas = [area.numpy() > 0 for area in object_masks(torch.from_numpy(logits)) if area.any()]
    assert [area.sum() for area in areas] == sorted(np.bincount(labels.ravel())[1:count], reverse=True)[:MAX_OBJECTS]
    assert all((area == (labels == labels[area][0])).all() for area in areas)


def test_of_a_hidden_and_an_obvious_object_only_the_hidden_one_is_flagged():
    logits = torch.full((64, 64), -9.0)
    logits[8:30, 4:30] = logits[40:56, 34:60] = 9
    chances = torch.tensor([0.1, 0.9, *[0.5] * (MAX_OBJECTS - 2)])
    objects = ScoredObjects(masks_khw=object_masks(logits), hidden_probabilities_k=chances)
    found = as_prediction(photo(0, 128, 64), logits, objects)
    assert [(box.xyxy, round(box.score, 2), box.kept) for box in found.boxes] == [
        ((8, 8, 60, 30), 0.1, False),
        ((68, 40, 120, 56), 0.9, True),
    ]
    assert found.map[:34].max() < 30
    assert found.map[42:54, 72:116].min() > 220


def test_a_faint_map_is_saved_faint_and_holds_no_object():
    found = as_prediction(photo(), torch.linspace(-9, -3.9, 32).expand(32, 32))
    assert (found.map.max(), found.boxes) == (5, ())


def test_the_score_takes_its_direction_from_training_and_its_cut_from_validation():
    def examples(count, offset):
        noise = torch.randn(count, 20, generator=torch.Generator().manual_seed(count))
        return [
            ObjectExample(description=x + offset + 2.0 * (n % 4 == 0), hidden=n % 4 == 0, weight=1.0)
            for n, x in enumerate(noise)
        ]

    scorer = CamouflageScorer(8, 1)
    assert not scorer.fitted
    assert scorer.fit(examples(200, 0), examples(60, 0))["validation_camouflage_accuracy"] > 0.95
    assert np.mean([(scorer(example.description) > 0.5) == example.hidden for example in examples(80, 0)]) > 0.95
    scorer_for_brighter = CamouflageScorer(8, 1)
    scorer_for_brighter.fit(examples(200, 0), examples(60, 1.5))
    assert scorer_for_brighter.bias < scorer.bias - 1
    assert torch.equal(scorer_for_brighter.weight, scorer.weight)


def test_features_match_transformers_and_are_encoded_once(tiny, tmp_path):
    from transformers import AutoModel

    images = [photo(0, 56, 42), photo(1, 56, 42)]
    tokens = FrozenDino(tiny.dino, (0.5, 1.0)).tokens(images, CPU, tmp_path)
    stock = AutoModel.from_pretrained(tiny.dino)(normalise(as_batch(images, CPU))).last_hidden_state
    assert torch.cosine_similarity(tokens[..., 32:].float(), stock, dim=-1).min() > 0.999
    again = FrozenDino(tiny.dino, (0.5, 1.0))
    again._encode = None
    assert torch.equal(again.tokens(images[::-1], CPU, tmp_path), tokens.flip(0))


def test_threads_that_race_to_load_the_backbone_leave_torchs_default_type_alone(tiny):
    dino = FrozenDino(tiny.dino, (1.0,))
    first, *others = in_threads(lambda image: dino.tokens([image], CPU), [photo(0, 56, 56)] * 8, workers=8)
    assert all(torch.equal(first, tokens) for tokens in others)
    assert torch.get_default_dtype() == torch.float32


def test_a_fine_tuned_backbone_is_saved_with_its_model(build, hidden, blobs, tmp_path):
    model = build("dinocod", fine_tune=True, learning_rate=0.05)
    fit(model, split_for_training([hidden], None, blobs))
    save_checkpoint(model, "dinocod", tmp_path)
    loaded = load_checkpoint(tmp_path, CPU)
    with torch.no_grad():
        tuned, reloaded, frozen = (m.features([photo(0, 56, 56)]).float() for m in (model, loaded, build("dinocod")))
    assert 3 * (tuned - reloaded).abs().mean() < (tuned - frozen).abs().mean()
    ours, theirs = (next(predictions(m, [photo()])).map.astype(int) for m in (model, loaded))
    assert np.abs(ours - theirs).mean() < 2


def test_generated_data_changes_the_training_examples_only_where_it_adds_objects(build, hidden, salient, blobs):
    originals = hidden.only(hidden.samples[:8])
    variants = generate(originals, PasteGenerator(PasteSettings(), salient, blobs)).dataset.samples
    model = build("dinocod")

    def views(samples):
        examples = model.examples(TrainingData(blobs, train=samples, validation=[]))
        return [example(np.random.default_rng(seed)) for example in examples for seed in range(8)]

    plain, generated = views(originals.samples), views([*originals.samples, *variants])
    assert len({view["mask"].tobytes() for view in plain}) == 2 * len(originals.samples)
    assert all((ours["mask"] == theirs["mask"]).all() for ours, theirs in zip(plain, generated, strict=True))
    assert any((ours["image"] != theirs["image"]).any() for ours, theirs in zip(plain, generated, strict=True))
