"""What people's answers change about the scores.

The model's own score is the prior, and a Gaussian process learns only what it gets wrong: boxes that look like a wrong
one go down, and those like a right one go up. Far from any answer, nothing changes.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from camoflow.components.discovery.exemplar.stored_rows import store_rows
from camoflow.components.imaging.images import Floats

MAX_LESSONS = 2048

_LOG_ODDS_AT_THRESHOLD = -0.6  # about a third of such boxes are right; counting them makes up for the misses
_SHARPNESS = 3  # how fast the odds of a box being right grow with the odds of its score
# Standard deviations of the prior, in log odds: for what a box looks like, and for its size.
_LOOKS_SPREAD = 3
_SIZE_SPREAD = 0.5
_ANCHOR_WEIGHT = 2  # of all unanswered boxes together, for each answer, if the answers are all alike
_STRENGTHS = (1.0, 0.5, 0.25, 0.0)
_NEWTON_STEPS = 20
_NEWTON_DAMPING = 0.4


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Boxes, as far as corrections tell them apart."""

    embeddings: Tensor  # centred, and of unit length
    log_sizes: Tensor  # boxes × (width, height)


class Corrections(nn.Module):
    """For boxes with embeddings of `width` channels, and for so many `kinds`."""

    embeddings: Tensor
    log_sizes: Tensor
    weights: Tensor  # how far each stored box pushes those like it, for each kind

    def __init__(self, width: int, kinds: int) -> None:
        super().__init__()
        self.register_buffer("embeddings", torch.zeros(MAX_LESSONS, width))
        self.register_buffer("log_sizes", torch.zeros(MAX_LESSONS, 2))
        self.register_buffer("weights", torch.zeros(MAX_LESSONS, kinds))

    def forward(self, boxes: Evidence, scores: Floats) -> Floats:
        """The corrected scores, as boxes × kinds."""
        is_used = self.weights.any(dim=1)
        if not is_used.any():
            return scores
        stored = Evidence(embeddings=self.embeddings[is_used], log_sizes=self.log_sizes[is_used])
        change = _covariance(boxes, stored) @ self.weights[is_used]
        return (change.new_tensor(scores).logit(eps=1e-6) + change / _SHARPNESS).sigmoid().cpu().numpy()

    def fit(self, boxes: Evidence, *, scores: Floats, verdicts: Floats, threshold: float) -> float:
        """Learn from answers, in place of any earlier ones.

        Args:
            boxes: Up to `MAX_LESSONS` boxes in the answered photos.
            scores: Theirs before any correction, as boxes × kinds.
            verdicts: In the same shape: 1 for right, 0 for wrong, and NaN where there is no answer.
            threshold: The model's, which ties its scores to the odds of being right.

        Returns:
            How far the answers are followed, from 0 to 1, as the mean over the kinds that have any.
        """
        covariance = _covariance(boxes, boxes).cpu().double()
        threshold_logit = torch.tensor(threshold).logit(eps=1e-6)
        priors = _SHARPNESS * (torch.from_numpy(scores).double().logit(eps=1e-6) - threshold_logit)
        priors += _LOG_ODDS_AT_THRESHOLD
        weights, strengths = [], []
        for prior, of_kind in zip(priors.T, torch.from_numpy(verdicts).T, strict=True):
            own_weights, strength = _fit_one_kind(covariance, prior, of_kind)
            weights.append(own_weights * strength)
            if not of_kind.isnan().all():
                strengths.append(strength)
        store_rows(self.embeddings, boxes.embeddings)
        store_rows(self.log_sizes, boxes.log_sizes)
        store_rows(self.weights, torch.stack(weights, dim=1))
        return float(np.mean(strengths)) if strengths else 0.0


def _covariance(first: Evidence, second: Evidence) -> Tensor:
    """First × second: how much each pair's errors go together. It is 0 for boxes with nothing in common."""
    looks = torch.expm1(first.embeddings @ second.embeddings.T) / math.e
    sizes = torch.exp(-torch.cdist(first.log_sizes, second.log_sizes).square())
    return _LOOKS_SPREAD**2 * looks + _SIZE_SPREAD**2 * sizes


def _fit_one_kind(covariance: Tensor, prior: Tensor, verdicts: Tensor) -> tuple[Tensor, float]:
    """The boxes' weights by Laplace's approximation (Rasmussen and Williams, 2006), and how far to trust them."""
    is_answered = ~verdicts.isnan()
    if not is_answered.any():
        return torch.zeros_like(prior), 0.0
    # Someone who marks only the false alarms does not mean that all boxes are wrong. So the more one-sided the
    # answers are, the more the unanswered boxes count as a vote for their present scores.
    one_sidedness = (2 * verdicts[is_answered].mean() - 1) ** 4
    anchor_weight = _ANCHOR_WEIGHT * one_sidedness * is_answered.sum() / (~is_answered).sum().clamp(min=1)
    counts = torch.where(is_answered, 1.0, anchor_weight.clamp(max=1))
    targets = torch.where(is_answered, verdicts, prior.sigmoid())

    weights = torch.zeros_like(prior)
    for _ in range(_NEWTON_STEPS):
        change = covariance @ weights
        probability = (prior + change).sigmoid()
        curvature = counts * probability * (1 - probability)
        system = torch.eye(len(prior)) + curvature[:, None] * covariance
        step = torch.linalg.solve(system, curvature * change + counts * (targets - probability))
        weights = torch.lerp(step, weights, _NEWTON_DAMPING)

    # Each answer is predicted from all the others. If that is worse than the prior, they contradict each other.
    variance = torch.linalg.solve(system.T, covariance).diagonal()
    variance_without_own = variance / (1 - curvature * variance)
    change_without_own = covariance @ weights - variance_without_own * weights

    def error_at(strength: float) -> float:
        logits = (prior + strength * change_without_own)[is_answered]
        return round(float((logits.sigmoid() - verdicts[is_answered]).square().mean()), 3)

    return weights, min(_STRENGTHS, key=error_at)
