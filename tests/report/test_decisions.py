"""A decision is applied to the value that it names, or is reported as not applied."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import geosieve
from geosieve import DataError

SU, W = "su (kPa)", "w (%)"
HEADER = "hole,depth (m),variable,value,decision,corrected,reason\n"


def create_decision(site, row, variable, decision, corrected=None):
    row_keys = site.loc[row, ["hole", "depth (m)"]].to_dict()
    fields = {"variable": variable, "value": site.loc[row, variable], "decision": decision, "corrected": corrected}
    return row_keys | fields | {"reason": f"why {decision}"}


@pytest.fixture
def decisions(site):
    return pd.DataFrame(
        [
            create_decision(site, 22, SU, "keep"),
            create_decision(site, 30, W, "exclude"),
            create_decision(site, 7, SU, "correct", 35.0),
        ]
    )


@pytest.mark.parametrize(
    "analyze",
    [geosieve.detect, lambda site, **options: geosieve.screen(site.assign(site="A"), **options), geosieve.profile],
)
def test_keep_exclude_and_correct_are_applied(site, decisions, analyze):
    before = site.copy()
    result = analyze(site, decisions=decisions)
    assert result.outliers.empty
    assert not result.cell_flags.any(axis=None)
    assert result.sites is None or list(result.sites["flags"]) == [0]
    assert result.cell_probability.loc[22, SU] > 0.9
    assert result.cell_probability.loc[7, SU] < 0.2
    assert np.isnan(result.cell_probability.loc[30, W])
    assert list(result.decisions["row"]) == [22, 30, 7]
    pd.testing.assert_frame_equal(site, before)
    before.loc[30, W], before.loc[7, SU] = np.nan, 35.0
    pd.testing.assert_frame_equal(result.cleaned()[site.columns], before)


def test_the_fit_and_the_statistics_use_the_amended_values(site, decisions):
    result = geosieve.detect(site, decisions=decisions)
    amended = result.cleaned()
    pd.testing.assert_frame_equal(result.cell_probability, geosieve.detect(amended).cell_probability)
    table = result.characteristic_values().set_index("variable")
    assert list(table["mean_without"]) == pytest.approx([amended[W].mean(), amended[SU].mean()])
    assert table.loc[W, "mean"] == pytest.approx(site[W].drop(30).mean())
    assert table.loc[SU, "n"] == 40


def test_decisions_follow_rows_that_are_added_and_reordered(site, decisions, tmp_path):
    # The new rows repeat every value, so only the hole and depth can lead to the right one.
    extended = pd.concat([site.assign(hole=site["hole"] + "A"), site]).sample(frac=1, random_state=0)
    extended.to_csv(tmp_path / "site.csv", index=False)
    decisions.to_csv(tmp_path / "decisions.csv", index=False, sep=";", decimal=",")
    result = geosieve.detect(tmp_path / "site.csv", decisions=tmp_path / "decisions.csv")
    matched_rows = extended.iloc[result.decisions["row"]]
    assert (list(matched_rows.index), list(matched_rows["hole"])) == ([22, 30, 7], ["BH1", "BH1", "BH2"])
    assert set(extended["hole"].iloc[result.outliers["row"]]) == {"BH1A", "BH2A"}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda site: site.drop(7), "no row has"),
        (lambda site: site.assign(**{SU: site[SU].mask(site.index == 7, site[SU] + 0.1)}), "no row has"),
        (lambda site: pd.concat([site, site.loc[[7]]], ignore_index=True), "2 rows fit it"),
        (lambda site: site.rename(columns={"hole": "name"}), "no column 'hole'"),
        (lambda site: site.rename(columns={SU: "other"}), "no column 'su (kPa)'"),
    ],
)
def test_an_unmatched_decision_is_reported_and_changes_nothing(site, change, problem):
    changed = change(site)
    result = geosieve.detect(changed, decisions=pd.DataFrame([create_decision(site, 7, SU, "exclude")]))
    assert not result.decisions["applied"][0]
    assert problem in result.decisions["problem"][0]
    assert "line 2 was not applied" in repr(result)
    pd.testing.assert_frame_equal(result.outliers, geosieve.detect(changed).outliers)


def test_the_outliers_serve_as_decisions(site):
    site = site.rename(columns={"hole": "Borehole"})
    decisions = geosieve.detect(site).outliers.assign(decision="keep", status="new")
    assert geosieve.detect(site[::-1].reset_index(drop=True), decisions=decisions).outliers.empty


def test_a_row_number_alone_is_not_trusted_once_rows_move(site, site_result):
    decisions = site_result.outliers.drop(columns=["hole", "depth"]).assign(decision="keep")
    assert geosieve.detect(site, decisions=decisions).outliers.empty
    moved = geosieve.detect(site[::-1].reset_index(drop=True), decisions=decisions)
    assert len(moved.outliers) == 3
    assert not moved.decisions["applied"].any()


@pytest.mark.parametrize(("index", "expected_index"), [(135, 35), (35, None), (90, None)])
def test_only_a_value_that_followed_from_the_wrong_one_is_recalculated(index, expected_index):
    frame = pd.DataFrame({"ID": list("abcdef"), "LL": [160, 62, 58, 61, 63, 59], "PL": [25, 26, 24, 26, 27, 25]})
    frame["PI"] = [index, *(frame["LL"] - frame["PL"])[1:]]
    decision = {"ID": "a", "variable": "LL", "value": 160, "decision": "correct", "corrected": 60, "reason": "typo"}
    decisions = geosieve.detect(frame, decisions=pd.DataFrame([decision])).decisions
    assert decisions.set_index("variable")["corrected"].get("PI") == expected_index


def test_the_output_lists_decisions_and_keeps_measured_values(site, decisions, tmp_path):
    decisions = pd.DataFrame([*decisions.to_dict("records"), create_decision(site, 1, SU, "keep") | {"hole": "BH9"}])
    geosieve.detect(site, decisions=decisions).save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<h1>After 3 decisions, none of the 79 values checked is flagged.</h1>" in page
    assert all(text in page for text in ("why keep", "why exclude", "Corrected to 35", "Not applied: no row has"))
    recorded = json.loads((tmp_path / "run.json").read_text())["decisions"]
    assert [each["applied"] for each in recorded] == [True, True, True, False]
    cell = openpyxl.load_workbook(tmp_path / "checked.xlsx")["Data"]["D9"]
    assert (cell.value, cell.comment.text) == (site.loc[7, SU], "Corrected to 35: why correct")


@pytest.mark.parametrize("columns", [["hole", "depth (m)", W, SU], [W, SU]])
def test_the_worklist_serves_as_the_decisions_file_run_after_run(site, tmp_path, columns):
    site, decisions = site[columns], None
    for run in range(3):
        site = site.sample(frac=1, random_state=run).reset_index(drop=True)
        result = geosieve.detect(site, decisions=decisions)
        assert len(result.outliers) == 3 - run
        assert list(result.decisions["applied"]) == [True] * run
        workbook = openpyxl.load_workbook(result.save(tmp_path / "out") / "checked.xlsx")
        *_, decision, _, justification = workbook["Worklist"][2]
        decision.value, justification.value = "exclude", "disturbed"
        workbook.save(decisions := tmp_path / "decisions.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column 'decision'"),
        ("variable,decision,reason\n", "no column 'value'"),
        (HEADER + "BH1,8.5,w (%),-21,drop,,wet", "Write keep, exclude, correct or query"),
        (HEADER + "BH1,8.5,w (%),-21,keep,,", "line 2 has no reason"),
        (HEADER + "BH1,8.5,w (%),-21,correct,,sign", "needs a plain number"),
        (HEADER + 'BH1,8.5,w (%),-21,correct,"1,200",sign', "needs a plain number"),
        (HEADER + "BH1,8.5,w (%),-21,keep,21,sign", "gives a corrected value"),
        (HEADER + "BH1,8.5,w (%),-21,keep,,wet, soft", "more fields"),
        (HEADER + "BH1,8.5,w (%),-21,keep,,a\nBH1,8.5,w (%),-21,exclude,,b", "both decide on the same value"),
    ],
)
def test_a_malformed_file_is_refused(site, tmp_path, content, message):
    (tmp_path / "decisions.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        geosieve.detect(site, decisions=tmp_path / "decisions.csv")
