"""Damaged and irregular AGS text."""

import random
from pathlib import Path

import pandas as pd
import pytest
from ags_text import SAMPLE, format_ags3, format_ags4, list_findings, list_values, read_groups

import geosieve
from geosieve.readers.ags import AgsSource, read_ags, read_ags_files
from geosieve.readers.text import DecodedText, encode_utf8

SAMPLES = Path(__file__).parents[1] / "readers/samples"
RECORDS = ("A|1|1|D|21|first|", "A|2|2|D|22|second|", "A|3|3|D|23|third|")
AGS4 = format_ags4("LNMC", f"{SAMPLE} _MC@% _REM _LAB", *RECORDS)
AGS3 = format_ags3("CLSS", f"{SAMPLE} _NMC@% _REM _LAB", *RECORDS)


@pytest.mark.parametrize("text", [AGS4, AGS3], ids=["ags4", "ags3"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"2","2",', '"2",'),
        ('"2","2",', '"2","2","2",'),
        ('"2","2",', '"2"."2",'),
        ('"2","2",', '"2,"2",'),
        ('"2","2",', '"2""2",'),
        ('"22","second",""', '"2'),
        ('"second",""', '"second","'),
    ],
)
def test_a_damaged_line_costs_only_that_line(tmp_path, text, old, new):
    table = read_groups(tmp_path, text.replace(old, new))
    assert list_values(table, "water_content") == [21, 23]
    assert [finding[:2] for finding in list_findings(table)] == [("structure", 5)]


@pytest.mark.parametrize("text", [AGS4, AGS3], ids=["ags4", "ags3"])
@pytest.mark.parametrize("remark", ['6" pipe', '6"" pipe', "two\nlines", "a, b", "ends with a break\n", 'Area "C"'])
def test_irregular_text_in_a_field_is_read(tmp_path, text, remark):
    table = read_groups(tmp_path, text.replace("second", remark))
    assert list_values(table, "water_content") == [21, 22, 23]
    assert not table.provenance.findings
    assert table.get_location(2, "water_content").line == 6 + remark.count("\n")


@pytest.mark.parametrize("name", ["lab4.ags", "lab3.ags"])
@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode() + b"\x1a",
        lambda text: text.replace("\n", " \n").encode("utf-16"),
        lambda text: text.rstrip().replace('","', '", "').encode(),
    ],
)
def test_a_resaved_file_reads_the_same(tmp_path, name, encode):
    (tmp_path / "copy.txt").write_bytes(encode((SAMPLES / name).read_text()))
    pd.testing.assert_frame_equal(geosieve.read(tmp_path / "copy.txt"), geosieve.read(SAMPLES / name))


@pytest.mark.parametrize("text", [AGS4, AGS3], ids=["ags4", "ags3"])
def test_a_file_saved_by_a_spreadsheet_reads_the_same(tmp_path, text):
    lines = text.replace('"', "").splitlines()
    table = read_groups(tmp_path, *(line + "," * (11 - line.count(",")) + "\n" for line in lines))
    assert list_values(table, "water_content") == [21, 22, 23]
    assert not table.provenance.findings


def test_a_continuation_line_is_cited_and_never_joins_another_record(tmp_path):
    records = ("A|1|1|D||runs", "<CONT>||||21| on", "A|2|2|D|", "<CONT>||||99|", "A|3|3|D|23|")
    table = read_groups(tmp_path, format_ags3("CLSS", f"{SAMPLE} _NMC _REM", *records))
    assert list_values(table, "water_content") == [21, 23]
    location = table.get_location(0, "water_content")
    assert (str(location), location.field_index) == ("job.ags, line 5 (CLSS_NMC)", 4)
    assert [line for _, line, _ in list_findings(table)] == [6, 7]


def test_a_damaged_group_line_does_not_cost_the_group(tmp_path):
    vanes = format_ags4("IVAN", "LOCA_ID _DPTH _IVAN", "A|9|40")
    table = read_groups(tmp_path, vanes, AGS4.replace('"GROUP"', '"GRUOP"'))
    assert list_values(table, "water_content") == [21, 22, 23]
    assert list_values(table, "undrained_strength") == [40]
    assert [finding[:2] for finding in list_findings(table)] == [("structure", 5)]


