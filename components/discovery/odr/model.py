"""`odr`: the network of Object Discovery by Request. docs/papers.md says what we chose where it is unclear.

It has three modules, none of which reads labels:

- SFD takes the tokens that a normalised cut rates highest as foreground.
- OCL groups the foreground into slots, one for each object, and filters out slots that are unlike the others.
- BRL trains the slots: a decoder is given the background, and must rebuild the foreground from the slots alone.

Tensor names end in their dimensions: b is images, n is tokens, s is slots and c is channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.devices import batches_on_device, mixed_precision
from camoflow.components.discovery.detector import Detections
from camoflow.components.discovery.odr.box_head import boxes_from_heat
from camoflow.components.discovery.odr.foreground import PastedSaliency, covered_shares, cut_saliency
from camoflow.components.discovery.odr.settings import OdrSettings
from camoflow.components.discovery.odr.slots import (
    SlotAttention,
    contrastive_loss,
    remember,
    wanted_beside,
    wanted_in_batch,
)
from camoflow.components.discovery.tiled_detector import Tile, TiledDetector
from camoflow.components.errors import require
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.model import Batch, Example
from camoflow.components.nn.tensors import to_device
from camoflow.components.nn.vit import FrozenVit, LastBlock, vit_shape

_HEAD_WIDTH = 64  # channels for each attention head of the decoder


@dataclass(frozen=True, kw_only=True)
class _Grouping:
    """How a batch of images falls into background and objects."""

    saliency_bn: Tensor  # from 0 to 1
    foreground_bn: Tensor
    slots_bsc: Tensor
    attention_bsn: Tensor  # 0 outside the foreground


class Odr(TiledDetector[OdrSettings]):
    Settings = OdrSettings
    finds = "as many objects in each tile as it has slots"
    needs_labels = False
    thread_safe = True
    frozen_networks = ("backbone",)
    settings_of_format_1 = MappingProxyType({"graph": "tokens", "hot_share": 0.6, "score": "peak"})
    # Running means of unit vectors over the training. They stand in for the batch that a single image lacks.
    typical_slot: Tensor
    typical_object: Tensor  # of each image's hot tokens

    def __init__(self, settings: OdrSettings) -> None:
        super().__init__(settings)
        width, patch = vit_shape(settings.backbone)
        self.vit = FrozenVit(settings.backbone)
        self.grid = settings.input_side // patch
        self.pasted_saliency = PastedSaliency(width) if settings.foreground == "pasted" else None
        self.slot_attention = SlotAttention(width, settings.slots, settings.slot_iterations)
        self.image_token = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.position = nn.Parameter(0.02 * torch.randn(self.grid**2, width))
        self.decoder = nn.ModuleList(_decoder_block(width) for _ in range(settings.decoder_blocks))
        self.reconstruct = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.register_buffer("typical_slot", torch.zeros(width))
        self.register_buffer("typical_object", torch.zeros(width))

    def before_training(self, data: TrainingData) -> None:
        super().before_training(data)
        if self.pasted_saliency is None:
            return
        # What nobody answered in a reviewed photo is not known to be background.
        labelled = [sample for sample in data.train if not sample.answers]
        require(any(sample.boxes for sample in labelled), "foreground", "pasted", "'cut', as the data has no boxes")

        def tokens_and_cover(tiles: list[Tile]) -> list[tuple[Tensor, Tensor]]:
            blocks = self._training_blocks(tiles, data.blobs)
            covers = [covered_shares(tile.sample.boxes, tile.place, self.grid) for tile in tiles]
            return [(block.tokens, cover) for block, cover in zip(blocks, covers, strict=True)]

        tiles = self.tiles_of(labelled)
        self.pasted_saliency.measure(batches_on_device(tokens_and_cover, tiles, self.device, "Measuring the objects"))

    def examples(self, data: TrainingData) -> Sequence[Example]:
        """Each tile with its saliency, which training never changes, and so is found only once."""

        def saliency_of(tiles: list[Tile]) -> Tensor:
            return self._saliency(self._training_blocks(tiles, data.blobs)).cpu()

        def example(tile: Tile, saliency_n: Tensor, rng: np.random.Generator) -> Batch:
            return {"image": tile.pixels(data.blobs, self.settings.input_side), "saliency": saliency_n.numpy()}

        tiles = self.tiles_of(data.train)
        saliencies = batches_on_device(saliency_of, tiles, self.device, "Finding the foreground")
        return [partial(example, tile, saliency_n) for tile, saliency_n in zip(tiles, saliencies, strict=True)]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        tokens_bnc = _tokens_of(self._encode(batch["image"]))
        grouping = self._group(tokens_bnc, to_device(batch["saliency"], self.device))
        is_wanted_bs = wanted_in_batch(grouping.slots_bsc.detach()) | (not self.settings.ocl)

        hidden_bnc = self.position + self._decoder_input(tokens_bnc, grouping, is_wanted_bs)
        for block in self.decoder:
            hidden_bnc = block(hidden_bnc, grouping.slots_bsc, memory_key_padding_mask=~is_wanted_bs)
        loss = F.mse_loss(self.reconstruct(hidden_bnc).float(), tokens_bnc)
        if self.settings.ocl:
            loss = loss + self.settings.contrastive_weight * contrastive_loss(grouping.slots_bsc)

        remember(self.typical_slot, grouping.slots_bsc)
        remember(self.typical_object, self._heat(grouping)[:, None].square() @ tokens_bnc)
        return loss

    def detect_in_each(self, images: Sequence[Pixels]) -> list[Detections]:
        blocks = self._encode([resize(image, self.settings.input_side, self.settings.input_side) for image in images])
        heat_bn = self._heat(self._group(_tokens_of(blocks), self._saliency(blocks)))
        return [
            boxes_from_heat(heat_n, block, image, typical_object_c=self.typical_object, settings=self.settings)
            for heat_n, block, image in zip(heat_bn, blocks, images, strict=True)
        ]

    def weights_from_format_1(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """It kept the last slots of training, of which only the mean matters."""
        weights = super().weights_from_format_1(weights)
        typical_slot = F.normalize(weights.pop("remembered_slots")).mean(0)
        return weights | {"typical_slot": typical_slot, "typical_object": torch.zeros_like(typical_slot)}

    def _encode(self, images: Sequence[Pixels]) -> list[LastBlock]:
        return self.vit.last_blocks(images, self.settings.input_side, self.device, self.feature_cache)

    def _training_blocks(self, tiles: Sequence[Tile], blobs: Blobs) -> list[LastBlock]:
        """At the precision of `loss`, which then finds them in the cache."""
        with mixed_precision(self.device):
            return self._encode([tile.pixels(blobs, self.settings.input_side) for tile in tiles])

    def _saliency(self, blocks: Sequence[LastBlock]) -> Tensor:
        tokens_bnc = _tokens_of(blocks)
        if not self.settings.sfd:
            return torch.ones_like(tokens_bnc[..., 0])
        if self.pasted_saliency is not None:
            saliency_bn: Tensor = self.pasted_saliency(tokens_bnc)
            return saliency_bn
        if self.settings.graph == "keys":
            return cut_saliency(torch.stack([block.keys.flatten(1) for block in blocks]))
        # Tokens share a large mean, under which every pair would count as similar.
        return cut_saliency(tokens_bnc - tokens_bnc.mean(1, keepdim=True))

    def _group(self, tokens_bnc: Tensor, saliency_bn: Tensor) -> _Grouping:
        """SFD takes the most salient tokens as foreground, and OCL shares them out among the slots."""
        share = self.settings.foreground_share if self.settings.sfd else 1
        most_salient = saliency_bn.topk(max(1, round(share * saliency_bn.shape[1]))).indices
        foreground_bn = torch.zeros_like(saliency_bn, dtype=torch.bool).scatter(1, most_salient, True)
        guide_bn = saliency_bn if self.settings.ocl else None
        slots_bsc, attention_bsn = self.slot_attention(tokens_bnc, foreground_bn, guide_bn)
        return _Grouping(
            saliency_bn=saliency_bn, foreground_bn=foreground_bn, slots_bsc=slots_bsc, attention_bsn=attention_bsn
        )

    def _decoder_input(self, tokens_bnc: Tensor, grouping: _Grouping, is_wanted_bs: Tensor) -> Tensor:
        """BRL: the background's tokens with some masked, and one token for the whole image in the objects' places.

        What an unwanted slot took counts as background.
        """
        slot_of_token_bn = grouping.attention_bsn.argmax(1)
        is_object_bn = grouping.foreground_bn & is_wanted_bs.gather(1, slot_of_token_bn)
        is_masked_bn = torch.rand(is_object_bn.shape, device=self.device) < self.settings.mask_rate
        if not self.settings.brl:
            return torch.zeros_like(tokens_bnc)
        is_shown_bn = ~is_object_bn & ~is_masked_bn
        image_token_b1c: Tensor = self.image_token(tokens_bnc.mean(1, keepdim=True))
        return tokens_bnc * is_shown_bn[..., None] + image_token_b1c * is_object_bn[..., None]

    def _heat(self, grouping: _Grouping) -> Tensor:
        """For each token: its saliency, halved where no wanted slot attends to it."""
        attention_bsn = grouping.attention_bsn
        if self.settings.sfd:
            is_wanted_bs = wanted_beside(grouping.slots_bsc, self.typical_slot) | (not self.settings.ocl)
        else:
            # With no cut to say what is foreground, the slot that takes the most is taken for background.
            is_wanted_bs = F.one_hot(attention_bsn.sum(2).argmax(1), self.settings.slots) == 0
        object_attention_bn = (attention_bsn * is_wanted_bs[..., None]).sum(1)
        return grouping.saliency_bn * grouping.foreground_bn * (1 + object_attention_bn) / 2


def _tokens_of(blocks: Sequence[LastBlock]) -> Tensor:
    return torch.stack([block.tokens for block in blocks])


def _decoder_block(width: int) -> nn.TransformerDecoderLayer:
    return nn.TransformerDecoderLayer(
        d_model=width,
        nhead=max(1, width // _HEAD_WIDTH),
        dim_feedforward=2 * width,
        dropout=0.0,
        activation="gelu",
        batch_first=True,
        norm_first=True,
    )
