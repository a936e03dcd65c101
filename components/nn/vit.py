"""A frozen DINO ViT (Caron et al., 2021), as ODR and its baselines read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.errors import require
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.nn.frozen import FrozenBackbone
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.nn.timm_models import load_timm, timm_skeleton

DINO_S16 = "timm/vit_small_patch16_224.dino"
DINO_S8 = "timm/vit_small_patch8_224.dino"


@dataclass(frozen=True, kw_only=True)
class LastBlock:
    """What the last attention layer sees of one image."""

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

    @torch.no_grad()
    def tokens(self, pixels_bchw: Tensor) -> Tensor:
        """RGB in 0-255 to the last block's patch tokens, as batch × patches × channels."""
        network = self.network_on(pixels_bchw.device)
        tokens: Tensor = network.forward_features(normalise(pixels_bchw))
        return tokens[:, network.num_prefix_tokens :].float()

    def last_block(self, image: Pixels, max_side: int, device: torch.device) -> LastBlock:
        (block,) = self.last_blocks([image], max_side, device)
        return block

    @torch.no_grad()
    def last_blocks(self, images: Sequence[Pixels], max_side: int, device: torch.device) -> list[LastBlock]:
        """For images of one size. They are shrunk to `max_side`, and padded to whole patches."""
        network = self.network_on(device)
        patch = network.patch_embed.patch_size[0]
        image_height, image_width = images[0].shape[:2]
        scale = min(1.0, max_side / max(image_height, image_width))
        width = max(patch + 1, round(image_width * scale))
        height = max(patch + 1, round(image_height * scale))
        pixels = normalise(as_batch([resize(image, width, height) for image in images], device))
        pixels = F.pad(pixels, (0, -width % patch, 0, -height % patch))

        first_patch = network.num_prefix_tokens
        return [
            LastBlock(
                keys=keys[first_patch:],
                class_attention=class_attention[:, first_patch:],
                grid=(pixels.shape[2] // patch, pixels.shape[3] // patch),
                patch_size=(patch * image_width / width, patch * image_height / height),
            )
            for keys, class_attention in zip(*_last_attention(network, pixels), strict=True)
        ]

    def _load(self, device: torch.device) -> Any:
        return load_timm(self.folder, dynamic_img_size=True).to(device)


def _last_attention(network: Any, pixels_bchw: Tensor) -> tuple[Tensor, Tensor]:
    """For each image, the last block's keys (tokens × heads × channels) and class attention (heads × tokens)."""
    embedded = network.norm_pre(network._pos_embed(network.patch_embed(pixels_bchw)))
    hidden = network.blocks[:-1](embedded)
    block = network.blocks[-1]
    projected = block.attn.qkv(block.norm1(hidden)).float()
    queries, keys, _ = projected.unflatten(2, (3, block.attn.num_heads, -1)).unbind(2)
    class_queries = queries[:, 0]
    logits = torch.einsum("bhc,bnhc->bhn", class_queries, keys) * block.attn.scale
    return keys, logits.softmax(2)
