"""Censored, capped and rounded values in the mixture."""

import numpy as np
import pandas as pd
import pytest
from mixture_factories import get_flagged_cells, make_clay_holes

import geosieve

STRENGTH = "su (kPa)"


@pytest.mark.parametrize(("name", "cap"), [("SPT N", 50), ("SPT N", 100), ("reading", 450)])
@pytest.mark.parametrize("row_count", [15, 40, 150])
def test_values_below_cap_are_not_flagged(name, cap, row_count):
    depth = np.linspace(1, 30, row_count)
    values = cap * (0.15 + depth / 10) * np.random.default_rng(row_count).lognormal(0, 0.15, row_count)
    site = pd.DataFrame({"depth (m)": depth, name: np.minimum(values, cap).round()})
    assert (site[name] == cap).mean() > 0.6
    assert len(geosieve.detect(site).outliers) <= row_count // 100


def test_error_among_capped_values_is_flagged():
    depth = np.linspace(1, 30, 40)
    counts = np.minimum((15 + 2 * depth) * np.random.default_rng(0).lognormal(0, 0.12, 40), 50).round()
    counts[35] = 5
    assert get_flagged_cells(geosieve.detect(pd.DataFrame({"depth (m)": depth, "SPT N": counts}))) == {(35, "SPT N")}


@pytest.mark.parametrize(("level", "step"), [(50, 25), (75, 25), (22, 10), (140, 50)])
@pytest.mark.parametrize("row_count", [12, 60])
def test_rounding_causes_no_flags_and_hides_no_error(level, step, row_count):
    site = make_clay_holes(1, row_count, seed=step)
    site[STRENGTH] = step * np.round(level * np.random.default_rng(level).lognormal(0, 0.17, row_count) / step)
    assert not geosieve.detect(site).cell_flags[STRENGTH].any()
    site.loc[5, STRENGTH] *= 10
    assert geosieve.detect(site).cell_flags[STRENGTH].to_numpy().nonzero()[0].tolist() == [5]


@pytest.mark.parametrize("mean", [0.5, 2])
def test_small_counts_are_rarely_flagged(mean):
    tables = np.random.default_rng(0).poisson(mean, (10, 15, 3)).astype(float)
    assert sum(len(geosieve.detect(table).outliers) for table in tables) <= 0.005 * tables.size


@pytest.mark.parametrize("sign", ["<", ">"])
def test_bounds_give_unbiased_mean_and_variance(sign):
    logs = np.random.default_rng(0).normal(np.log(30), 0.3, 300)
    is_censored = logs < np.log(30) if sign == "<" else logs > np.log(30)
    result = geosieve.detect(pd.DataFrame({STRENGTH: np.where(is_censored, f"{sign}30", np.exp(logs).round(2))}))
    # Without the bounds, the mean would be off by 0.24 and the standard deviation would be 0.18.
    assert result.posterior["beta"][..., 0, 0].mean() == pytest.approx(logs.mean(), abs=0.04)
    assert np.sqrt(result.posterior["sigma"].mean()) == pytest.approx(logs.std(), abs=0.04)
    assert result.outliers.empty


def test_implausible_bound_is_flagged():
    site = make_clay_holes(1, 30).astype({STRENGTH: object})
    site.loc[[3, 20, 25], STRENGTH] = ["<25", ">400", ">20"]
    assert get_flagged_cells(geosieve.detect(site)) == {(20, STRENGTH)}


def test_refusals_below_soft_ground_are_not_flagged():
    counts = [8, 10, 11, 14, 13, 17, 19, 18, 22, ">50", ">50"]
    assert geosieve.detect(pd.DataFrame({"depth (m)": np.arange(1.0, 12), "SPT N": counts})).outliers.empty


def test_copies_of_extreme_row_are_not_a_detection_limit():
    site = make_clay_holes(1, 14)
    site.loc[2, STRENGTH] = 10.3
    expected = geosieve.detect(site).cell_probability
    result = geosieve.detect(pd.concat([site, site.loc[[2, 2]]], ignore_index=True)).cell_probability
    np.testing.assert_allclose(result, expected.loc[[*site.index, 2, 2]], atol=1e-6)
