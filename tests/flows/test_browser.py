"""The FiftyOne App in a real browser. The tests share one App, and each has datasets of its own."""

import io
import re
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageColor

import camoflow
from camoflow.components.datasets.reviews import rejected_identities, reviewed_boxes
from camoflow.flows.inputs.materials import publish_drawn_examples
from camoflow.flows.inputs.reviews import collect_reviews
from camoflow.infra.services.lifecycle import running
from camoflow.infra.services.mongodb import find_mongod
from camoflow.infra.store.reviews import reviews_of
from camoflow.infra.viewer.connection import app_service, connected
from camoflow.infra.workspace import Workspace
from tests import fixed_models
from tests.fixed_models import FALSE_ALARM, HIT, MISSED, WIDTH, write_kinds, write_photos
from tests.helpers import chromium, needs, wait_for, write

pytestmark = [needs(find_mongod(), "MongoDB"), needs(chromium(), "Chromium")]
sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

BLUE, RED, ORANGE, GREEN, YELLOW = "#29b6f6", "#ff1744", "#ff9100", "#00e676", "#ffc400"
GREY = "#9e9e9e"
USERS_PLUGIN = """
import fiftyone.operators as foo
from fiftyone.operators import types

class Mine(foo.Operator):
    config = foo.OperatorConfig(name="mine")

    def resolve_placement(self, ctx):
        return types.Placement(types.Places.SAMPLES_GRID_ACTIONS, types.Button(label="Mine"))

def register(plugin):
    plugin.register(Mine)
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    write(folder, {"plugins/mine/__init__.py": USERS_PLUGIN, "plugins/mine/fiftyone.yml": "name: x\noperators: [mine]"})
    with pytest.MonkeyPatch.context() as patch, sync_api.sync_playwright() as playwright:
        patch.setenv("CAMOFLOW_HOME", str(folder / ".camoflow"))
        patch.setenv("FIFTYONE_PLUGINS_DIR", str(folder / "plugins"))
        fixed_models.register(patch)
        workspace = Workspace.current()
        with connected(workspace) as uri, running(workspace, app_service(uri)) as address:
            browser = playwright.chromium.launch(executable_path=chromium())
            yield SimpleNamespace(workspace=workspace, address=address, browser=browser)


class Window:
    def __init__(self, app):
        self.app = app
        self.page = app.browser.new_page(viewport={"width": 1800, "height": 900})
        self.page.set_default_timeout(45_000)
        self.page.route(lambda url: not url.startswith((app.address, "blob:", "data:")), lambda route: route.abort())
        self.page.add_locator_handler(self.page.get_by_role("button", name="Dismiss"), lambda button: button.click())
        self.tiles = self.page.locator("[data-cy=fo-grid] [data-cy=looker]")
        self.modal = self.page.locator("[data-cy=modal]")

    def open(self, path, tiles):
        self.page.goto(f"{self.app.address}/datasets/{path}")
        expect(self.page.get_by_role("checkbox").first).to_be_checked()  # the tags, which are switched on last
        expect(self.tiles).to_have_count(tiles)

    def select(self, first, last=None):
        for position, modifiers in [(first, []), *([(last, ["Shift"])] if last else [])]:
            self.tiles.nth(position).hover()
            self.tiles.nth(position).locator("label").click(modifiers=modifiers)
        count = 1 + (last or first) - first
        expect(self.tiles.locator("input:checked")).to_have_count(count)

    def press(self, label, within=None):
        (within or self.page).get_by_text(label, exact=True).click()

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def open_sample(self):
        """Gives the canvas, once the sample is on it."""
        self.tiles.first.click()
        canvas = self.modal.locator("[data-cy=modal-looker-container] canvas[canvas-loaded=true]")
        expect(canvas).to_be_visible()
        return canvas

    def reviews(self, dataset):
        collect_reviews(self.app.workspace)
        return list(reviews_of(self.app.workspace.store, dataset).values())


@pytest.fixture
def window(app):
    expect.set_options(timeout=45_000)
    window = Window(app)
    yield window
    window.page.close()
    expect.set_options(timeout=None)


def pixels_of(element):
    return np.array(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)


def centre_of(colour, pixels, tolerance=25):
    """Of the pixels in that colour, as x and y. None if there are hardly any."""
    rows, columns = np.nonzero(np.abs(pixels - ImageColor.getrgb(colour)).max(axis=2) < tolerance)
    return (columns.mean(), rows.mean()) if len(rows) > 200 else None


def test_a_detectors_hits_false_alarms_and_misses_are_seen_and_explained(window, tmp_path):
    camoflow.ingest(write_photos(tmp_path, [0, 1], labelled=True), "labelled")
    camoflow.browse("labelled", ["boxes"], serve=False)
    window.open("labelled", tiles=2)
    expect(window.tiles.first).to_contain_text("found 1 of 2, 1 false")
    expect(window.tiles.first.get_by_text("1 false")).to_have_css("background-color", f"rgb{ImageColor.getrgb(RED)}")
    window.sees("Mine")

    window.press("Key")
    for meaning in ("Hit: a detection", "False alarm: a detection", "Missed: a labelled object", "Under the model's"):
        window.sees(meaning)
    window.page.get_by_role("button", name="Done").click()

    pixels = pixels_of(window.open_sample())
    hit, false_alarm, missed = (centre_of(colour, pixels) for colour in (BLUE, RED, ORANGE))
    assert false_alarm[0] > hit[0] + 200
    assert missed[1] > hit[1] + 200
    assert centre_of(GREY, pixels)[0] > false_alarm[0] + 200  # under the threshold

    window.press("Right", within=window.modal)
    window.sees("Marked 2 boxes as right.")
    expect(window.tiles.first).to_contain_text("right: ")


def test_each_kind_has_its_own_hits_false_alarms_and_misses(window, tmp_path):
    camoflow.ingest(write_kinds(tmp_path, [40, 41]), "sorted")
    camoflow.browse("sorted", ["kinds"], serve=False)
    window.open("sorted", tiles=2)
    expect(window.tiles.first).to_contain_text("can: found 1 of 1, 1 false; cup: found 0 of 1")
    window.press("Key")
    for line in ("on a labelled object (can 2)", "on no labelled object (can 2)", "without a detection (cup 2)"):
        window.sees(line)
    window.sees("Of a kind that is not scored (bag 2)")


def test_two_models_are_told_apart_and_the_popups_reject_counts(window, drawn):
    camoflow.generate_camdiff(drawn / "test", "pasted", "paste", drawn / "salient")
    camoflow.browse("pasted", ["left", "right"], serve=False)
    window.open("pasted?view=accepted", tiles=6)
    expect(window.tiles.first).to_contain_text(re.compile(r"S 0\.\d\d.*S 0\.\d\d"))
    expect(window.page.locator("[data-cy=checkbox-record] input")).not_to_be_checked()

    canvas = window.open_sample()
    expect(window.modal.locator("[data-cy=flashlight] [data-cy=looker]")).to_have_count(2)
    pixels = pixels_of(canvas)
    assert centre_of(GREEN, pixels, tolerance=60) and centre_of(YELLOW, pixels, tolerance=60)
    red, green, blue = np.moveaxis(pixels, 2, 0)
    pink_columns = np.flatnonzero(((red > green + 50) & (blue > green)).mean(axis=0) > 0.7)
    blue_columns = np.flatnonzero((blue > red + 50).mean(axis=0) > 0.7)
    assert pink_columns.max() < pixels.shape[1] / 2 < blue_columns.min()

    window.modal.locator("[data-cy=action-tag-sample-labels]").click()
    window.page.locator("[data-cy=label-tag-input]").fill("reject")
    window.page.keyboard.press("Enter")
    with window.page.expect_response("**/tag"):
        window.press("Apply")
    window.open("pasted?view=rejected", tiles=1)
    expect(window.tiles.first).to_contain_text("reject")
    (review,) = window.reviews("pasted")
    assert review.sample.edits and rejected_identities([review])

    window.select(0)
    window.press("Undo")
    expect(window.tiles).to_have_count(0)
    assert window.reviews("pasted") == []


def test_crops_get_verdicts_by_button_least_certain_first(window, tmp_path):
    camoflow.ingest(write_photos(tmp_path, [10, 11, 12]), "crops")
    camoflow.browse("crops", ["boxes"], serve=False)
    window.open("crops?view=check", tiles=9)
    window.select(0, 2)
    window.press("Wrong")
    window.sees("Marked 3 boxes as wrong.")
    expect(window.tiles).to_have_count(6)
    window.select(3, 5)
    window.press("Right")
    expect(window.tiles).to_have_count(3)

    window.open("crops?view=accepted", tiles=3)
    expect(window.tiles.first).to_contain_text("right: 1")
    expect(window.tiles.first).to_contain_text("wrong: 1")
    for review in window.reviews("crops"):
        assert {box.box.xyxy: box.tags for box in review.marked_boxes} == {HIT: ("right",), FALSE_ALARM: ("wrong",)}
    assert len(window.reviews("crops")) == 3


def test_a_missed_box_is_drawn_with_no_set_up(window, tmp_path):
    camoflow.ingest(write_photos(tmp_path, [20]), "drawing")
    camoflow.browse("drawing", ["boxes"], serve=False)
    window.open("drawing", tiles=1)
    window.open_sample()
    window.press("Annotate", within=window.modal)
    window.modal.locator("[data-cy=detection-mode]").click()
    canvas = window.modal.locator("canvas").last
    wait_for(
        lambda: centre_of("#ff2d95", pixels_of(canvas), tolerance=60), 45
    )  # the model's boxes, which show what is missing
    area = canvas.bounding_box()
    x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] * 0.6
    with window.page.expect_response(lambda response: response.request.method == "PATCH"):
        window.page.mouse.move(x, y)
        window.page.mouse.down()
        window.page.mouse.move(x + 100, y + 100, steps=5)
        window.page.mouse.up()

    (photo,) = reviewed_boxes(window.reviews("drawing"), "object").samples
    (drawn,) = [box for box in photo.boxes if not box.crowd]
    assert drawn.xyxy[0] == pytest.approx(WIDTH / 2, abs=2)
    assert photo.answers == (drawn,)


def test_a_newcomer_draws_examples_and_names_new_kinds(window, tmp_path):
    def kinds_drawn():
        return sorted(tagged.box.label for review in window.reviews(name) for tagged in review.marked_boxes)

    def draw(left, kind):
        window.open(name, tiles=len(list(survey.iterdir())))
        window.tiles.first.click()
        window.press("Annotate", within=window.modal)
        window.modal.locator("[data-cy=detection-mode]").click()
        canvas = window.modal.locator("canvas").last
        wait_for(lambda: pixels_of(canvas)[100:-100, 300:-300].std() > 5, 45)  # the photo
        with window.page.expect_response(lambda response: response.request.method == "PATCH"):
            window.page.mouse.move(left, 400)
            window.page.mouse.down()
            window.page.mouse.move(left + 100, 500, steps=5)
            window.page.mouse.up()
        with window.page.expect_response(lambda response: kind in (response.request.post_data or "")):
            window.modal.get_by_role("textbox").fill(kind)

    survey = write_photos(tmp_path / "survey", [40])
    name = camoflow.browse(survey, serve=False).dataset
    draw(500, "garrafa")
    assert kinds_drawn() == ["garrafa"]
    camoflow.browse(write_photos(survey, [41]), serve=False)  # on another day, with a photo more
    draw(900, "lata")
    assert kinds_drawn() == ["garrafa", "lata"]

    examples = publish_drawn_examples(
        window.app.workspace, "found-drawn", scenes=survey, every=None, fallback_label="x"
    )
    store = window.app.workspace.store
    (photo,) = store.load(store.find(examples.reference)).samples
    assert [box.label for box in photo.boxes] == ["garrafa", "lata"]
    assert [box.side for box in photo.boxes] == pytest.approx([30, 30], abs=2)


def test_a_tab_that_was_open_during_an_update_still_gives_verdicts(window, tmp_path):
    camoflow.ingest(write_photos(tmp_path, [30, 31]), "nights")
    camoflow.browse("nights", ["boxes"], serve=False)
    window.open("nights", tiles=2)
    window.select(0)
    camoflow.ingest(write_photos(tmp_path, [32]), "nights")
    camoflow.browse("nights", ["other"], serve=False)
    window.press("Right")
    window.sees("Marked 2 boxes as right.")
    expect(window.tiles).to_have_count(3)

    window.tiles.nth(1).click()
    window.press("Reject", within=window.modal)
    window.sees("Rejected 1 photo.")
    first, second = sorted(window.reviews("nights"), key=lambda review: review.sample.name)
    assert {box.box.xyxy for box in first.marked_boxes} == {HIT, FALSE_ALARM}
    assert MISSED in {box.box.xyxy for box in first.boxes}
    assert (second.sample.name, second.tags) == ("31", ("reject",))
