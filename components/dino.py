"""Frozen DINOv2 (Oquab et al., 2023) as a source of patch features, with a cache on disk."""

import json
import os
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional as F

from camoflow.components.devices import fast_dtype
from camoflow.components.errors import require
from camoflow.components.imaging.images import Pixels
from camoflow.components.nn.tensors import as_batch, normalise
from camoflow.components.nn.weights import CONFIG_ONLY, locate_weights, pretrained_fingerprint
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import content_hash, digest
from camoflow.components.support.source_code import code_fingerprint

PATCH = 14
_LOADING = threading.Lock()


def dino_width(source: str) -> int:
    """Channels per layer, without fetching any weights."""
    file = locate_weights(source, "backbone", CONFIG_ONLY) / "config.json"
    config = json.loads(file.read_bytes()) if file.is_file() else {}
    require(config.get("model_type", "").startswith("dinov2"), "backbone", source, "a DINOv2 model for transformers")
    return int(config["hidden_size"])


def load_dino(folder: Path) -> Any:
    """In float32. Asked for another type, transformers changes torch's default for all threads while it loads."""
    from transformers import AttentionInterface, AutoModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    AttentionInterface.register("camoflow", _attention)
    return AutoModel.from_pretrained(folder, dtype=torch.float32, attn_implementation="camoflow").eval()


def tap_tokens(network: Any, normalised_bchw: Tensor, depths: Sequence[float]) -> Tensor:
    """Tokens after the blocks at `depths` (shares of the network), side by side. The class token is first."""
    tapped = [max(1, round(depth * len(network.encoder.layer))) for depth in depths]
    hidden = network.embeddings(normalised_bchw)
    outputs = []
    for number, block in enumerate(network.encoder.layer[: max(tapped)], start=1):
        hidden = block(hidden)
        if number in tapped:
            outputs += [network.layernorm(hidden)] * tapped.count(number)
    return torch.cat(outputs, dim=-1)


def patch_grid(tokens_bnc: Tensor, height: int, width: int) -> Tensor:
    """Lay the patch tokens of a height × width image out as batch × channels × rows × columns."""
    rows, columns = height // PATCH, width // PATCH
    return torch.unflatten(tokens_bnc[:, -rows * columns :], 1, (rows, columns)).permute(0, 3, 1, 2)


class FrozenDino:
    """Not a module on purpose: its weights stay out of optimisers and checkpoints, and load only when needed."""

    def __init__(self, source: str, depths: Sequence[float]) -> None:
        self.source = source
        self.depths = tuple(depths)
        self._networks: dict[torch.device, Any] = {}

    @cached_property
    def folder(self) -> Path:
        return locate_weights(self.source, "backbone")

    @cached_property
    def fingerprint(self) -> str:
        return digest(pretrained_fingerprint(self.folder), code_fingerprint(FrozenDino))

    def tokens(self, images: Sequence[Pixels], device: torch.device, cache: Path | None = None) -> Tensor:
        """Images of one size, with sides divisible by 14, to batch × tokens × channels.

        With a `cache` folder, each image is encoded only once.
        """
        if cache is None:
            return self._encode(images, device).to(fast_dtype(device))
        files = [self._cache_file(image, device, cache) for image in images]
        found = {file: tokens for file in files if (tokens := _read_tokens(file)) is not None}
        missing = {file: image for file, image in zip(files, images, strict=True) if file not in found}
        if missing:
            for file, tokens in zip(missing, self._encode(list(missing.values()), device).cpu(), strict=True):
                write_whole(file, save({"tokens": tokens.contiguous()}))
                found[file] = tokens
        return torch.stack([found[file] for file in files]).to(device, fast_dtype(device))

    @torch.no_grad()
    def _encode(self, images: Sequence[Pixels], device: torch.device) -> Tensor:
        """Always rounded to bfloat16, so that a result is the same whether or not it went through the cache."""
        with _LOADING:  # examples are made in threads, and any of them may be the first to need the network
            if device not in self._networks:
                self._networks[device] = load_dino(self.folder).to(device, fast_dtype(device))
        network = self._networks[device]
        batch = normalise(as_batch(images, device)).to(fast_dtype(device))
        # A CPU is fastest on about a thousand tokens at a time, which still fit its cache.
        at_once = max(1, 1200 * PATCH**2 // batch[0, 0].numel()) if device.type == "cpu" else len(batch)
        with torch.autocast(device.type, enabled=False):
            return torch.cat([tap_tokens(network, part, self.depths) for part in batch.split(at_once)]).bfloat16()

    def _cache_file(self, image: Pixels, device: torch.device, cache: Path) -> Path:
        precision = str(fast_dtype(device))
        key = digest(self.fingerprint, self.depths, precision, image.shape, content_hash(image.tobytes()))
        return cache / f"{key}.safetensors"


def _read_tokens(file: Path) -> Tensor | None:
    try:
        os.utime(file)  # a cache of limited size drops what was used longest ago
        return load_file(file)["tokens"]
    except (FileNotFoundError, SafetensorError):
        return None


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float, **unused: Any
) -> tuple[Tensor, None]:
    if query.device.type == "cpu" and query.dtype == torch.bfloat16 and not query.requires_grad:
        # PyTorch's fused CPU kernel gains nothing from bfloat16. Plain products, a few heads at a time, do.
        heads = zip((query * scaling).split(3, 1), key.split(3, 1), value.split(3, 1), strict=True)
        attended = torch.cat([(q @ k.mT).softmax(-1) @ v for q, k, v in heads], dim=1)
    else:
        attended = F.scaled_dot_product_attention(query, key, value, scale=scaling)
    return attended.transpose(1, 2), None
