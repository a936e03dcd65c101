"""A frozen DINO ViT (Caron et al., 2021), as ODR and its baselines read it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.errors import require
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.nn.frozen import FrozenBackbone
from camoflow.components.nn.tensor_cache import Tensors, read_or_make
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.nn.timm_models import load_timm, timm_skeleton
from camoflow.components.nn.weights import pretrained_fingerprint
from camoflow.components.support.hashing import content_hash, digest
from camoflow.components.support.source_code import code_fingerprint

DINO_S16 = "timm/vit_small_patch16_224.dino"
DINO_S8 = "timm/vit_small_patch8_224.dino"


@dataclass(frozen=True, kw_only=True)
class LastBlock:
    """What the last block makes of one image."""

    tokens: Tensor  # patches × channels: its output
    keys: Tensor  # patches × heads × channels
    class_attention: Tensor  # heads × patches: how much the class token attends to each patch
    grid: tuple[int, int]  # rows, columns
    patch_size: tuple[float, float]  # a patch's width and height in the image's own pixels


def vit_shape(source: str) -> tuple[int, int]:
    """The channels and the patch side of the timm ViT that `source` names. No weights are fetched."""
    with torch.device("meta"):
        network = timm_skeleton(source)
    require(hasattr(network, "cls_token"), "backbone", source, "a vision transformer for timm")
    return network.embed_dim, network.patch_embed.patch_size[0]


class FrozenVit(FrozenBackbone):
    """The timm ViT that `source` names. It takes images of any size."""

    @cached_property
    def fingerprint(self) -> str:
        """Stands for the weights and the code that encode an image."""
        return digest(pretrained_fingerprint(self.folder), code_fingerprint(FrozenVit))

    def last_blocks(
        self, images: Sequence[Pixels], max_side: int, device: torch.device, cache: Path | None = None
    ) -> list[LastBlock]:
        """Encode images of one size.

        Args:
            images: They are padded to whole patches.
            max_side: Larger ones are first shrunk to this.
            device: Where the network runs, and where the result is.
            cache: A folder that keeps each image's result, so that a CPU encodes it only once. A GPU does not use it.
        """
        patch = self.network_on(device).patch_embed.patch_size[0]
        image_height, image_width = images[0].shape[:2]
        scale = min(1.0, max_side / max(image_height, image_width))
        width = max(patch + 1, round(image_width * scale))
        height = max(patch + 1, round(image_height * scale))
        shrunk = [resize(image, width, height) for image in images]
        if cache is not None and device.type == "cpu":
            encoded = read_or_make(cache, shrunk, self._cache_key, partial(self._encode, device=device))
        else:
            encoded = self._encode(shrunk, device)
        grid = (math.ceil(height / patch), math.ceil(width / patch))
        patch_size = (patch * image_width / width, patch * image_height / height)
        return [LastBlock(**tensors, grid=grid, patch_size=patch_size) for tensors in encoded]

    def _load(self, device: torch.device) -> Any:
        return load_timm(self.folder, dynamic_img_size=True).to(device)

    @torch.no_grad()
    def _encode(self, images: Sequence[Pixels], device: torch.device) -> list[Tensors]:
        network = self.network_on(device)
        patch = network.patch_embed.patch_size[0]
        height, width = images[0].shape[:2]
        pixels = F.pad(normalise(as_batch(images, device)), (0, -width % patch, 0, -height % patch))

        embedded = network.norm_pre(network._pos_embed(network.patch_embed(pixels)))
        hidden = network.blocks[:-1](embedded)
        keys, class_attention = _keys_and_class_attention(network.blocks[-1], hidden)
        tokens = network.norm(network.blocks[-1](hidden)).float()
        patches = slice(network.num_prefix_tokens, None)
        return [
            {"tokens": tokens[n, patches], "keys": keys[n, patches], "class_attention": class_attention[n, :, patches]}
            for n in range(len(images))
        ]

    def _cache_key(self, image: Pixels) -> str:
        return digest(self.fingerprint, torch.is_autocast_enabled("cpu"), image.shape, content_hash(image.tobytes()))


def _keys_and_class_attention(block: Any, hidden_bnc: Tensor) -> tuple[Tensor, Tensor]:
    """For each image, the block's keys (tokens × heads × channels) and class attention (heads × tokens)."""
    projected = block.attn.qkv(block.norm1(hidden_bnc)).float()
    queries, keys, _ = projected.unflatten(2, (3, block.attn.num_heads, -1)).unbind(2)
    class_queries = queries[:, 0]
    logits = torch.einsum("bhc,bnhc->bhn", class_queries, keys) * block.attn.scale
    return keys, logits.softmax(2)
