"""Over many samples from made-up sites, whose truth is known."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.totals import count_of_photos, simulate
from camoflow.components.totals.sample import Sample
from camoflow.components.totals.totals import totals_of
from tests.helpers import ROOT
from tests.surveys import count_of, made_up


def site(photos, *, mean=5.0, recall=0.6, false_alarms=0.5, seed=0):
    rng = np.random.default_rng(seed)
    true = rng.poisson(rng.gamma(1.5, mean / 1.5, photos))
    return true.tolist(), (rng.binomial(true, recall) + rng.poisson(false_alarms, photos)).tolist()


def checked_total(true, kept, rounds, seed=0, skip_fullest=0):
    """Each round is how many photos there are by then, and how many of them are drawn."""
    count, sample = count_of_photos(kept), Sample()
    for photos, number in rounds:
        sample.extend(replace(count, footage=count.footage[:photos]), at_hand=[True] * photos, number=number, seed=seed)
    units = sample.units_of(count)
    truth = dict(zip(units.identities, true, strict=True))
    checked = sorted(sample.picks, key=lambda pick: -truth[pick.identity])[skip_fullest:]
    return totals_of(units, sample, {pick.picture: {"item": truth[pick.identity]} for pick in checked})[0]


def share_that_holds(totals, true):
    return np.mean([total.low <= sum(true) <= total.high for total in totals])


@pytest.mark.parametrize(("recall", "false_alarms"), [(0.4, 0.3), (0.9, 4), (0.7, 1.5)])
def test_the_interval_holds_the_truth_and_beats_counting_by_hand(recall, false_alarms):
    trial = simulate(*site(50, recall=recall, false_alarms=false_alarms), size=15, samples=400)
    assert trial.coverage >= 0.9
    assert trial.width < 0.9 * trial.width_by_hand


def test_the_interval_allows_for_items_in_photos_that_seem_empty():
    trial = simulate(*site(400, mean=0.08, recall=0.4, false_alarms=0.01), size=15, samples=150)
    assert trial.coverage >= 0.9
    assert trial.coverage_by_hand < 0.8


def test_checks_without_an_error_confirm_the_count_but_leave_a_margin():
    true, _ = site(200)
    total = checked_total(true, true, [(200, 15)])
    assert total.total == sum(true)
    assert total.low < 0.95 * sum(true)
    assert total.high > 1.05 * sum(true)


def test_finding_nothing_does_not_prove_that_there_is_nothing():
    total = checked_total([0] * 300, [0] * 300, [(300, 15)])
    assert (total.total, total.low) == (0, 0)
    assert total.high > 30


def test_the_promised_number_of_checks_about_halves_the_interval():
    true, kept = site(150)

    def mean_width(number):
        totals = [checked_total(true, kept, [(150, number)], seed) for seed in range(60)]
        return np.mean([total.high - total.low for total in totals])

    more = checked_total(true, kept, [(150, 15)]).checks_to_halve
    assert 0.42 < mean_width(15 + more) / mean_width(15) < 0.55


def test_early_footage_does_not_outweigh_later_footage_that_the_detector_finds_harder():
    early, late = site(30, recall=1), site(120, recall=0.3, seed=1)
    true, kept = early[0] + late[0], early[1] + late[1]
    totals = [checked_total(true, kept, [(30, 20), (150, 10)], seed) for seed in range(150)]
    assert np.mean([total.total for total in totals]) == pytest.approx(sum(true), rel=0.04)
    assert share_that_holds(totals, true) >= 0.9


def test_the_interval_holds_when_people_skip_the_fullest():
    true, kept = site(60, recall=0.4)
    totals = [checked_total(true, kept, [(60, 15)], seed, skip_fullest=3) for seed in range(200)]
    assert np.mean([total.total for total in totals]) < 0.9 * sum(true)
    assert share_that_holds(totals, true) >= 0.9


def test_short_and_long_videos_weigh_by_their_length():
    lengths = [3, 600] * 10
    count = count_of(made_up(f"{n}.mp4", np.arange(0.5, length, 2), seconds=length) for n, length in enumerate(lengths))
    sample = Sample()
    sample.extend(count, at_hand=[True] * 20, number=15, seed=0)
    units = sample.units_of(count)
    clips = {pick.picture: units.unit_at(units.position_of(pick.identity, pick.clip)) for pick in sample.picks}
    one_a_second = {picture: {"bottle": round(clip.end - clip.start)} for picture, clip in clips.items()}
    assert totals_of(units, sample, one_a_second)[0].total == pytest.approx(sum(lengths), rel=0.01)


def test_the_benchmark_prints_a_row_for_each_request(tmp_path):
    for draw in (0, 1):
        photos = [{"objects": 2 * kept, "kept": kept} for kept in range(30)]
        (tmp_path / f"river-plastic-{draw}.json").write_text(json.dumps({"scores": {"photos": photos}}))
    command = [sys.executable, "-m", "benchmarks.totals", tmp_path, "--samples", "20"]
    table = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(table) == 3
    assert table[2].startswith("| river-plastic | 30 | -50% | 0% | 100.0% |")
