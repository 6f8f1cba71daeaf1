"""The values, bounds and context that an AGS file yields."""

from pathlib import Path

import numpy as np
import pytest
from ags_text import SAMPLE, format_ags3, format_ags4, list_values, read_groups, write_groups

import geosieve
from geosieve.quantities import QUANTITIES
from geosieve.quantities.units import get_conversion_factor, is_unit
from geosieve.readers import load_table
from geosieve.readers.ags import schema
from geosieve.utils.cell_status import CellStatus

SAMPLES = Path(__file__).parents[1] / "readers/samples"
SPECIMEN = f"{SAMPLE} SPEC_REF SPEC_DPTH"


def test_results_of_a_sample_share_a_row_and_a_repeat_test_adds_one():
    frame = geosieve.read(SAMPLES / "lab4.ags")
    assert frame["sample"].tolist() == [*["BH1 1.00 m D1"] * 2, *["BH1 2.00 m U2"] * 2, "BH1 5.00 m", "BH1 9.00 m B3"]
    assert frame["stratum"].fillna("").tolist() == ["601", "601", "Till", "Till", "Till", ""]
    expected = {
        "water_content": [445.6, 510, 22, 21, 0, 0],
        "bulk_density": [0, 0, 2.05, 0, 0, 0],
        "liquid_limit": [620, 0, 38, 0, 0, 24],
        "plastic_limit": [0, 0, 15, 0, 0, 0],
        "undrained_strength": [18, 0, 66, 75, 0, 0],
    }
    assert frame[list(expected)].fillna(0).to_dict("list") == expected
    assert frame["remarks"][4] == "undrained_strength: >80; remoulded_strength: Failed"


def test_defaults_and_sources_survive_a_filtered_frame():
    frame = geosieve.read(SAMPLES / "lab4.ags")
    table = load_table(frame[frame.depth > 1])
    assert (table.group, table.get_unit("bulk_density")) == ("stratum", "Mg/m3")
    assert table.get_numeric_column("undrained_strength").limit[2] == 80
    assert table.format_sources([0, 1], ["liquid_limit", "undrained_strength"]) == [
        "lab4.ags, line 28 (LLPL_LL)",
        "lab4.ags, line 37 (TRIT_DEVF / 2)",
    ]


def test_a_value_has_its_context_and_laboratory_references(tmp_path):
    table = read_groups(
        tmp_path,
        format_ags4("RUCS", f"{SPECIMEN} _UCS@kPa _LAB", "A|10|1|C|a|10.1|4100|L1", "A|10|1|C|b|11.4|55000|L1"),
        format_ags4("LOCA", "LOCA_ID _NATE _NATN _GL", "A|500|700|30.2"),
        format_ags4("GEOL", "LOCA_ID _TOP _BASE _DESC", "A|0|10.5|Weak MUDSTONE", "A|10.5|20|Strong SANDSTONE"),
        format_ags4("SAMP", f"{SAMPLE} _BASE _DESC", "A|10|1|C|13|Core run"),
    )
    assert table.frame.iloc[1].to_dict() == {
        "hole": "A",
        "sample": "A 10.00 m C1",
        "depth": 11.4,
        "stratum": "SANDSTONE",
        "compressive_strength": 55,
        "elevation": 18.8,
        "sample_top": 10,
        "layer_top": 10.5,
        "layer_base": 20,
        "easting": 500,
        "northing": 700,
        "description": "Strong SANDSTONE",
        "specimen_description": "Core run",
        "sample_type": "C",
        "condition": "undisturbed",
    }
    location = table.get_location(1, "compressive_strength")
    assert (location.line, location.field_index, location.unit, location.unit_factor) == (5, 7, "kPa", 0.001)
    assert dict(location.keys).items() >= {"SPEC_REF": "b", "RUCS_LAB": "L1"}.items()
    assert table.get_test_types("compressive_strength").tolist() == ["RUCS_UCS"] * 2
    assert table.provenance.layers["stratum"].tolist() == ["MUDSTONE", "SANDSTONE"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("Firm CLAY (ALLUVIUM)|201|LC||", "London Clay"),
        ("Firm CLAY|201|XX||", "XX"),
        ("Firm CLAY|201|-|Gault|", "Gault"),
        ("Firm CLAY (up to 5mm). (Possible Glacial Till) (Driller's description)|201|||", "Glacial Till"),
        ("Stiff CLAY [LONDON CLAY FORMATION - A2]|201|||", "LONDON CLAY FORMATION"),
        ("MADE GROUND: brick (Sandstone)|201|||", "MADE GROUND"),
        ("Firm CLAY with gravel (sandstone) and (roots)|201|||", "Sandy CLAY"),
        ("Dense SAND|401|||B2", "B2"),
        ("Dense SAND|401|||2", "401"),
        ("Dense silty SAND||||", "SAND"),
    ],
)
def test_a_stratum_is_named_by_its_unit_before_its_legend(tmp_path, fields, expected):
    table = read_groups(
        tmp_path,
        format_ags4("ABBR", "_HDNG _CODE _DESC", "GEOL_GEOL|LC|London Clay", "GEOL_LEG|201|Sandy CLAY"),
        format_ags4("GEOL", "LOCA_ID _TOP _BASE _DESC _LEG _GEOL _FORM _STAT", f"A|0|5|{fields}"),
        format_ags4("ISPT", "LOCA_ID _TOP _NVAL", "A|1|10"),
    )
    assert list_values(table, "stratum") == [expected]


