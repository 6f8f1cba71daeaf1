"""`cleaned()` leaves no rule violated, and lists what it replaced."""

import numpy as np
import pandas as pd
import pytest

import geosieve


def make_site(seed, row_count=16):
    rng = np.random.default_rng(seed)
    liquid_limit, plastic_limit = rng.normal([60, 26], [5, 2], (row_count, 2)).round().T
    water_content, bulk_density = rng.normal([45, 1.8], [3, 0.04], (row_count, 2)).T
    return pd.DataFrame(
        {
            "depth": np.arange(1.0, row_count + 1),
            "w": water_content.round(1),
            "LL": liquid_limit,
            "PL": plastic_limit,
            "PI": liquid_limit - plastic_limit,
            "bulk density": bulk_density.round(2),
            "dry density": (bulk_density / (1 + water_content / 100)).round(2),
        }
    )


@pytest.mark.parametrize("seed", range(6))
def test_cleaned_table_violates_no_rule_and_lists_every_change(seed):
    site, rng = make_site(seed), np.random.default_rng(seed)
    for row, column in zip(rng.choice(len(site), 4, replace=False), rng.choice(site.columns[1:], 4), strict=True):
        site.loc[row, column] *= rng.choice([0.1, 0.6, 1.6, 10, -1])
    result = geosieve.detect(site)
    cleaned, replacements = result.cleaned(return_replacements=True)

    assert (result.outliers["kind"] == "rule").any()
    assert "rule" not in set(geosieve.detect(cleaned).outliers["kind"])
    is_changed = (cleaned != site).stack()
    assert set(zip(replacements["row"], replacements["variable"], strict=True)) == set(is_changed[is_changed].index)
    assert cleaned.attrs["replaced"] == replacements["variable"].value_counts().to_dict()


def test_derived_cell_follows_its_replaced_operand():
    site = make_site(0)
    site.loc[5, "LL"] *= 10
    site["PI"] = site["LL"] - site["PL"]
    row = geosieve.detect(site).cleaned().loc[5]
    assert 45 < row["LL"] < 75
    assert row["PI"] == pytest.approx(row["LL"] - row["PL"])


def test_wrong_plasticity_index_is_recalculated_at_a_site_of_one_row():
    cleaned = geosieve.detect(pd.DataFrame({"LL": [38.0], "PL": [15.0], "PI": [16.0]})).cleaned()
    assert cleaned.loc[0].tolist() == pytest.approx([38, 15, 23])


def test_cells_of_an_unexplained_violation_are_emptied():
    cleaned = geosieve.detect(pd.DataFrame({"LL": [30.0], "PL": [35.0], "w": [20.0]})).cleaned()
    assert cleaned.loc[0].isna().tolist() == [True, True, False]


def test_swapped_columns_and_a_wrong_unit_are_undone():
    site = make_site(1).drop(columns=["PI", "dry density"]).rename(columns={"bulk density": "bulk density (Mg/m3)"})
    wrong = site.assign(LL=site["PL"], PL=site["LL"], **{"bulk density (Mg/m3)": site["bulk density (Mg/m3)"] * 1000})
    pd.testing.assert_frame_equal(geosieve.detect(wrong).cleaned(), site)
