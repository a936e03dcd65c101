"""Frozen DINOv2 (Oquab et al., 2023) as a source of patch features."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.devices import fast_dtype
from camoflow.components.errors import require
from camoflow.components.imaging.images import Pixels
from camoflow.components.nn.frozen import FrozenBackbone
from camoflow.components.nn.tensor_cache import Tensors, read_or_make
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.nn.weights import backbone_config, pretrained_fingerprint
from camoflow.components.support.hashing import content_hash, digest
from camoflow.components.support.source_code import code_fingerprint

# Users' own models import `normalise` from here.
__all__ = ["PATCH", "FrozenDino", "dino_width", "load_dino", "normalise", "patch_grid", "tap_tokens"]

PATCH = 14  # the side of a patch, in pixels
_CPU_TOKENS_AT_ONCE = 1200  # a CPU is fastest on as many tokens as still fit its cache
_CPU_HEADS_AT_ONCE = 3


def dino_width(source: str) -> int:
    """The channels in each layer of the DINOv2 model that `source` names. No weights are fetched."""
    config = backbone_config(source)
    is_dinov2 = config.get("model_type", "").startswith("dinov2")
    require(is_dinov2, "backbone", source, "a DINOv2 model for transformers")
    return int(config["hidden_size"])


def load_dino(folder: Path) -> Any:
    """The DINOv2 network in `folder`, in evaluation mode."""
    from transformers import AttentionInterface, AutoModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    AttentionInterface.register("camoflow", _attention)
    # Always float32: asked for another type, transformers changes torch's default for all threads while it loads.
    return AutoModel.from_pretrained(folder, dtype=torch.float32, attn_implementation="camoflow").eval()


def tap_tokens(network: Any, normalised_bchw: Tensor, depths: Sequence[float]) -> Tensor:
    """Read the tokens at several depths of a network.

    Args:
        network: From `load_dino`.
        normalised_bchw: Images that went through `normalise`.
        depths: Shares of the network: 0.5 is after half of its blocks, and 1 after all of them.

    Returns:
        Batch × tokens × channels, with the depths' channels side by side. The class token is first.
    """
    blocks = network.encoder.layer
    tapped_blocks = [max(1, round(depth * len(blocks))) for depth in depths]
    hidden = network.embeddings(normalised_bchw)
    outputs = []
    for number, block in enumerate(blocks[: max(tapped_blocks)], start=1):
        hidden = block(hidden)
        if number in tapped_blocks:
            # In a shallow network, two depths can fall on one block.
            outputs += [network.layernorm(hidden)] * tapped_blocks.count(number)
    return torch.cat(outputs, dim=-1)


def patch_grid(tokens_bnc: Tensor, height: int, width: int) -> Tensor:
    """Lay the patch tokens of height × width images out as batch × channels × rows × columns."""
    rows, columns = height // PATCH, width // PATCH
    patch_tokens = tokens_bnc[:, -rows * columns :]
    return torch.unflatten(patch_tokens, 1, (rows, columns)).permute(0, 3, 1, 2)


class FrozenDino(FrozenBackbone):
    """The DINOv2 model that `source` names, read at `depths` as in `tap_tokens`."""

    def __init__(self, source: str, depths: Sequence[float]) -> None:
        super().__init__(source)
        self.depths = tuple(depths)

    @cached_property
    def fingerprint(self) -> str:
        """Stands for the weights and the code that turn an image into tokens."""
        return digest(pretrained_fingerprint(self.folder), code_fingerprint(FrozenDino))

    def tokens(self, images: Sequence[Pixels], device: torch.device, cache: Path | None = None) -> Tensor:
        """Encode images.

        Args:
            images: All of one size, with sides that are multiples of `PATCH`.
            device: Where the network runs, and where the result is.
            cache: A folder that keeps each image's tokens, so that a CPU encodes it only once. A GPU does not use it,
                as it encodes faster than a disk reads.

        Returns:
            Batch × tokens × channels, in the device's `fast_dtype`.
        """
        if cache is not None and device.type == "cpu":
            tokens = self._encode_once(images, device, cache)
        else:
            tokens = self._encode(images, device)
        return tokens.to(device, fast_dtype(device))

    def _load(self, device: torch.device) -> Any:
        return load_dino(self.folder).to(device, fast_dtype(device))

    @torch.no_grad()
    def _encode(self, images: Sequence[Pixels], device: torch.device) -> Tensor:
        network = self.network_on(device)
        batch = normalise(as_batch(images, device)).to(fast_dtype(device))
        images_at_once = len(batch)
        if device.type == "cpu":
            height, width = batch.shape[2:]
            images_at_once = max(1, _CPU_TOKENS_AT_ONCE * PATCH**2 // (height * width))
        with torch.autocast(device.type, enabled=False):
            tokens = torch.cat([tap_tokens(network, part, self.depths) for part in batch.split(images_at_once)])
        # The cache holds bfloat16. Rounding here gives the same result with and without it.
        return tokens.bfloat16()

    def _encode_once(self, images: Sequence[Pixels], device: torch.device, cache: Path) -> Tensor:
        def encode(missing: list[Pixels]) -> list[Tensors]:
            return [{"tokens": tokens} for tokens in self._encode(missing, device)]

        encoded = read_or_make(cache, images, partial(self._cache_key, device=device), encode)
        return torch.stack([tensors["tokens"] for tensors in encoded])

    def _cache_key(self, image: Pixels, device: torch.device) -> str:
        precision = str(fast_dtype(device))
        return digest(self.fingerprint, self.depths, precision, image.shape, content_hash(image.tobytes()))


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float, **unused: Any
) -> tuple[Tensor, None]:
    """Attention with the signature that transformers' `AttentionInterface` asks for."""
    if query.device.type == "cpu" and query.dtype == torch.bfloat16 and not query.requires_grad:
        # PyTorch's fused CPU kernel gains nothing from bfloat16. Plain products, a few heads at a time, do.
        queries = (query * scaling).split(_CPU_HEADS_AT_ONCE, dim=1)
        keys = key.split(_CPU_HEADS_AT_ONCE, dim=1)
        values = value.split(_CPU_HEADS_AT_ONCE, dim=1)
        heads = [(q @ k.mT).softmax(-1) @ v for q, k, v in zip(queries, keys, values, strict=True)]
        attended = torch.cat(heads, dim=1)
    else:
        attended = F.scaled_dot_product_attention(query, key, value, scale=scaling)
    return attended.transpose(1, 2), None
