"""`odr`: the network of Object Discovery by Request. docs/papers.md says what we chose where it is unclear.

It reads no labels, and has three modules:

- SFD takes the tokens that a normalised cut rates highest as foreground.
- OCL groups the foreground into slots, one for each object, and filters out slots that are unlike the others.
- BRL trains the slots: a decoder is given the background, and must rebuild the foreground from the slots alone.

Tensor names end in their dimensions: b is images, n is tokens, s is slots and c is channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.datasets.training_data import TrainingData
from camoflow.components.discovery.detector import Detections, Detector, DetectorSettings
from camoflow.components.discovery.normalised_cut import fiedler_vectors, token_graph
from camoflow.components.discovery.odr.slots import SlotAttention, contrastive_loss, slot_distances
from camoflow.components.discovery.patch_boxes import as_detections, connected_components
from camoflow.components.errors import require, require_between
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.model import Batch, Example
from camoflow.components.nn.tensors import as_batch
from camoflow.components.nn.vit import DINO_S16, FrozenVit, vit_shape

_REMEMBERED_SLOTS = 32
_HEAD_WIDTH = 64  # channels for each attention head of the decoder
_HEAT_STRIDE = 2  # input pixels along a cell of the heat map
_HOT_SHARE = 0.6  # of the heat map's peak, above which a cell belongs to an object


@dataclass(frozen=True)
class OdrSettings(DetectorSettings):
    backbone: str = DINO_S16
    input_side: int = 224
    batch_size: int = 8
    learning_rate: float = 2e-4
    epochs: int = 5
    foreground_share: float = 0.25  # of the tokens
    slots: int = 4
    slot_iterations: int = 3
    mask_rate: float = 0.2  # the share of the background that is hidden from the decoder
    decoder_blocks: int = 4
    contrastive_weight: float = 0.2
    # For the ablations:
    sfd: bool = True  # off: slots see every token
    ocl: bool = True  # off: plain slot attention, with no guidance, contrast or filter
    brl: bool = True  # off: the decoder is given no background

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(
            self,
            foreground_share=(0.01, 1),
            slots=(1, 64),
            slot_iterations=(1, 20),
            mask_rate=(0, 1),
            decoder_blocks=(1, 24),
            contrastive_weight=(0, 100),
            input_side=(32, 1024),
        )
        require(self.input_side % 16 == 0, "input_side", self.input_side, "a multiple of 16")


@dataclass(frozen=True, kw_only=True)
class _Grouping:
    """How a batch of images falls into background and objects."""

    saliency_bn: Tensor  # from 0 to 1
    foreground_bn: Tensor
    slots_bsc: Tensor
    attention_bsn: Tensor  # 0 outside the foreground


class Odr(Detector[OdrSettings]):
    Settings = OdrSettings
    finds = "as many objects as it has slots"
    needs_labels = False
    thread_safe = True
    frozen_networks = ("backbone",)
    remembered_slots: Tensor

    def __init__(self, settings: OdrSettings) -> None:
        super().__init__(settings)
        width, patch = vit_shape(settings.backbone)
        self.vit = FrozenVit(settings.backbone)
        self.grid = settings.input_side // patch
        self.slot_attention = SlotAttention(width, settings.slots, settings.slot_iterations)
        self.image_token = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.position = nn.Parameter(0.02 * torch.randn(self.grid**2, width))
        self.decoder = nn.ModuleList(_decoder_block(width) for _ in range(settings.decoder_blocks))
        self.reconstruct = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        # The slot filter compares within a batch. A single image is compared with the last slots of training.
        self.register_buffer("remembered_slots", torch.zeros(_REMEMBERED_SLOTS, width))

    def examples(self, data: TrainingData) -> Sequence[Example]:
        return [partial(self._example, sample, data.blobs) for sample in data.train]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        tokens_bnc = self.vit.tokens(as_batch(batch["image"], self.device))
        grouping = self._group(tokens_bnc)
        slots_bsc = grouping.slots_bsc.detach()
        batch_slots_sc = slots_bsc.flatten(0, 1)
        is_wanted_bs = self._filter_slots(slots_bsc, batch_slots_sc)

        hidden_bnc = self.position + self._decoder_input(tokens_bnc, grouping, is_wanted_bs)
        for block in self.decoder:
            hidden_bnc = block(hidden_bnc, grouping.slots_bsc, memory_key_padding_mask=~is_wanted_bs)
        loss = F.mse_loss(self.reconstruct(hidden_bnc).float(), tokens_bnc)
        if self.settings.ocl:
            loss = loss + self.settings.contrastive_weight * contrastive_loss(grouping.slots_bsc)

        newest_first_sc = torch.cat([batch_slots_sc, self.remembered_slots])
        self.remembered_slots.copy_(newest_first_sc[:_REMEMBERED_SLOTS])
        return loss

    def detect(self, image: Pixels) -> Detections:
        """Each hot component of the heat map is an object, scored by its peak."""
        side = self.settings.input_side
        tokens_bnc = self.vit.tokens(as_batch([resize(image, side, side)], self.device))
        patch_heat = self._heat(self._group(tokens_bnc)).view(self.grid, self.grid).cpu().numpy()
        cells = side // _HEAT_STRIDE
        heat = cv2.resize(patch_heat, (cells, cells), interpolation=cv2.INTER_LINEAR)

        objects = connected_components(heat > _HOT_SHARE * heat.max())[: self.settings.slots]
        scores = [float(heat[component].max()) for component in objects]
        height, width = image.shape[:2]
        return as_detections(objects, scores, patch_size=(width / cells, height / cells), image=image)

    def _group(self, tokens_bnc: Tensor) -> _Grouping:
        saliency_bn, foreground_bn = self._find_foreground(tokens_bnc)
        guide_bn = saliency_bn if self.settings.ocl else None
        slots_bsc, attention_bsn = self.slot_attention(tokens_bnc, foreground_bn, guide_bn)
        return _Grouping(
            saliency_bn=saliency_bn, foreground_bn=foreground_bn, slots_bsc=slots_bsc, attention_bsn=attention_bsn
        )

    def _find_foreground(self, tokens_bnc: Tensor) -> tuple[Tensor, Tensor]:
        """SFD: each token's saliency, and whether it is among the most salient."""
        if not self.settings.sfd:
            saliency_bn = torch.ones_like(tokens_bnc[..., 0])
            return saliency_bn, saliency_bn.bool()
        with torch.autocast(self.device.type, enabled=False):
            # Tokens share a large mean, under which every pair would count as similar.
            centred_bnc = tokens_bnc - tokens_bnc.mean(1, keepdim=True)
            cut_bn = fiedler_vectors(token_graph(centred_bnc))
        lowest, highest = cut_bn.aminmax(dim=1, keepdim=True)
        saliency_bn = (cut_bn - lowest) / (highest - lowest).clamp(min=1e-12)
        foreground_tokens = max(1, round(self.settings.foreground_share * cut_bn.shape[1]))
        most_salient = saliency_bn.topk(foreground_tokens).indices
        return saliency_bn, torch.zeros_like(saliency_bn, dtype=torch.bool).scatter(1, most_salient, True)

    def _filter_slots(self, slots_bsc: Tensor, others_sc: Tensor) -> Tensor:
        """Which slots are wanted. Requested objects recur, so their slots are nearer to the others than is average."""
        distances_bs = slot_distances(slots_bsc, others_sc)
        if not self.settings.ocl:
            return torch.ones_like(distances_bs, dtype=torch.bool)
        average_distance = slot_distances(others_sc, others_sc).mean()
        is_nearest_bs = distances_bs == distances_bs.min(1, keepdim=True).values  # so that each image keeps one
        return is_nearest_bs | (distances_bs <= average_distance)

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
        """For each token of a single image: its saliency, halved where no wanted slot attends to it."""
        attention_sn = grouping.attention_bsn[0]
        if self.settings.sfd:
            is_wanted_s = self._filter_slots(grouping.slots_bsc, self.remembered_slots)[0]
            object_attention_n = attention_sn[is_wanted_s].sum(0)
        else:
            # With no cut to say what is foreground, the slot that takes the most is taken for background.
            background_slot = attention_sn.sum(1).argmax()
            object_attention_n = 1 - attention_sn[background_slot]
        return grouping.saliency_bn[0] * grouping.foreground_bn[0] * (1 + object_attention_n) / 2

    def _example(self, sample: Sample, blobs: Blobs, rng: np.random.Generator) -> Batch:
        side = self.settings.input_side
        return {"image": resize(load_image(sample, blobs), side, side)}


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
