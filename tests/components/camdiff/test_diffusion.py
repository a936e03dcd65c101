import logging
import shutil
import threading
from functools import partial

import numpy as np
import pytest
import torch
from huggingface_hub.utils import filter_repo_objects
from PIL import Image
from safetensors.torch import load_file

from camoflow.components.camdiff.diffusion import DiffusionGenerator
from camoflow.components.camdiff.gate import Gate
from camoflow.components.camdiff.generation import generate
from camoflow.components.camdiff.settings import DIFFUSION_PRESETS, DiffusionSettings
from camoflow.components.camdiff.views import inpainter_input, view_around
from camoflow.components.datasets.blobs import load_added, load_image
from camoflow.components.devices import choose_device
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import resize
from camoflow.components.imaging.shapes import slices
from tests.helpers import photo, write

CPU = torch.device("cpu")
TWO = [photo(0, 32, 32)] * 2, [np.ones((32, 32), bool)] * 2, ["a cat"] * 2, [0, 1]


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
    scores = [answer.score for answer in gate.scores(images, ["cat", "pipefish"])]
    assert scores == pytest.approx([stock[0, 0], stock[1, 1] + stock[1, 2]], abs=1e-5)


def test_reseeding_is_bounded_and_rejects_are_kept_with_their_scores(few, generator):
    dataset = generate(few, generator(gate_threshold=1, attempts=3)).dataset
    assert [(s.edits, s.note) for s in dataset.samples] == [((), "all 3 candidates were rejected")] * 4
    assert len({candidate.edits[0].seed for candidate in dataset.rejected}) == 12
    assert all(0 <= candidate.edits[0].score < 1 and "gate" in candidate.note for candidate in dataset.rejected)


@pytest.mark.parametrize("reason", ["flagged by the safety checker", "blank", "nothing new appeared"])
def test_bad_results_are_rejected_and_tried_again(few, generator, blobs, reason, monkeypatch):
    diffusion = generator()
    draw = diffusion._decode_holes

    def spoil_first_attempts(batch, latents):
        spoilt = {
            "blank": lambda r: r.view[slices(r.hole)] * 0,
            "nothing new appeared": lambda r: r.view[slices(r.hole)],
        }
        return [
            x if r.attempt else spoilt.get(reason, lambda _: None)(r)
            for r, x in zip(batch, draw(batch, latents), strict=True)
        ]

    monkeypatch.setattr(diffusion, "_decode_holes", spoil_first_attempts)
    built = generate(few, diffusion)
    dataset = built.dataset
    assert [built.counts[key] for key in ("accepted_candidates", "rejected_candidates", f"rejected: {reason}")] == [
        4
    ] * 3
    assert [candidate.note for candidate in dataset.rejected] == [reason] * 4
    assert all(load_image(s, blobs)[load_added(s, blobs)].std() > 1 for s in dataset.samples)


def test_the_pipelines_safety_flag_is_obeyed(generator):
    inpainter = generator().inpainter
    inpainter.pipeline.run_safety_checker = lambda image, *_: (image, [True, False])
    results = inpainter.decode(inpainter.denoise(*TWO))
    assert [result is None for result in results] == [True, False]


@pytest.mark.parametrize("stage", ["_denoise", "_judge"])
def test_running_out_of_memory_shrinks_the_batch(few, generator, monkeypatch, stage):
    diffusion = generator()
    work = getattr(diffusion, stage)

    def small_device(batch, *rest):
        if len(batch) > 1:
            raise torch.OutOfMemoryError
        return work(batch, *rest)

    monkeypatch.setattr(diffusion, stage, small_device)
    assert [len(sample.edits) for sample in generate(few, diffusion).dataset.samples] == [1] * 4


def calls_of(module):
    sizes = []
    module.register_forward_hook(lambda _, inputs, output: sizes.append(len(inputs[0])))
    return sizes


def test_retries_fill_batches_and_the_next_is_denoised_while_one_is_judged(hidden, generator):
    diffusion = generator(gate_threshold=1, attempts=2)
    denoise, judge, sizes, second_started = diffusion._denoise, diffusion._judge, [], threading.Event()

    def counted(batch):
        sizes.append(len(batch))
        if len(sizes) == 2:
            second_started.set()
        return denoise(batch)

    diffusion._denoise = counted
    diffusion._judge = lambda *batch: second_started.wait(60) and judge(*batch)
    assert len(generate(hidden.only(hidden.samples[:10]), diffusion).dataset.rejected) == 20
    assert sizes[:4] == [4] * 4
    assert sum(sizes) == 20


