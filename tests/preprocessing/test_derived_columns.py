"""A relation that is learned from the numbers flags a row only if it is arithmetic and well supported."""

import numpy as np
import pandas as pd
import pytest

import geosieve


def list_rule_rows(columns):
    outliers = geosieve.detect(pd.DataFrame(columns)).outliers
    return sorted(set(outliers["row"][outliers["kind"] == "rule"]))


@pytest.mark.parametrize("factor", [1.0, 0.22, 4.5])
def test_proportional_columns_cause_no_rule_flag(factor):
    stress = np.linspace(30, 200, 24).round(1)
    consolidation = stress * factor * np.where(np.arange(24) % 6, 1, 4)
    assert list_rule_rows({"a": stress, "b": consolidation}) == []


def test_repeats_of_one_result_teach_no_relation():
    water_content, density = [18.4] * 10 + [25.0, 12.0], [2.02] * 10 + [1.95, 2.15]
    result = geosieve.detect(pd.DataFrame({"depth": np.arange(12.0), "w": water_content, "bulk density": density}))
    assert not any("derived" in note for note in result.notes)
    assert "rule" not in set(result.outliers["kind"])


def test_sum_with_one_wrong_row_is_flagged():
    first, second = np.random.default_rng(0).uniform(10, 60, (2, 15)).round()
    total = first + second
    total[4] *= 1.5
    assert list_rule_rows({"a": first, "b": second, "c": total}) == [4]


def test_unit_conversion_with_one_wrong_row_is_flagged():
    strength = np.random.default_rng(0).uniform(20, 90, 15).round()
    converted = strength / 0.04788
    converted[9] *= 2
    assert list_rule_rows({"su (kPa)": strength, "su (psf)": converted}) == [9]
