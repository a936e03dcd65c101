import logging

import numpy as np
import pytest
import torch
from PIL import Image

from camoflow.components.camdiff.diffusion import DiffusionGenerator, inpainter_input, view_around
from camoflow.components.camdiff.gate import Gate
from camoflow.components.camdiff.generation import generate
from camoflow.components.camdiff.settings import DiffusionSettings
from camoflow.components.datasets.blobs import load_added, load_image
from camoflow.components.datasets.images import resize
from camoflow.components.devices import choose_device
from camoflow.components.errors import CamoflowError
from camoflow.components.rectangles import slices
from tests.helpers import photo

CPU = torch.device("cpu")


@pytest.fixture
def few(hidden):
    return hidden.only(hidden.samples[:4])


@pytest.fixture
def generator(tiny, blobs):
    def build(**changes):
        settings = {"inpainter": tiny.inpainter, "gate": tiny.clip, "steps": 3, "gate_threshold": 0, "batch_size": 4}
        return DiffusionGenerator(DiffusionSettings(**settings | changes), blobs, CPU)

    return build


def test_a_samples_record_alone_gives_the_stock_pipelines_picture(few, generator, tiny, blobs, caplog):
    from diffusers import StableDiffusionInpaintPipeline

    with caplog.at_level(logging.WARNING, "camoflow"):
        sample = generate(few, generator()).dataset.samples[2]
    assert "On this CPU, 4 objects will take about" in caplog.text
    (edit,), source = sample.edits, load_image(few.samples[2], blobs)
    view, hole = view_around(source, edit.region)
    image, mask = map(Image.fromarray, inpainter_input(view, hole, 32))
    pipeline = StableDiffusionInpaintPipeline.from_pretrained(tiny.inpainter)
    stock = pipeline(
        edit.prompt, image, mask.convert("L"), num_inference_steps=3, generator=torch.Generator().manual_seed(edit.seed)
    )
    wanted = resize(np.asarray(stock.images[0]), *view.shape[1::-1])[slices(hole)]
    ours = load_image(sample, blobs)
    assert np.abs(ours[slices(edit.region)].astype(int) - wanted)[10:-10, 10:-10].max() <= 2
    ours[slices(edit.region)] = source[slices(edit.region)]
    assert (ours == source).all()


def test_the_batch_size_changes_no_seed_prompt_or_region(few, generator, blobs):
    alone, together = (generate(few, generator(batch_size=n, objects_per_image=2)).dataset.samples for n in (1, 4))
    for one, other in zip(alone, together, strict=True):
        assert len(one.edits) == 2
        assert [(e.seed, e.prompt, e.region) for e in one.edits] == [(e.seed, e.prompt, e.region) for e in other.edits]
        assert np.abs(load_image(one, blobs).astype(int) - load_image(other, blobs)).max() <= 2


def test_the_gate_matches_stock_clip_and_adds_up_a_family(tiny):
    from transformers import CLIPModel, CLIPProcessor

    gate, images = Gate(tiny.clip, ["cat", "clownfish", "pipefish"], CPU), [photo(0), photo(1, 40, 70)]
    inputs = CLIPProcessor.from_pretrained(tiny.clip)(
        text=gate.subjects, images=list(map(Image.fromarray, images)), padding=True, return_tensors="pt"
    )
    stock = CLIPModel.from_pretrained(tiny.clip)(**inputs).logits_per_image.softmax(1).detach().numpy()
    scores = [score for score, _ in gate.scores(images, ["cat", "pipefish"])]
    assert scores == pytest.approx([stock[0, 0], stock[1, 1] + stock[1, 2]], abs=1e-5)


def test_reseeding_is_bounded_and_rejects_are_kept_with_their_scores(few, generator):
    dataset = generate(few, generator(gate_threshold=1, attempts=3)).dataset
    assert [(s.edits, s.note) for s in dataset.samples] == [((), "all 3 candidates were rejected")] * 4
    assert len({candidate.edits[0].seed for candidate in dataset.rejected}) == 12
    assert all(0 <= candidate.edits[0].score < 1 and "gate" in candidate.note for candidate in dataset.rejected)


@pytest.mark.parametrize("reason", ["flagged by the safety checker", "blank", "nothing new appeared"])
def test_bad_results_are_rejected_and_tried_again(few, generator, blobs, reason, monkeypatch):
    drawer = generator()
    draw = drawer._draw

    def spoil_first_attempts(batch):
        spoilt = {
            "blank": lambda r: r.view[slices(r.hole)] * 0,
            "nothing new appeared": lambda r: r.view[slices(r.hole)],
        }
        return [
            x if r.attempt else spoilt.get(reason, lambda _: None)(r) for r, x in zip(batch, draw(batch), strict=True)
        ]

    monkeypatch.setattr(drawer, "_draw", spoil_first_attempts)
    dataset = generate(few, drawer).dataset
    assert [candidate.note for candidate in dataset.rejected] == [reason] * 4
    assert all(load_image(s, blobs)[load_added(s, blobs)].std() > 1 for s in dataset.samples)


def test_the_pipelines_safety_flag_is_obeyed(generator):
    inpainter = generator().inpainter
    inpainter.pipeline.run_safety_checker = lambda image, *_: (image, [True, False])
    results = inpainter.inpaint([photo(0, 32, 32)] * 2, [np.ones((32, 32), bool)] * 2, ["a cat"] * 2, [0, 1])
    assert [result is None for result in results] == [True, False]


def test_running_out_of_memory_shrinks_the_batch(few, generator, monkeypatch):
    drawer = generator()
    draw = drawer._draw

    def small_device(batch):
        if len(batch) > 1:
            raise torch.OutOfMemoryError
        return draw(batch)

    monkeypatch.setattr(drawer, "_draw", small_device)
    assert all(sample.edits for sample in generate(few, drawer).dataset.samples)


@pytest.mark.parametrize("setting", ["inpainter", "gate"])
def test_missing_weights_name_their_setting(generator, tmp_path, setting):
    with pytest.raises(CamoflowError, match=f"'{setting}'"):
        generator(**{setting: str(tmp_path / "gone")})


@pytest.mark.slow
def test_real_weights_add_what_was_asked_for(few, blobs):
    try:
        drawer = DiffusionGenerator(DiffusionSettings(prompts=("cat",), attempts=3, steps=25), blobs, choose_device())
    except CamoflowError as error:
        pytest.skip(str(error))
    edits = [edit for sample in generate(few, drawer).dataset.samples for edit in sample.edits]
    assert len(edits) >= 2
    assert all(edit.prompt == "a cat" and edit.score >= 0.4 for edit in edits)
