import csv
import io
from dataclasses import replace

import numpy as np

from camoflow.components.imaging.images import encode_jpeg
from camoflow.components.reports.camdiff_tables import (
    Traits,
    differences_table,
    paper_tables,
    published_table,
    slices_table,
)
from camoflow.components.reports.rendering import render_report
from camoflow.components.reports.report import Gallery, Picture, Report
from camoflow.components.reports.results import headline_table
from camoflow.components.reports.shortcut import verdicts
from camoflow.components.reports.study_answers import camdiff_answer
from camoflow.components.reports.tables import Table
from camoflow.components.reports.worst_cases import gallery_of
from tests.components.reports.cells import cell, detector
from tests.helpers import chromium, needs


def test_tables_give_spread_intervals_slices_and_both_views_of_leaks():
    cells = [
        cell(name, seed=seed, clean=0.8 + 0.02 * seed, added=added)
        for name, added in (("original", 0.5), ("generated", 0))
        for seed in (0, 1)
    ]
    assert headline_table(cells, ["camo"]).rows[0][2] == "0.810 ± 0.014"
    assert next(paper_tables(cells, ["camo"])).rows[0][4] == "0.815 ± 0.014"
    rows = {tuple(row[:3]): row[3:] for row in differences_table(cells, ["camo"]).rows}
    gain, low, high, images, clear = rows["net: generated against original", "camo-generated", "structure score (S) ↑"]
    assert (gain, images, clear) == ("+0.050", "40", "yes")
    assert float(low) <= 0.05 <= float(high)
    assert rows["net: generated against original", "camo", "structure score (S) ↑"][3:] == ["40", "no"]
    traits = {str(n): Traits(0.01 if n < 10 else 0.3, "Owl" if n < 6 else None) for n in range(40)}
    assert [row[1:3] for row in slices_table(cells, {"camo": traits}).rows] == [
        ["small objects", "10"],
        ["large objects", "30"],
        ["Owl", "6"],
    ]
    assert all("published" in column for column in published_table(["camo"], False).columns[3:])


def test_users_text_stays_text_in_every_form():
    nasty = r"=<img src=x>|50%_\input{x}"
    gallery = Gallery(title=nasty, summary=nasty, key={}, pictures=[Picture(name=nasty, caption=nasty, jpeg=b"")])
    table = Table("Scores", ["model", f"'>{nasty}"], [[nasty, "-0.010"]], nasty)
    files = render_report(
        Report(title=nasty, answer=[nasty, nasty], verdicts=[nasty], tables=[table], galleries=[gallery])
    )
    text = {path.rpartition(".")[2]: data.decode() for path, data in files.items()}
    assert "<img src=x>" not in text["html"]
    assert "http" not in text["html"]
    assert r"\<img src=x\>\|50%\_" in text["md"]
    assert r"50\%\_\textbackslash{}input\{x\}" in text["tex"]
    assert list(csv.reader(io.StringIO(text["csv"])))[1] == [f"'{nasty}", "-0.010"]


def study_report(galleries=()):
    cells = [cell("original"), cell("generated", added=0.02)]
    return Report(
        title="moths: does generated data help?",
        answer=camdiff_answer(cells, ["camo"]),
        verdicts=verdicts(cells, ["camo"]),
        tables=[headline_table(cells, ["camo"])],
        galleries=galleries,
        appendix=[differences_table(cells, ["camo"])],
    )


def test_every_form_opens_with_the_answer_or_names_its_columns_plainly():
    text = {path: data.decode() for path, data in render_report(study_report()).items()}
    assert text["report.md"].splitlines()[2].startswith("Generated data helped net")
    assert "- **added pixels flagged**: The share of added objects' pixels above 0.5." in text["report.md"]
    latex = text["tables/01-did-generated-data-help.tex"]
    assert r"\caption{Did generated data help? Generated data helped net" in latex
    assert r"\shortstack[l]{added pixels \\ flagged $\downarrow$}" in latex
    assert "added pixels flagged ↓" in text["tables/01-did-generated-data-help.csv"].splitlines()[0]


@needs(chromium(), "Chromium")
def test_the_page_can_be_read_on_a_phone_and_on_a_desktop():
    from playwright.sync_api import expect, sync_playwright

    name = "川/" + "long_" * 30
    jpeg = encode_jpeg(np.zeros((540, 960, 3), np.uint8))
    gallery = gallery_of("net on weir", detector("net", [2, 0, 1]).datasets["test"], lambda rank: jpeg)
    gallery = replace(gallery, pictures=[replace(picture, name=name) for picture in gallery.pictures])
    html = render_report(study_report([gallery]))["report.html"].decode()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        for width in (420, 1280):
            page = browser.new_page(viewport={"width": width, "height": 800}, is_mobile=width == 420)
            page.route("**/*", lambda route: route.abort())
            page.set_content(html)
            expect(page.get_by_text("Generated data helped net")).to_be_in_viewport(ratio=1)
            page.get_by_text("Differences, with paired").click()
            expect(page.get_by_role("cell", name="+0.058").first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") == width
            last_figure = page.locator("table").first.locator("td").last.bounding_box()
            assert last_figure["x"] + last_figure["width"] <= width

            expect(page.get_by_text("Errors in 2 of 3 photos.")).to_be_visible()
            expect(page.get_by_text("missed", exact=True)).to_be_visible()
            expect(page.locator("figcaption")).to_have_text([f"missed 2 of 2{name}", f"missed 1 of 2{name}"])
            picture = page.locator("img").first
            small = picture.bounding_box()["width"]
            picture.click()
            assert picture.bounding_box()["width"] > 1.5 * small
            page.mouse.click(200, 400)
            assert picture.bounding_box()["width"] == small
