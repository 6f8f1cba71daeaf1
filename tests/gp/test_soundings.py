"""Cone soundings: their channels, the logger's step, natural disturbances and directories."""

import numpy as np
import pandas as pd
import pytest

import geosieve
from geosieve.models.gp.cone import compute_error_probability
from geosieve.models.gp.quantization import estimate_quantization


def make_sounding(seed=0, reading_count=600):
    """Soft clay over sand, with a smooth qc."""
    generator = np.random.default_rng(seed)
    depth = 0.02 * np.arange(1, reading_count + 1)
    variation = np.convolve(generator.normal(size=reading_count), np.hanning(25) / 3, "same")
    sand_fraction = 1 / (1 + np.exp((8 - depth) / 0.1))
    qc = (0.3 + 0.02 * depth) * np.exp(3 * sand_fraction + (0.03 + 0.15 * sand_fraction) * variation)
    fs = (0.01 + 0.005 * qc) * generator.lognormal(0, 0.01, reading_count)
    u2 = 0.01 * depth + generator.normal(0, 0.0005, reading_count)
    return pd.DataFrame({"depth (m)": depth, "qc (MPa)": qc, "fs (MPa)": fs, "u2 (MPa)": u2})


def quantize(values, step):
    return np.round(np.round(values / step) * step, 2)


def get_flags(result):
    return sorted(zip(result.outliers["row"], result.outliers["variable"].str[:2], strict=True))


@pytest.mark.parametrize("run", [geosieve.detect, geosieve.profile])
def test_assesses_three_channels_beside_others(run):
    table = make_sounding().assign(inclination=np.linspace(0, 2, 600) ** 2, rate=20 + np.sin(np.arange(600)))
    table["vs"] = np.where(table.index % 50 == 0, 100.0 + table.index, np.nan)
    table.loc[100, "qc (MPa)"] *= 2
    table.loc[200, "fs (MPa)"] *= 2
    table.loc[300, "u2 (MPa)"] *= 2
    result = run(table)
    assert (result.method, get_flags(result)) == ("gp", [(100, "qc"), (200, "fs"), (300, "u2")])
    assert "only qc, fs and u2" in result.left_out["inclination"]


@pytest.mark.parametrize("code", [-32768, -9999, 9999])
def test_reports_void_codes_in_each_channel(code):
    table = make_sounding()
    table.loc[0, "qc (MPa)"] = table.loc[[598, 599], "fs (MPa)"] = table.loc[300:304, "u2 (MPa)"] = code
    expected_flags = [(0, "qc"), *((row, "u2") for row in range(300, 305)), (598, "fs"), (599, "fs")]
    assert get_flags(geosieve.detect(table)) == expected_flags


@pytest.mark.parametrize("step", [0.01, 0.025, 0.06, 0.1])
def test_logger_step_is_not_flagged(step):
    table = make_sounding()[["depth (m)", "qc (MPa)"]]
    table["qc (MPa)"] = quantize(table["qc (MPa)"], step)
    table.loc[[150, 500], "qc (MPa)"] *= [2.5, 1.5]
    result = geosieve.profile(table)
    assert get_flags(result) == [(150, "qc"), (500, "qc")]
    assert result.diagnostics["converged"]
    # The interval is at least as wide as the rounding error alone makes it.
    assert np.median((result.cells.upper - result.cells.lower)[:350]) > step


def test_step_estimate_ignores_outliers_and_void_runs():
    values = quantize(make_sounding()["qc (MPa)"].to_numpy(), 0.025)
    values[::40] *= 1.37
    values[100:110], values[200:210] = -9999, 9999
    steps = estimate_quantization(values).get_rounding_std(np.array([-9999, 0.35, 0.45])) * np.sqrt(12)
    np.testing.assert_allclose(steps, 0.03)


def test_step_follows_significant_digits():
    values = np.array([float(f"{value:.2g}") for value in np.geomspace(1, 100, 3000)])
    steps = estimate_quantization(values).get_rounding_std(np.array([3.0, 30.0])) * np.sqrt(12)
    np.testing.assert_allclose(steps, [0.1, 1.0])


def test_continuous_values_with_stuck_runs_have_no_step():
    values = make_sounding()["qc (MPa)"].to_numpy(copy=True)
    for start in (50, 250, 450):
        values[start : start + 3] = values[start]
    assert not estimate_quantization(values).steps.any()


