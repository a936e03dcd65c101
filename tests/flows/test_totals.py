"""From a count's folder to a total and its page."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import datetime, timedelta

import av
import numpy as np
import pytest
from PIL import Image

import camoflow
from camoflow.components.counting.record import read_count, write_count
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.drawing import PREDICTED
from camoflow.components.totals import checking
from tests.drawn_footage import BOTTLE, river, water
from tests.helpers import chromium, cli, needs, write
from tests.surveys import count_colours, count_of, fill_in, made_up, rows_in, write_river_photos


class Survey:
    def __init__(self, root):
        self.photos, self.folder, self.truth = root / "photos", root / "count", {}

    def add(self, numbers):
        self.truth |= write_river_photos(self.photos, numbers)
        return count_colours(self.folder, self.photos)

    def check(self, only=None):
        fill_in(self.folder, lambda row: self.truth[row["file"]], only)
        return camoflow.report(self.folder)

    @property
    def true_total(self):
        return sum(sum(numbers.values()) for numbers in self.truth.values())

    @property
    def page(self):
        return (self.folder / "report.html").read_text()


@pytest.fixture
def survey(tmp_path):
    survey = Survey(tmp_path)
    survey.add(range(40))
    return survey


def test_the_commands_go_from_an_uncorrected_count_to_a_total_with_a_margin(survey):
    assert "100 items, uncorrected" in cli("report", survey.folder).stdout
    assert "Uncorrected count" in survey.page
    assert "Added 15 photos" in cli("sample", survey.folder).stdout
    survey.check()
    total = cli("report", survey.folder, "--json", "--title", "The Meuse")
    assert total["counted"] == 100 < total["total"]
    assert total["low"] <= survey.true_total == 114 <= total["high"]
    assert sum(kind["total"] for kind in total["kinds"].values()) == total["total"]
    assert f"between <b>{total['low']}</b> and <b>{total['high']}</b>" in survey.page
    assert "<h1>The Meuse</h1>" in survey.page
    assert f"(95% interval: {total['low']} to {total['high']})" in cli("report", survey.folder).stdout


def test_the_pictures_show_the_counted_items(survey):
    camoflow.sample(survey.folder)
    for row in rows_in(survey.folder):
        pixels = np.asarray(Image.open(survey.folder / row["picture"])).astype(int)
        has_a_box = (np.abs(pixels - PREDICTED).max(axis=2) < 50).sum() > 40
        assert has_a_box == (row["counted_bottle"] != "0")


def test_the_seed_decides_the_sample(survey, tmp_path):
    drawn = []
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        camoflow.sample(shutil.copytree(survey.folder, tmp_path / name), 8, seed=seed)
        drawn.append(rows_in(tmp_path / name))
    assert drawn[0] == drawn[1] != drawn[2]


def test_drawing_more_keeps_the_answers_and_checking_all_gives_the_truth(survey):
    camoflow.sample(survey.folder)
    first = survey.check()
    answers = rows_in(survey.folder)
    sampled = camoflow.sample(survey.folder, 100)
    assert (sampled.added, sampled.checked, sampled.waiting) == (25, 15, 25)
    assert rows_in(survey.folder)[:15] == answers
    assert camoflow.report(survey.folder) == replace(first, waiting=25)
    final = survey.check()
    assert final.low == final.total == final.high == survey.true_total


def test_stopping_early_is_a_smaller_sample_and_skipping_widens_the_interval(survey, tmp_path):
    smaller = shutil.copytree(survey.folder, tmp_path / "smaller")
    camoflow.sample(smaller, 10)
    fill_in(smaller, lambda row: survey.truth[row["file"]])
    camoflow.sample(survey.folder, 15)
    assert not survey.check(only=range(4)).corrected
    stopped = survey.check(only=range(10))
    assert stopped.kinds == camoflow.report(smaller).kinds
    skipping = survey.check(only=[14])
    assert (skipping.checked, skipping.skipped) == (11, 4)
    assert skipping.high - skipping.low > 1.5 * (stopped.high - stopped.low)
    assert "skipped 4 photos" in survey.page


def test_a_kind_that_nobody_filled_in_is_not_taken_for_zero(survey):
    camoflow.sample(survey.folder)
    fill_in(survey.folder, lambda row: {"bottle": survey.truth[row["file"]]["bottle"]})
    total = camoflow.report(survey.folder)
    assert total.kinds["bottle"].corrected
    assert (total.corrected, total.kinds["bag"].corrected, total.kinds["bag"].total) == (False, False, 20)


def test_new_footage_stands_apart_until_some_of_it_is_checked(survey):
    camoflow.sample(survey.folder)
    before = survey.check()
    survey.add(range(40, 80))
    camoflow.sample(survey.folder, 10)
    grown = camoflow.report(survey.folder)
    assert (grown.total, grown.low, grown.high) == (before.total, before.low, before.high)
    assert (grown.counted, grown.newer_files, grown.counted_in_newer_files) == (200, 40, 100)
    assert "No check stands for 40 files" in survey.page
    assert sum(row["file"] >= "040" for row in rows_in(survey.folder)[15:]) >= 8
    after = survey.check()
    assert after.newer_files == 0
    assert after.low <= survey.true_total <= after.high


def test_the_check_of_a_changed_file_is_kept_and_not_used(survey):
    camoflow.sample(survey.folder)
    survey.check()
    first = rows_in(survey.folder)[0]
    write(survey.photos, {first["file"]: water(seed=999)})
    survey.add([])
    total = camoflow.report(survey.folder)
    assert (total.checked, total.skipped, total.newer_files) == (14, 0, 1)
    assert camoflow.sample(survey.folder, 1).outdated == 1
    assert rows_in(survey.folder)[0] == first


def test_checks_outlive_a_recount_by_another_detector_but_not_another_region(survey):
    camoflow.sample(survey.folder)
    survey.check()
    count = read_count(survey.folder)
    fewer = tuple(replace(footage, items=footage.items[1:], model="other") for footage in count.footage)
    write_count(replace(count, footage=fewer), survey.folder)
    total = camoflow.report(survey.folder)
    assert total.counted < total.low <= survey.true_total <= total.high
    write_count(replace(count, rules=replace(count.rules, region=((0, 0), (9, 0), (9, 9)))), survey.folder)
    assert not camoflow.report(survey.folder).corrected


def test_deleted_footage_is_not_drawn_and_no_check_stands_for_it(survey):
    for file in sorted(survey.photos.iterdir())[:10]:
        file.unlink()
    assert camoflow.sample(survey.folder).missing_files == 10
    assert survey.check().newer_files == 10


def test_answers_without_their_sample_are_refused_and_left_alone(survey):
    camoflow.sample(survey.folder)
    survey.check()
    answers = rows_in(survey.folder)
    (survey.folder / "sample.json").unlink()
    with pytest.raises(CamoflowError, match=r"not in the sample\.json"):
        camoflow.sample(survey.folder)
    assert rows_in(survey.folder) == answers


def test_a_spreadsheet_that_was_left_open_does_not_undo_what_was_entered_in_the_viewer(survey):
    camoflow.sample(survey.folder)
    sheet = survey.folder / "checks.csv"
    open_in_a_spreadsheet = sheet.read_bytes()
    checking.fill_in(survey.folder, rows_in(survey.folder)[0]["picture"], {"bottle": 9, "bag": 0})
    sheet.write_bytes(open_in_a_spreadsheet)
    assert camoflow.sample(survey.folder, 1).checked == 1
    assert rows_in(survey.folder)[0]["true_bottle"] == "9"
    fill_in(survey.folder, lambda row: {"bottle": 8, "bag": 0}, only=[0])
    assert checking.open_checking(survey.folder).checks()[0].true == {"bottle": 8, "bag": 0}


def test_a_folder_without_a_count_is_refused(tmp_path):
    for command in (camoflow.sample, camoflow.report):
        for folder in (tmp_path, tmp_path / "missing"):
            with pytest.raises(CamoflowError, match="camoflow count"):
                command(folder)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("rules", "expected"), [({}, [3, 2]), ({"line": ((160, 0), (160, 180))}, [2, 3])])
def test_an_item_belongs_to_the_clip_in_which_it_appears_or_crosses_the_line(tmp_path, rules, expected):
    arrivals = (1, 4, 9, 12, 15)
    clip = river(lambda time: [(100 * (time - at), 30 + 8 * at, BOTTLE) for at in arrivals], seconds=20)
    folder = tmp_path / "count"
    count_colours(folder, write(tmp_path / "videos", {"a.mp4": clip}), **rules)
    assert ("crosses the line" in camoflow.sample(folder).instructions[0]) == bool(rules)
    rows = sorted(rows_in(folder), key=lambda row: row["from"])
    assert [(row["from"], int(row["counted_bottle"])) for row in rows] == list(
        zip(["0:00:00", "0:00:10"], expected, strict=True)
    )
    with av.open(str(folder / rows[1]["picture"])) as container:
        assert container.duration / av.time_base == pytest.approx(10, abs=0.2)
    fill_in(folder, lambda row: {"bottle": 3, "bag": 0})
    assert camoflow.report(folder).total == 6
    assert "a.mp4 at 0:00:" in (folder / "report.html").read_text()


def test_a_large_count_gives_a_small_page_without_torch(tmp_path):
    start = datetime(2026, 1, 1, 20)
    nights = [
        made_up(f"{n}.mp4", range(0, 36_000, 360), seconds=36_000, taken_at=start + timedelta(days=n), location=(5, n))
        for n in range(80)
    ]
    count_of(nights, folder=tmp_path)
    script = "import sys; sys.modules['torch'] = None; from camoflow.flows.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "report", tmp_path, "--json"], capture_output=True, check=True)
    assert json.loads(done.stdout)["total"] == 8000
    assert (tmp_path / "report.html").stat().st_size < 100_000


@needs(chromium(), "Chromium")
def test_the_page_fits_a_phone_needs_nothing_else_and_keeps_names_as_text(survey):
    sync_api = pytest.importorskip("playwright.sync_api")
    name = "<script>alert(1)</script>" + "long" * 30
    count = read_count(survey.folder)
    placed = tuple(replace(footage, location=(5.0, 45.0), camera=name) for footage in count.footage)
    write_count(
        replace(count, footage=placed, rules=replace(count.rules, kinds=("bottle", "bag", name))), survey.folder
    )
    camoflow.report(survey.folder, title=name)
    assert not re.search("<script|https?:", survey.page)
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page(viewport={"width": 360, "height": 700})
        page.route("**", lambda route: route.abort())
        page.set_content(survey.page)
        assert page.locator("h1").inner_text() == name
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 14
