"""A frozen DINO ViT (Caron et al., 2021), as ODR and its baselines read it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.errors import require
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.nn.timm_models import load_timm, timm_skeleton
from camoflow.components.nn.weights import locate_weights

DINO_S16 = "timm/vit_small_patch16_224.dino"
DINO_S8 = "timm/vit_small_patch8_224.dino"


@dataclass(frozen=True)
class LastBlock:
    """What the last attention layer sees of one image."""

    keys: Tensor  # patches × heads × channels
    class_attention: Tensor  # heads × patches
    grid: tuple[int, int]  # rows, columns
    patch_size: tuple[float, float]  # a patch's width and height in the image's own pixels


def vit_shape(source: str) -> tuple[int, int]:
    """Channels and patch side, without fetching any weights."""
    with torch.device("meta"):
        network = timm_skeleton(source)
    require(hasattr(network, "cls_token"), "backbone", source, "a vision transformer for timm")
    return network.embed_dim, network.patch_embed.patch_size[0]


class FrozenVit:
    """Not a module on purpose: its weights stay out of optimisers and checkpoints, and load only when needed."""

    def __init__(self, source: str) -> None:
        self.source = source

    @cached_property
    def network(self) -> Any:
        network = load_timm(locate_weights(self.source, "backbone"), dynamic_img_size=True)
        return network.eval().requires_grad_(False)

    @torch.no_grad()
    def tokens(self, pixels_bchw: Tensor) -> Tensor:
        """The last block's patch tokens, as batch × patches × channels."""
        network = self.network.to(pixels_bchw.device)
        tokens: Tensor = network.forward_features(normalise(pixels_bchw))[:, network.num_prefix_tokens :]
        return tokens.float()

    @torch.no_grad()
    def last_block(self, image: Pixels, max_side: int, device: torch.device) -> LastBlock:
        """The image keeps its own size up to `max_side`, and is padded to whole patches."""
        network = self.network.to(device)
        patch = network.patch_embed.patch_size[0]
        shrink = min(1.0, max_side / max(image.shape[:2]))
        width, height = (max(patch + 1, round(side * shrink)) for side in image.shape[1::-1])
        pixels = F.pad(
            normalise(as_batch([resize(image, width, height)], device)), (0, -width % patch, 0, -height % patch)
        )
        block = network.blocks[-1]
        hidden = network.blocks[:-1](network.norm_pre(network._pos_embed(network.patch_embed(pixels))))
        queries, keys, _ = (
            block.attn.qkv(block.norm1(hidden))[0].float().unflatten(1, (3, block.attn.num_heads, -1)).unbind(1)
        )
        attention = (torch.einsum("hc,nhc->hn", queries[0], keys) * block.attn.scale).softmax(1)
        first = network.num_prefix_tokens
        grid = (pixels.shape[2] // patch, pixels.shape[3] // patch)
        return LastBlock(
            keys[first:], attention[:, first:], grid, (patch * image.shape[1] / width, patch * image.shape[0] / height)
        )
