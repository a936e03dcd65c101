"""On made-up embeddings: the detector scores bottles and cans alike, and only bottles are wanted."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from camoflow.components.datasets.sample import Sample
from camoflow.components.discovery.exemplar.answers import verdicts_on
from camoflow.components.discovery.exemplar.consensus import Consensus
from camoflow.components.discovery.exemplar.corrections import Corrections, Evidence
from camoflow.components.discovery.exemplar.settings import ExemplarSettings
from camoflow.components.imaging.shapes import Box

WIDTH, THRESHOLD, COUNT = 32, 0.3, 60
IS_BOTTLE = np.arange(COUNT) % 2 == 0
SCORES = np.full((COUNT, 1), 0.35)


def boxes(seed):
    noise = torch.randn(COUNT, WIDTH, generator=torch.Generator().manual_seed(seed)) * 0.1
    noise[:, 0] += torch.from_numpy(np.where(IS_BOTTLE, 1, -1))
    return Evidence(embeddings=F.normalize(noise), log_sizes=torch.full((COUNT, 2), 3.0))


def corrected(verdicts):
    """The scores of other boxes than the answered ones, and the trust in the answers."""
    corrections = Corrections(WIDTH, kinds=1)
    trust = corrections.fit(boxes(0), scores=SCORES, verdicts=verdicts[:, None], threshold=THRESHOLD)
    return corrections(boxes(1), SCORES)[:, 0], trust


def test_a_few_answers_carry_over_to_boxes_that_look_alike():
    scores, trust = corrected(np.where(np.arange(COUNT) < 10, IS_BOTTLE, np.nan))
    assert ((scores >= THRESHOLD) == IS_BOTTLE).all()
    assert trust == 1


def test_marking_only_false_alarms_removes_them_and_keeps_the_rest():
    scores, _ = corrected(np.where(IS_BOTTLE, np.nan, 0))
    assert ((scores >= THRESHOLD) == IS_BOTTLE).all()


def test_answers_that_contradict_each_other_count_for_less():
    scores, trust = corrected((np.arange(COUNT) // 2 % 2).astype(float))
    assert trust < 1
    assert scores == pytest.approx(SCORES[:, 0], abs=0.07)


def test_without_an_answer_nothing_changes():
    scores, _ = corrected(np.full(COUNT, np.nan))
    assert (scores == SCORES[:, 0]).all()


def test_a_box_borrows_the_scores_of_those_like_it():
    consensus = Consensus(WIDTH, ExemplarSettings())
    consensus.fit(boxes(0).embeddings, np.where(IS_BOTTLE, 0.6, 0.1)[:, None])
    scores = consensus(boxes(1).embeddings, SCORES)[:, 0]
    assert scores[IS_BOTTLE].min() > 0.5
    assert scores[~IS_BOTTLE].max() < 0.15


@pytest.mark.parametrize(("is_complete", "elsewhere"), [(False, np.nan), (True, 0)])
def test_only_a_complete_photo_says_anything_about_unanswered_boxes(is_complete, elsewhere):
    can, no_cup = Box((0, 0, 20, 20), "can"), Box((50, 0, 70, 20), "cup", kept=False)
    answers = () if is_complete else (can, no_cup)
    photo = Sample("a", "a" * 64, ".png", 200, 200, "", boxes=(can,), answers=answers)
    xyxy = np.array([(1, 1, 21, 21), no_cup.xyxy, (55, 0, 75, 20), (100, 100, 120, 120)])
    expected = [[1, 0], [elsewhere, 0], [elsewhere] * 2, [elsewhere] * 2]
    np.testing.assert_array_equal(verdicts_on(xyxy, photo, ("can", "cup")), expected)


def test_a_kind_without_answers_does_not_lower_the_trust():
    verdicts = np.column_stack([IS_BOTTLE, np.full(COUNT, np.nan)])
    trust = Corrections(WIDTH, kinds=2).fit(
        boxes(0), scores=SCORES.repeat(2, 1), verdicts=verdicts, threshold=THRESHOLD
    )
    assert trust == 1