@pytest.mark.parametrize("band_count", [19, 20, 300])
def test_a_sample_below_many_bands_is_in_the_bed_that_holds_them(tmp_path, band_count):
    bands = [f"A|{1 + index / 50}|{1.01 + index / 50}|Band" for index in range(band_count)]
    table = read_groups(
        tmp_path,
        format_ags4("GEOL", "LOCA_ID _TOP _BASE _GEOL", *bands, "A|0|20|Bed"),
        format_ags4("ISPT", "LOCA_ID _TOP _NVAL", "A|1.005|10", "A|15|10", "A|20|10"),
    )
    assert table.frame["stratum"].fillna("").tolist() == ["Band", "Bed", ""]


@pytest.mark.parametrize("heading", ["GEOL_STAT", "GEOL_LEG", "GEOL_DESC", "GEOL_GEOL", "GEOL_TOP"])
def test_group_accepts_any_geology_heading(tmp_path, heading):
    path = write_groups(
        tmp_path,
        format_ags4("GEOL", "LOCA_ID _TOP _BASE _DESC _LEG _GEOL _STAT", "A|0|5|CLAY|201|X|1", "A|5|9|SILT|301|Y|2"),
        format_ags4("LNMC", f"{SAMPLE} _MC", *(f"A|{depth}|1|D|{20 + depth}" for depth in range(9))),
    )
    frame = geosieve.read(path)
    assert frame[geosieve.detect(path, group=heading).group].value_counts().tolist() == [5, 4]


@pytest.mark.parametrize(
    ("fields", "status", "number"),
    [
        ("38|N=38 (3,4/8,9,10,11)|450|8|9|10|11|75|75|75|75", CellStatus.OBSERVED, 38),
        ("50|50/60mm|210|50||||60|||", CellStatus.RIGHT_CENSORED, 50),
        ("50|||25|25|||75|40||", CellStatus.RIGHT_CENSORED, 50),
        ("50||185||||||||", CellStatus.RIGHT_CENSORED, 50),
        ("50|50/300mm|450||||||||", CellStatus.OBSERVED, 50),
        ("50||450|15|19|21|24|75|75|75|75", CellStatus.RIGHT_CENSORED, 50),
        ("60/0.075||||||||||", CellStatus.RIGHT_CENSORED, 60),
        (">100||||||||||", CellStatus.RIGHT_CENSORED, 100),
        ("|50 (11,12/50 for 220mm)|||||||||", CellStatus.RIGHT_CENSORED, 50),
        ("|||20|26|4||75|75|3|", CellStatus.RIGHT_CENSORED, 50),
        ("||450|4|4|5|8|75|75|75|75", CellStatus.OBSERVED, 21),
        ("0|N=0|450|0|0|0|0|75|75|75|75", CellStatus.OBSERVED, 0),
        ("||||||||||", CellStatus.MISSING, np.nan),
    ],
)
def test_every_spt_is_a_value_a_bound_or_a_remark(tmp_path, fields, status, number):
    headings = "LOCA_ID _TOP _NVAL _REP _NPEN _INC3 _INC4 _INC5 _INC6 _PEN3 _PEN4 _PEN5 _PEN6"
    table = read_groups(tmp_path, format_ags4("ISPT", headings, f"A|1|{fields}"))
    column = table.get_numeric_column("spt_n")
    assert column.status.tolist() == [status]
    np.testing.assert_equal(np.fmax(column.values, column.limit), [number])
    assert bool(column.raw_text) == (status != CellStatus.OBSERVED)
    assert not table.get_violations()


