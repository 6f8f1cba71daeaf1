"""Cells that share one shift: wrong units, clusters of outliers, second populations and layers."""

import numpy as np
import pandas as pd
import pytest
from mixture_factories import get_flagged_cells, make_clay_holes, select_cells

import geosieve

STRENGTH, WATER_CONTENT, DEPTH = "su (kPa)", "w (%)", "depth (m)"


def scale_cells(table, mask, column, factor):
    return table.assign(**{column: table[column].mask(mask, table[column] * factor)})


def assert_single_finding(result, mask, column, text):
    """All the cells are one finding, and at most one other cell is flagged."""
    flagged_cells, expected = get_flagged_cells(result), select_cells(mask, column)
    assert flagged_cells >= expected
    assert len(flagged_cells - expected) <= 1
    finding = result.findings.sort_values("cell_count").iloc[-1]
    assert finding["cell_count"] == len(expected)
    assert text in finding["reason"]


@pytest.mark.parametrize(("factor", "text"), [(1e-3, "1/1,000 of"), (0.1, "1/10 of"), (100, "100 times")])
@pytest.mark.parametrize(("row_count", "start", "end"), [(18, 12, 18), (30, 0, 9), (60, 20, 40), (200, 120, 200)])
def test_run_of_depths_with_common_factor_is_one_finding(row_count, start, end, factor, text):
    clean = make_clay_holes(1, row_count, seed=row_count).sort_values(DEPTH, ignore_index=True)
    in_run = clean.index.isin(range(start, end))
    result = geosieve.detect(scale_cells(clean, in_run, STRENGTH, factor))
    assert_single_finding(result, in_run, STRENGTH, text)
    np.testing.assert_allclose(
        result.cleaned().loc[in_run, STRENGTH].median(), clean.loc[in_run, STRENGTH].median(), rtol=0.03
    )


@pytest.mark.parametrize(("column", "factor"), [(STRENGTH, 1e-3), (STRENGTH, 20.9), (WATER_CONTENT, 0.01)])
@pytest.mark.parametrize(("hole_count", "holes"), [(2, ["BH1"]), (3, ["BH1", "BH3"]), (6, ["BH4"])])
def test_holes_in_wrong_unit_are_one_finding(hole_count, holes, column, factor):
    clean = make_clay_holes(hole_count, 10, seed=hole_count)
    in_holes = clean["hole"].isin(holes)
    site = scale_cells(clean, in_holes, column, factor)
    if factor > 1 and 2 * len(holes) >= hole_count:
        # Both levels are typical strengths, so only the split between the holes can be found.
        assert geosieve.detect(site).cell_flags[column].groupby(in_holes).mean().sort_values().tolist() == [0, 1]
    else:
        assert_single_finding(geosieve.detect(site), in_holes, column, ", ".join(holes))


@pytest.mark.parametrize("fraction", [0.2, 0.4, 0.7])
def test_scattered_values_in_wrong_unit_are_one_finding(fraction):
    clean = make_clay_holes(1, 50)
    is_scaled = np.random.default_rng(1).permutation(50) < 50 * fraction
    assert_single_finding(
        geosieve.detect(scale_cells(clean, is_scaled, STRENGTH, 1e-3)), is_scaled, STRENGTH, "1/1,000"
    )


def test_stratum_in_wrong_unit_is_found_by_other_strata():
    clean = make_clay_holes(2, 15).assign(stratum=lambda table: np.where(table[DEPTH] < 10, "upper", "lower"))
    is_lower = clean["stratum"] == "lower"
    assert_single_finding(geosieve.detect(scale_cells(clean, is_lower, STRENGTH, 1e-3)), is_lower, STRENGTH, "strata")


@pytest.mark.parametrize("row_count", [2, 5, 25])
@pytest.mark.parametrize(("column", "factor"), [(STRENGTH, 1e-3), (WATER_CONTENT, 0.01)])
def test_column_in_wrong_unit_is_flagged_under_prior(row_count, column, factor):
    clean = make_clay_holes(1, row_count, seed=row_count)
    result = geosieve.detect(scale_cells(clean, clean.index >= 0, column, factor), prior="clay")
    assert_single_finding(result, clean.index >= 0, column, "in every row")
    np.testing.assert_allclose(result.cleaned()[column].median(), clean[column].median(), rtol=0.1)


@pytest.mark.parametrize("group", [False, "stratum"])
@pytest.mark.parametrize("factor", [1e-3, 0.1])
def test_site_in_wrong_unit_is_flagged_with_or_without_strata(group, factor):
    clean = make_clay_holes(30, 10).rename(columns={"hole": "site"})
    clean["stratum"] = np.where(clean[DEPTH] < 8, "upper", "lower")
    in_site = clean["site"] == "BH3"
    result = geosieve.screen(scale_cells(clean, in_site, STRENGTH, factor), group=group)
    assert_single_finding(result, in_site, STRENGTH, "other sites")
    (site,) = result.sites.query("status != 'ok'").itertuples()
    assert (site.site, site.status) == ("BH3", "a whole column is out of line")
    assert site.outlier_rate == pytest.approx(site.flags / site.assessed, abs=0.04)


