"""Characteristic values against printed tables and independent calculations."""

from math import exp, log, sqrt
from statistics import fmean, stdev

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import geosieve
from geosieve import DataError

SU, DEPTH = "su (kPa)", "depth (m)"
BOUND_NAMES = ("mean", "cautious_mean", "fractile")


def compute_reference(values):
    n, t = len(values), stats.t.ppf(0.95, len(values) - 1)
    logs = [log(value) for value in values]
    return [
        n,
        fmean(values),
        max(stats.ttest_1samp(values, 0, alternative="greater").confidence_interval(0.95).low, 0),
        max(fmean(values) - t * stdev(values) * sqrt(1 + 1 / n), 0),
        exp(fmean(logs) - t * stdev(logs) * sqrt(1 + 1 / n)),
    ]


def compute_regression_reference(depths, values, depth):
    """Return the three bounds at `depth`. Shifting the origin there makes the intercept the mean."""
    fit, degrees_of_freedom = stats.linregress(np.asarray(depths) - depth, values), len(values) - 2
    residuals = values - fit.intercept - fit.slope * (np.asarray(depths) - depth)
    t, variance = stats.t.ppf(0.95, degrees_of_freedom), (residuals**2).sum() / degrees_of_freedom
    mean, error = fit.intercept, fit.intercept_stderr
    return [mean, max(mean - t * error, 0), max(mean - t * sqrt(variance + error**2), 0)]


def compute_censored_reference(offsets, values, sides):
    """Return the three bounds at offset 0, by numerical optimization. Without offsets, fit a constant."""
    design = np.column_stack([np.ones(len(values)), *([] if offsets is None else [offsets])])

    def compute_loss(parameters):
        normal = stats.norm(design @ parameters[:-1], abs(parameters[-1]))
        return -np.choose(sides + 1, [normal.logcdf(values), normal.logpdf(values), normal.logsf(values)]).sum()

    start = [*np.linalg.lstsq(design, values)[0], values.std()]
    optimum = optimize.minimize(compute_loss, start, method="BFGS", jac="3-point", options={"gtol": 1e-8}).x
    steps = 0.01 * np.eye(len(optimum))
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [[sum(i * j * compute_loss(optimum + i * a + j * b) for i, j in signs) for a in steps] for b in steps]
    observed_count = np.count_nonzero(sides == 0)
    degrees_of_freedom = observed_count - design.shape[1]
    correction, t = observed_count / degrees_of_freedom, stats.t.ppf(0.95, degrees_of_freedom)
    mean_variance = np.linalg.inv(np.array(hessian) / 4e-4)[0, 0] * correction
    mean = optimum[0]
    return [mean, mean - t * sqrt(mean_variance), mean - t * sqrt(mean_variance + optimum[-1] ** 2 * correction)]


def get_estimates(row, suffix=""):
    return [row[name + suffix] for name in ("n", *BOUND_NAMES, "lognormal_fractile")]


def compute_first_row(frame, **options):
    return geosieve.detect(frame, threshold=1, **options).characteristic_values().iloc[0]


def test_five_values_match_a_table_of_students_t():
    # The mean is 60, s = √250, and t is 2.132 on four degrees of freedom.
    row = compute_first_row(pd.DataFrame({SU: [40.0, 50, 60, 70, 80]}))
    assert get_estimates(row)[:4] == pytest.approx([5, 60, 44.925, 23.073], abs=0.005)


@pytest.mark.parametrize("keys", [["stratum"], ["site", "stratum"]])
def test_each_stratum_has_estimates_with_and_without_flags_and_never_impossible_values(make_site, keys):
    frame = pd.concat([make_site(seed=seed).assign(site=f"S{seed}") for seed in range(3)], ignore_index=True)
    frame["stratum"] = ["upper" if depth < 5 else "lower" for depth in frame[DEPTH]]
    frame.loc[[3, 50], SU] = None
    analyze = geosieve.screen if "site" in keys else geosieve.detect
    result = analyze(frame[[DEPTH, "w (%)", SU, *keys]], group="stratum")
    table = result.characteristic_values().set_index([*keys, "variable"])
    assert len(table) == 2 * frame.groupby(keys).ngroups
    assert (table["n"] - table["n_without"]).sum() == (result.outliers["kind"] == "statistical").sum() >= 6
    for labels, rows in frame.groupby(keys):
        for name in result.variables:
            row, values = table.loc[(*labels, name)], rows[name][rows[name] > 0]
            retained = values[~result.cell_flags[name][values.index]]
            assert get_estimates(row) == pytest.approx(compute_reference(list(values)), rel=1e-9)
            assert get_estimates(row, "_without") == pytest.approx(compute_reference(list(retained)), rel=1e-9)


def test_london_clay_follows_depth(investigation_result, investigation_file):
    table = geosieve.read(investigation_file)
    table = table[(table["stratum"] == "London Clay") & table["undrained_strength"].notna()]
    retained = table[~investigation_result.cell_flags["undrained_strength"][table.index]]
    assert len(retained) == len(table) - 1
    selection = "stratum == 'London Clay' and variable == 'undrained_strength'"
    row = investigation_result.characteristic_values().query(selection).iloc[0]
    at_depths = investigation_result.characteristic_values(depths=[1, 12, 20, 99]).query(selection)
    assert (row["trend"], row["top"], row["base"]) == ("depth", retained["depth"].min(), retained["depth"].max())
    assert list(at_depths["depth"]) == [12, 20]
    for suffix, rows in (("", table), ("_without", retained)):
        depths, values = rows["depth"], rows["undrained_strength"].to_numpy()
        assert row["gradient" + suffix] == pytest.approx(stats.linregress(depths, values).slope)
        for end in ("top", "base"):
            expected = compute_regression_reference(depths, values, row[end])
            assert [row[f"{name}_{end}{suffix}"] for name in BOUND_NAMES] == pytest.approx(expected)
        for _, at_depth in at_depths.iterrows():
            expected = compute_regression_reference(depths, values, at_depth["depth"])
            assert [at_depth[name + suffix] for name in BOUND_NAMES] == pytest.approx(expected)


