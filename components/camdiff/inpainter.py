"""Stable Diffusion inpainting, batched, with every image drawn from its own seed."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from camoflow.components.camdiff.settings import DiffusionSettings
from camoflow.components.camdiff.unet import compile_unet, reuse_keys_and_values
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import Mask, Pixels
from camoflow.components.imaging.masks import as_grey
from camoflow.components.nn.weights import ALL_CONFIGS, locate_weights, pretrained_fingerprint, weights_fingerprint

_HALF_PRECISION_FILES = ("*.json", "*.txt", "*/*.fp16.safetensors")
_FULL_PRECISION_FILES = ("*.json", "*.txt", "*/model.safetensors", "*/diffusion_pytorch_model.safetensors")
_DOUBLED_FOR_GUIDANCE = ["prompt_embeds", "mask", "masked_image_latents"]


class Inpainter:
    """`denoise` and `decode` are apart so that one batch can be decoded while the next is denoised."""

    def __init__(self, settings: DiffusionSettings, device: torch.device) -> None:
        source, variant = settings.inpainter, settings.variant
        self.folder = locate_weights(source, "inpainter", _HALF_PRECISION_FILES if variant else _FULL_PRECISION_FILES)
        if not (self.folder / "model_index.json").is_file():
            raise CamoflowError(f"The setting 'inpainter' is '{source}', which holds no diffusers pipeline.")
        self.variant = variant if any(self.folder.glob(f"*/*.{variant}.*")) else None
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
        reuse_keys_and_values(pipeline.to(self.device).unet)
        return pipeline

    @property
    def side(self) -> int:
        return int(self.pipeline.unet.config.sample_size * self.pipeline.vae_scale_factor)

    def compile_for(self, batch_size: int) -> None:
        unguided = self.settings.guided_share < 1 or self.settings.guidance <= 1
        compile_unet(self.pipeline.unet, {2 * batch_size, batch_size} if unguided else {2 * batch_size})

    @torch.no_grad()
    def denoise(
        self,
        images: Sequence[Pixels],
        holes: Sequence[Mask],
        prompts: Sequence[str],
        seeds: Sequence[int],
        steps: int | None = None,
    ) -> Tensor:
        """Inputs of `side` pixels square, to latents."""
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
        """None stands for a result that the safety checker flagged."""
        vae = self.pipeline.vae
        decoded = vae.decode(latents / vae.config.scaling_factor).sample
        decoded, flags = self.pipeline.run_safety_checker(decoded, self.device, latents.dtype)
        levels = ((decoded / 2 + 0.5).nan_to_num().clamp(0, 1).float() * 255).round().byte()
        images = levels.permute(0, 2, 3, 1).contiguous().cpu().numpy()
        return [None if flags and flags[number] else image for number, image in enumerate(images)]

    def _end_guidance(self, pipeline: Any, step: int, timestep: Tensor, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """What appears is settled in the early steps, and each unguided step costs half."""
        if not pipeline.do_classifier_free_guidance or step + 1 < self.settings.guided_share * pipeline.num_timesteps:
            return {}
        pipeline._guidance_scale = 1.0  # as diffusers' own cut-off callback does
        return {name: doubled.chunk(2)[1] for name, doubled in inputs.items()}

    def _encode_prompt(self, prompt: str) -> Tensor:
        embedding: Tensor = self.pipeline.encode_prompt(prompt, self.device, 1, False)[0]
        return embedding