def test_bounds_and_results_rounded_to_zero_keep_their_limits(tmp_path):
    records = ("A|1|1|C|0.0", "A|2|2|C|<500", "A|3|3|C|>9000", "A|4|4|C|1200")
    column = read_groups(tmp_path, format_ags4("RPLT", f"{SAMPLE} _PLSI@kPa", *records)).get_numeric_column(
        "point_load_index"
    )
    assert column.status.tolist() == [*[CellStatus.LEFT_CENSORED] * 2, CellStatus.RIGHT_CENSORED, CellStatus.OBSERVED]
    np.testing.assert_allclose(column.limit, [0.00005, 0.5, 9, np.nan])


def test_the_stages_of_a_specimen_are_one_strength_and_a_set_of_specimens_is_three(tmp_path):
    stages = ("A|1|1|U|a||3||140", "A|1|1|U|a||1|20|100", "A|1|1|U|a||2||120")
    specimens = ("A|2|2|U|a||1|21|50", "A|2|2|U|a||2|23|55", "A|2|2|U|a||3|26|65")
    table = read_groups(tmp_path, format_ags4("TRIT", f"{SPECIMEN} _TESN _IMC _CU", *stages, *specimens))
    assert list_values(table, "undrained_strength") == [120, 50, 55, 65]
    location = table.get_location(0, "undrained_strength")
    assert [120 / each.unit_factor for each in (location, *location.repeats)] == pytest.approx([100, 120, 140])


def test_a_result_that_several_groups_state_is_one_value(tmp_path):
    table = read_groups(
        tmp_path,
        format_ags3("CLSS", f"{SAMPLE} _NMC", "A|1|1|U|13", "A|2|2|U|30"),
        format_ags3("TRIG", f"{SAMPLE} _TYPE _CU", "A|1|1|U|UU|40"),
        format_ags3("TRIX", f"{SAMPLE} _MC _BDEN _DEVF _CU", "A|1|1|U|13.3|2.2|80|40", "A|2|2|U|25|2.0|110|"),
        format_ags3("SHBG", f"{SPECIMEN} _PCOH _PHI", *(f"A|3|3|B|{number}||4|33" for number in range(3))),
    )
    assert list_values(table, "undrained_strength") == [40, 55]
    assert list_values(table, "water_content") == [13, 25, 30]
    assert list_values(table, "friction_angle") == [33]
    for column, headings in {"undrained_strength": "TRIG_CU TRIX_CU", "water_content": "CLSS_NMC TRIX_MC"}.items():
        location = table.get_location(0, column)
        assert [each.heading for each in (location, *location.repeats)] == headings.split()


def test_a_specimen_repeated_for_each_load_step_is_one_value(tmp_path):
    records = (f"A|2|4|U|{step}|2|18.1|1.99" for step in range(10))
    table = read_groups(tmp_path, format_ags3("CONG", f"{SPECIMEN} _MCI _BDEN", *records))
    assert table.frame[["water_content", "bulk_density"]].to_numpy().tolist() == [[18.1, 1.99]]


@pytest.mark.parametrize("condition", ["REMOULDED", "r", "Recompacted at 2.5kg"])
def test_a_remoulded_specimen_is_not_intact(tmp_path, condition):
    table = read_groups(
        tmp_path,
        format_ags4("TRIG", f"{SPECIMEN} _COND", "A|1|1|U|a|1|UNDISTURBED", f"A|1|1|U|b|1|{condition}"),
        format_ags4("TRIT", f"{SPECIMEN} _BDEN _CU", "A|1|1|U|a|1|2.0|60", "A|1|1|U|b|1|1.7|12"),
    )
    assert list_values(table, "condition") == ["undisturbed", "remoulded"]
    assert [list_values(table, name) for name in ("undrained_strength", "remoulded_strength")] == [[60], [12]]
    assert list_values(table, "bulk_density") == [2]


def test_total_stress_is_not_effective_stress(tmp_path):
    table = read_groups(
        tmp_path,
        format_ags3("TRIG", f"{SAMPLE} _TYPE _COH _PHI", "A|1|1|U|CUM|3|27", "A|2|2|U|UUM|85|4", "A|3|3|U||57|"),
        format_ags3("TRIX", f"{SAMPLE} _DEVF", "A|1|1|U|400"),
    )
    assert [list_values(table, name) for name in ("cohesion", "friction_angle")] == [[3], [27]]
    assert [list_values(table, name) for name in ("total_cohesion", "total_friction_angle")] == [[85, 57], [4]]
    assert "undrained_strength" not in table.frame


