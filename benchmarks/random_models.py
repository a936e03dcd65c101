"""Stable Diffusion 1.5 for inpainting and CLIP ViT-B/32, at full size and with random weights."""

import json
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import torch

_PROMPT_LENGTH = 77


def letter_tokenizer(folder: Path, length: int) -> Any:
    """A CLIP tokenizer that knows only single letters, for prompts of `length` tokens. Its files go in `folder`."""
    from transformers import CLIPTokenizer

    word_endings = [f"{letter}</w>" for letter in ascii_lowercase]
    tokens = ["<|startoftext|>", "<|endoftext|>", *ascii_lowercase, *word_endings]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return CLIPTokenizer.from_pretrained(folder, model_max_length=length)


def save_inpainter(folder: Path) -> str:
    """Save the pipeline in `folder` and return its path. It has no safety checker, whose verdicts would be noise."""
    from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionInpaintPipeline, UNet2DConditionModel
    from transformers import CLIPTextConfig, CLIPTextModel

    torch.manual_seed(0)
    unet = UNet2DConditionModel(sample_size=64, in_channels=9, cross_attention_dim=768)
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
        sample_size=512,
    )
    text_encoder = CLIPTextModel(CLIPTextConfig(hidden_size=768, intermediate_size=3072, num_attention_heads=12))
    scheduler = DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        clip_sample=False,
        set_alpha_to_one=False,
        steps_offset=1,
    )
    pipeline = StableDiffusionInpaintPipeline(
        vae=vae.half(),
        text_encoder=text_encoder.half(),
        tokenizer=letter_tokenizer(folder / "letters", _PROMPT_LENGTH),
        unet=unet.half(),
        scheduler=scheduler,
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    pipeline.save_pretrained(folder / "inpainter")
    return str(folder / "inpainter")


def save_gate(folder: Path) -> str:
    """Save CLIP in `folder`, and return its path."""
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPProcessor

    model = CLIPModel(CLIPConfig(text_config={"bos_token_id": 0, "eos_token_id": 1}))
    processor = CLIPProcessor(CLIPImageProcessor(), letter_tokenizer(folder / "letters", _PROMPT_LENGTH))
    model.save_pretrained(folder / "gate")
    processor.save_pretrained(folder / "gate")
    return str(folder / "gate")
