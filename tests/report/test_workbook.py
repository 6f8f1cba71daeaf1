"""`checked.xlsx` holds the measured values, with the flagged cells and no others colored."""

import openpyxl
import pandas as pd
import pytest

import geosieve
from geosieve.report import workbook
from geosieve.result import get_result_data

ORANGE, PINK = "FFFFD08A", "FFF4A6C6"


@pytest.fixture(scope="module")
def workbook_path(site_result, tmp_path_factory):
    workbook.write_workbook(get_result_data(site_result), path := tmp_path_factory.mktemp("book") / "checked.xlsx")
    return path


def assert_flags_are_marked(path, site):
    sheet = openpyxl.load_workbook(path)["Data"]
    body = [cell for row in sheet.iter_rows(min_row=2) for cell in row]
    colors = {cell.coordinate: cell.fill.fgColor.rgb for cell in body if cell.fill.fill_type}
    assert colors == {"D9": ORANGE, "D24": ORANGE, "C32": PINK}
    assert {cell.coordinate for cell in body if cell.comment} == set(colors)
    assert "an estimate, not a measurement" in sheet["D9"].comment.text
    assert list(sheet.values) == [tuple(site.columns), *site.itertuples(index=False, name=None)]


def test_the_flagged_cells_are_marked_and_no_value_changes(workbook_path, site):
    assert_flags_are_marked(workbook_path, site)


def test_libreoffice_reads_the_same_marks(resave_in_libreoffice, workbook_path, site):
    assert_flags_are_marked(resave_in_libreoffice(workbook_path)[0], site)


def test_the_second_sheet_is_the_worklist(workbook_path, site_result, site):
    sheet, flags = pd.read_excel(workbook_path, sheet_name=1, engine="openpyxl"), site_result.outliers
    assert (
        sheet[["variable", "value", "reason"]].values.tolist() == flags[["variable", "value", "reason"]].values.tolist()
    )
    assert sheet[["hole", "depth (m)"]].values.tolist() == site.loc[flags["row"], ["hole", "depth (m)"]].values.tolist()
    assert list(sheet["expected"]) == pytest.approx(list(flags["expected"]), rel=1e-3)


def test_empty_cells_markers_and_labels_stay_as_written(site, tmp_path):
    site["su (kPa)"] = [None, ">80", "NP", *site["su (kPa)"][3:]]
    site.to_csv(tmp_path / "site.csv", index=False)
    workbook.write_workbook(get_result_data(geosieve.detect(tmp_path / "site.csv")), tmp_path / "file.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook(tmp_path / "file.xlsx")["Data"]["D"][1:4]] == [
        None,
        ">80",
        "NP",
    ]

    workbook.write_workbook(
        get_result_data(geosieve.detect(site.set_axis(site.index + 10**17))), tmp_path / "frame.xlsx"
    )
    sheet = openpyxl.load_workbook(tmp_path / "frame.xlsx")["Data"]
    assert (sheet["A9"].value, sheet["E9"].fill.fgColor.rgb) == ("100000000000000007", ORANGE)


def test_a_large_table_gives_only_the_worklist(site_result, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_CELL_COUNT", 159)
    monkeypatch.setattr(workbook, "MAX_FLAG_COUNT", 2)
    workbook.write_workbook(get_result_data(site_result), tmp_path / "checked.xlsx")
    saved = openpyxl.load_workbook(tmp_path / "checked.xlsx")
    assert saved.sheetnames == ["Worklist"]
    assert saved["Worklist"]["A5"].value.startswith("1 less probable")
