"""From labelled photos to verdicts on the model's own boxes, which `Corrections` learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Sample
from camoflow.components.devices import each_on_device
from camoflow.components.discovery.detector import kind_of
from camoflow.components.discovery.exemplar.corrections import MAX_LESSONS
from camoflow.components.discovery.exemplar.finder import Finder
from camoflow.components.discovery.exemplar.scorer import Scorer
from camoflow.components.imaging.boxes import corners_of, intersections, ious
from camoflow.components.imaging.images import Floats

_SAME_OBJECT_IOU = 0.5
_SAME_BOX_IOU = 0.8  # a box that is only near a wrong one may well be right
_MAX_COMPLETE_PHOTOS = 100
_MAX_UNANSWERED = 300


@dataclass(frozen=True, kw_only=True)
class _Judged:
    """The boxes of one photo."""

    xyxy: Floats
    embeddings: Tensor
    scores: Floats  # boxes × kinds, before any correction
    verdicts: Floats  # as `verdicts_on` gives them


@dataclass(frozen=True, kw_only=True)
class AnswerTeacher:
    finder: Finder
    scorer: Scorer
    threshold: float
    blobs: Blobs
    cache: Path | None

    def teach(self, photos: Sequence[Sample]) -> float:
        """Fit the scorer's corrections to photos that have answers, or complete labels.

        Returns:
            How far the answers are followed, from 0 to 1.
        """
        answered = [photo for photo in photos if photo.answers]
        complete = [photo for photo in photos if not photo.answers][:_MAX_COMPLETE_PHOTOS]
        judged = list(each_on_device(self._judge, answered + complete, self.finder.device, "Looking at the answers"))
        xyxy = np.concatenate([photo.xyxy for photo in judged])
        embeddings = torch.cat([photo.embeddings for photo in judged])
        scores = np.concatenate([photo.scores for photo in judged])
        verdicts = np.concatenate([photo.verdicts for photo in judged])

        chosen = _most_telling(scores, verdicts)
        return self.scorer.corrections.fit(
            self.scorer.evidence(xyxy[chosen], embeddings[chosen]),
            scores=scores[chosen],
            verdicts=verdicts[chosen],
            threshold=self.threshold,
        )

    def _judge(self, photo: Sample) -> _Judged:
        labels = self.finder.settings.labels
        image = load_image(photo, self.blobs)
        candidates = self.finder.candidates(image, self.cache)
        checked = len(candidates.embeddings)

        # An answer about a box that the model does not propose counts too, with the threshold for a score.
        answered_xyxy = corners_of(photo.answers)
        is_proposed = ious(answered_xyxy, candidates.xyxy[:checked]).max(axis=1, initial=0) >= _SAME_BOX_IOU
        other_xyxy = answered_xyxy[~is_proposed]
        other_embeddings = self.finder.crops.embed_boxes(image, other_xyxy, self.finder.device)
        other_scores = np.full((len(other_xyxy), len(labels)), self.threshold)

        xyxy = np.concatenate([candidates.xyxy[:checked], other_xyxy])
        return _Judged(
            xyxy=xyxy,
            embeddings=torch.cat([candidates.embeddings, other_embeddings]),
            scores=np.concatenate([self.scorer.uncorrected_scores(candidates)[:checked], other_scores]),
            verdicts=verdicts_on(xyxy, photo, labels),
        )


def verdicts_on(xyxy: Floats, photo: Sample, labels: Sequence[str]) -> Floats:
    """Boxes × kinds: 1 where a box in `photo` is known to be of a kind, 0 where it is known not to be, else NaN."""
    verdicts = np.full((len(xyxy), len(labels)), np.nan)
    if photo.answers:
        for wrong in (answer for answer in photo.answers if not answer.kept):
            verdicts[ious(xyxy, corners_of([wrong]))[:, 0] >= _SAME_BOX_IOU, kind_of(wrong, labels)] = 0
    else:
        crowds = corners_of([box for box in photo.boxes if box.crowd])
        verdicts[~intersections(xyxy, crowds).any(axis=1)] = 0
    for right in (box for box in photo.boxes if not box.crowd):
        is_on_object = ious(xyxy, corners_of([right]))[:, 0] >= _SAME_OBJECT_IOU
        verdicts[is_on_object] = np.arange(len(labels)) == kind_of(right, labels)
    return verdicts


def _most_telling(scores: Floats, verdicts: Floats) -> Floats:
    """The positions of the best-scored boxes with an answer, and then of some without."""
    best_first = np.argsort(-scores.max(axis=1), kind="stable")
    is_answered = ~np.isnan(verdicts[best_first]).all(axis=1)
    return np.concatenate([best_first[is_answered], best_first[~is_answered][:_MAX_UNANSWERED]])[:MAX_LESSONS]
