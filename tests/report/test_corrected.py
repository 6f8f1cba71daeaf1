"""A corrected copy differs from its input in the decided fields, and in nothing else."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import geosieve
from geosieve import DataError

SU, W = "su (kPa)", "w (%)"
SAMPLE_HEADINGS = "LOCA_ID,SAMP_TOP,SAMP_REF,SAMP_TYPE,SAMP_ID"
AGS4 = f"""\
GROUP,SAMP
HEADING,{SAMPLE_HEADINGS}
UNIT,,m,,,
TYPE,ID,2DP,X,PA,ID
DATA,BH1,1.00,1,U,
DATA,BH1,2.00,2,U,
DATA,BH2,2.00,2,U,

GROUP,LLPL
HEADING,{SAMPLE_HEADINGS},LLPL_REM,LLPL_LL,LLPL_PL,LLPL_PI
UNIT,,m,,,,,%,%,
TYPE,ID,2DP,X,PA,ID,X,0DP,XN,0DP
DATA,BH1,1.00,1,U,,a 6"" core; dry,160,25,135
DATA,BH1,2.00,2,U,,,620,26,36

GROUP,TRIT
HEADING,{SAMPLE_HEADINGS},TRIT_DEVF,TRIT_BDEN
UNIT,,m,,,,MPa,kg/m3
TYPE,ID,2DP,X,PA,ID,3SF,0DP
DATA,BH1,2.00,2,U,,0.120,1950
DATA,BH2,2.00,2,U,,1.40,195

