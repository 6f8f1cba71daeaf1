"""Whole workbooks: cells as they are displayed, and sheets that are joined or stacked."""

import tracemalloc
import zipfile

import numpy as np
import pytest
from table_files import create_workbook, load_workbook

import geosieve
from geosieve import DataError
from geosieve.readers import load_table

LAB = [["Depth (m)", "w (%)", "su (kPa)"], *([1.5 * index, 50 + index % 3, 20 + index] for index in range(1, 9))]
MOISTURE = [["Hole", "Depth", "Sample", "w"], ["A", 1, 1, 20], ["A", 1, 1, 22], ["A", 2, 2, 30], ["B", 1, 1, 40]]


def list_rows(table, columns):
    return table.frame[columns].astype(object).where(table.frame[columns].notna(), None).to_numpy().tolist()


def test_sheets_of_different_tests_are_joined(tmp_path):
    limits = [
        ["Atterberg limits"],
        ["Borehole", "Depth (cm)", "Sample", "LL"],
        ["b", 100, "1", 60],
        ["A", 100, "1", "NP"],
    ]
    limits += [["A", 200, "9", 55], ["C", 100, "1", 70]]
    table = load_workbook(tmp_path, create_workbook(Moisture=[MOISTURE[0], ["", "m"], *MOISTURE[1:]], Limits=limits))
    assert list_rows(table, ["Hole", "Depth", "Sample", "w", "LL"]) == [
        ["A", 1, "1", 20, None],
        ["A", 1, "1", 22, None],
        ["A", 2, "2", 30, None],
        ["B", 1, "1", 40, 60],
        ["A", 2, "9", None, 55],
        ["C", 1, "1", None, 70],
    ]
    assert table.get_numeric_column("LL").raw_text == {0: "NP"}
    assert table.format_sources([3, 3], ["w", "LL"]) == ["job.xlsx, Moisture!D6", "job.xlsx, Limits!D3"]


def test_equal_result_on_two_sheets_is_one_value_and_a_different_one_is_another(tmp_path):
    triaxial = [["Hole", "Depth", "w", "su", "bulk density"], ["A", 2, 30, 50, 1.9], ["B", 1, 44, 60, 1.8]]
    table = load_workbook(tmp_path, create_workbook(Moisture=MOISTURE, Triaxial=triaxial))
    assert list_rows(table, ["w", "su"]) == [[20, None], [22, None], [30, 50], [40, None], [44, 60]]
    assert [str(location) for location in table.get_location(2, "w").repeats] == ["job.xlsx, Triaxial!C2"]


def test_conflicting_labels_of_joined_rows_are_both_kept(tmp_path):
    book = create_workbook(
        A=[["Hole", "Depth", "w", "Remarks"], ["A", 1, 20, "wet"]],
        B=[["Hole", "Depth", "LL", "Remarks"], ["A", 1, 40, "sieved"]],
    )
    assert list_rows(load_workbook(tmp_path, book), ["Remarks", "Remarks (B)"]) == [["wet", "sieved"]]


def test_sheets_of_holes_are_stacked(tmp_path):
    table = load_workbook(tmp_path, create_workbook(BH1=LAB, BH2=LAB[:4], BH3=[row[:2] for row in LAB[:3]]))
    assert table.frame.groupby("hole")["su (kPa)"].agg(["size", "count"]).to_numpy().tolist() == [
        [8, 8],
        [3, 3],
        [2, 0],
    ]
    assert table.format_sources([9], ["w (%)"]) == ["job.xlsx, BH2!B3"]


def test_equal_hole_names_on_sheets_of_one_layout_stay_separate(tmp_path):
    table = load_workbook(tmp_path, create_workbook(North=MOISTURE, South=MOISTURE))
    assert table.frame["sheet"].tolist() == ["North"] * 4 + ["South"] * 4


