"""Consistency rules: each accepts a record that is right within rounding, and finds one that is not."""

import pytest
from ags_text import SAMPLE, format_ags3, format_ags4, write_groups

import geosieve

FILLER = format_ags4("IVAN", "LOCA_ID _DPTH _IVAN", "A|1|40", "A|2|44", "A|3|47")
HOLES = format_ags4("LOCA", "LOCA_ID _FDEP", "A|30")


def find_problems(directory, *groups):
    findings = geosieve.detect(write_groups(directory, *groups)).findings
    return findings[findings["kind"] != "statistical"]


@pytest.mark.parametrize(
    ("group", "headings", "right", "wrong", "message"),
    [
        ("LDEN", f"{SAMPLE} _MC _BDEN _DDEN", "15|2.20|1.91", "15|2.20|2.11", "dry density 2.11"),
        ("LDEN", f"{SAMPLE} _MC _BDEN", "25|2.08", "25|2.33", "saturation"),
        ("CONG", f"{SAMPLE} _DDEN _PDEN _IVR", "1.6|#2.65|0.69", "1.60|#2.65|0.86", "void ratio is 0.86"),
        ("CONG", f"{SAMPLE} _MCI _PDEN _IVR _SATR", "25|2.70|0.70|96", "25|2.70|0.70|69", "saturation is 69"),
        ("TRIT", f"{SAMPLE} _DEVF _CU", "308|150", "308|308", "not half"),
        ("CONS", f"{SAMPLE} _INMV", "-0.01", "-2.1", "CONS_INMV is -2.1"),
        ("SHBT", f"{SAMPLE} _MCI _BDEN _DDEN", "20|2.17|1.81", "20|2.17|1.99", "dry density is 1.99"),
        ("SHBT", f"{SAMPLE} _PEAK _RES", "50|50", "50|80", "above the peak"),
        ("GRAG", f"{SAMPLE} _FINE _SILT _CLAY", "41|30|10", "51|30|10", "fines content is 51"),
        ("GRAG", f"{SAMPLE} _FINE _SAND _GRAV _VCRE", "41|30|30|0", "41|30|3|0", "add up to 100"),
        ("CMPG", f"{SAMPLE} _MAXD _MCOP", "1.80|16", "1.80|26", "saturation"),
        ("LNMC", f"{SAMPLE} SPEC_DPTH _MC", "3.45|20", "340|20", "specimen depth of 340"),
        ("LNMC", f"{SAMPLE} _MC", "0.4", "0.00", "in place of a result"),
        ("SAMP", f"{SAMPLE} _BASE", "3.85", "2.85", "above SAMP_TOP"),
        ("CORE", "LOCA_ID _TOP _PREC _SREC _RQD", "90|90|90", "90|33|60", "RQD of 60"),
        ("CORE", "LOCA_ID _TOP _PREC _SREC _RQD", "90|80|0", "70|80|20", "solid core recovery of 80"),
        ("CORE", "LOCA_ID _TOP _PREC _SREC _RQD", "90||85", "70||85", "RQD of 85"),
        ("CORE", "LOCA_ID _TOP _PREC", "100", "330", "above 100"),
        ("ISPT", "LOCA_ID _TOP _NVAL _INC3 _INC4 _INC5 _INC6", "18|3|4|5|6", "81|3|4|5|6", "add up to 18"),
        ("ISPT", "LOCA_ID _TOP _NVAL _MAIN", "18|18", "81|18", "ISPT_MAIN is 18"),
    ],
)
def test_a_rule_between_the_fields_of_a_record(tmp_path, group, headings, right, wrong, message):
    keys = "A|3.40|1|U" if headings.startswith(SAMPLE) else "A|3.40"
    assert find_problems(tmp_path, format_ags4(group, headings, f"{keys}|{right}"), FILLER).empty
    problems = find_problems(tmp_path, format_ags4(group, headings, f"{keys}|{wrong}"), FILLER)
    assert len(problems) == 1
    assert message in problems["reason"].iloc[0]
    assert problems["source"].iloc[0].startswith("job.ags, line 4 (")