GROUP,ISPT
HEADING,LOCA_ID,ISPT_TOP,ISPT_MAIN,ISPT_NVAL,ISPT_REP,ISPT_INC3,ISPT_INC4,ISPT_INC5,ISPT_INC6
UNIT,,m,,,,,,,
TYPE,ID,2DP,0DP,0DP,X,0DP,0DP,0DP,0DP
DATA,BH1,3.00,14,14,N=14,3,3,4,4
DATA,BH1,4.00,20,20,N=20,5,5,5,5
"""
AGS3 = """\
**CLSS
*HOLE_ID,*SAMP_TOP,*SAMP_REF,*SAMP_TYPE,*CLSS_REM,*CLSS_NMC
<UNITS>,m,,,,%
BH1,1.0,1,D,first part,
<CONT>,,,,second part,2.40
BH1,2.0,2,D,,25.1
"""


def write_ags(path, text, line_ending="\r\n", encoding="utf-8"):
    """Quote every field of `text`. A semicolon stands for a comma within a field."""
    lines = [",".join(f'"{field}"' for field in line.split(",")) if line else "" for line in text.splitlines()]
    path.write_bytes(line_ending.join([*lines, ""]).replace(";", ",").encode(encoding))
    return path


def create_decisions(*rows):
    """Each row is the row keys, the variable, the value, and the corrected value or None to exclude it."""
    return pd.DataFrame(
        keys
        | {"variable": variable, "value": value, "decision": "exclude" if new is None else "correct"}
        | {"corrected": new, "reason": "checked"}
        for keys, variable, value, new in rows
    )


def write_copy(path, *rows, **options):
    result = geosieve.detect(path, decisions=create_decisions(*rows) if rows else None, **options)
    return result.write_corrected(path.with_stem("copy"))


def test_round_trip_from_queries_to_a_corrected_file(
    investigation_file, investigation_result, answer_queries, tmp_path
):
    true_values = {"bulk_density": 1.93, "liquid_limit": 71, "water_content": 27, "spt_n": 35}

    def get_reply(query):
        if query["variable"] in true_values:
            return {"decision": "correct", "corrected": true_values[query["variable"]], "reply": "Mistyped"}
        return {"decision": "exclude", "reply": "Failed along a fissure"}

    assert set(investigation_result.findings["variable"]) == {*true_values, "undrained_strength"}
    decided = geosieve.detect(investigation_file, decisions=answer_queries(investigation_result, get_reply))
    assert decided.decisions["applied"].all()
    assert decided.findings.empty
    copy = decided.write_corrected(tmp_path / "corrected.ags")
    assert geosieve.detect(copy.path).findings.empty
    old_fields, new_fields = (path.read_bytes().split(b'"') for path in (investigation_file, copy.path))
    differences = [(old.decode(), new.decode()) for old, new in zip(old_fields, new_fields, strict=True) if old != new]
    expected = [("3", "35"), ("2.7", "27.0"), ("171", "71"), ("145", "45"), ("54", ""), ("27", ""), ("18.97", "1.93")]
    assert differences == expected
    assert sorted(zip(copy.changes["old"], copy.changes["new"], strict=True)) == sorted(expected)


def test_without_decisions_the_copy_is_identical_although_values_are_flagged(investigation_result, tmp_path):
    copy = investigation_result.write_corrected(tmp_path / "copy.ags")
    assert len(investigation_result.outliers) == 5
    assert (copy.changes.empty, copy.notes) == (True, [])
    assert copy.path.read_bytes() == geosieve.result.get_result_data(investigation_result).table.path.read_bytes()


@pytest.mark.parametrize(
    ("line_ending", "encoding"), [("\r\n", "utf-8-sig"), ("\n", "cp1252"), ("\r", "utf-8"), ("\r\n", "utf-16")]
)
def test_ags_values_are_written_in_the_unit_and_type_of_their_field(tmp_path, line_ending, encoding):
    text = AGS4.replace("dry", "séché")
    path = write_ags(tmp_path / "job.ags", text, line_ending, encoding)
    copy = write_copy(
        path,
        ({"hole": "BH2"}, "undrained_strength", 700, 70),
        ({"hole": "BH2"}, "bulk_density", 0.195, 1.95),
        # The first PI was calculated from the wrong liquid limit, and the second from the right one.
        ({"depth": 1}, "liquid_limit", 160, 60),
        ({"depth": 2}, "liquid_limit", 620, 62),
    )
    expected = text.replace("1.40,195", "0.140,1950").replace("160,25,135", "60,25,35").replace("620", "62")
    assert copy.path.read_bytes() == write_ags(tmp_path / "expected.ags", expected, line_ending, encoding).read_bytes()


def test_an_ags3_value_on_a_continuation_line_is_replaced(tmp_path):
    copy = write_copy(write_ags(tmp_path / "job.ags", AGS3), ({"depth": 1}, "water_content", 2.4, 24))
    assert copy.path.read_bytes() == write_ags(tmp_path / "expected.ags", AGS3.replace("2.40", "24.00")).read_bytes()


def test_a_corrected_sample_depth_changes_in_every_group_of_that_sample(tmp_path):
    text = AGS4.replace("620", "62")
    copy = write_copy(write_ags(tmp_path / "job.ags", text), ({"hole": "BH1", "liquid_limit": 62}, "depth", 2, 2.5))
    expected = text.replace("BH1,2.00", "BH1,2.50")
    assert copy.path.read_bytes() == write_ags(tmp_path / "expected.ags", expected).read_bytes()


def test_an_excluded_blow_count_is_not_read_again_from_other_fields(tmp_path):
    copy = write_copy(write_ags(tmp_path / "job.ags", AGS4), ({"depth": 3}, "spt_n", 14, None))
    assert geosieve.read(copy.path)["spt_n"].dropna().tolist() == [20]


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        (({"depth": 4}, "spt_n", 20, 40), "line 28 .* now breaks a rule"),
        (({"depth": 1}, "liquid_limit", 160, 60.4), "of type 0DP, so 60.4 was written as 60"),
        (({"depth": 1}, "liquid_limit", 160, None), "plasticity_index follows from the excluded liquid_limit"),
        (({"liquid_limit": 160}, "depth", 1, None), "was not emptied, since it is a key"),
        (({"depth": 9}, "liquid_limit", 160, 60), "was not applied: no row has"),
    ],
)
def test_whatever_needs_attention_is_reported(tmp_path, decision, message):
    with pytest.warns(UserWarning) as warnings:
        copy = write_copy(write_ags(tmp_path / "job.ags", AGS4), decision)
    assert [str(warning.message) for warning in warnings] == copy.notes
    assert pd.Series(copy.notes).str.contains(message).any()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("A,1,4.50,30\r\n", "A,1,45.25,\r\n"),
        ('"A, ""x""\ny",1,"4.5",30\n', '"A, ""x""\ny",1,"45.25",\n'),
        ("A;1;4,500;30\n", "A;1;45,250;\n"),
        ("A, 1, 4.5 %, 30\n", "A, 1, 45.25 %, \n"),
        ("A\t1\t4.5E+00\t30\n", "A\t1\t4.525E+01\t\n"),
        ("A   1   4.5   30\n", "A   1   45.25   NA\n"),
    ],
)
def test_delimited_values_keep_the_style_of_their_field(tmp_path, content, expected):
    delimiter = next(mark for mark in (";", "\t", "   ", ",") if mark in content)
    rows = [["hole", "depth", "w(%)", "su"], *(["B", f"{depth}", f"4{depth}.5", f"3{depth}"] for depth in range(2, 8))]
    header, *others = (delimiter.join(row).replace(".", "," if delimiter == ";" else ".") + "\n" for row in rows)
    (path := tmp_path / "site.txt").write_bytes("".join([header, content, *others]).encode())
    copy = write_copy(path, ({"depth": 1}, "w(%)", 4.5, 45.25), ({"depth": 1}, "su", 30, None))
    assert copy.path.read_bytes().decode() == "".join([header, expected, *others])


def test_a_whole_number_is_replaced_with_the_decimal_mark_of_its_file(tmp_path):
    (path := tmp_path / "site.csv").write_text("depth;w\n1;4\n2;41,5\n3;42,5\n4;>80\n")
    copy = write_copy(path, ({"depth": 1}, "w", 4, 40.5), ({"depth": 4}, "w", ">80", 85))
    assert copy.path.read_text() == "depth;w\n1;40,5\n2;41,5\n3;42,5\n4;85\n"


def test_the_file_in_an_archive_is_copied(site, site_file, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "site.zip", "w") as archive:
        archive.write(site_file, "delivery/site.csv")
    result = geosieve.detect(path, decisions=create_decisions(({"hole": "BH1"}, W, -21, 51)))
    assert result.write_corrected(tmp_path / "copy.csv").path.read_text() == site_file.read_text().replace("-21", "51")


@pytest.mark.parametrize("source", ["frame", "site.xlsx", "site.parquet"])
def test_other_formats_give_a_workbook_with_no_estimate(site, tmp_path, source):
    site.to_excel(tmp_path / "site.xlsx", index=False)
    site.to_parquet(tmp_path / "site.parquet")
    decisions = create_decisions(({"hole": "BH1"}, W, -21, None), ({"hole": "BH2"}, SU, site.loc[7, SU], 35))
    result = geosieve.detect(site if source == "frame" else tmp_path / source, decisions=decisions)
    assert list(result.outliers["row"]) == [22]
    copy = result.write_corrected(tmp_path / "copy.xlsx")
    expected = site.copy()
    expected.loc[30, W], expected.loc[7, SU] = np.nan, 35
    pd.testing.assert_frame_equal(pd.read_excel(copy, engine="openpyxl"), expected)
    pd.testing.assert_frame_equal(geosieve.read(copy.path), expected, check_dtype=False)
    with pytest.raises(DataError, match=r"ends in \.xlsx"):
        result.write_corrected(tmp_path / "copy.csv")


def test_no_input_is_overwritten(site_file, tmp_path):
    create_decisions(({"hole": "BH1"}, W, -21, 51)).to_csv(decisions := tmp_path / "decisions.csv", index=False)
    (link := tmp_path / "link.csv").hardlink_to(site_file)
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = geosieve.detect(site_file, decisions=decisions)
    for path in (site_file, link, decisions, tmp_path / "sub" / ".." / "site.csv"):
        with pytest.raises(DataError, match="never overwritten"):
            result.write_corrected(path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents


def test_an_input_that_has_changed_is_not_copied(site_file, tmp_path):
    result = geosieve.detect(site_file)
    site_file.write_text(site_file.read_text().replace("BH1", "BH3"))
    with pytest.raises(DataError, match="has changed since it was read"):
        result.write_corrected(tmp_path / "copy.csv")
    assert not (tmp_path / "copy.csv").exists()
