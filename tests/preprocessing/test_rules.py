"""Physical rules flag impossible values, and accept rounding, real extremes and unstated units."""

import numpy as np
import pandas as pd
import pytest

import geosieve
from geosieve.preprocessing.rule_statistics import compute_rule_statistics
from geosieve.preprocessing.rules import check_rules
from geosieve.readers import load_table


def list_violations(columns):
    table = load_table(pd.DataFrame(columns))
    return check_rules(table, compute_rule_statistics(table, list(table.frame.columns))).violations


def get_violating_rows(columns):
    """Return each column's impossible rows, and its rows in a violated relation."""
    rows = {True: {}, False: {}}
    for violation in list_violations(columns):
        assert isinstance(violation.reasons, str) or len(violation.reasons) == len(violation.row_indices)
        rows[violation.is_impossible].setdefault(violation.column, []).extend(violation.row_indices.tolist())
    return rows[True], rows[False]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("w", [20, -21, 25]),
        ("su", [20, 0, 25]),
        ("Depth (m)", [0, -1.5, 3]),
        ("bulk density", [1.9, 4.26, 2.0]),
        ("bulk density (kg/m3)", [1900, 190, 2000]),
        ("Bulk density (Mg/m3)", [1.9, -0.41, 2.0]),
        ("Fines (%)", [0, 120, 100]),
        ("LI", [-0.2, -999, 1.1]),
        ("foo", [3.0, 9999, 5.0]),
        ("foo", np.array([3.0, -999.9, -5.0], np.float32)),
        ("su", [20, -999, 25]),
        ("su", [20, np.inf, 25]),
    ],
)
def test_impossible_values(column, values):
    assert get_violating_rows({column: values}) == ({column: [1]}, {})


@pytest.mark.parametrize(
    "columns",
    [
        {"LL": [40, 30], "PL": [20, 35]},
        {"LL": [40, 38], "PL": [20, 15], "PI": [20, 16]},
        {"LL": [40, 38], "PL": [20, 15], "PI": [20, 32]},
        {"bulk_density": [2.0, 2.0], "dry_density": [1.6, 2.3]},
        {"bulk density (kg/m3)": [2000, 1600], "dry density (Mg/m3)": [1.6, 2.0]},
        {"su": [20, 5.9], "su_re": [4, 8.8]},
        {"OCR": [2, 1.5], "sigma_p": [100, 300], "sigma_v": [50, 100]},
        {"OCR": [2, 4], "sigma_p (MPa)": [0.1, 0.2], "sigma_v (kPa)": [50, 100]},
    ],
)
def test_violated_relation_lists_all_its_cells(columns):
    assert get_violating_rows(columns) == ({}, {column: [1] for column in columns})


@pytest.mark.parametrize(
    "columns",
    [
        geosieve.datasets.clay_site(),
        geosieve.datasets.clay_site() * [100, 1000, 1000, 1000, 1000],
        {"w": [900, 1500, 30], "bulk_density": [0.95, 1.0, 1.9], "dry_density": [0.09, 0.06, 1.46]},
        {"LL": [41, 120, 30, 25], "PL": [20, 38, 30, 0], "PI": [22, 86, 0, 0]},
        {"OCR": [1, 1.3], "sigma_p": [140, 12], "sigma_v": [100, 10]},
        {"saturation": [104, 110, 95], "LI": [-0.3, 0, 6], "u2": [-50, 0, 300], "sigma_v": [0, 10, 20]},
        {"bulk density": [1900, 2000, 2100]},
        {"depth": [0, -1, -2, -3, -4, -5]},
        {"su,UU": [5, 20], "remolded su,VST": [9, 4]},
        {"density": [1.9, -2.0, 19], "a": [-1, 2, 3]},
        {"qt (kPa)": [850, 999, 1200], "head": [-80, -99, -120]},
        {"su": []},
    ],
)
def test_valid_data_violate_no_rule(columns):
    assert get_violating_rows(columns) == ({}, {})


def test_an_impossible_value_does_not_implicate_its_neighbours():
    assert get_violating_rows({"LL": [40, -40], "PL": [20, 20], "PI": [20, 20]}) == ({"LL": [1]}, {})


def test_a_dry_density_calculated_from_an_impossible_bulk_density_is_impossible():
    columns = {"w": [32, 32, 25], "rho_b (t/m3)": [4.26, 19.3, 2.0], "dry_density": [3.23, 1.46, 1.6]}
    assert get_violating_rows(columns) == ({"rho_b (t/m3)": [0, 1], "dry_density": [0]}, {})


def test_reasons_quote_the_values():
    assert list_violations({"LL": [38], "PL": [15], "PI": [16]})[0].reasons == [
        "The plasticity index 16 is not the liquid limit 38 less the plastic limit 15."
    ]


def make_site(row_count, seed):
    values = np.random.default_rng(seed).lognormal(np.log([60, 26, 30, 1.8]), [0.08, 0.08, 0.15, 0.02], (row_count, 4))
    return pd.DataFrame(values.round(2), columns=["LL (%)", "PL (%)", "su (kPa)", "bulk density (Mg/m3)"])


@pytest.mark.parametrize("row_count", [5, 40])
def test_swapped_columns_are_one_finding(row_count):
    site = make_site(row_count, row_count).rename(columns={"LL (%)": "PL (%)", "PL (%)": "LL (%)"})
    findings = geosieve.detect(site).findings.query("kind == 'rule'")
    assert findings["cell_count"].tolist() == [2 * row_count]
    assert "look swapped" in findings["reason"].iloc[0]


@pytest.mark.parametrize(("factor", "unit"), [(1000, "kg/m3"), (9.81, "kN/m3"), (62.4, "pcf")])
def test_column_in_another_unit_is_one_finding_that_names_the_unit(factor, unit):
    site = make_site(12, 0)
    site["bulk density (Mg/m3)"] *= factor
    findings = geosieve.detect(site).findings.query("kind == 'rule'")
    assert findings[["cell_count", "reason"]].to_numpy().tolist() == [
        [12, f"The bulk density appears to be in {unit}, not Mg/m3."]
    ]


def test_systematic_violation_is_diagnosed_for_its_own_site():
    sites = pd.concat([make_site(8, seed).assign(site=f"S{seed}") for seed in range(6)], ignore_index=True)
    sites.loc[sites["site"] == "S2", "bulk density (Mg/m3)"] *= 1000
    findings = geosieve.screen(sites).findings.query("kind == 'rule'")
    assert findings[["site", "cell_count"]].to_numpy().tolist() == [["S2", 8]]
    assert "kg/m3" in findings["reason"].iloc[0]


@pytest.mark.parametrize("zero_count", [4, 9, 12])
def test_placeholder_zeros_are_flagged_and_the_measured_values_are_not(zero_count):
    site = make_site(12, 1)
    site.loc[: zero_count - 1, "su (kPa)"] = 0
    result = geosieve.detect(site)
    assert result.cell_flags["su (kPa)"].tolist() == (site["su (kPa)"] == 0).tolist()
    assert result.findings.query("variable == 'su (kPa)'")["cell_count"].tolist() == [zero_count]


def test_depths_of_the_opposite_sign_are_one_finding_and_still_the_trend():
    result = geosieve.detect(make_site(12, 2).assign(depth=-np.arange(12.0)))
    assert result.findings.query("variable == 'depth'")["cell_count"].tolist() == [11]
    assert (result.trend, "depth" in set(result.outliers["variable"])) == (["depth"], False)
