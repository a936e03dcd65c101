import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camoflow.components.camdiff.prompts import choose_subject, family, prompt_for
from camoflow.components.camdiff.regions import free_regions
from camoflow.components.camdiff.settings import GenerationSettings
from camoflow.components.imaging.shapes import area, size_of, slices


def regions(mask, seed=0, **ratios):
    return free_regions(mask, GenerationSettings(**ratios), np.random.default_rng(seed))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(1, 300), st.integers(1, 300), st.lists(st.floats(0, 1), min_size=4, max_size=4), st.floats(0.1, 1))
def test_regions_are_disjoint_bounded_and_clear_of_the_object(width, height, edges, ratio_mask):
    mask = np.zeros((height, width), bool)
    (top, bottom), (left, right) = sorted(int(e * height) for e in edges[:2]), sorted(int(e * width) for e in edges[2:])
    mask[top:bottom, left:right] = True
    used = mask.astype(int)
    for region in regions(mask, ratio_mask=ratio_mask):
        used[slices(region)] += 1
        assert used[slices(region)].size == area(region) <= 0.25 * ratio_mask * mask.size + 1e-6
    assert used.max() <= 1


def test_a_cell_is_tested_as_a_rectangle_and_stays_one():
    mask = np.ones((400, 400), bool)
    mask[:, :40] = False
    (region,) = regions(mask)
    assert area(region) == pytest.approx(0.75 * 40 * 400, rel=0.03)
    assert size_of(region)[1] > 9 * size_of(region)[0]
    assert regions(mask, ratio_min=0.11) == []


def test_slivers_come_last_and_the_rest_in_random_order():
    mask = np.zeros((400, 400), bool)
    mask[150:, 40:230] = True
    orders = [regions(mask, seed) for seed in range(20)]
    assert all(
        order[-1][0] < 40
        for order in (regions(np.pad(np.ones((400, 190), bool), ((0, 0), (40, 170))), s) for s in range(9))
    )
    assert len({order[0] for order in orders}) > 1


def test_prompts_come_from_the_name_then_the_users_list_then_cod10k():
    rng = np.random.default_rng(0)
    assert prompt_for(choose_subject("Owl", ["moth"], rng)) == "an owl"
    assert choose_subject("Other", ["moth"], rng) == "moth"
    assert len({choose_subject(None, [], rng) for _ in range(200)}) > 50
    assert family(choose_subject("GhostPipefish", [], rng)) == "fish" != family("starfish")
    assert family("cat") != family("caterpillar")
