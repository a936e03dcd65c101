"""What a person sees in MLflow and Prefect after two nights, in a real browser."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

import camoflow
from camoflow.infra.services.prefect_login import prefect_login
from camoflow.infra.workspace import Workspace
from tests.helpers import camdiff_recipe, chromium, needs
from tests.prefect_api import prefect_api

pytestmark = needs(chromium(), "Chromium")
PATIENCE = 90_000  # milliseconds


@pytest.fixture(scope="module")
def site(tmp_path_factory, drawn, tiny):
    folder = tmp_path_factory.mktemp("pages")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAMOFLOW_HOME", str(folder / ".camoflow"))
        patch.setattr("camoflow.infra.services.mongodb.find_mongod", lambda: None)
        try:
            services = camoflow.up()
            recipe = camdiff_recipe(folder / "recipe.yaml", drawn, tiny, browse=False)
            first, second = (camoflow.night(recipe, date) for date in ("2027-01-01", "2027-01-02"))
            yield SimpleNamespace(workspace=Workspace.current(), services=services, first=first, second=second)
        finally:
            camoflow.down()


@pytest.fixture
def page(site):
    """A first visit. Its `outside` lists the requests that it tried to send to anyone else."""
    own = (site.services["mlflow"].address, site.services["prefect"].address, "data:", "blob:")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page(viewport={"width": 1800, "height": 1600})
        page.set_default_timeout(PATIENCE)
        page.outside = []

        def refuse(route):
            page.outside.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith(own), refuse)
        yield page


def sees(page, text):
    expect(page.get_by_text(text).first).to_be_visible(timeout=PATIENCE)


def s_of(night):
    return night.evaluation.datasets["camo"].metrics["s_measure"]


def test_the_link_that_up_prints_opens_the_runs_with_their_scores(site, page):
    page.goto(site.services["mlflow"].pages["camouflage"])
    for text in ("v1 moths · train", "v2 moths · evaluate", "1 S on camo", str(round(s_of(site.second), 4))):
        sees(page, text)
    assert page.outside == []


def test_a_versions_page_has_its_scores_data_and_decision_and_leads_to_its_evaluation(site, page):
    page.goto(f"{site.services['mlflow'].address}/#/models/moths/versions/2")
    for text in (f"S on camo: {s_of(site.second):.3f}", "Not promoted", "moths-train-generated@"):
        sees(page, text)
    link = page.get_by_role("link", name="All scores and worst cases").get_attribute("href")
    page.goto(f"{site.services['mlflow'].address}/{link}")
    sees(page, "v2 moths · evaluate")
    sees(page, re.compile(r"camo: Found \d of 6 hidden objects in 6 photos"))


def test_comparing_runs_leads_with_s(site, page):
    runs = ",".join(f'"{night.evaluation.run_id}"' for night in (site.first, site.second))
    page.goto(f'{site.services["mlflow"].address}/#/compare-runs?runs=[{runs}]&experiments=["1"]')
    metrics = page.locator("a[href*=metric]")
    expect(metrics.first).to_have_text("1 S on camo", timeout=PATIENCE)


def test_a_nights_page_tells_its_story_and_asks_no_one_else(site, page):
    api, address = prefect_api(site.workspace), site.services["prefect"].address
    (run,) = api.post("/flow_runs/filter", json={"flow_runs": {"name": {"any_": ["moths 2027-01-02"]}}}).json()
    page.goto(address)
    page.get_by_placeholder("admin:pass").fill(prefect_login(site.workspace))
    page.keyboard.press("Enter")
    page.wait_for_url("**/dashboard*")
    page.set_viewport_size({"width": 1400, "height": 4000})
    page.goto(f"{address}/runs/flow-run/{run['id']}")
    story = ("train moths", "Epoch 1: loss", "moths@2 on camo: Found", "moths@2 was not promoted")
    for text in story:
        sees(page, text)
    assert page.get_by_text("Finished in state Completed").count() <= 1
    log_file = max(site.workspace.root.glob("logs/moths-*.log")).read_text()
    assert [text for text in story if text not in log_file] == []

    (summary,) = api.post("/artifacts/filter", json={"flow_runs": {"id": {"any_": [run["id"]]}}}).json()
    assert "moths@2 was not promoted" in summary["data"].replace("\\", "").splitlines()[0]
    page.goto(f"{address}/artifacts/artifact/{summary['id']}")
    scores = page.get_by_role("row").filter(has_text="structure score").first
    expect(scores).to_contain_text(re.compile(rf"{s_of(site.second):.3f}\s*{s_of(site.first):.3f}"), timeout=PATIENCE)
    sees(page, "All contracts passed")
    assert page.outside == []
