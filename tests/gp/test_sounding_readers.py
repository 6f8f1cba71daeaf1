"""GEF, BRO-XML and SGF files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geosieve
from geosieve import DataError
from geosieve.readers import load_table

SAMPLES = Path(__file__).parents[1] / "readers" / "samples"
SGF = """$
HA=1,HK=C1,HM=07,HO=0.00
#
D=0.02,QC=1.0,FS=10,TA=0.1
D=0.04,FS=20,T=rod change, 2 m
D=0.06,Q=3.0
D=0.08,QC=4.0,F=40.0
#$
"""
TEXTS = {name: (SAMPLES / name).read_text() for name in ("cone.gef", "cone.xml")} | {"cone.cpt": SGF}
EXPECTED = pd.DataFrame(
    {"depth": [0.02, 0.04, 0.06, 0.08], "qc": [1, np.nan, 3, 4], "fs": [0.01, 0.02, np.nan, 0.04], "u2": np.nan}
)


@pytest.fixture
def load_edited(tmp_path):
    def load(name, *replacements):
        text = TEXTS[name]
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return load_table(tmp_path / name)

    return load


@pytest.mark.parametrize(
    ("name", "source"), [("cone.gef", "line 23"), ("cone.xml", "line 11, reading at 0.06 m"), ("cone.cpt", "line 6")]
)
def test_keeps_every_reading_and_leaves_voids_empty(load_edited, name, source):
    table = load_edited(name)
    pd.testing.assert_frame_equal(table.frame, EXPECTED)
    assert table.format_sources([2], ["qc"]) == [f"{name}, {source}"]


def test_location_has_field_index_and_unit_factor(load_edited):
    location = load_edited("cone.gef").get_location(3, "fs")
    assert (location.line, location.field_index, location.unit_factor) == (22, 2, pytest.approx(0.001))


@pytest.mark.parametrize(
    ("name", "replacements"),
    [
        ("cone.gef", [(";40.0;", " ; 4.0E+01 ;")]),
        ("cone.gef", [("\n", "\r\n")]),
        ("cone.gef", [("\n", "\r")]),
        ("cone.gef", [("#COLUMNSEPARATOR= ;\n", ""), (";", "\t")]),
        ("cone.gef", [("#COLUMNSEPARATOR= ;\n", "")]),
        ("cone.gef", [("#RECORDSEPARATOR= !\n", "")]),
        ("cone.gef", [(";", ",")]),
        ("cone.gef", [(".0;", ",0;"), ("\n0.", "\n0,")]),
        ("cone.gef", [("#REPORTCODE= GEF-CPT-Report, 1, 1, 2\n", ""), ("#ZID= 31000, 1.0\n", "")]),
        ("cone.gef", [("kPa, sleeve", "kPa (kiloPascal), sleeve, local")]),
        ("cone.gef", [("#EOH", "#COLUMNTEXT= 1, aan\n#EOH"), ("40.0;1.0;", "40.0;1.0;2nd rod")]),
        ("cone.gef", [("40.0;1.0;", "40.0;1.0;new rod")]),
        ("cone.gef", [("\n0.0", "\n-0.0")]),
        ("cone.gef", [("9999;1.0;!\n", "9999;1.0;!\n\x1a")]),
        ("cone.xml", [(";0.06,", ";\n   0.06, "), ("0.04;<", "0.04\n<")]),
        ("cone.xml", [(";", " ")]),
        ("cone.xml", [("cptcommon:", "ns1:"), ("xmlns:cptcommon", "xmlns:ns1")]),
        ("cone.cpt", [("\n", "\r\n"), ("HM=07", "HM=107A"), ("=4.0", "=\t4.0\t")]),
        ("cone.cpt", [("HM=07,HO=0.00\n", "HO=0.00\n£\nHM=7\n"), ("#$\n", "")]),
        ("cone.cpt", [("TA=0.1", "TA=-,O=n/a")]),
    ],
)
def test_layout_variants_give_same_values(load_edited, name, replacements):
    pd.testing.assert_frame_equal(load_edited(name, *replacements).frame, EXPECTED)


@pytest.mark.parametrize("damage", ["4.O|4", "4|O.4", "4|", "|4", "4", "4|0|4", "4,5|4", '4|"4', "4|nan"])
@pytest.mark.parametrize(
    ("name", "old", "location"), [("cone.gef", "4.0;40.0", "line 22"), ("cone.xml", "4.0,0.04", "line 11, reading 4")]
)
def test_damaged_record_is_named(load_edited, name, old, location, damage):
    with pytest.raises(DataError, match=f"{location} .*one number for each column"):
        load_edited(name, (old, damage.replace("|", old[3])))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("cone.gef", "#EOH=", "", "no #EOH"),
        ("cone.gef", "GEF-CPT", "GEF-BORE", "borehole log"),
        ("cone.gef", "cone, 2", "cone", "must hold a column number, a unit"),
        ("cone.gef", "3, 9999", "3, none", "void value"),
        ("cone.gef", "length, 1", "length, 99", "penetration length"),
        ("cone.xml", "4.0,0.04", "4.0,0.04 MPa", "reading 4 .*one number"),
        ("cone.xml", "</CPT_O>", "", "line 19 is not well-formed"),
        ("cone.xml", "cptcommon:parameters", "cptcommon:other", "parameters"),
        ("cone.xml", "cptResult", "disResult", "not a BRO sounding"),
        ("cone.cpt", "QC=4.0", "QC=4.O", "line 7"),
        ("cone.cpt", "D=0.06,", "", "line 6"),
        ("cone.cpt", "HM=07", "HM=24", "HM=24"),
    ],
)
def test_invalid_file_raises_data_error(load_edited, name, old, new, message):
    with pytest.raises(DataError, match=message):
        load_edited(name, (old, new))


def test_corrected_resistance_is_read_in_absence_of_qc(load_edited):
    pd.testing.assert_series_equal(
        load_edited("cone.gef", ("cone, 2", "cone, 13")).frame["qt"], EXPECTED["qc"].rename("qt")
    )


@pytest.mark.parametrize(("second_name", "expected_names"), [("C2", ["C1", "C2"]), ("C1", ["C1 #1", "C1 #2"])])
def test_several_sgf_tests_are_distinguished(load_edited, second_name, expected_names):
    table = load_edited("cone.cpt", ("#$\n", "#$\n$\nHM=24\n#\nD=1\n" + SGF.replace("C1", second_name)))
    assert table.frame["test"].tolist() == np.repeat(expected_names, 4).tolist()
    assert table.format_sources([4], ["qc"]) == ["cone.cpt, line 16"]
    assert "HM=24" in table.notes[0]


def test_several_bro_documents_are_distinguished(load_edited):
    text = TEXTS["cone.xml"]
    document = text[text.index("<dispatchDocument>") : text.index("</dispatchDataResponse>")]
    table = load_edited("cone.xml", (document, document + document.replace("CPT1", "CPT2")))
    assert table.frame["test"].tolist() == ["CPT1"] * 4 + ["CPT2"] * 4
    assert geosieve.read(table.path)["qc"].count() == 6