def test_site_status_agrees_with_site_outlier_rate():
    table, rng = make_clay_holes(5, 120).rename(columns={"hole": "site"}), np.random.default_rng(0)
    table["stratum"] = np.where(table[DEPTH] < 5, "upper", "lower")
    is_noisy = (table["site"] == "BH1") | ((table["stratum"] == "upper") & (table["site"] == "BH2"))
    for column in (STRENGTH, WATER_CONTENT, "LL (%)"):
        table = scale_cells(
            table, is_noisy & (rng.random(600) < 0.4), column, rng.uniform(2, 7, 600) ** rng.choice([-1, 1], 600)
        )
    sites = geosieve.screen(table, group="stratum", sampler_settings=geosieve.SamplerSettings(tolerance=0.05)).sites
    is_high = sites["outlier_rate"] > 0.12
    assert is_high.any()
    assert (sites.loc[is_high, "status"] != "ok").all()
    assert not sites.loc[~is_high, "status"].str.contains("too high").any()


@pytest.mark.parametrize(("row_count", "variable_count", "fraction"), [(30, 2, 0.2), (75, 4, 0.15), (150, 6, 0.3)])
def test_cluster_that_no_single_column_shows_is_flagged(row_count, variable_count, fraction):
    rng = np.random.default_rng(row_count)
    logs = rng.normal(0, 0.3, (row_count, 1)) + rng.normal(0, 0.04, (row_count, variable_count))
    in_cluster = np.arange(row_count) < fraction * row_count
    logs[in_cluster] = 0.3 * logs[in_cluster] + 0.3 * (-1) ** np.arange(variable_count)
    result = geosieve.detect(pd.DataFrame(100 * np.exp(logs)))
    assert set(result.outliers["row"]) == set(np.flatnonzero(in_cluster))


@pytest.mark.parametrize(("row_count", "cluster_size"), [(30, 4), (50, 10), (120, 30)])
def test_high_leverage_cluster_is_flagged(row_count, cluster_size):
    rng, in_cluster = np.random.default_rng(row_count), np.arange(row_count) < cluster_size
    x = np.where(in_cluster, rng.normal(7, 0.3, row_count), rng.uniform(1, 4, row_count))
    y = np.where(in_cluster, rng.normal(2, 0.2, row_count), 2 + x + rng.normal(0, 0.2, row_count))
    result = geosieve.detect(pd.DataFrame({"x": x, "y": y}), trend="x")
    assert set(result.outliers["row"]) == set(np.flatnonzero(in_cluster))


@pytest.mark.parametrize("is_interleaved", [False, True])
@pytest.mark.parametrize(("row_count", "fraction"), [(20, 0.5), (60, 0.35), (200, 0.5)])
def test_two_populations_are_noted_and_errors_in_them_are_flagged(row_count, fraction, is_interleaved):
    site = make_clay_holes(1, row_count, seed=row_count)
    rank = np.random.default_rng(0).permutation(row_count) if is_interleaved else np.arange(row_count)
    site.loc[rank < fraction * row_count, [WATER_CONTENT, "LL (%)", STRENGTH]] *= [0.4, 0.5, 3]
    error_row = int(np.flatnonzero(rank == 2)[0])
    site.loc[error_row, WATER_CONTENT] *= 0.2
    result = geosieve.detect(site)
    assert (error_row, WATER_CONTENT) in get_flagged_cells(result)
    assert len(result.outliers) <= 1 + row_count // 100
    assert result.diagnostics["converged"]
    assert any("two populations" in note for note in result.notes)


@pytest.mark.parametrize(("hole_count", "rows_per_hole", "factor"), [(3, 10, 0.35), (4, 20, 0.15), (8, 12, 2.5)])
def test_layer_in_all_holes_is_not_flagged_but_one_such_value_is(hole_count, rows_per_hole, factor):
    clean = make_clay_holes(hole_count, rows_per_hole, seed=hole_count)
    in_layer = clean.index % rows_per_hole == rows_per_hole // 2
    result = geosieve.detect(scale_cells(clean, in_layer, STRENGTH, factor))
    assert result.outliers.empty
    assert any("holes agree" in note for note in result.notes)
    in_one_hole = in_layer & (clean["hole"] == "BH2")
    result = geosieve.detect(scale_cells(clean, in_one_hole, STRENGTH, factor))
    assert get_flagged_cells(result) == select_cells(in_one_hole, STRENGTH)
