"""The scale of an unrecognized column follows its data, and errors do not decide it."""

import numpy as np
import pandas as pd
import pytest

import geosieve
from geosieve.preprocessing.scale_estimation import estimate_scale

DISTRIBUTIONS = {
    "uniform": lambda rng, shape: rng.random(shape),
    "uniform integers": lambda rng, shape: rng.integers(10, 100, shape),
    "wide normal": lambda rng, shape: rng.normal(10, 3, shape),
    "counts": lambda rng, shape: rng.poisson(3, shape),
}


@pytest.mark.parametrize("row_count", [40, 150])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_clean_data_get_no_flags(name, row_count):
    values = DISTRIBUTIONS[name](np.random.default_rng(row_count), (row_count, 3))
    assert geosieve.detect(pd.DataFrame(values, columns=["v1", "v2", "v3"])).outliers.empty


def test_lognormal_profile_with_errors_keeps_the_log_scale():
    rng, names = np.random.default_rng(0), []
    for _ in range(100):
        trend = np.log(np.sort(rng.uniform(15, 200, 14)))
        values = np.exp(0.7 * trend + rng.normal(0, 0.2, 14))
        values[rng.integers(14)] *= rng.choice([0.1, 0.4, 2.5, 10])
        names.append(estimate_scale(values, trend, np.zeros(14, int)).name)
    assert names.count("log") >= 95


def test_scale_depends_on_neither_row_order_nor_unit():
    values, groups = np.random.default_rng(1).poisson(4, 80).astype(float), np.zeros(80, int)
    scale, other = estimate_scale(values, None, groups), estimate_scale(1000 * values[::-1], None, groups)
    assert (other.name, other.width) == (scale.name, pytest.approx(1000 * scale.width))


@pytest.mark.parametrize("wrong_value", [0, -52])
@pytest.mark.parametrize("column", ["reading", "LI"])
def test_value_that_no_quantity_forbids_is_flagged_by_the_model_and_not_by_a_rule(column, wrong_value):
    values = np.random.default_rng(2).lognormal(np.log(50), 0.1, 20)
    values[7] = wrong_value
    outliers = geosieve.detect(pd.DataFrame({column: values})).outliers
    assert outliers[["row", "kind"]].to_numpy().tolist() == [[7, "statistical"]]


@pytest.mark.parametrize(
    ("values", "expected_name"),
    [
        (1e6 + np.random.default_rng(3).normal(size=30), "linear"),
        ([477.0, 478.5, 478.0, 477.0, 478.5, 477.5, 479.0, 479.0, 479.0], "log"),
        ([880.0] * 9 + [8800.0], "log"),
    ],
)
def test_nearly_constant_column_is_linear_only_about_a_large_offset(values, expected_name):
    assert estimate_scale(np.array(values), None, np.zeros(len(values), int)).name == expected_name


def test_requested_trend_of_unknown_meaning_is_on_the_log_scale_even_if_it_increases():
    site = geosieve.datasets.clay_site().rename(columns={"sigma_v": "x"})
    assert geosieve.detect(site, trend="x").scales["x"].name == "log"


@pytest.mark.parametrize("seed", range(8))
def test_small_counts_are_variables_and_not_test_settings(seed):
    counts = pd.DataFrame(np.random.default_rng(seed).poisson(0.8, (40, 3)), columns=["v1", "v2", "v3"])
    assert geosieve.detect(counts).variables == ["v1", "v2", "v3"]
