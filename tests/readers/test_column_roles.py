"""Roles are found from values where the headers say nothing, and are not invented for plain measurements."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from table_files import load_text

import geosieve
from geosieve.preprocessing.columns import ColumnSelection, get_sounding_columns, infer_group, select_columns
from geosieve.readers import load_table

LAB_RESULTS = Path(__file__).parents[2] / "examples" / "lab_results.csv"
WORDS = ["alfa", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "india", "juliett"]


def get_quantity_names(frame):
    table = load_table(frame)
    matches = map(table.get_match, table.frame)
    return [match.quantity.name if match and match.certain else None for match in matches]


def select_default_columns(frame):
    table = load_table(frame)
    return select_columns(table, infer_group(table, ColumnSelection()))


def make_holes(**columns):
    """Return three holes of eight samples, with `columns` computed from the depth."""
    rng = np.random.default_rng(0)
    depth = np.concatenate([np.cumsum(rng.uniform(1, 2, 8)).round(1) for _ in range(3)])
    frame = pd.DataFrame({"alfa": np.repeat(["P1", "P2", "P3"], 8), "bravo": depth, "w": rng.normal(30, 2, 24)})
    return frame.assign(**{name: compute(depth) for name, compute in columns.items()})


def make_sounding(step=0.02, row_count=300):
    rng = np.random.default_rng(1)
    depth = step * np.arange(1, row_count + 1)
    resistance = np.exp(1 + np.sin(np.arange(row_count) / 15) + rng.normal(0, 0.01, row_count))
    frame = pd.DataFrame({"depth": depth, "qc": resistance, "fs": resistance * rng.normal(0.02, 0.0002, row_count)})
    frame.loc[70, "qc"] *= 8
    return frame


@pytest.mark.parametrize("has_units", [True, False])
def test_meaningless_headers_keep_roles_and_gross_errors(tmp_path, has_units):
    lines = LAB_RESULTS.read_text(encoding="utf-8").splitlines()
    table = load_text(tmp_path, "\n".join([",".join(WORDS), *lines[3 if has_units else 4 :]]))
    assert get_quantity_names(table.path)[:3] == ["hole", "depth", "stratum"]
    result = geosieve.detect(table.path)
    assert (result.trend, result.group) == (["bravo"], "charlie")
    assert {-999, 6, 38} <= set(result.outliers["value"])
    assert len(result.outliers) <= 7
    assert any("bravo was taken as the depth" in note and "--trend" in note for note in result.notes)


@pytest.mark.parametrize("second_top", [0, 7])
def test_meaningless_headers_keep_soundings_apart(second_top):
    frame = pd.concat([make_sounding().assign(name=name) for name in ("K7", "K8")], ignore_index=True)
    frame.loc[300:, "depth"] += second_top
    result = geosieve.detect(frame.set_axis(WORDS[:4], axis=1))
    assert (result.method, result.trend, result.group) == ("gp", ["alfa"], "delta")
    assert sorted(result.outliers["row"]) == [70, 370]


@pytest.mark.parametrize(
    ("expected", "compute"),
    [
        ("base_depth", lambda depth: depth + 0.45),
        ("elevation", lambda depth: np.repeat([12.3, 14.1, 11.0], 8) - depth),
        ("identifier", lambda depth: np.tile([1, 1, 2, 2, 3, 3, 4, 4], 3)),
        ("test_setting", lambda depth: np.tile([50, 100, 200], 8)),
        ("test_setting", lambda depth: np.repeat([1.2, 3.4, 2.7], 8)),
        ("stratum", lambda depth: np.where(depth < 5, "SP-SM", "CL")),
        ("stratum", lambda depth: np.where(depth < 5, "Weicher Ton", "Sand")),
        ("stratum", lambda depth: np.where(depth < 5, "粉土", "黏土")),
        ("stratum", lambda depth: np.where(depth < 5, "Upper", "Lower")),
        ("description", lambda depth: np.where(depth < 5, "Firm brown slightly sandy CLAY", "Dense grey fine SAND")),
        (None, lambda depth: np.where(depth < 5, "B", "C")),
        (None, lambda depth: 20 + 9 * depth),
        (None, lambda depth: np.tile([30, 31, 32], 8)),
        (None, lambda depth: np.append(np.tile([50, 100], 12)[1:], 1000)),
    ],
)
def test_role_of_further_column(expected, compute):
    assert get_quantity_names(make_holes(charlie=compute)) == ["hole", "depth", "water_content", expected]


def test_depth_is_found_despite_one_wrong_value_and_without_a_hole_column():
    frame = make_holes()
    frame.loc[4, "bravo"] *= 10
    assert get_quantity_names(frame)[:2] == ["hole", "depth"]
    assert get_quantity_names(make_holes().drop(columns="alfa"))[0] == "depth"


def test_grid_coordinates_are_not_variables():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"p": rng.normal(512_000, 90, 20), "q": rng.normal(6_640_000, 90, 20), "w": rng.random(20)})
    assert select_default_columns(frame).variables == ["w"]


@pytest.mark.parametrize("row_count", [5, 8, 12, 30, 200])
def test_independent_measurements_get_no_role(row_count):
    rng = np.random.default_rng(row_count)
    for _ in range(20):
        frame = pd.DataFrame(rng.lognormal(3, 0.4, (row_count, 5)).round(rng.integers(3)), columns=WORDS[:5])
        assert get_quantity_names(frame) == [None] * 5


def test_description_under_a_stratum_header_is_not_the_group():
    texts = [f"Firm {colour} slightly sandy CLAY with {item}" for colour in ("grey", "brown") for item in WORDS[:6]]
    frame = make_holes(lithology=lambda depth: texts * 2)
    assert (get_quantity_names(frame)[-1], select_default_columns(frame).group) == ("description", None)


@pytest.mark.parametrize("header", ["Elevation (m)", "Depth (mOD)", "z (m)"])
def test_elevation_is_the_trend(header):
    frame = pd.DataFrame({header: np.arange(5.5, -4, -1), "su": [52, 61, 48, 57, 66, 55, 63, 50, 59, 54]})
    result = geosieve.detect(frame)
    assert (result.trend, len(result.outliers)) == ([header], 0)


def test_ground_level_is_not_the_trend():
    frame = make_holes(elevation=lambda depth: np.repeat([12.3, 14.1, 11.0], 8)).drop(columns="bravo")
    assert select_default_columns(frame).trends == []


@pytest.mark.parametrize(("gradient", "expected"), [(18, "total_stress"), (8, "effective_stress")])
def test_gradient_identifies_unmarked_stress(gradient, expected):
    frame = make_holes(depth=lambda depth: depth, σv0=lambda depth: gradient * depth)
    assert get_quantity_names(frame)[-1] == expected


def test_density_index_and_reference_stiffness_are_variables(tmp_path):
    rows = "".join(f"{depth},0.{50 + depth * 7 % 10},{26_000 + depth * 700 % 3000}\n" for depth in range(1, 11))
    assert select_default_columns(load_text(tmp_path, "Depth,ID,E50_ref\n" + rows).path).variables == ["ID", "E50_ref"]


def test_label_that_separates_results_is_the_group_unless_it_may_hide_a_unit_error():
    rng = np.random.default_rng(3)
    condition = np.tile(["In situ", "In situ", "In situ", "NC"], 6)
    for factor, expected in ((3, "kilo"), (1000, None), (1, None)):
        frame = pd.DataFrame({"kilo": condition, "su": rng.normal(30, 3, 24) * np.where(condition == "NC", factor, 1)})
        columns = select_default_columns(frame)
        assert (columns.group, bool(columns.notes)) == (expected, factor > 1)


def test_screen_uses_stratum_column():
    frame = geosieve.datasets.clay_site().assign(site="A", stratum=["Clay"] * 12 + ["Peat"] * 5)
    table = load_table(frame)
    assert infer_group(table, ColumnSelection(site="site")).group == "stratum"


def test_extra_channels_do_not_displace_cone_readings():
    frame = make_sounding().assign(tilt=np.linspace(0, 2, 300).round(1))
    frame.loc[::50, "Vs"] = [150, 160, 155, 170, 165, 180]
    result = geosieve.detect(frame)
    assert (result.method, result.variables, result.outliers["row"].tolist()) == ("gp", ["qc", "fs"], [70])


def test_sounding_needs_close_or_regular_steps_and_continuous_values():
    mechanical = make_sounding(step=0.2, row_count=80)
    assert get_sounding_columns(load_table(mechanical)) == ["qc", "fs"]
    assert get_sounding_columns(load_table(make_sounding().iloc[:25])) == ["qc", "fs"]
    rng = np.random.default_rng(4)
    assert not get_sounding_columns(load_table(mechanical.assign(depth=np.cumsum(rng.uniform(0.1, 0.3, 80)))))
    independent = pd.DataFrame({"depth": np.linspace(1, 20, 400)}).eval("kilo = depth") + rng.normal(
        0, [0, 1], (400, 2)
    )
    assert not get_sounding_columns(load_table(independent))


def test_record_in_time_is_fitted_as_a_curve():
    frame = make_sounding().set_axis(["Step time [s]", "kilo", "lima"], axis=1)
    assert geosieve.detect(frame).trend == ["Step time [s]"]