def test_log_sheet_supplies_strata(tmp_path):
    log = [["Hole", "From (m)", "To (m)", "Stratum"], ["A", 0, 2, "Fill"], ["A", 2, 9, "Clay"], ["B", 0, 0.5, "Fill"]]
    table = load_workbook(tmp_path, create_workbook(Log=log, Moisture=MOISTURE + [["B", 3, 2, 41]] * 8))
    assert list_rows(table, ["stratum"])[:4] == [["Fill"], ["Fill"], ["Clay"], [None]]


def test_unrelated_sheet_is_reported_and_can_be_selected(tmp_path):
    prices = [["item", "cost"], *([index, 2.5 * index] for index in range(200))]
    table = load_workbook(tmp_path, create_workbook(Cover=[["Report"]], Blank=[], Prices=prices, Lab=LAB))
    assert (list(table.frame), table.provenance.unread_row_counts) == (LAB[0], {"Prices": 200})
    for sheet in ("Prices", "prices", 2):
        assert list(geosieve.read(tmp_path / "job.xlsx", sheet=sheet)) == ["item", "cost"]
    with pytest.raises(DataError, match=r"no sheet 'Labs'.*'Lab'"):
        load_table(tmp_path / "job.xlsx", sheet="Labs")


@pytest.mark.parametrize(("number_format", "factor"), [("0%", 100), ("0.0%", 100), ('0.0"%"', 1)])
def test_percent_format_is_read_as_displayed(tmp_path, number_format, factor):
    book = create_workbook(Lab=[["w", "su"], [0.545, 20], [0.07, 30]])
    for cell in book["Lab"]["A"]:
        cell.number_format = number_format
    table = load_workbook(tmp_path, book)
    assert table.frame["w"].tolist() == ([54.5, 7] if factor == 100 else [0.545, 0.07])
    assert table.get_location(0, "w").unit_factor == factor


def test_opendocument_percentage_is_read_as_displayed(tmp_path):
    cells = ['"string"><text:p>w</text:p></table:table-cell>', '"percentage" office:value="0.545"/>']
    rows = "".join(f"<table:table-row><table:table-cell office:value-type={cell}</table:table-row>" for cell in cells)
    with zipfile.ZipFile(tmp_path / "site.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<office:body><table:table table:name="A">{rows}</table:table></office:body>')
    assert load_table(tmp_path / "site.ods").frame["w"].tolist() == [54.5]


def test_merged_label_is_repeated_and_merged_result_is_not(tmp_path):
    rows = [["Stratum", "Depth", "w", "LL"], ["Fill", 1, 18, 30], ["Fill", 2, 20, 31], ["Peat", 3, 310, 400]]
    book = create_workbook(Lab=[*rows, [None, None, 340], [None, 5, 30, 50]])
    for cells in ("A4:A5", "B4:B5", "D4:D5"):
        book["Lab"].merge_cells(cells)
    table = load_workbook(tmp_path, book)
    assert list_rows(table, rows[0])[3:] == [["Peat", 3, 340, None], [None, 5, 30, 50]]
    assert table.format_sources([3], ["Depth"]) == ["job.xlsx, Lab!B4"]


def test_formula_without_saved_value_is_not_assessed(tmp_path):
    book = create_workbook(Lab=LAB)
    book["Lab"]["C4"] = "=2*150"
    book.save(tmp_path / "job.xlsx")
    result = geosieve.detect(tmp_path / "job.xlsx")
    assert result.not_assessed["source"].tolist() == ["job.xlsx, Lab!C4"]
    assert any("no saved value" in note for note in result.notes)


@pytest.mark.parametrize(
    ("address", "value"),
    [("R1048576", " "), ("XFD1048576", 1), ("B900000", 7), ("XFD3", "checked"), ("ZZ1", "checked")],
)
def test_distant_cell_changes_nothing(tmp_path, address, value):
    book = create_workbook(Lab=[[], *LAB])
    book["Lab"][address] = value
    book.save(tmp_path / "job.xlsx")
    tracemalloc.start()
    table = load_table(tmp_path / "job.xlsx")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(table.frame.to_numpy(), LAB[1:])
    assert table.format_sources([7], ["su (kPa)"]) == ["job.xlsx, Lab!C10"]
    assert peak_bytes < 20_000_000
    assert value == " " or "Skipped" in table.notes[0]