def test_loading_ramp_thin_layer_and_small_disturbance_are_not_errors():
    table = make_sounding()[["depth (m)", "qc (MPa)"]]
    table.loc[:1, "qc (MPa)"] *= [0.05, 0.6]
    table.loc[100:105, "qc (MPa)"] *= [1.6, 2.8, 2.7, 2.0, 1.5, 1.2]
    table.loc[200, "qc (MPa)"] *= 0.93
    table.loc[300:301, "qc (MPa)"] *= [1.7, 2.8]
    assert get_flags(geosieve.profile(table)) == [(300, "qc"), (301, "qc")]
    # The small departure is an outlier in a record that is not a cone's.
    result = geosieve.profile(
        table.assign(**{"depth (m)": table.index}).set_axis(["hour", "level"], axis=1), scales="log"
    )
    assert 200 in set(result.outliers["row"])


@pytest.mark.parametrize(
    ("start", "departures", "is_error"),
    [
        (0, [0.1, 0.6], False),
        (0, [3.0], True),
        (0, [-9999.0], True),
        (8, [0.1, 0.6], True),
        (8, [2.8, 2.2, 1.8, 1.5, 1.2], False),
        (8, [2.8, 2.9, 2.8, 2.7, 2.8], True),
        (8, [1.08], False),
        (8, [1.2], True),
    ],
)
def test_shape_of_departure_decides_whether_outlier_is_error(start, departures, is_error):
    values = np.ones(20)
    values[start : start + len(departures)] = departures
    probability = compute_error_probability(values, np.ones(20), (values != 1).astype(float))
    np.testing.assert_array_equal(probability > 0.5, (values != 1) & is_error)


@pytest.mark.parametrize(("header", "offset"), [("elevation (m)", 20), ("depth (m)", 0)])
def test_loading_ramp_is_at_top_of_descending_x(header, offset):
    sounding = make_sounding()
    table = pd.DataFrame({header: offset - sounding["depth (m)"], "qc (MPa)": sounding["qc (MPa)"]})
    table.loc[[0, 1, 599], "qc (MPa)"] *= [0.05, 0.5, 0.3]
    assert get_flags(geosieve.detect(table)) == [(599, "qc")]


@pytest.mark.parametrize("x_header", ["depth (m)", "time (s)"])
def test_small_spike_is_flagged_in_dense_record_of_another_sensor(x_header):
    x = 0.02 * np.arange(400)
    table = pd.DataFrame({x_header: x, "reading": 20 + np.sin(x) + np.random.default_rng(0).normal(0, 0.01, 400)})
    table.loc[77, "reading"] += 0.5
    assert geosieve.profile(table).outliers["row"].tolist() == [77]


def test_pushes_are_distinguished_by_hole_and_test():
    pushes = [make_sounding(seed, 150).assign(hole=f"BH{seed // 2}", test=seed % 2) for seed in range(4)]
    for push, factor in zip(pushes, (1, 3, 9, 27), strict=True):
        push["qc (MPa)"] *= factor
    table = pd.concat(pushes, ignore_index=True)
    table.loc[[70, 520], "qc (MPa)"] *= 1.5
    assert get_flags(geosieve.profile(table)) == [(70, "qc"), (520, "qc")]


@pytest.mark.parametrize("run", [geosieve.screen, geosieve.profile])
def test_directory_gives_result_of_each_file(run, tmp_path):
    soundings = [make_sounding(seed, 300) for seed in range(3)]
    soundings[0].loc[0, "qc (MPa)"] = 0
    soundings[1].loc[120, "qc (MPa)"] *= 3
    soundings[2] = 20 * soundings[2].drop(columns="u2 (MPa)")
    soundings[2]["depth (m)"] /= 20
    for index, sounding in enumerate(soundings):
        sounding.to_csv(tmp_path / f"{index}.csv", index=False)
    result = run(tmp_path)
    assert (result.method, result.outliers["source"].tolist()) == ("gp", ["1.csv, line 122"])
    assert result.diagnostics["empty_readings"] == 0
    separate_results = [geosieve.profile(tmp_path / f"{index}.csv") for index in range(3)]
    for name in ("probability", "expected", "upper"):
        expected = np.concatenate([getattr(separate.cells, name)[:, 0] for separate in separate_results])
        np.testing.assert_allclose(getattr(result.cells, name)[:, 0], expected, rtol=1e-4, atol=1e-6)
