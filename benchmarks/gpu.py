"""The steps that want a GPU, each beside its peer. They need only `camoflow.components` and diffusers."""

import argparse
import gc
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from benchmarks import normalised_cut
from benchmarks.inputs import Inputs
from benchmarks.random_models import save_gate, save_inpainter
from benchmarks.timing import Cost, Row, finished, time_call
from camoflow.components.architectures import model_class
from camoflow.components.camdiff.diffusion import DiffusionGenerator
from camoflow.components.camdiff.generation import generate
from camoflow.components.camdiff.regions import free_regions
from camoflow.components.camdiff.settings import DIFFUSION_PRESETS, DiffusionSettings
from camoflow.components.datasets.blobs import MemoryBlobs, load_image, load_mask
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.training_data import TrainingData, split_for_training
from camoflow.components.imaging.images import resize
from camoflow.components.model import Model
from camoflow.components.training.loop import fit

MAX_LATENT_ERROR = {"cpu": 1e-3, "cuda": 0.05}  # relative; half precision drifts over the steps


def inpaint(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """Our side is all of generation: reading, denoising, decoding, the gate and the patch. The peer only inpaints."""
    from diffusers import StableDiffusionInpaintPipeline

    device, blobs, size = torch.device(options.device), MemoryBlobs(), max(options.batch_sizes)
    photos = read_folder(inputs.many(2 * options.candidates / inputs.scale) / "data", blobs).dataset
    roomy = (
        s for s in photos.samples if free_regions(load_mask(s, blobs), DiffusionSettings(), np.random.default_rng())
    )
    photos = photos.only(islice(roomy, options.candidates))
    folders = options.inpainter or save_inpainter(inputs.scratch), options.gate or save_gate(inputs.scratch)
    settings = DiffusionSettings(
        inpainter=folders[0], gate=folders[1], steps=options.steps, attempts=1, batch_size=min(size, 16)
    )
    dtype = torch.float32 if device.type == "cpu" else torch.float16
    stock = StableDiffusionInpaintPipeline.from_pretrained(folders[0], dtype=dtype).to(device)
    stock.set_progress_bar_config(disable=True)
    side = stock.unet.config.sample_size * stock.vae_scale_factor
    image, hole = resize(load_image(photos.samples[0], blobs), side, side), np.pad(np.ones((side - 8,) * 2, bool), 4)

    def draw(number: int, **more: Any) -> Any:
        seeds = [torch.Generator().manual_seed(seed) for seed in range(number)]
        given = ["a cat"] * number, [Image.fromarray(image)] * number, [Image.fromarray(hole).convert("L")] * number
        return stock(*given, num_inference_steps=options.steps, generator=seeds, **more).images

    wanted = draw(settings.batch_size, output_type="latent").float()
    peer = {number: time_call(partial(draw, number), options.repeats) / number for number in options.batch_sizes}
    best = min(peer, key=peer.__getitem__)
    stock = None
    for compiling in options.modes:
        for preset in options.presets:
            generator = DiffusionGenerator(replace(settings, **DIFFUSION_PRESETS[preset]), blobs, device)
            title = f"An inpainting candidate, `{preset}`, {compiling}"
            # The estimate that a CPU run starts with is no part of the work.
            with patch.object(generator, "_announce_duration"):
                if compiling == "compiled":
                    generator.inpainter.compile_for(settings.batch_size)
                batch = [[x] * settings.batch_size for x in (image, hole, "a cat")]
                yield Row(f"{title}: the first batch", _cost(partial(_check, generator, batch, wanted, preset)))
                cost = _cost(partial(generate, photos, generator))
            each = replace(cost, seconds=cost.seconds / len(photos.samples))
            for number in dict.fromkeys((best, min(peer))):
                yield Row(f"{title}; the peer draws {number} at a time", each, peer[number])


def _check(generator: DiffusionGenerator, batch: list[Any], wanted: torch.Tensor, preset: str) -> None:
    ours = generator.inpainter.denoise(*batch, range(len(wanted))).float()
    error = float((ours - wanted).norm() / wanted.norm())
    if preset == "default":
        print(f"| Its latents differ from stock diffusers' by {error:.1e} of their norm | | | | |")
        if not error <= MAX_LATENT_ERROR[ours.device.type]:
            raise SystemExit("The latents disagree.")


def train(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """The second epoch, with loading. Ours includes validation too. Weights are random, which costs the same."""
    blobs, device = MemoryBlobs(), torch.device(options.device)
    data = split_for_training([read_folder(inputs.many(2000) / "data", blobs).dataset], None, blobs)
    for architecture in options.baselines:
        kind = model_class(architecture)
        settings = kind.Settings(**{"epochs": 2, **options.set})
        peer = _plain_epoch(kind(settings).to(device), data)
        for compiling in options.modes:
            model, clock = kind(settings).placed_on(device), _Laps()
            if compiling == "compiled":
                model.compile_training()
            memory = _cost(partial(fit, model, data, on_epoch=clock.lap)).megabytes
            yield Row(
                f"An epoch of `{architecture}` on {len(data.train):,} photos, {compiling}",
                Cost(clock.last, memory),
                peer,
            )


def _plain_epoch(model: Model[Any], data: TrainingData) -> float:
    """As the official scripts train: eager float32 on contiguous tensors, from a DataLoader's processes."""
    examples, size, seeds = model.examples(data), min(model.settings.batch_size, len(data.train)), count()

    def load(numbers: list[int]) -> dict[str, torch.Tensor]:
        loaded = [examples[number](np.random.default_rng(next(seeds))) for number in numbers]
        return {key: torch.from_numpy(np.stack([example[key] for example in loaded])) for key in loaded[0]}

    workers = min(8, torch.get_num_threads())
    loader = torch.utils.data.DataLoader(
        range(len(examples)), size, True, num_workers=workers, collate_fn=load, drop_last=True
    )
    optimiser, tensors = model.optimiser(), model.tensors
    model.tensors = lambda batch: [x.contiguous() for x in tensors(batch)]

    def epoch() -> None:
        for batch in loader:
            for update in model.updates({key: x.numpy() for key, x in batch.items()}):
                optimiser.zero_grad()
                model.loss(update, 0.5).backward()
                optimiser.step()
        finished(None)

    return time_call(epoch, 2)


def batched_cut(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    return normalised_cut.cut(inputs, options, options.device, 64)


class _Laps:
    def __init__(self) -> None:
        self.time = self.last = perf_counter()

    def lap(self, *_: object) -> None:
        self.last, self.time = perf_counter() - self.time, perf_counter()


def _cost(work: Callable[[], object]) -> Cost:
    """With the GPU's peak memory."""
    gc.collect()
    if not torch.cuda.is_available():
        return Cost(time_call(work))
    torch.cuda.reset_peak_memory_stats()
    return Cost(time_call(lambda: finished(work())), torch.cuda.max_memory_allocated() / 1e6)
