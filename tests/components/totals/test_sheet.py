import pytest

from camoflow.components.errors import CamoflowError
from camoflow.components.totals.sheet import read_sheet

KINDS = ("bouteille écrasée", "bag")
TEXT = "picture,file,true_bouteille écrasée,true_bag\r\nchecks/001-a.jpg,été.jpg,12,0\r\nchecks/002-b.jpg,b.jpg,,3\r\n"
ANSWERS = {"checks/001-a.jpg": {"bouteille écrasée": 12, "bag": 0}, "checks/002-b.jpg": {"bag": 3}}


def sheet_of(tmp_path, data):
    (tmp_path / "checks.csv").write_bytes(data)
    return read_sheet(tmp_path / "checks.csv", KINDS)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace(",", ";").replace("12", "12,00").encode("cp1252"),
        TEXT.replace(",", "\t").encode("utf-16"),
        TEXT.replace("\r\n", "\r").encode("mac-roman"),
        TEXT.encode("ascii", "replace"),
        f"sep=,\nMy checks,,,\n{TEXT},,,\nSum,,12,3\n".encode(),
        TEXT.replace("true_bag", " True Bag ").replace("12", '" 12.0"').encode(),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, data):
    sheet = sheet_of(tmp_path, data)
    assert sheet.answers(KINDS) == ANSWERS
    sheet.write()
    assert read_sheet(sheet.file, KINDS).answers(KINDS) == ANSWERS


def test_peoples_columns_and_delimiter_are_written_back(tmp_path):
    text = "picture;true_bag;Who\nchecks/001-a.jpg;2;Ana;foam?\n"
    sheet_of(tmp_path, text.encode()).write()
    written = (tmp_path / "checks.csv").read_text("utf-8-sig")
    assert written == "picture;true_bag;Who;column_4\nchecks/001-a.jpg;2;Ana;foam?\n"


@pytest.mark.parametrize("cell", ["1.000", "2.5", "-1", "many", "3?"])
def test_a_cell_that_is_no_whole_number_is_named(tmp_path, cell):
    with pytest.raises(CamoflowError, match=r"true_bouteille écrasée of checks/001-a\.jpg"):
        sheet_of(tmp_path, TEXT.replace("12", cell).encode()).answers(KINDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{TEXT}checks/001-a.jpg,été.jpg,9,0", "two different rows"),
        (TEXT.replace("file", "true_bag"), "two columns"),
        (TEXT.replace("picture", "Bild"), "no header"),
    ],
)
def test_an_ambiguous_sheet_is_refused(tmp_path, text, message):
    with pytest.raises(CamoflowError, match=message):
        sheet_of(tmp_path, text.encode())