def test_prompts_are_encoded_once_and_projected_once_a_batch(generator):
    inpainter = generator().inpainter
    attention = inpainter.pipeline.unet.mid_block.attentions[0].transformer_blocks[0].attn2
    encoded, projected = calls_of(inpainter.pipeline.text_encoder), calls_of(attention.to_k.projection)
    first, other = inpainter.denoise(*TWO), inpainter.denoise(*TWO[:2], ["a dog", "a cat"], TWO[3])
    assert (len(encoded), projected) == (3, [4, 4])
    assert not torch.allclose(first[0], other[0], atol=1e-4)
    assert torch.allclose(first[1], other[1], atol=1e-4)


def test_the_fast_preset_guides_half_of_its_steps_and_is_stock_dpm_otherwise(generator, tiny):
    from diffusers import DPMSolverMultistepScheduler, StableDiffusionInpaintPipeline

    fast = generator(**DIFFUSION_PRESETS["fast"]).inpainter
    sizes = calls_of(fast.pipeline.unet)
    fast.denoise(*TWO)
    assert sizes == [4] * 10 + [2] * 10
    stock = StableDiffusionInpaintPipeline.from_pretrained(tiny.inpainter)
    stock.scheduler = DPMSolverMultistepScheduler.from_config(stock.scheduler.config)
    image, hole = Image.fromarray(TWO[0][0]), Image.new("L", (32, 32), 255)
    seed = torch.Generator().manual_seed(0)
    wanted = stock("a cat", image, hole, num_inference_steps=3, generator=seed, output_type="latent").images[0]
    torch.testing.assert_close(generator(solver="dpm++").inpainter.denoise(*TWO)[0], wanted, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("allowed", "enough", "shapes"), [("1", 4, [6]), ("1", 5, []), ("0", 4, [])])
def test_only_full_batches_of_large_jobs_are_compiled(few, generator, blobs, monkeypatch, allowed, enough, shapes):
    seen = []

    def backend(graph, inputs):
        seen.append(next(len(x) for x in inputs if x.dim() == 4 and not isinstance(x, torch.nn.Parameter)))
        return graph.forward

    plain = generate(few, generator(batch_size=3)).dataset.samples
    monkeypatch.setenv("CAMOFLOW_COMPILE", allowed)
    monkeypatch.setattr("camoflow.components.camdiff.diffusion.MIN_OBJECTS_TO_COMPILE", enough)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    for one, other in zip(plain, generate(few, generator(batch_size=3)).dataset.samples, strict=True):
        assert np.abs(load_image(one, blobs).astype(int) - load_image(other, blobs)).max() <= 2
    assert seen == shapes


@pytest.mark.parametrize("setting", ["inpainter", "gate"])
def test_missing_weights_name_their_setting(generator, tmp_path, setting):
    with pytest.raises(CamoflowError, match=f"'{setting}'"):
        generator(**{setting: str(tmp_path / "gone")})


def test_what_the_pipeline_cannot_do_is_refused_by_name(generator, tmp_path):
    (tmp_path / "model_index.json").write_text('{"_class_name": "StableDiffusionXLInpaintPipeline"}')
    with pytest.raises(CamoflowError, match=r"a StableDiffusionXLInpaintPipeline\. Only Stable Diffusion 1 and 2"):
        generator(inpainter=str(tmp_path))
    with pytest.raises(CamoflowError, match="steps"):
        generator(steps=1000)
    scheduler = generator().inpainter.pipeline.scheduler
    scheduler.set_timesteps(999)
    assert scheduler.timesteps.max() < len(scheduler.alphas_cumprod)


def test_without_a_variant_it_fetches_bin_files_if_the_hub_has_no_others(generator, tmp_path, monkeypatch):
    pipeline = generator().inpainter.pipeline
    hub, cache = tmp_path / "hub", tmp_path / "cache"
    shutil.copytree(generator().inpainter.folder, hub)
    for file in list(hub.glob("*/*.safetensors")):
        name = "pytorch_model.bin" if file.stem == "model" else f"{file.stem}.bin"
        torch.save(load_file(file), file.with_name(name))
        file.unlink()

    def download(hub_id, revision, allow_patterns):
        names = [file.relative_to(hub).as_posix() for file in hub.rglob("*.*")]
        wanted = filter_repo_objects(names, allow_patterns=allow_patterns)
        return write(cache, {name: (hub / name).read_bytes() for name in wanted})

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    fetched = generator(inpainter="maker/only-bin-files", variant=None).inpainter.pipeline
    assert torch.equal(fetched.unet.conv_in.weight, pipeline.unet.conv_in.weight)


@pytest.mark.slow
def test_real_weights_add_what_was_asked_for(few, blobs):
    try:
        diffusion = DiffusionGenerator(
            DiffusionSettings(prompts=("cat",), attempts=3, steps=25), blobs, choose_device()
        )
    except CamoflowError as error:
        pytest.skip(str(error))
    edits = [edit for sample in generate(few, diffusion).dataset.samples for edit in sample.edits]
    assert len(edits) >= 2
    assert all(edit.prompt == "a cat" and edit.score >= 0.4 for edit in edits)