def test_values_of_different_specimens_are_not_compared(tmp_path):
    water = format_ags4("LNMC", f"{SAMPLE} _MC", "A|1|1|U|45")
    assert find_problems(
        tmp_path, water, format_ags4("LDEN", f"{SAMPLE} _BDEN _DDEN", "A|1|1|U|2.2|1.91"), FILLER
    ).empty


@pytest.mark.parametrize(
    ("percentages", "lines"), [("40 80 80 100", []), ("40 87 81 100", [6]), ("40 96 60 70", [5]), ("40 60 70 10", [7])]
)
def test_a_grading_curve_does_not_fall(tmp_path, percentages, lines):
    points = [f"A|1|1|B|{size}|{each}" for size, each in zip((0.063, 2, 6, 20), percentages.split(), strict=True)]
    problems = find_problems(tmp_path, format_ags4("GRAT", f"{SAMPLE} _SIZE _PERP", *points), FILLER)
    assert problems["source"].tolist() == [f"job.ags, line {line} (GRAT_PERP)" for line in lines]


@pytest.mark.parametrize(("strengths", "line"), [("1000 120 140", 4), ("100 12 140", 5), ("100 120 1400", 6)])
def test_a_stage_that_contradicts_the_others_is_cited(tmp_path, strengths, line):
    stages = [f"A|1|1|U|{number}|{strength}" for number, strength in enumerate(strengths.split(), 1)]
    problems = find_problems(tmp_path, format_ags4("TRIT", f"{SAMPLE} _TESN _CU", *stages), FILLER)
    assert problems["source"].tolist() == [f"job.ags, line {line} (TRIT_CU)"]


def test_repeats_that_disagree_are_reported_at_the_summary(tmp_path):
    problems = find_problems(
        tmp_path,
        format_ags3("TRIG", f"{SAMPLE} _TYPE _CU", "A|1|1|U|UU|400", "A|2|2|U|UU|55", "A|3|3|U|UU|60"),
        format_ags3("TRIX", f"{SAMPLE} _DEVF", "A|1|1|U|80", "A|2|2|U|111", "A|3|3|U|120"),
    )
    assert problems["source"].tolist() == ["job.ags, line 4 (TRIG_CU)"]
    assert "TRIX_DEVF on line 10" in problems["reason"].iloc[0]


@pytest.mark.parametrize(("record", "message"), [("A|35|1|D", "below the end of hole A"), ("B|1|1|D", "Hole 'B'")])
def test_a_sample_lies_within_a_listed_hole(tmp_path, record, message):
    problems = find_problems(tmp_path, format_ags4("SAMP", SAMPLE, record, "A|30|2|D"), HOLES, FILLER)
    assert len(problems) == 1
    assert message in problems["reason"].iloc[0]


def test_a_copied_record_is_read_once_and_reported(tmp_path):
    tests = format_ags4("ISPT", "LOCA_ID _TOP _NVAL", "A|1|10", "A|1|10", "A|2|12")
    assert find_problems(tmp_path, tests)["kind"].tolist() == ["duplicate"]
    assert geosieve.read(tmp_path / "job.ags")["spt_n"].tolist() == [10, 12]


@pytest.mark.parametrize(("group", "headings"), [("DPRB", "_DPTH _BLOW"), ("ISPT", "_TOP _NVAL")])
def test_thousands_of_negative_depths_are_one_finding(tmp_path, group, headings):
    records = [f"H{index % 50}|{-1 - index // 50}|{10 + index % 7}" for index in range(1000)]
    problems = find_problems(tmp_path, format_ags4(group, f"LOCA_ID {headings}", *records), FILLER)
    assert problems["cell_count"].tolist() == [1000]


def test_an_impossible_density_of_a_remoulded_specimen_is_flagged(tmp_path):
    densities = format_ags4("LDEN", f"{SAMPLE} _COND _BDEN", "A|1|1|U|REMOULDED|19.1", "A|2|2|U||1.9", "A|3|3|U||2.0")
    assert geosieve.detect(write_groups(tmp_path, densities)).outliers["value"].tolist() == [19.1]
