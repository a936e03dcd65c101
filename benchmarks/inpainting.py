"""The `diffusion` generator beside stock diffusers. It needs only `camoflow.components` and diffusers.

Our side is all of generation: reading, denoising, decoding, the gate and the patch. The peer only inpaints.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from benchmarks.inputs import Inputs
from benchmarks.random_models import save_gate, save_inpainter
from benchmarks.timing import Row, time_call, time_on_device
from camoflow.components.camdiff.diffusion import DiffusionGenerator
from camoflow.components.camdiff.generation import generate
from camoflow.components.camdiff.regions import free_regions
from camoflow.components.camdiff.settings import DIFFUSION_PRESETS, DiffusionSettings
from camoflow.components.datasets.blobs import Blobs, MemoryBlobs, load_image, load_mask
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.datasets.sample import Dataset
from camoflow.components.imaging.images import Mask, Pixels, resize

MAX_LATENT_ERROR = {"cpu": 1e-3, "cuda": 0.05}  # relative; half precision drifts over the steps
_MAX_BATCH_SIZE = 16
_HOLE_MARGIN = 4
_PROMPT = "a cat"


@dataclass(frozen=True, kw_only=True)
class StockRun:
    """What stock diffusers was given, what it made of that, and how long it took."""

    image: Pixels
    hole: Mask
    latents: torch.Tensor  # of one batch, with the seeds 0, 1, 2, …
    seconds_per_image: dict[int, float]  # by batch size


def inpaint(inputs: Inputs, options: argparse.Namespace) -> Iterator[Row]:
    """For each mode and preset: the time of the first batch, and then the time for each candidate."""
    device = torch.device(options.device)
    blobs = MemoryBlobs()
    photos = _photos_with_room(inputs, blobs, count=options.candidates)
    settings = DiffusionSettings(
        inpainter=options.inpainter or save_inpainter(inputs.scratch),
        gate=options.gate or save_gate(inputs.scratch),
        steps=options.steps,
        attempts=1,
        batch_size=min(max(options.batch_sizes), _MAX_BATCH_SIZE),
    )
    stock = _run_stock(load_image(photos.samples[0], blobs), settings, options)
    peer_seconds = stock.seconds_per_image
    quickest_size = min(peer_seconds, key=lambda size: peer_seconds[size])
    smallest_size = min(peer_seconds)

    for mode in options.modes:
        for preset in options.presets:
            generator = DiffusionGenerator(replace(settings, **DIFFUSION_PRESETS[preset]), blobs, device)
            title = f"An inpainting candidate, `{preset}`, {mode}"
            if mode == "compiled":
                generator.inpainter.compile_for(settings.batch_size)
            first_batch = partial(_denoise_first_batch, generator, stock, must_match=preset == "default")
            yield Row(f"{title}: the first batch", time_on_device(first_batch))

            # The estimate that a CPU run starts with is no part of the work.
            with patch.object(generator, "_announce_duration"):
                total = time_on_device(partial(generate, photos, generator))
            per_candidate = replace(total, seconds=total.seconds / len(photos.samples))
            for size in sorted({quickest_size, smallest_size}, reverse=True):
                yield Row(f"{title}; the peer draws {size} at a time", per_candidate, peer_seconds[size])


def _photos_with_room(inputs: Inputs, blobs: Blobs, *, count: int) -> Dataset:
    """Photos that each have a free region, so that each gives one candidate. `--scale` does not apply."""
    photos = read_folder(inputs.crops(2 * count / inputs.scale) / "data", blobs).dataset
    rng = np.random.default_rng(0)
    roomy = [sample for sample in photos.samples if free_regions(load_mask(sample, blobs), DiffusionSettings(), rng)]
    return photos.only(roomy[:count])


def _run_stock(photo: Pixels, settings: DiffusionSettings, options: argparse.Namespace) -> StockRun:
    from diffusers import StableDiffusionInpaintPipeline

    device = torch.device(options.device)
    dtype = torch.float32 if device.type == "cpu" else torch.float16
    pipeline = StableDiffusionInpaintPipeline.from_pretrained(settings.inpainter, dtype=dtype).to(device)
    pipeline.set_progress_bar_config(disable=True)
    side = pipeline.unet.config.sample_size * pipeline.vae_scale_factor
    image = resize(photo, side, side)
    hole = np.zeros((side, side), bool)
    hole[_HOLE_MARGIN:-_HOLE_MARGIN, _HOLE_MARGIN:-_HOLE_MARGIN] = True

    def draw(batch_size: int, output_type: str = "pil") -> Any:
        return pipeline(
            prompt=[_PROMPT] * batch_size,
            image=[Image.fromarray(image)] * batch_size,
            mask_image=[Image.fromarray(hole).convert("L")] * batch_size,
            num_inference_steps=settings.steps,
            generator=[torch.Generator().manual_seed(seed) for seed in range(batch_size)],
            output_type=output_type,
        ).images

    latents = draw(settings.batch_size, output_type="latent").float()
    seconds_per_image = {size: time_call(partial(draw, size), options.repeats) / size for size in options.batch_sizes}
    return StockRun(image=image, hole=hole, latents=latents, seconds_per_image=seconds_per_image)


def _denoise_first_batch(generator: DiffusionGenerator, stock: StockRun, *, must_match: bool) -> None:
    """The batch that stock diffusers denoised. It also loads the model, and compiles it if that was asked for."""
    size = len(stock.latents)
    latents = generator.inpainter.denoise(
        images=[stock.image] * size, holes=[stock.hole] * size, prompts=[_PROMPT] * size, seeds=range(size)
    )
    if must_match:
        error = float((latents.float() - stock.latents).norm() / stock.latents.norm())
        print(f"| Its latents differ from stock diffusers' by {error:.1e} of their norm | | | | |")
        if not error <= MAX_LATENT_ERROR[latents.device.type]:  # written so that NaN fails too
            raise SystemExit("The latents disagree.")
