"""Table 1, saved as people save tables, reads as the clean file does."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from table_files import load_text, save_rows

import geosieve
from geosieve import DataError
from geosieve.readers import limits, load_table
from geosieve.utils.cell_status import CellStatus

CLAY = geosieve.datasets.clay_site()
NAMES = ["ID", *CLAY.columns]
ROWS = [[number, *values] for number, values in zip(CLAY.index, CLAY.to_numpy().tolist(), strict=True)]
UNITS = ["", "-", "kPa", "kPa", "kN/m²", "kPa"]


def format_rows(format_value):
    return [[row[0], *map(format_value, row[1:])] for row in ROWS]


def assert_is_clay(table):
    for column in CLAY:
        np.testing.assert_array_equal(table.frame[column].to_numpy(), CLAY[column].to_numpy(), strict=True)


LAYOUTS = {
    "clean": [NAMES, *ROWS],
    "title rows": [["Laboratory results"], ["Job no.", 2417], ["Client", "Port of Oslo, pier 2"], [], NAMES, *ROWS],
    "units row": [NAMES, UNITS, *ROWS],
    "ruled header": [NAMES, ["---"] * len(NAMES), *ROWS],
    "bracketed units": [NAMES, ["", "[-]", "[kPa]", "(kPa)", "[kPa]", "[kPa]"], *ROWS],
    "one as a unit": [NAMES, ["", 1, "kPa", "kPa", "kPa", "kPa"], *ROWS],
    "group names above": [["", "Index", "Stresses", "", "Strengths", ""], NAMES, UNITS, *ROWS],
    "split header": [["ID", "LI", "Stresses", "", "Strengths", ""], ["", "", *NAMES[2:]], *ROWS],
    "long names above": [["Sample", "Index", "Overburden", "Yield", "Remoulded", "Peak"], NAMES, *ROWS],
    "empty rows": [[], NAMES, [], *ROWS[:5], [""] * 6, [" "], *ROWS[5:], [], []],
    "offset": [[], *(["", "", *row] for row in [NAMES, *ROWS])],
    "notes below": [NAMES, *ROWS, [], ["Notes:"], [1, "Tested to BS 1377, part 7"], ["Checked by", "AB", 2019]],
    "summary rows": [NAMES, *ROWS, ["Mean", 1.4, 36.8, 36.9, 0.78, 11.5], ["Std. dev.", 0.3, 20, 22, 0.3, 6]],
    "inner summary": [NAMES, *ROWS[:8], ["Average", 1.4, 18, 21, 0.5, 7], *ROWS[8:]],
    "repeated header": [NAMES, UNITS, *ROWS[:9], ["Page 2"], NAMES, UNITS, *ROWS[9:]],
    "stray spaces": [[f" {name}\xa0" for name in NAMES], *format_rows(lambda value: f" {value} ")],
    "decimal commas": [NAMES, *format_rows(lambda value: str(value).replace(".", ","))],
    "three decimals": [NAMES, *format_rows("{:.3f}".format)],
    "three decimals after a comma": [NAMES, *format_rows(lambda value: f"{value:.3f}".replace(".", ","))],
    "exponents": [NAMES, *format_rows("{:.3E}".format)],
    "units in cells": [NAMES, *([*row[:2], *(f"{value} kPa" for value in row[2:])] for row in ROWS)],
    "remarks": [[*NAMES, "Remarks"], *([*row, "soft, grey" * (row[0] % 4 == 1)] for row in ROWS)],
}
FILE_FORMATS = [("site.csv", ","), ("site.csv", ";"), ("site.tsv", "\t"), ("site.xlsx", "")]


@pytest.mark.parametrize(("name", "separator"), FILE_FORMATS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_variant_equals_clean_table(tmp_path, layout, name, separator):
    assert_is_clay(load_table(save_rows(tmp_path / name, LAYOUTS[layout], separator)))


@pytest.mark.parametrize(("name", "separator"), FILE_FORMATS)
@pytest.mark.parametrize("separators", [",.", ".,", "\xa0,", " .", "'."])
@pytest.mark.parametrize("decimals", [0, 1])
def test_thousands_separators(tmp_path, separators, decimals, name, separator):
    swap = str.maketrans(",.", separators)
    pascals = [
        [str(row[1]).translate(swap), *(f"{v * 1000:,.{decimals}f}".translate(swap) for v in row[2:])] for row in ROWS
    ]
    frame = load_table(save_rows(tmp_path / name, [NAMES[1:], *pascals], separator)).frame
    np.testing.assert_allclose(frame.to_numpy(), CLAY.to_numpy() * [1, 1000, 1000, 1000, 1000])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    rows = [["Site", *NAMES], ["", *UNITS], *(["Onsøy", *row] for row in ROWS)]
    table = load_table(save_rows(tmp_path / "site.csv", rows, ";", encoding))
    assert_is_clay(table)
    assert (table.frame["Site"][0], table.get_unit("su_re"), table.get_match("su_re").factor) == ("Onsøy", "kN/m²", 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("su\n5,95\n14,2\n", {"su": [5.95, 14.2]}),
        ("depth,su\n1.5-1.95,20 kN/sq\n3,31 kN/sq\n", {"depth": [1.5, 3], "su": [20, 31]}),
        ("a,b\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        ("depth   su\n 1.5  20\n 2.5  31\n", {"depth": [1.5, 2.5], "su": [20, 31]}),
        ("sep=;\ndepth, m;su, kPa\n1,5;20\n2,5;31\n", {"depth, m": [1.5, 2.5], "su, kPa": [20, 31]}),
        ('w, "su, vane"\r20.5, 3\r21.5, −4\r', {"w": [20.5, 21.5], "su, vane": [3, -4]}),
        ("w,su,su\n1.5,2,3\n4,5,6\n", {"w": [1.5, 4], "su": [2, 5], "su (2)": [3, 6]}),
        (",w\n0,1.5\n1,4\n", {"row": [0, 1], "w": [1.5, 4]}),
        ("Sample,0.063,2\nA,35,90\nB,41,95\n", {"Sample": ["A", "B"], "0.063": [35, 41], "2": [90, 95]}),
        (
            ",Vane,,UU,\nw,su,St,su,St\n1,2,3,4,5\n",
            {"w": [1], "Vane su": [2], "Vane St": [3], "UU su": [4], "UU St": [5]},
        ),
        ("Site,w\n1.1,20\n1.10,30\n", {"Site": ["1.1", "1.10"], "w": [20, 30]}),
        ("d;bulk density (Mg/m3)\n1,5;1.907\n2,5;1.914\n", {"d": [1.5, 2.5], "bulk density (Mg/m3)": [1.907, 1.914]}),
        ("d;bulk density (kg/m3)\n1,5;1.907\n2,5;1.914\n", {"d": [1.5, 2.5], "bulk density (kg/m3)": [1907, 1914]}),
        ("Depth,w\n5'-6.5',21\n10',22\n", {"Depth": [5, 10], "w": [21, 22]}),
        ("Water,Liquid\ncontent,limit\n20,40\n", {"Water content": [20], "Liquid limit": [40]}),
        ("Details,Values\nDepth (ft),w\n5'-6.5',21\n", {"Depth (ft)": [5], "w": [21]}),
        ("Sample,w\n007,20\n1E5,30\n", {"Sample": ["007", "1E5"], "w": [20, 30]}),
        ("Site,w\nOslo,1\nOslo,2\nOSLO.,3\n", {"Site": ["Oslo"] * 3, "w": [1, 2, 3]}),
    ],
)
def test_parses_small_files(tmp_path, text, expected):
    assert load_text(tmp_path, text).frame.to_dict("list") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('w,qt\n20,"1,234"\n30,"2,345"\n', r"line 2, column qt: '1,234' may mean 1.234 or 1234"),
        ("w;qt\n20;987\n30;1.234\n", r"line 3, column qt: '1.234' may mean 1.234 or 1234"),
        ("w;rho\n20;1.950\n30;2.010\n25;1,98\n22;1.870\n", r"line 2, column rho: '1.950' may mean"),
        ("w,su\n20.5,30\n21,5,31\n", "line 3 has 3 fields but the header has 2"),
        ('w,note,su\n20,"soft,30\n21,,31\n22,,32\n', "line 2 opens a quote"),
        ("1.5,20\n2.5,30\n3.5,40\n", "has no header"),
        ("w,su\n20,30\n21,31\n22,33\nsu,w\n30,20\n", "line 5 starts a second table"),
        ("w,su\n", "holds no test results"),
        ("", "is empty"),
    ],
)
def test_ambiguous_file_raises_with_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        load_text(tmp_path, text)


@pytest.mark.parametrize("name", ["site.csv", "site.xlsx"])
def test_bounds_and_markers_have_status_and_limit(tmp_path, name):
    cells = [12.5, "<0.5", "> 80", "n/a", "-", "NP", "#DIV/0!", "x", "see log", None, 14, 15]
    table = load_table(save_rows(tmp_path / name, [["ID", "su"], *([index, cell] for index, cell in enumerate(cells))]))
    numbers = table.get_numeric_column("su")
    np.testing.assert_array_equal(numbers.values, [12.5, *[np.nan] * 9, 14, 15])
    censored, missing = [CellStatus.LEFT_CENSORED, CellStatus.RIGHT_CENSORED], [CellStatus.MISSING] * 5
    assert numbers.status[1:10].tolist() == [*censored, *missing, CellStatus.INVALID, CellStatus.MISSING]
    assert numbers.limit[1:3].tolist() == [0.5, 80]
    assert numbers.raw_text == {index: cells[index] for index in range(1, 9)}
    assert table.frame["su"][1] == "<0.5"


def test_number_in_other_unit_is_invalid(tmp_path):
    numbers = load_text(tmp_path, "su (kPa)\n20\n25 kPa\n0.03 MPa\n31\n").get_numeric_column("su (kPa)")
    np.testing.assert_array_equal(numbers.values, [20, 25, np.nan, 31])
    assert numbers.raw_text == {2: "0.03 MPa"}


def test_fills_down_only_labels_given_at_changes(tmp_path):
    once = load_text(tmp_path, "Site,w,Remarks\nA,1,wet\n,2,\nB,3,\n,4,\n")
    assert once.frame["Site"].tolist() == ["A", "A", "B", "B"]
    assert once.frame["Remarks"].count() == 1
    assert "carried down" in once.notes[0]
    assert load_text(tmp_path, "Site,w\nA,1\nA,2\n,3\nB,4\n").frame["Site"].isna().tolist() == [0, 0, 1, 0]


def test_skipped_rows_are_reported(tmp_path):
    table = load_table(
        save_rows(tmp_path / "site.csv", [["Title"], NAMES, *ROWS, ["Mean", 1, 2, 3, 4, 5], ["End of report"]])
    )
    assert table.notes == [
        "Skipped line 1 of site.csv, above the header.",
        "Skipped line 20 of site.csv, as a summary of other rows.",
        "Skipped line 21 of site.csv, as notes below the table.",
    ]


def test_sources_name_physical_cells_and_lines(tmp_path):
    rows = [[], [], *([None] * 22 + row for row in [NAMES, *ROWS[:3], [], *ROWS[3:]])]
    assert load_table(save_rows(tmp_path / "site.xlsx", rows)).format_sources([0, 3], ["LI", "su"]) == [
        "site.xlsx, Lab!X4",
        "site.xlsx, Lab!AB8",
    ]
    table = load_text(tmp_path, 'w,note\n\n20,"two\nlines"\n30,\n')
    assert table.format_sources([0, 1], ["w", "w"]) == ["site.csv, line 3", "site.csv, line 5"]


@pytest.mark.parametrize("tail", ["", "End of report\n"])
@pytest.mark.parametrize(("separator", "decimal_separator"), [(",", "."), (";", ",")])
def test_long_file_with_irregular_rows(tmp_path, separator, decimal_separator, tail):
    values = np.random.default_rng(1).lognormal(1, 1, (5000, 2)).round(3)
    lines = [separator.join(f"{value:.3f}".replace(".", decimal_separator) for value in row) for row in values]
    lines[4000] = f"<1{separator}n/a"
    lines.insert(3000, "")
    values[4000] = np.nan
    table = load_text(tmp_path, f"Title\nw{separator}su\n" + "\n".join(lines) + "\n" + tail)
    np.testing.assert_array_equal(
        np.c_[table.get_numeric_column("w").values, table.get_numeric_column("su").values], values
    )
    assert table.get_numeric_column("w").raw_text == {4000: "<1"}
    assert table.format_sources([2999, 4999], ["w", "su"]) == ["site.csv, line 3002", "site.csv, line 5003"]


def test_opendocument(tmp_path):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in LAYOUTS["clean"])
    with zipfile.ZipFile(tmp_path / "site.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml", f'<office:body><table:table table:name="Lab">{rows}</table:table></office:body>'
        )
    table = load_table(tmp_path / "site.ods")
    assert_is_clay(table)
    assert table.format_sources([0], ["su"]) == ["site.ods, Lab!F2"]


def test_format_is_detected_from_content(tmp_path):
    assert_is_clay(load_table(save_rows(tmp_path / "site.xlsx", LAYOUTS["clean"]).rename(tmp_path / "site.csv")))
    assert_is_clay(load_table(save_rows(tmp_path / "site.tsv", LAYOUTS["clean"], "\t").rename(tmp_path / "site.xls")))


@pytest.mark.parametrize(
    ("limit", "name", "message"),
    [
        ("MAX_TABLE_FILE_BYTES", "site.csv", "takes"),
        ("MAX_CELLS", "site.csv", "18 rows of 6 columns"),
        ("MAX_COLUMNS", "site.csv", "6 columns"),
        ("MAX_OTHER_FILE_BYTES", "site.xlsx", "takes"),
        ("MAX_UNPACKED_WORKBOOK_BYTES", "site.xlsx", "Unpacked"),
        ("MAX_WORKBOOK_CELLS", "site.xlsx", "18 rows of 6 columns"),
    ],
)
def test_size_limits(tmp_path, monkeypatch, limit, name, message):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(DataError, match=f"{message}.*the limit is"):
        load_table(save_rows(tmp_path / name, LAYOUTS["clean"]))


def test_rejects_non_table_input(tmp_path):
    archive = io.BytesIO()
    zipfile.ZipFile(archive, "w").writestr("a.txt", "a")
    for name, content in {"a.xlsx": archive.getvalue(), "b.parquet": b"PAR1", "c.pdf": b"%PDF-1.4"}.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(DataError, match=name):
            load_table(tmp_path / name)
    for data, message in [(tmp_path, "is a directory"), (tmp_path / "none.csv", "no file"), (5, "not int")]:
        with pytest.raises(DataError, match=message):
            load_table(data)


@pytest.mark.parametrize("name", ["site.csv", "site.xlsx"])
def test_layout_does_not_change_flags(tmp_path, name):
    rows = [["Results"], [], NAMES, UNITS, *format_rows(lambda value: str(value).replace(".", ",")), ["Checked by AB"]]
    actual, expected = (geosieve.detect(data).outliers for data in (save_rows(tmp_path / name, rows, ";"), CLAY))
    assert len(expected) > 0
    pd.testing.assert_frame_equal(
        actual[["variable", "value", "probability"]], expected[["variable", "value", "probability"]]
    )
    assert actual["source"][0].endswith(str(expected["row"][0] + 4))


def test_non_utf8_file_has_note_and_accepts_encoding(tmp_path):
    path = tmp_path / "site.csv"
    path.write_bytes("w,σ'v (kPa)\n20,30\n".encode("cp1253"))
    assert "decoded as cp1252" in load_table(path).notes[0]
    table = load_table(path, encoding="cp1253")
    assert (table.notes, table.get_match("σ'v (kPa)").quantity.name) == ([], "effective_stress")
    with pytest.raises(DataError, match=r"line 1 has the byte 0xF3, which is invalid in utf-8"):
        load_table(path, encoding="utf-8")
    with pytest.raises(DataError, match="got 'utf-9'"):
        load_table(path, encoding="utf-9")


@pytest.mark.parametrize("header", ["σv0 (kPa),σp' (kPa)", "°", "γ′,φ′,Δu", "深度,含水率"])
def test_valid_utf8_is_decoded_as_utf8(tmp_path, header):
    table = load_text(tmp_path, f"{header}\n" + ",".join(["1.5"] * len(header.split(","))))
    assert (",".join(table.frame.columns), table.notes) == (header, [])


def test_stray_byte_in_utf8_file_does_not_change_flags(tmp_path):
    path = save_rows(tmp_path / "site.csv", [[*NAMES[:2], "σ′v (kN/m²)", *NAMES[3:], "Remarks"], *ROWS])
    path.write_bytes(path.read_bytes().rstrip() + b",20\xb0C\n")
    result = geosieve.detect(path)
    assert result.outliers["value"].tolist() == geosieve.detect(CLAY).outliers["value"].tolist()
    assert any("not UTF-8" in note for note in result.notes)


def test_random_bytes_are_rejected(tmp_path):
    (tmp_path / "site.csv").write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(DataError, match="is not text"):
        load_table(tmp_path / "site.csv")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", b"%PDF-1.4", "a PDF document"),
        ("a.csv.gz", b"\x1f\x8b\x08", "a gzip archive"),
        ("a.gpj", b"\0\x01\0\0Standard Jet DB\0", "gINT database"),
        ("a.xml", b'<?xml version="1.0"?>\n<Diggs xmlns="x"/>', "DIGGS XML"),
        ("a.xls", b"<html><table></table></html>", "an HTML page"),
        ("a.txt", b'[{"w": 1}]', "JSON"),
        ("a.las", b"~Version\n", "a LAS well log"),
        ("a.docx", b"PK\x03\x04", "a Word document"),
        ("a.xlsx", b"PK\x03\x04\0\0", r"as a workbook: it is damaged, incomplete or in another format\. Save"),
    ],
)
def test_unsupported_format_is_named(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=expected):
        load_table(tmp_path / name)


def test_rows_of_a_test_named_total_are_data(tmp_path):
    rows = [["BH1", "Total" if depth in (2, 7, 9) else "Effective", depth, 20 + depth] for depth in range(1, 10)]
    header, total = ["Hole", "Test", "Depth", "su"], ["Total", "", "", 225]
    table = load_table(save_rows(tmp_path / "site.csv", [header, *rows, total]))
    assert table.frame.to_numpy().tolist() == rows
    assert table.notes == ["Skipped line 11 of site.csv, as a summary of other rows."]


def test_site_named_like_a_statistic_is_data_unless_it_equals_the_statistic(tmp_path):
    assert len(load_text(tmp_path, "Site,w,su\nAby,20,30\nBo,22,34\nMax,21,31\n").frame) == 3
    assert len(load_text(tmp_path, "Site,w,su\nAby,20,30\nBo,22,34\nMax,22,34\n").frame) == 2


def test_last_sample_with_a_remark_is_data(tmp_path):
    rows = [["BH1", depth, 50 + depth, 60, 25, 20] for depth in range(1, 9)] + [["BH2", 1, 590, "too dry to test"]]
    table = load_table(save_rows(tmp_path / "site.csv", [["Hole", "Depth", "w", "LL", "PL", "su"], *rows]))
    liquid_limit = table.get_numeric_column("LL")
    assert (table.frame["w"].iloc[-1], liquid_limit.status[-1]) == (590, CellStatus.MISSING)
    assert liquid_limit.raw_text == {8: "too dry to test"}


def test_spt_notation(tmp_path):
    blows = load_text(tmp_path, 'Depth,SPT N\n5,WOH\n10,4\n15,7\n20,50/3"\n25,R\n').get_numeric_column("SPT N")
    np.testing.assert_array_equal(blows.values, [0, 4, 7, np.nan, np.nan])
    assert (blows.status[3:].tolist(), blows.limit[3]) == ([CellStatus.RIGHT_CENSORED, CellStatus.MISSING], 50)


def test_stratum_is_not_filled_down_into_the_next_hole(tmp_path):
    frame = load_text(tmp_path, "Hole,Stratum,w\nA,Peat,300\n,,310\nB,,20\n,Clay,30\n,,31\n").frame
    assert frame["Stratum"].fillna("").tolist() == ["Peat", "Peat", "", "Clay", "Clay"]


def test_metadata_rows_below_the_header_are_skipped(tmp_path):
    metadata = [["Type", "Double", "Double"], ["Range", "0 / 100", "0 / 1000"], ["Label", "Diepte", "Watergehalte"]]
    rows = [["Name", "DIEPTE", "WATERGEHALTE"], ["Unit", "ft", "%"], *metadata, [1, 1.5, 31], [2, 2.5, 33]]
    table = load_table(save_rows(tmp_path / "site.csv", rows))
    assert (table.frame["WATERGEHALTE"].tolist(), table.get_unit("DIEPTE")) == ([31, 33], "ft")


def test_short_table_beside_the_main_one_is_skipped(tmp_path):
    rows = [["Depth", "w", "", "Cone", "Area ratio"], ["m", "%", "", "A", 0.8], [0.5, 20, "", "B", 0.7]]
    table = load_table(save_rows(tmp_path / "site.csv", rows + [[depth, 21] for depth in range(1, 30)]))
    assert (table.frame.shape, table.get_unit("w")) == ((30, 2), "%")
    assert "from column 4 onwards" in table.notes[0]


def test_results_after_a_spacer_column_are_read(tmp_path):
    rows = [["Depth", "w", "", "LL"], *([depth, 21, "", 40 if depth % 9 == 1 else ""] for depth in range(1, 30))]
    assert load_table(save_rows(tmp_path / "site.csv", rows)).frame["LL"].count() == 4


def test_dash_in_units_row_does_not_overrule_header(tmp_path):
    assert load_text(tmp_path, "Depth,su (MPa)\nm,-\n1.5,0.02\n").get_match("su (MPa)").factor == 1000
