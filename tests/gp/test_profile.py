"""`profile` on soundings, sensor records and plain tables."""

import json

import numpy as np
import pandas as pd
import pytest

import geosieve
from geosieve import DataError
from geosieve.models.gp.motor import motor


def make_sounding(n=400, seed=0, top=0.0):
    rng = np.random.default_rng(seed)
    logs = np.cumsum(np.convolve(rng.normal(0, 0.05, n), np.hanning(7) / 3, "same"))
    return pd.DataFrame({"depth": top + 0.02 * np.arange(n), "qc": 3 * np.exp(logs), "fs": 0.05 * np.exp(logs[::-1])})


def make_record(n=200):
    values = 20 + np.sin(np.arange(n) / 15) + np.random.default_rng(0).normal(0, 0.03, n)
    values[77] += 1
    return values


def get_flagged_rows(result):
    return sorted(result.outliers["row"])


def test_sounding_is_fitted_as_log_qc_against_depth():
    clean = make_sounding()
    table = clean.copy()
    table.loc[[50, 300], "qc"] *= [10, 0.6]
    before = table.copy()
    result = geosieve.profile(table)
    assert (result.method, result.trend, result.variables, result.scales["qc"].name) == (
        "gp",
        ["depth"],
        ["qc", "fs"],
        "log",
    )
    assert get_flagged_rows(result) == [50, 300]
    assert "decimal slip" in result.outliers["reason"][0]
    np.testing.assert_allclose(result.cleaned()["qc"], clean["qc"], rtol=0.02)
    inside = (result.cells.lower[:, 0] < clean["qc"]) & (clean["qc"] < result.cells.upper[:, 0])
    assert inside.mean() > 0.92
    assert result.diagnostics["converged"]
    assert not result.diagnostics["misspecified"]
    json.dumps([result.diagnostics, result.settings], allow_nan=False)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("column", ["test", "hole"])
def test_each_push_is_a_series(column):
    pushes = [make_sounding(150, seed).assign(**{column: f"CPT{seed}"}) for seed in range(3)]
    table = pd.concat([*pushes, make_sounding(150).head(2).assign(**{column: "short"})], ignore_index=True)
    table.loc[200, "qc"] *= 1.5
    result = geosieve.profile(table.sample(frac=1, random_state=0))
    assert result.group == column
    assert get_flagged_rows(result) == [200]
    assert set(result.not_assessed["row"]) == {450, 451}
    assert {series["group"] for series in result.diagnostics["series"]} == {"CPT0", "CPT1", "CPT2"}
    assert len(geosieve.profile(table, group=False).diagnostics["series"]) == 2


def test_detect_groups_by_push_despite_stratum_column():
    pushes = [make_sounding(seed=seed).drop(columns="fs").assign(test=f"CPT{seed}") for seed in range(3)]
    table = pd.concat(pushes, ignore_index=True)
    table["stratum"] = np.where(table["depth"] < 5, "clay", "silt")
    table.loc[[50, 550, 1050], "qc"] *= 1.8
    result = geosieve.detect(table)
    assert (result.method, result.group, get_flagged_rows(result)) == ("gp", "test", [50, 550, 1050])


def test_result_is_independent_of_thread_count():
    table = pd.DataFrame({"t": np.arange(4000.0), "a": make_record(4000), "b": make_record(4000)[::-1]})
    serial, threaded = (geosieve.profile(table, threads=count) for count in (1, 2))
    assert get_flagged_rows(threaded) == [77, 3922]
    pd.testing.assert_frame_equal(serial.cell_probability, threaded.cell_probability)


def test_flags_zero_and_void_code_below_surface():
    table = make_sounding()
    table.loc[:9, "qc"] *= np.arange(10) / 10
    expected = table["qc"][[100, 200]]
    table.loc[[100, 200], "qc"] = [0, -9999]
    result = geosieve.profile(table)
    assert result.outliers.set_index("row")["kind"].to_dict() == {100: "statistical", 200: "rule"}
    np.testing.assert_allclose(result.cleaned()["qc"][[100, 200]], expected, rtol=0.03)


def test_empty_readings_are_skipped_and_counted(tmp_path):
    table = pd.DataFrame({"x": np.arange(200.0), "y": make_record()})
    table.loc[[3, 4, 90], "y"] = np.nan
    table.loc[120, "x"] = np.nan
    table.to_csv(tmp_path / "gaps.csv", index=False)
    result = geosieve.profile(tmp_path / "gaps.csv")
    assert result.diagnostics["empty_readings"] == 3
    assert "3 empty readings were skipped." in result.notes
    assert np.flatnonzero(result.row_probability.isna()).tolist() == [3, 4, 90, 120]
    assert result.not_assessed[["row", "reason"]].to_numpy().tolist() == [[120, "its row has no usable x"]]
    assert get_flagged_rows(result) == [77]
    assert "line 79" in result.outliers["source"][0]
    assert "standard deviations above" in result.outliers["reason"][0]


