"""Stable Diffusion inpainting, batched, with every image drawn from its own seed."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from camoflow.components.camdiff.settings import DiffusionSettings
from camoflow.components.camdiff.unet import compile_unet, reuse_keys_and_values
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import Mask, Pixels
from camoflow.components.imaging.masks import as_grey
from camoflow.components.nn.weights import ALL_CONFIGS, locate_weights, pretrained_fingerprint, weights_fingerprint

_PLAIN_SAFETENSORS = ("*/model.safetensors", "*/diffusion_pytorch_model.safetensors")
_PLAIN_BIN_FILES = ("*/pytorch_model.bin", "*/diffusion_pytorch_model.bin")
_PIPELINES = ("StableDiffusionInpaintPipeline", "StableDiffusionPipeline")  # of versions 1 and 2
# While guidance is on, the pipeline holds each of these twice: first for the empty prompt, then for the real one.
_DOUBLED_FOR_GUIDANCE = ["prompt_embeds", "mask", "masked_image_latents"]


class Inpainter:
    """diffusers' inpainting pipeline, in two stages: one batch can be decoded while the next is denoised.

    Construction fetches the weights, and the pipeline is loaded on first use.
    """

    def __init__(self, settings: DiffusionSettings, device: torch.device) -> None:
        source, variant = settings.inpainter, settings.variant
        self.folder = _locate_pipeline(source, variant)
        has_variant = any(self.folder.glob(f"*/*.{variant}.*"))  # a user's own folder often has only plain files
        self.variant = variant if has_variant else None
        self.weights_hash = weights_fingerprint(self.folder, self.variant)
        self.fingerprint = pretrained_fingerprint(self.folder, ALL_CONFIGS, self.variant)
        self.settings = settings
        self.device = device
        self._embedding = cache(self._encode_prompt)

    @cached_property
    def pipeline(self) -> Any:
        from diffusers import DPMSolverMultistepScheduler, StableDiffusionInpaintPipeline

        dtype = torch.float32 if self.device.type == "cpu" else torch.float16
        try:
            pipeline = StableDiffusionInpaintPipeline.from_pretrained(self.folder, variant=self.variant, dtype=dtype)
        except (OSError, ValueError) as error:
            raise CamoflowError(f"The setting 'inpainter' points at a model that does not load: {error}") from error
        if self.settings.solver == "dpm++":
            pipeline.scheduler = DPMSolverMultistepScheduler.from_config(pipeline.scheduler.config)
        pipeline.set_progress_bar_config(disable=True)
        pipeline.vae.enable_slicing()  # decoding a whole batch takes more memory than denoising it
        pipeline.to(self.device)
        reuse_keys_and_values(pipeline.unet)
        return pipeline

    @property
    def side(self) -> int:
        """The side of the square images that the model was trained on."""
        return int(self.pipeline.unet.config.sample_size * self.pipeline.vae_scale_factor)

    def compile_for(self, batch_size: int) -> None:
        """Compile the UNet for batches of this many images."""
        unet_batch_sizes = {2 * batch_size}  # a guided step runs each image with and without its prompt
        has_unguided_steps = self.settings.guided_share < 1 or self.settings.guidance <= 1
        if has_unguided_steps:
            unet_batch_sizes.add(batch_size)
        compile_unet(self.pipeline.unet, unet_batch_sizes)

    @torch.no_grad()
    def denoise(
        self,
        images: Sequence[Pixels],
        holes: Sequence[Mask],
        prompts: Sequence[str],
        seeds: Sequence[int],
        steps: int | None = None,
    ) -> Tensor:
        """Inpaint a batch, and return its latents for `decode`.

        Args:
            images: Each `side` pixels square.
            holes: Where to draw in each image.
            prompts: What to draw in each.
            seeds: The seed of each image's noise.
            steps: The number of denoising steps, if not that of the settings.
        """
        latents: Tensor = self.pipeline(
            image=[Image.fromarray(image) for image in images],
            mask_image=[Image.fromarray(as_grey(hole)) for hole in holes],
            prompt_embeds=torch.cat([self._embedding(prompt) for prompt in prompts]),
            negative_prompt_embeds=torch.cat([self._embedding("")] * len(prompts)),
            # Noise drawn on the CPU is the same on every machine.
            generator=[torch.Generator().manual_seed(seed) for seed in seeds],
            num_inference_steps=steps or self.settings.steps,
            guidance_scale=self.settings.guidance,
            output_type="latent",
            callback_on_step_end=self._end_guidance,
            callback_on_step_end_tensor_inputs=_DOUBLED_FOR_GUIDANCE,
        ).images
        return latents

    @torch.no_grad()
    def decode(self, latents: Tensor) -> list[Pixels | None]:
        """An image for each of the latents, or None where the safety checker flagged it."""
        vae = self.pipeline.vae
        decoded = vae.decode(latents / vae.config.scaling_factor).sample
        decoded, is_flagged = self.pipeline.run_safety_checker(decoded, self.device, latents.dtype)
        in_unit_range = (decoded / 2 + 0.5).nan_to_num().clamp(0, 1).float()
        images_bchw = (in_unit_range * 255).round().byte()
        images = images_bchw.permute(0, 2, 3, 1).contiguous().cpu().numpy()
        if is_flagged is None:  # the pipeline has no safety checker
            return list(images)
        return [None if flagged else image for image, flagged in zip(images, is_flagged, strict=True)]

    def estimate_seconds_per_image(self) -> float:
        """Extrapolated from two short runs on a blank image."""
        two_steps = self._seconds_for(steps=2)
        four_steps = self._seconds_for(steps=4)
        # The first run also warms up, which can make the difference too small. Steps are at least half of a run.
        per_step = max((four_steps - two_steps) / 2, four_steps / 8)
        return four_steps + per_step * (self.settings.steps - 4)

    def _seconds_for(self, *, steps: int) -> float:
        image = np.zeros((self.side, self.side, 3), np.uint8)
        hole = np.ones((self.side, self.side), bool)
        start = time.perf_counter()
        self.decode(self.denoise([image], [hole], prompts=[""], seeds=[0], steps=steps))
        return time.perf_counter() - start

    def _end_guidance(self, pipeline: Any, step: int, timestep: Tensor, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Called after each step, to turn guidance off once `guided_share` of them are done.

        What appears is settled in the early steps, and each unguided step costs half.
        """
        guided_steps = self.settings.guided_share * pipeline.num_timesteps
        if not pipeline.do_classifier_free_guidance or step + 1 < guided_steps:
            return {}
        pipeline._guidance_scale = 1.0  # as diffusers' own cut-off callback does
        return {name: doubled.chunk(2)[1] for name, doubled in inputs.items()}

    def _encode_prompt(self, prompt: str) -> Tensor:
        embedding, _ = self.pipeline.encode_prompt(
            prompt, device=self.device, num_images_per_prompt=1, do_classifier_free_guidance=False
        )
        return cast(Tensor, embedding)


def _locate_pipeline(source: str, variant: str | None) -> Path:
    """The pipeline's folder, with its weights. One of another kind is refused before those are fetched."""
    folder = locate_weights(source, "inpainter", ALL_CONFIGS)
    index = folder / "model_index.json"
    if not index.is_file():
        raise CamoflowError(f"The setting 'inpainter' is '{source}', which holds no diffusers pipeline.")
    kind = json.loads(index.read_bytes()).get("_class_name")
    if kind not in _PIPELINES:
        raise CamoflowError(
            f"The setting 'inpainter' is '{source}', a {kind}. Only Stable Diffusion 1 and 2 can be used."
        )
    if variant:
        return locate_weights(source, "inpainter", (*ALL_CONFIGS, f"*/*.{variant}.safetensors"))
    with suppress(CamoflowError):  # older models have only .bin files
        locate_weights(source, "inpainter", (*ALL_CONFIGS, *_PLAIN_SAFETENSORS))
    has_safetensors = (folder / "unet/diffusion_pytorch_model.safetensors").is_file()
    return folder if has_safetensors else locate_weights(source, "inpainter", (*ALL_CONFIGS, *_PLAIN_BIN_FILES))
