"""The quick half of detecting: weighing candidates against the examples, the site and people's answers."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from camoflow.components.discovery.exemplar.candidates import Candidates, Found
from camoflow.components.discovery.exemplar.consensus import Consensus
from camoflow.components.discovery.exemplar.corrections import Corrections, Evidence
from camoflow.components.discovery.exemplar.crop_check import CropCheck
from camoflow.components.discovery.exemplar.proposals import demote_parts
from camoflow.components.discovery.exemplar.settings import ExemplarSettings
from camoflow.components.imaging.images import Floats


class Scorer(nn.Module):
    """For candidates whose embeddings have `width` channels."""

    def __init__(self, width: int, settings: ExemplarSettings) -> None:
        super().__init__()
        self.settings = settings
        self.checks = nn.ModuleList(CropCheck(width, settings) for _ in settings.labels)
        self.consensus = Consensus(width, settings) if settings.consensus_weight else None
        self.corrections = Corrections(width, len(settings.labels))

    def weigh(self, candidates: Candidates) -> Found:
        """Give each candidate its final score, and the kind that scores best."""
        scores = self.uncorrected_scores(candidates)
        checked = len(candidates.embeddings)
        evidence = self.evidence(candidates.xyxy[:checked], candidates.embeddings)
        scores[:checked] = self.corrections(evidence, scores[:checked])
        best_scores = demote_parts(candidates.xyxy, scores.max(axis=1))
        return Found(xyxy=candidates.xyxy, scores=best_scores, kinds=scores.argmax(axis=1))

    def fit(self, *, wanted: Sequence[Tensor], unwanted: Tensor, scenes: Sequence[Candidates]) -> None:
        """Store what candidates will be compared with, and forget all answers.

        Args:
            wanted: For each kind, its examples' embeddings as objects × views × channels.
            unwanted: The look-alikes' embeddings, in the same shape. There may be none.
            scenes: The candidates in each scene.
        """
        site = torch.cat([candidates.embeddings for candidates in scenes])
        for check, of_kind in zip(self._crop_checks, wanted, strict=True):
            check.fit(wanted=of_kind, unwanted=unwanted, site=site)
        if self.consensus:
            scores = [self._checked_scores(candidates)[: len(candidates.embeddings)] for candidates in scenes]
            self.consensus.fit(self._centred(site), np.concatenate(scores))
        self.corrections.weights.zero_()

    def uncorrected_scores(self, candidates: Candidates) -> Floats:
        """Boxes × kinds: the scores after the crop check and the consensus, but before people's answers."""
        scores = self._checked_scores(candidates)
        if self.consensus:
            checked = len(candidates.embeddings)
            scores[:checked] = self.consensus(self._centred(candidates.embeddings), scores[:checked])
        return scores

    def evidence(self, xyxy: Floats, embeddings: Tensor) -> Evidence:
        """These boxes as the corrections see them."""
        sizes = embeddings.new_tensor(xyxy[:, 2:] - xyxy[:, :2]).clamp(min=1)
        return Evidence(embeddings=self._centred(embeddings), log_sizes=sizes.log())

    @property
    def _crop_checks(self) -> list[CropCheck]:
        """One for each kind."""
        return cast(list[CropCheck], list(self.checks))

    def _centred(self, embeddings: Tensor) -> Tensor:
        """Without what all the site's boxes have in common, which is the same for every kind's check."""
        return self._crop_checks[0].centred(embeddings)

    def _checked_scores(self, candidates: Candidates) -> Floats:
        """Boxes × kinds: the candidates' scores, scaled by the crop checks' opinions."""
        factors = np.full_like(candidates.scores, self.settings.unchecked_factor)
        for kind, check in enumerate(self._crop_checks):
            factors[: len(candidates.embeddings), kind] = check(candidates.embeddings)
        return np.asarray(candidates.scores * factors)
