"""Decisions that the previous release saved for an AGS file still apply.

That release wrote `fixtures/released_worklist.csv` for the invented `fixtures/investigation.ags`. Every value that it
listed has a decision: 250, 560 and the stage of 73 are corrected, 5 is excluded, and the others are kept.
"""

from pathlib import Path

import pandas as pd
import pytest

import geosieve

FIXTURES = Path(__file__).parent / "fixtures"
INVESTIGATION = FIXTURES / "investigation.ags"
WORKLIST = pd.read_csv(FIXTURES / "released_worklist.csv")


@pytest.mark.parametrize("dropped_columns", [[], ["source"]])
def test_a_released_worklist_applies_in_full(dropped_columns):
    result = geosieve.detect(INVESTIGATION, decisions=WORKLIST.drop(columns=dropped_columns))
    assert result.decisions["applied"].tolist() == [True] * len(WORKLIST)
    samples = result.cleaned().groupby("sample_top").first()
    assert samples.loc[5, "water_content"] == 25
    assert samples.loc[[12, 13], "undrained_strength"].tolist() == [56, (50 + 60 + 70) / 3]
    assert samples["remoulded_strength"].isna().all()


@pytest.mark.parametrize(
    ("variable", "value", "depth", "is_applied"),
    [
        ("compressive_strength", 62, 20, True),
        ("spt_n", 50, 16, True),
        ("compressive_strength", 63, 20, False),
        ("compressive_strength", 62, 19, False),
    ],
)
def test_a_decision_by_sample_top_and_legend_code_finds_its_specimen(variable, value, depth, is_applied):
    keys = {"hole": "BH1", "depth": depth, "stratum": "201", "variable": variable, "value": value}
    decisions = pd.DataFrame([{**keys, "decision": "exclude", "reason": "Checked"}])
    assert geosieve.detect(INVESTIGATION, decisions=decisions).decisions["applied"].tolist() == [is_applied]


def test_two_decisions_on_one_field_are_refused():
    decisions = pd.concat([WORKLIST[WORKLIST["value"] == 250]] * 2).assign(depth=5.1)
    with pytest.raises(geosieve.DataError, match="both decide on the same value"):
        geosieve.detect(INVESTIGATION, decisions=decisions)
