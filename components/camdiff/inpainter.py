"""Stable Diffusion inpainting, batched, with every image drawn from its own seed."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from camoflow.components.datasets.images import Mask, Pixels
from camoflow.components.datasets.masks import as_grey
from camoflow.components.errors import CamoflowError
from camoflow.components.weights import locate_weights, weights_fingerprint

_HALF_PRECISION_FILES = ("*.json", "*.txt", "*/*.fp16.safetensors")
_FULL_PRECISION_FILES = ("*.json", "*.txt", "*/model.safetensors", "*/diffusion_pytorch_model.safetensors")


class Inpainter:
    def __init__(self, source: str, variant: str | None, steps: int, guidance: float, device: torch.device) -> None:
        self.folder = locate_weights(source, "inpainter", _HALF_PRECISION_FILES if variant else _FULL_PRECISION_FILES)
        if not (self.folder / "model_index.json").is_file():
            raise CamoflowError(f"The setting 'inpainter' is '{source}', which holds no diffusers pipeline.")
        self.variant = variant if any(self.folder.glob(f"*/*.{variant}.*")) else None
        self.fingerprint = weights_fingerprint(self.folder)
        self.steps = steps
        self.guidance = guidance
        self.device = device
        self._embedding = cache(self._encode_prompt)

    @cached_property
    def pipeline(self) -> Any:
        from diffusers import StableDiffusionInpaintPipeline

        dtype = torch.float32 if self.device.type == "cpu" else torch.float16
        try:
            pipeline = StableDiffusionInpaintPipeline.from_pretrained(self.folder, variant=self.variant, dtype=dtype)
        except (OSError, ValueError) as error:
            raise CamoflowError(f"The setting 'inpainter' points at a model that does not load: {error}") from error
        pipeline.set_progress_bar_config(disable=True)
        return pipeline.to(self.device)

    @property
    def side(self) -> int:
        return int(self.pipeline.unet.config.sample_size * self.pipeline.vae_scale_factor)

    @torch.no_grad()
    def inpaint(
        self,
        images: Sequence[Pixels],
        holes: Sequence[Mask],
        prompts: Sequence[str],
        seeds: Sequence[int],
        steps: int | None = None,
    ) -> list[Pixels | None]:
        """Inputs are `side` pixels square. None stands for a result that the safety checker flagged."""
        output = self.pipeline(
            image=[Image.fromarray(image) for image in images],
            mask_image=[Image.fromarray(as_grey(hole)) for hole in holes],
            prompt_embeds=torch.cat([self._embedding(prompt) for prompt in prompts]),
            negative_prompt_embeds=torch.cat([self._embedding("")] * len(prompts)),
            # Noise drawn on the CPU is the same on every machine.
            generator=[torch.Generator().manual_seed(seed) for seed in seeds],
            num_inference_steps=steps or self.steps,
            guidance_scale=self.guidance,
        )
        flags = output.nsfw_content_detected or [False] * len(images)
        return [None if flag else np.asarray(image) for image, flag in zip(output.images, flags, strict=True)]

    def _encode_prompt(self, prompt: str) -> torch.Tensor:
        embedding: torch.Tensor = self.pipeline.encode_prompt(prompt, self.device, 1, False)[0]
        return embedding
