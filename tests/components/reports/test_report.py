import csv
import io

import numpy as np

from camoflow.components.reports.camdiff_tables import (
    Traits,
    differences_table,
    paper_tables,
    published_table,
    slices_table,
)
from camoflow.components.reports.rendering import render_report
from camoflow.components.reports.results import headline_table
from camoflow.components.reports.tables import Table
from tests.components.reports.cells import cell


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
    files = render_report(
        nasty,
        [nasty],
        [Table("Scores", ["model", "gain"], [[nasty, "-0.010"]], nasty)],
        {nasty: np.zeros((4, 4, 3), np.uint8)},
    )
    text = {path.rpartition(".")[2]: data.decode() for path, data in files.items()}
    assert "<img src=x>" not in text["html"]
    assert "http" not in text["html"]
    assert r"\<img src=x\>\|50%\_" in text["md"]
    assert r"50\%\_\textbackslash{}input\{x\}" in text["tex"]
    assert list(csv.reader(io.StringIO(text["csv"])))[1] == [f"'{nasty}", "-0.010"]