def test_many_damaged_lines_are_one_finding(tmp_path):
    (finding,) = read_groups(tmp_path, AGS4, '"DATA","A"\n' * 500).provenance.findings
    assert (finding.cell_count, finding.location.line) == (500, 7)


def test_a_file_whose_only_results_are_damaged_names_the_line(tmp_path):
    with pytest.raises(geosieve.DataError, match="line 4") as raised:
        read_groups(tmp_path, format_ags4("LNMC", f"{SAMPLE} _MC", "A|1|21"))
    assert type(raised.value) is geosieve.DataError


def test_both_fields_of_a_duplicate_heading_are_read_and_reported(tmp_path):
    table = read_groups(
        tmp_path, format_ags4("LNMC", f"{SAMPLE} _MC _MC", "A|1|1|D||25", "A|2|2|D|26|27", "A|3|3|D|9|9")
    )
    assert list_values(table, "water_content") == [25, 26, 27, 9]
    assert list_findings(table) == [("structure", 2, "LNMC_MC")]


def mutate_text(text: str, generator: random.Random) -> str:
    fragments = [
        '"',
        ",",
        "\n",
        '","',
        "<CONT>",
        "*",
        "-",
        "0",
        "1e308",
        "nan",
        ">",
        "é",
        "(",
        "/",
        '"GROUP","ISPT"\n',
        "",
    ]
    for _ in range(generator.randint(1, 6)):
        start = generator.randrange(len(text))
        text = text[:start] + generator.choice(fragments) + text[start + generator.choice([0, 0, 1, 2, 30]) :]
    return text


def test_mutated_files_give_values_that_their_source_lines_state_or_a_data_error():
    paths = [SAMPLES / "lab4.ags", SAMPLES / "lab3.ags", SAMPLES / "cone4.ags"]
    originals = [path.read_text() for path in [*paths, *Path(__file__).parent.glob("fixtures/*.ags")]]
    generator, checked_count = random.Random(1), 0
    for _ in range(400):
        text = mutate_text(generator.choice(originals), generator)
        try:
            table = read_ags(Path("job.ags"), DecodedText(encode_utf8(text), "utf_8"))
        except geosieve.DataError:
            continue
        lines = text.split("\n")
        if "water_content" in table.frame:
            for row_index, value in table.frame["water_content"].dropna().items():
                fields = lines[(location := table.get_location(row_index, "water_content")).line - 1].split('","')
                field = "".join(fields[location.field_index : location.field_index + 1]).strip('"')
                if len(fields) == lines[location.line - 1].count(",") + 1 and field.isdigit():
                    checked_count += 1
                    assert value == pytest.approx(float(field) * location.unit_factor)
    assert checked_count > 500


def test_many_files_in_one_call_equal_each_file_alone():
    texts = {name: (SAMPLES / name).read_text() for name in ("lab4.ags", "cone4.ags", "lab3.ags")}
    sources = [AgsSource(name[:-4], name, encode_utf8(text)) for name, text in texts.items()]
    sources.insert(1, AgsSource("empty", "empty.ags", encode_utf8(format_ags4("ERES", "LOCA_ID _RVAL", "A|1"))))
    files = read_ags_files(sources, name="all", path=None, thread_count=2)
    assert list(files.errors) == ["empty"]
    assert "ERES (1 row)" in str(files.errors["empty"])
    for name, text in texts.items():
        expected = read_ags(Path(name), DecodedText(encode_utf8(text), "utf_8"))
        rows = files.table.frame.index[files.table.frame["site"] == name[:-4]]
        pd.testing.assert_frame_equal(
            files.table.frame.loc[rows, expected.frame.columns].reset_index(drop=True), expected.frame
        )
        for column in expected.provenance.parsed_columns:
            assert [files.table.get_location(row, column) for row in rows] == [
                expected.get_location(row, column) for row in range(len(rows))
            ]
            assert files.table.get_test_types(column)[rows].tolist() == expected.get_test_types(column).tolist()