@pytest.mark.parametrize(
    ("table", "trend", "variables"),
    [
        (pd.DataFrame({"hour": range(200), "level": make_record()}), ["hour"], ["level"]),
        (pd.DataFrame({"id": range(200), "load": np.arange(200) / 7, "tilt": make_record()}), ["load"], ["tilt"]),
        (pd.DataFrame({"id": range(200), "tilt": make_record()}), ["id"], ["tilt"]),
        (pd.DataFrame({"tilt": make_record(), "depth": np.arange(200) / 7}), ["depth"], ["tilt"]),
        (pd.DataFrame({"t": np.arange(200) / 7, "a": make_record(), "b": -make_record()}), ["t"], ["a", "b"]),
        (pd.DataFrame({"tilt": make_record()}), [], ["tilt"]),
        (np.column_stack([np.arange(200), make_record()]), None, None),
    ],
)
def test_default_columns(table, trend, variables):
    result = geosieve.profile(table)
    assert trend is None or (result.trend, result.variables) == (trend, variables)
    assert set(get_flagged_rows(result)) == {77}


@pytest.mark.parametrize(
    ("date_format", "frequency"),
    [(None, "5h"), ("%Y-%m-%d %H:%M", "5h"), ("%d/%m/%Y %H:%M", "5h"), ("%m/%d/%Y", "D"), ("%H:%M", "min")],
)
def test_time_column_is_default_x(date_format, frequency):
    times = pd.date_range("2024-01-01", periods=200, freq=frequency)
    table = pd.DataFrame({"when": times if date_format is None else times.strftime(date_format), "tilt": make_record()})
    result = geosieve.profile(table.sample(frac=1, random_state=0))
    assert result.trend == ["when"]
    assert "when" not in result.left_out
    by_number = geosieve.profile(table[["tilt"]])
    np.testing.assert_allclose(result.row_probability.sort_index(), by_number.row_probability, atol=1e-3)


def test_interval_covers_95_percent_of_inliers():
    data = motor(5000)
    cells = geosieve.profile(np.column_stack(data[:2])).cells
    inside = (cells.lower < cells.value) & (cells.value < cells.upper)
    assert inside[~data.outlier].mean() == pytest.approx(0.95, abs=0.01)


def test_several_inputs_with_explicit_scale():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((300, 2)), columns=["speed", "load"])
    table["power"] = np.exp(3 * table["speed"] * table["load"] + rng.normal(0, 0.03, 300))
    table.loc[5, "power"] *= 2
    result = geosieve.profile(table, x=["speed", "load"], y="power", scales="log")
    assert (result.trend, result.scales["power"].name, get_flagged_rows(result)) == (["speed", "load"], "log", [5])


@pytest.mark.parametrize("y", [np.full(50, 4.0), 2 * np.arange(50.0) + 1])
def test_constant_and_exact_curves_have_no_flags(y):
    result = geosieve.profile(pd.DataFrame({"x": np.arange(50.0), "y": y}))
    assert result.outliers.empty
    np.testing.assert_allclose(result.cells.expected[:, 0], y, atol=0.01)


def test_reports_misspecification_and_non_convergence():
    data = motor(skewed=True)
    table = pd.DataFrame({"current": data.current[:, 0], "power": data.power})
    result = geosieve.profile(table)
    assert result.diagnostics["misspecified"]
    assert "misspecified for power" in result.notes[0]
    assert not geosieve.profile(table, expected_weight=0.05).notes
    assert len(geosieve.profile(table, threshold=0.99).outliers) < len(result.outliers)

    result = geosieve.profile(table, expected_weight=0.05, max_iter=2)
    assert not result.diagnostics["converged"]
    assert "did not converge for power" in result.notes[0]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (make_sounding().head(2), {}, "3 or more readings"),
        (make_sounding(), {"y": "qcc"}, "Did you mean 'qc'"),
        (make_sounding(), {"x": "qc", "y": "qc"}, "cannot also be"),
        (make_sounding(), {"threshold": 2}, "threshold"),
        (make_sounding(), {"expected_weight": 0}, "expected_weight"),
        (make_sounding(), {"scales": "root"}, "not a scale"),
        (make_sounding().head(0), {}, "no rows"),
        (pd.DataFrame({"a": list("pqrs")}), {}, "not numeric"),
        (pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, "2o", 3, 4]}), {}, "'2o'"),
        (pd.DataFrame({"day": ["01/02/2024", "01/03/2024", "01/04/2024"], "y": [1, 2, 4]}), {}, "day first"),
        (pd.DataFrame({"day": ["2024-01-01", "2024-13-01", "2024-01-03"], "y": [1, 2, 4]}), {}, "'2024-13-01'"),
    ],
)
def test_invalid_input_raises_data_error(table, options, message):
    with pytest.raises(DataError, match=message):
        geosieve.profile(table, **options)