def test_a_non_plastic_soil_has_no_plastic_limit_or_index(tmp_path):
    records = ("A|1|1|B|27|21|6", "A|2|2|B|17|0|17", "A|3|3|B|20|NP|20", "A|4|4|B|0|0|0")
    table = read_groups(tmp_path, format_ags4("LLPL", f"{SAMPLE} _LL _PL _PI", *records))
    assert [list_values(table, name) for name in ("liquid_limit", "plasticity_index")] == [[27, 17, 20], [6]]
    assert not table.get_violations()


def test_a_grading_gives_its_fines_content_and_the_sheet_option_gives_its_points(tmp_path):
    points = ("A|1|1|B|0.002|12", "A|1|1|B|0.063|41", "A|1|1|B|2|90")
    path = write_groups(
        tmp_path, format_ags3("GRAD", f"{SAMPLE} _SIZE _PERP", *points), format_ags3("CNMT", "LOCA_ID _RESL", "A|1")
    )
    table = load_table(path)
    assert list_values(table, "fines_content") == [41]
    assert table.provenance.unread_row_counts == {"CNMT": 1}
    assert geosieve.read(path, sheet="GRAD")["GRAD_PERP"].tolist() == [12, 41, 90]
    with pytest.raises(geosieve.DataError, match="no group of test results named 'CONS'"):
        geosieve.read(path, sheet="CONS")


@pytest.mark.parametrize(
    ("group", "headings", "columns"),
    [
        ("SCPT", "SCPG_TESN _DPTH _RES@MN/m2 _FRES@kN/m2", ["qc", "fs"]),
        ("SCPT", "SCPG_TESN _DPTH _QT _FRES@kPa", ["qt", "fs"]),
        ("CPTT", "CPTG_TESN _DPTH _QC _FS@kPa", ["qc", "fs"]),
        ("STCN", "_TESN _DPTH _RES _FRES", ["qc", "fs"]),
    ],
)
def test_cone_readings_are_soundings(tmp_path, group, headings, columns):
    table = read_groups(tmp_path, format_ags4(group, f"LOCA_ID {headings}", "C|1|1|2.5|60.5", "C|2|1|3.1|71"))
    assert table.frame[columns].to_numpy().tolist() == [[2.5, 0.0605], [3.1, 0.071]]
    assert (list_values(table, "test"), table.group) == (["C 1", "C 2"], "test")


@pytest.mark.parametrize(("unit", "expected"), [("in", 1.524), ("ft", 18.288), ("cm", 0.6), ("yd", 54.864), ("", 60)])
def test_depths_are_converted(tmp_path, unit, expected):
    table = read_groups(tmp_path, format_ags4("ISPT", f"LOCA_ID _TOP@{unit} _NVAL", "A|60|12"))
    assert list_values(table, "depth") == [expected]


@pytest.mark.parametrize(
    ("units", "target"),
    [
        ("GPa MN/m2 bar kg/cm2 ksf ksi mbar psf psi tsf", "kPa"),
        ("g/cm3 kN/m3 kg/m3 pcf", "Mg/m3"),
        ("cm/s ft/min km/hr m/day m/hr m/min mm/min mm/s mph", "m/s"),
        ("ft2/day ft2/yr", "m2/yr"),
        ("ft2/t", "m2/MN"),
        ("MN N kgf kips lbf tonf", "kN"),
        ("cfs gpm l/hr l/min m3/s mgd", "l/s"),
    ],
)
def test_the_units_of_the_standard_are_converted(units, target):
    assert [unit for unit in units.split() if get_conversion_factor(unit, target) is None] == []


def test_a_unit_that_is_also_a_word_does_not_mark_text_as_a_unit():
    assert [word for word in ("in", "N", "day", "t") if is_unit(word)] == []


def test_every_heading_belongs_to_a_group_and_converts_to_its_quantity():
    loaded = schema.load_schema()
    assert set(loaded.columns) <= set(QUANTITIES)
    for row in schema._read_csv("headings.csv"):
        unit = loaded.units[row["quantity"]]
        assert row["heading"][:4] in loaded.group_names
        assert row["role"] == "reading" or row["quantity"] in loaded.columns
        assert not row["default_unit"] or get_conversion_factor(row["default_unit"], unit) is not None