def test_a_trend_is_used_exactly_where_its_gradient_is_significant():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": np.arange(480) // 8, DEPTH: rng.uniform(1, 10, 480)})
    frame[SU] = 100 + 2.5 * frame[DEPTH] + rng.normal(0, 8, 480)
    table = geosieve.screen(frame, threshold=1).characteristic_values().set_index("site")
    expected = {site: stats.linregress(rows[DEPTH], rows[SU]).pvalue < 0.05 for site, rows in frame.groupby("site")}
    assert 10 < sum(expected.values()) < 50
    assert table["trend"].notna().to_dict() == table["cautious_mean_top"].notna().to_dict() == expected


def test_the_top_of_a_stratum_is_its_highest_elevation():
    frame = pd.DataFrame({"elevation (m)": np.arange(8.0), SU: [171.0, 158, 152, 139, 131, 122, 108, 101]})
    row = compute_first_row(frame)
    assert (row["trend"], row["top"], row["base"]) == ("elevation (m)", 7, 0)
    assert row["mean_top"] == pytest.approx(compute_regression_reference(range(8), frame[SU].to_numpy(), 7)[0])


@pytest.mark.parametrize(("side", "sign", "limit"), [(-1, "<", 92), (1, ">", 104)])
@pytest.mark.parametrize("gradient", [0, 2])
def test_bounds_are_censored(side, sign, limit, gradient):
    rng = np.random.default_rng(1)
    depths = np.linspace(1, 20, 40)
    values = (100 + gradient * (depths - 10) + rng.normal(0, 10, 40)).round(1)
    sides = np.where(side * values > side * limit, side, 0)
    frame = pd.DataFrame({SU: np.where(sides == 0, values.astype(str), f"{sign}{limit}")})
    row = compute_first_row(frame.assign(**{DEPTH: depths}) if gradient else frame)
    assert (row["n"], row["n_censored"]) == (40, np.count_nonzero(sides))
    assert row["n_censored"] >= 5
    expected = compute_censored_reference(depths - 1 if gradient else None, np.where(sides, limit, values), sides)
    assert [row[name + "_top" * bool(gradient)] for name in BOUND_NAMES] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("cells", [[">50"] * 5 + ["31"], ["40"] * 4 + [">20"] * 2])
def test_bounds_that_determine_no_scatter_give_no_false_estimate(cells):
    row = compute_first_row(pd.DataFrame({SU: cells}))
    expected = 40 if cells[0] == "40" else np.nan
    assert [row[name] for name in BOUND_NAMES] == pytest.approx([expected] * 3, abs=0.01, nan_ok=True)


def test_blow_counts_that_stop_at_50_are_refusals():
    counts = ["12", "18", "25", "31", "44", "38"]
    capped, stated = (compute_first_row(pd.DataFrame({"SPT N": counts + [cap] * 6})) for cap in ("50", ">50"))
    assert capped["n_censored"] == 6
    assert get_estimates(capped) == pytest.approx(get_estimates(stated))
    assert compute_first_row(pd.DataFrame({"SPT N": [*counts, "50", "50", "57"]}))["n_censored"] == 0


def test_each_specimen_counts_once():
    specimens = pd.DataFrame({"hole": "A", DEPTH: [1.0, 2, 3, 4], SU: [50.0, 80, 60, 70]})
    expected = compute_reference(list(specimens[SU]))
    assert get_estimates(compute_first_row(pd.concat([specimens] * 2, ignore_index=True))) == pytest.approx(expected)
    stages = [specimens.assign(sample=list("abcd"), **{SU: specimens[SU] + step}) for step in (-7, 0, 7)]
    assert get_estimates(compute_first_row(pd.concat(stages, ignore_index=True))) == pytest.approx(expected)
    assert compute_first_row(pd.concat([specimens, specimens.assign(hole="B")], ignore_index=True))["n"] == 8


def test_only_a_signed_quantity_has_negative_estimates():
    values = [2.0, 5, 30, 40, 90]
    frame = pd.DataFrame({SU: values, "unknown": values[::-1], "liquidity index": [0.1, 0.9, 0.2, 1.4, 0.3]})
    fractiles = geosieve.detect(frame, threshold=1).characteristic_values().set_index("variable")["fractile"]
    assert (fractiles[SU], fractiles["unknown"]) == (0, 0)
    assert fractiles["liquidity index"] < 0


@pytest.mark.parametrize(("dropped", "warning"), [([7], "weak layer"), ([22], "narrows the scatter"), ([7, 22], "")])
def test_only_a_raised_strength_has_a_warning(site, dropped, warning):
    site.loc[30, "w (%)"] = 5.0
    table = geosieve.detect(site.drop(dropped)).characteristic_values().set_index("variable")
    assert warning in table.loc[SU, "warning"]
    assert table.loc[SU, "raises_strength"] == bool(table.loc[SU, "warning"]) == bool(warning)
    assert table.loc["w (%)", "mean_without"] > table.loc["w (%)", "mean"]
    assert not table.loc["w (%)", "raises_strength"]


def test_invalid_depths_are_refused(site_result):
    with pytest.raises(DataError, match="depths must be a list of numbers"):
        site_result.characteristic_values(depths=["deep"])
    with pytest.raises(DataError, match="no column of depths"):
        geosieve.detect(pd.DataFrame({SU: [40.0, 50, 60, 70, 80]})).characteristic_values(depths=[1])
