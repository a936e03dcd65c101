"""The slow half of detecting: the networks that propose boxes, refine them and embed them."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from camoflow.components.devices import fast_dtype, mixed_precision
from camoflow.components.dino import FrozenDino, dino_width
from camoflow.components.discovery.centres import is_peak
from camoflow.components.discovery.detector import Detections, distinct, rescale_boxes
from camoflow.components.discovery.exemplar.candidates import Candidates
from camoflow.components.discovery.exemplar.centre_head import CentreHead
from camoflow.components.discovery.exemplar.crops import CropEmbedder
from camoflow.components.discovery.exemplar.proposals import merge
from camoflow.components.discovery.exemplar.references import Framing
from camoflow.components.discovery.exemplar.refiner import Refiner
from camoflow.components.discovery.exemplar.settings import ExemplarSettings
from camoflow.components.imaging.boxes import grown
from camoflow.components.imaging.images import Floats, Pixels
from camoflow.components.nn.tensors import as_batch
from camoflow.components.pseudo.pyramid import DEPTHS, levels
from camoflow.components.support.hashing import content_hash, digest
from camoflow.components.support.source_code import code_fingerprint

_MIN_PRESENCE = 0.1  # the refiner is never surer than this that a box is empty
_SAME_OBJECT_IOU = 0.5  # refining can move two boxes onto one object


class Finder(nn.Module):
    """Its methods take `cache`, a folder in which they may keep what the networks computed."""

    # The two parts of `framing`, as buffers so that they are saved with the weights.
    zoom: Tensor
    margin: Tensor

    def __init__(self, settings: ExemplarSettings) -> None:
        super().__init__()
        self.settings = settings
        self.dino = FrozenDino(settings.backbone, DEPTHS)
        self.crops = CropEmbedder(settings)
        self.head = CentreHead(dino_width(settings.backbone) * len(DEPTHS), len(settings.labels))
        self.refiner = Refiner(settings.backbone) if settings.refine_passes else None
        self.register_buffer("zoom", torch.ones(()))
        self.register_buffer("margin", torch.ones(()))
        self.to(memory_format=torch.channels_last)

    @property
    def device(self) -> torch.device:
        return self.zoom.device

    @property
    def framing(self) -> Framing:
        """How it looks at real images."""
        return Framing(zoom=float(self.zoom), margin=float(self.margin))

    def candidates(self, image: Pixels, cache: Path | None, *, is_quick_look: bool = False) -> Candidates:
        """An image's boxes. A quick look, as in training, refines none and embeds fewer of them."""
        if cache is None:
            return self._find(image, cache, is_quick_look)
        # `discover` and `refit` both look at the scenes that training has just seen.
        key = digest(self._fingerprint(), is_quick_look, image.shape, content_hash(image.tobytes()))
        candidates = Candidates.read(cache, key, self.device)
        if candidates is None:
            candidates = self._find(image, cache, is_quick_look)
            candidates.write(cache, key)
        return candidates

    @torch.no_grad()
    def propose(self, image: Pixels, framing: Framing, cache: Path | None) -> Detections:
        """The head's boxes from all levels of the pyramid, merged, best first; and their scores as boxes × kinds."""
        pyramid = list(levels(image, framing.zoom, self.dino, self.settings.tiling, self.device, cache))
        all_xyxy, all_scores = [], []
        for level in pyramid:
            with mixed_precision(self.device):
                logits, boxes = self.head(level.features_chw[None], as_batch([level.pixels], self.device))
            cell_scores = logits[0].sigmoid()
            best_scores = cell_scores.amax(-1)
            is_proposal = is_peak(best_scores) & (best_scores >= self.settings.min_proposal_score)
            xyxy, scores = boxes[0][is_proposal].cpu().numpy(), cell_scores[is_proposal].cpu().numpy()

            # Each level answers for objects of its own size. The two outer ones also take what lies beyond them.
            smallest = 0 if level is pyramid[0] else self.settings.min_level_side
            largest = np.inf if level is pyramid[-1] else self.settings.max_level_side
            sides = (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1)
            suits_level = (sides >= smallest) & (sides <= largest)

            as_drawn = grown(xyxy[suits_level], framing.margin)
            all_xyxy.append(rescale_boxes(as_drawn, found_in=level.pixels, image=image))
            all_scores.append(scores[suits_level])
        return merge(
            np.concatenate(all_xyxy),
            np.concatenate(all_scores),
            merge_iou=self.settings.merge_iou,
            vote_iou=self.settings.vote_iou,
        )

    def _find(self, image: Pixels, cache: Path | None, is_quick_look: bool) -> Candidates:
        xyxy, scores = self.propose(image, self.framing, cache)
        if self.refiner and not is_quick_look:
            count = self._count_worth_a_look(scores, self.settings.min_refined_score)
            presence = np.zeros(len(xyxy), np.float32)
            xyxy[:count], presence[:count] = self.refiner.refine(image, xyxy[:count], self.settings.refine_passes)
            scores = scores * np.maximum(presence[:, None], _MIN_PRESENCE) ** self.settings.presence_strength
            kept = distinct(xyxy, scores.max(axis=1), _SAME_OBJECT_IOU)
            xyxy, scores = xyxy[kept], scores[kept]
        lowest = self.settings.min_labelled_score if is_quick_look else self.settings.min_checked_score
        embeddings = self.crops.embed_boxes(image, xyxy[: self._count_worth_a_look(scores, lowest)], self.device)
        return Candidates(xyxy=xyxy, scores=scores, embeddings=embeddings)

    def _count_worth_a_look(self, scores: Floats, lowest: float) -> int:
        """How many of an image's best boxes get a closer look, given their scores as boxes × kinds."""
        return min(int((scores.max(axis=1) >= lowest).sum()), self.settings.max_checked_boxes)

    def _fingerprint(self) -> str:
        """Stands for all that decides an image's candidates."""
        weights = b"".join(weight.cpu().numpy().tobytes() for weight in self.state_dict().values())
        return digest(self._fixed_fingerprint, str(fast_dtype(self.device)), content_hash(weights))

    @cached_property
    def _fixed_fingerprint(self) -> str:
        """The part of `_fingerprint` that training does not change."""
        return digest(
            code_fingerprint(Finder),
            [self.dino.fingerprint, self.crops.dino.fingerprint],
            repr(replace(self.settings, backbone="", checker="")),
        )
