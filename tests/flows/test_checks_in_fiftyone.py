"""Checking a sample in the FiftyOne App, in a real browser."""

import logging
import re

import pytest

import camoflow
from camoflow.infra.services.mongodb import find_mongod
from tests.drawn_footage import drifting
from tests.helpers import chromium, needs, write
from tests.surveys import count_colours, fill_in, rows_in, write_river_photos

pytestmark = [needs(find_mongod(), "MongoDB"), needs(chromium(), "Chromium")]
sync_api = pytest.importorskip("playwright.sync_api")


def enter(page, *, tile, numbers, rule):
    page.locator("[data-cy=fo-grid] [data-cy=looker]").nth(tile).click()
    page.get_by_text("Enter true numbers").click()
    page.get_by_text(rule).wait_for()
    for position, number in enumerate(numbers):
        page.locator("input[type=number]").nth(position).fill(str(number))
    page.get_by_role("button", name="Execute").click()
    page.get_by_text("true: {} bottle, {} bag".format(*numbers)).wait_for()


def check_the_clip_and_a_photo(address):
    server = address.partition("/datasets")[0]
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page(viewport={"width": 1500, "height": 800})
        page.set_default_timeout(45_000)
        page.route(lambda url: not url.startswith((server, "blob:", "data:")), lambda route: route.abort())
        page.add_locator_handler(page.get_by_role("button", name="Dismiss"), lambda button: button.click())
        page.goto(address)
        enter(page, tile=0, numbers=(3, 1), rule="comes into view")
        page.goto(address.replace("clips", "photos"))
        page.get_by_text("true: 7 bottle, 0 bag").wait_for()
        enter(page, tile=2, numbers=(12, 0), rule="count every item")


def test_numbers_entered_in_the_app_join_those_in_the_sheet(workspace, tmp_path, monkeypatch, caplog):
    footage, folder = write(tmp_path / "footage", {"a.mp4": drifting()}), tmp_path / "count"
    write_river_photos(footage, range(4))
    count_colours(folder, footage)
    camoflow.sample(folder)
    first_photo = [row["file"].endswith("png") for row in rows_in(folder)].index(True)
    fill_in(folder, lambda row: {"bottle": 7, "bag": 0}, only=[first_photo])

    def check_and_press_ctrl_c(seconds):
        check_the_clip_and_a_photo(re.search(r"FiftyOne is at (\S+)", caplog.text)[1])
        raise KeyboardInterrupt

    monkeypatch.setattr("camoflow.flows.steps.browse.sleep", check_and_press_ctrl_c)
    with caplog.at_level(logging.INFO, "camoflow"):
        sampled = camoflow.sample(folder, browse=True)
    assert (sampled.added, sampled.checked, sampled.waiting) == (0, 3, 2)
    true = {row["file"]: (row["true_bottle"], row["true_bag"]) for row in rows_in(folder)}
    assert true.pop("a.mp4") == ("3", "1")
    assert list(true.values()) == [("7", "0"), ("", ""), ("12", "0"), ("", "")]
