"""Stable Diffusion 1.5 for inpainting and CLIP ViT-B/32, at full size and with random weights."""

import json
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import torch


def letter_tokenizer(folder: Path, length: int) -> Any:
    from transformers import CLIPTokenizer

    tokens = ["<|startoftext|>", "<|endoftext|>", *ascii_lowercase, *(f"{letter}</w>" for letter in ascii_lowercase)]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return CLIPTokenizer.from_pretrained(folder, model_max_length=length)


def save_inpainter(folder: Path) -> str:
    """Without a safety checker, whose verdict on random weights would be noise."""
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
    text = CLIPTextModel(CLIPTextConfig(hidden_size=768, intermediate_size=3072, num_attention_heads=12))
    noise = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    scheduler = DDIMScheduler(**noise, clip_sample=False, set_alpha_to_one=False, steps_offset=1)
    parts = (vae.half(), text.half(), letter_tokenizer(folder / "letters", 77), unet.half(), scheduler, None, None)
    StableDiffusionInpaintPipeline(*parts, requires_safety_checker=False).save_pretrained(folder / "inpainter")
    return str(folder / "inpainter")


def save_gate(folder: Path) -> str:
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPProcessor

    CLIPModel(CLIPConfig(text_config={"bos_token_id": 0, "eos_token_id": 1})).save_pretrained(folder / "gate")
    CLIPProcessor(CLIPImageProcessor(), letter_tokenizer(folder / "letters", 77)).save_pretrained(folder / "gate")
    return str(folder / "gate")
