"""`odr`: the network of Object Discovery by Request. docs/papers.md says what we chose where it is unclear."""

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
from camoflow.components.discovery.patch_boxes import as_detections, components
from camoflow.components.errors import require, require_between
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.model import Batch, Example
from camoflow.components.nn.tensors import as_batch
from camoflow.components.nn.vit import DINO_S16, FrozenVit, vit_shape

_REMEMBERED_SLOTS = 32


@dataclass(frozen=True)
class OdrSettings(DetectorSettings):
    backbone: str = DINO_S16
    input_side: int = 224
    batch_size: int = 8
    learning_rate: float = 2e-4
    epochs: int = 5
    foreground_share: float = 0.25
    slots: int = 4
    slot_iterations: int = 3
    mask_rate: float = 0.2
    decoder_blocks: int = 4
    contrastive_weight: float = 0.2
    # For the ablations:
    sfd: bool = True  # off: slots see every token
    ocl: bool = True  # off: plain slot attention, with no guidance, contrast or filter
    brl: bool = True  # off: the decoder is given no background

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, foreground_share=(0.01, 1), slots=(1, 64), slot_iterations=(1, 20), mask_rate=(0, 1))
        require_between(self, decoder_blocks=(1, 24), contrastive_weight=(0, 100), input_side=(32, 1024))
        require(self.input_side % 16 == 0, "input_side", self.input_side, "a multiple of 16")


@dataclass(frozen=True)
class _Parse:
    saliency: Tensor  # batch × patches, from 0 to 1
    foreground: Tensor  # batch × patches
    slots: Tensor  # batch × slots × channels
    attention: Tensor  # batch × slots × patches; 0 outside the foreground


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
        self.decoder = nn.ModuleList(
            nn.TransformerDecoderLayer(
                width, max(1, width // 64), 2 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(settings.decoder_blocks)
        )
        self.reconstruct = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        # The slot filter compares within a batch. One image is compared with these, the last of training.
        self.register_buffer("remembered_slots", torch.zeros(_REMEMBERED_SLOTS, width))

    def examples(self, data: TrainingData) -> Sequence[Example]:
        return [partial(self._example, sample, data.blobs) for sample in data.train]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        tokens = self.vit.tokens(as_batch(batch["image"], self.device))
        parse = self._parse(tokens)
        wanted = self._wanted(parse.slots.detach(), parse.slots.detach().flatten(0, 1))
        # BRL. Background, and what unwanted slots took, is given to the decoder; the rest it must get from the slots.
        given = ~parse.foreground | ~wanted.gather(1, parse.attention.argmax(1))
        kept = given & (torch.rand(given.shape, device=self.device) >= self.settings.mask_rate)
        padding = self.image_token(tokens.mean(1, keepdim=True)) * ~given[..., None]
        hidden = self.position + (tokens * kept[..., None] + padding if self.settings.brl else torch.zeros_like(tokens))
        for block in self.decoder:
            hidden = block(hidden, parse.slots, memory_key_padding_mask=~wanted)
        loss = F.mse_loss(self.reconstruct(hidden).float(), tokens)
        self.remembered_slots.copy_(
            torch.cat([parse.slots.detach().flatten(0, 1), self.remembered_slots])[:_REMEMBERED_SLOTS]
        )
        return loss + self.settings.contrastive_weight * contrastive_loss(parse.slots) if self.settings.ocl else loss

    def detect(self, image: Pixels) -> Detections:
        """The slots' attention refines the cut's heat map, and each hot component is an object."""
        side = self.settings.input_side
        parse = self._parse(self.vit.tokens(as_batch([resize(image, side, side)], self.device)))
        wanted = self._wanted(parse.slots, self.remembered_slots)[0]
        offsets = parse.attention[0, wanted].sum(0)
        if not self.settings.sfd:
            # With no cut to say what is foreground, the slot that takes the most is taken for background.
            offsets = 1 - parse.attention[0, parse.attention[0].sum(1).argmax()]
        heat = (parse.saliency[0] * parse.foreground[0] * (1 + offsets) / 2).view(self.grid, self.grid).cpu().numpy()
        heat = cv2.resize(heat, (side // 2, side // 2), interpolation=cv2.INTER_LINEAR)
        found = [(area, float(heat[area].max())) for area in components(heat > 0.6 * heat.max())]
        patch_size = (2 * image.shape[1] / side, 2 * image.shape[0] / side)
        return as_detections(found[: self.settings.slots], patch_size, image)

    def _parse(self, tokens: Tensor) -> _Parse:
        saliency = torch.ones_like(tokens[..., 0])
        foreground = saliency > 0
        if self.settings.sfd:
            with torch.autocast(self.device.type, enabled=False):
                # Tokens share a large mean, under which every pair would count as similar.
                cut = fiedler_vectors(token_graph(tokens - tokens.mean(1, keepdim=True)))
            low, high = cut.aminmax(dim=1, keepdim=True)
            saliency = (cut - low) / (high - low).clamp(min=1e-12)
            top = saliency.topk(max(1, round(self.settings.foreground_share * cut.shape[1]))).indices
            foreground = torch.zeros_like(foreground).scatter(1, top, True)
        return _Parse(
            saliency, foreground, *self.slot_attention(tokens, foreground, saliency if self.settings.ocl else None)
        )

    def _wanted(self, slots: Tensor, others: Tensor) -> Tensor:
        """The slot filter. Requested objects recur, so their slots are nearer to the others than is average."""
        distances = slot_distances(slots, others)
        if not self.settings.ocl:
            return torch.ones_like(distances, dtype=torch.bool)
        nearest = distances == distances.min(1, keepdim=True).values
        return nearest | (distances <= slot_distances(others, others).mean())

    def _example(self, sample: Sample, blobs: Blobs, rng: np.random.Generator) -> Batch:
        return {"image": resize(load_image(sample, blobs), self.settings.input_side, self.settings.input_side)}
