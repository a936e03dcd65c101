"""Boxes that look alike should score alike.

A site shows the same things again and again. One box's score is noisy, and the mean over its look-alikes is not.
"""

import torch
from torch import Tensor, nn

from camoflow.components.discovery.exemplar.settings import ExemplarSettings
from camoflow.components.discovery.exemplar.stored_rows import store_rows
from camoflow.components.imaging.images import Floats

_MAX_BOXES = 2048
_SAME_BOX_SIMILARITY = 0.999
_MIN_SCORE = 1e-4


class Consensus(nn.Module):
    """Nothing here is trained. `fit` stores the scenes' boxes. Embeddings come centred, with `width` channels."""

    site: Tensor  # embeddings, one a row
    log_scores: Tensor  # of each row of `site`, for each kind

    def __init__(self, width: int, settings: ExemplarSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("site", torch.zeros(_MAX_BOXES, width))
        self.register_buffer("log_scores", torch.zeros(_MAX_BOXES, len(settings.labels)))

    def forward(self, embeddings: Tensor, scores: Floats) -> Floats:
        """The geometric mean of each box's scores (boxes × kinds) and those of the most similar boxes in the scenes."""
        similarities = embeddings @ self.site.T
        # A box in a scene would find itself, and so score otherwise than the same thing in a new photo.
        similarities[similarities > _SAME_BOX_SIMILARITY] = 0
        similarities, neighbours = similarities.topk(self.settings.consensus_neighbours)
        weights = similarities.clamp(min=0)[..., None] ** 2 * self.settings.consensus_weight
        borrowed = (weights * self.log_scores[neighbours]).sum(1)
        mean_log_scores = (self._logarithms(scores) + borrowed) / (1 + weights.sum(1))
        return mean_log_scores.exp().cpu().numpy()

    def fit(self, embeddings: Tensor, scores: Floats) -> None:
        """Store the scenes' boxes, given their embeddings and their scores as boxes × kinds."""
        step_that_fits = 1 + len(embeddings) // _MAX_BOXES
        store_rows(self.site, embeddings[::step_that_fits])
        store_rows(self.log_scores, self._logarithms(scores[::step_that_fits]))

    def _logarithms(self, scores: Floats) -> Tensor:
        return self.site.new_tensor(scores).clamp(min=_MIN_SCORE).log()
