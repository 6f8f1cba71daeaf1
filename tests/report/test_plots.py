"""The figures show the result's own numbers, and a result displays in a notebook and in ArviZ."""

from concurrent.futures import ThreadPoolExecutor, wait

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import geosieve
from geosieve import DataError

SU = "su (kPa)"


def get_points(axes, label):
    return [tuple(point) for line in axes.lines if line.get_label().startswith(label) for point in line.get_xydata()]


@pytest.fixture(scope="module")
def mahalanobis_result():
    return geosieve.detect(geosieve.datasets.clay_site(), method="mahalanobis")


@pytest.fixture(scope="module")
def investigation(investigation_file):
    return geosieve.read(investigation_file)


def test_a_profile_runs_downward_with_names_units_flags_and_expected_values(site_result, site):
    water, strength = site_result.plot().axes
    assert (water.get_ylabel(), water.get_xlabel()) == ("Depth (m)", "Water content, w (%)")
    assert water.yaxis_inverted()
    assert strength.get_ylim() == water.get_ylim()
    assert get_points(strength, "measured") == list(site.drop([7, 22])[[SU, "depth (m)"]].itertuples(index=False))
    flags = site_result.outliers[site_result.outliers["variable"] == SU].sort_values("row")
    assert get_points(strength, "expected") == list(zip(flags["expected"], site["depth (m)"][[7, 22]], strict=True))
    assert sorted(depth for _, depth in get_points(strength, "flagged")) == list(site["depth (m)"][[7, 22]])
    (band,) = strength.collections[0].get_paths()
    assert band.contains_points(get_points(strength, "measured")[2:-2]).mean() > 0.9
    assert not band.contains_points(get_points(strength, "flagged")).any()


@pytest.mark.parametrize("against", ["depth", "elevation"])
def test_a_profile_shows_strata_and_refusals(investigation_result, investigation, against):
    (axes,) = investigation_result.plot(variables="spt_n", against=against).axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("SPT blow count", f"{against.capitalize()} (m)")
    assert axes.yaxis_inverted() == (against == "depth")
    gravel = investigation[investigation["stratum"] == "River Terrace Deposits"]
    measured, refusals = gravel.dropna(subset="spt_n"), gravel[gravel["spt_n"].isna()]
    assert get_points(axes, "River Terrace") == list(zip(measured["spt_n"], measured[against], strict=True))
    assert get_points(axes, "_refusal") == [(50, coordinate) for coordinate in refusals[against]] != []


def test_the_characteristic_line_is_drawn_on_the_profile_and_on_the_plot_of_its_stratum(investigation_result):
    row = investigation_result.characteristic_values().set_index(["stratum", "variable"])
    row = row.loc["London Clay", "undrained_strength"]
    expected_ends = [[row[f"cautious_mean_{end}_without"], row[end]] for end in ("top", "base")]
    for kind in ("profiles", "characteristic"):
        figure = investigation_result.plot(kind, variables="undrained_strength")
        curves = [line.get_xydata() for axes in figure.axes for line in axes.lines if len(line.get_xydata()) > 2]
        assert any(np.allclose(curve[[0, -1]], expected_ends) for curve in curves)


def test_a_log_shows_its_layers_beside_its_results(investigation_result, investigation):
    log, strength = investigation_result.plot("logs", holes="BH04", variables="undrained_strength").axes
    hole = investigation[investigation["hole"] == "BH04"]
    layers = {(patch.get_y(), round(patch.get_y() + patch.get_height(), 2)) for patch in log.patches}
    assert layers >= set(zip(hole["layer_top"], hole["layer_base"], strict=True))
    assert "Alluvium: Spongy dark brown pseudo-fibrous PEAT." in [text.get_text() for text in log.texts]
    assert (log.get_title("left"), strength.get_ylim()) == ("BH04", log.get_ylim())
    assert get_points(strength, "flagged") == [(27, 19.35)]


def test_the_plasticity_chart_has_each_specimen_and_the_a_line(investigation_result, investigation):
    (axes,) = investigation_result.plot("plasticity").axes
    clay = investigation.query("stratum == 'London Clay' and liquid_limit < 100")
    assert get_points(axes, "London Clay") == list(zip(clay["liquid_limit"], clay["plasticity_index"], strict=True))
    assert all(index == pytest.approx(0.73 * (limit - 20)) for limit, index in get_points(axes, "A-line"))
    assert get_points(axes, "flagged") == get_points(axes, "off the scale") != []


def test_plots_stay_readable_with_30_strata_and_300_holes():
    rng, rows = np.random.default_rng(0), np.arange(3000)
    frame = pd.DataFrame({"hole": [f"BH{row // 10}" for row in rows], "depth (m)": rows % 10 + rng.random(3000)})
    frame["stratum"] = [f"Member {row % 30} of a formation with a long name" for row in rows]
    frame[SU] = 50 * rng.lognormal(0, 0.1, 3000)
    result = geosieve.detect(frame, method="mahalanobis", sampler="exact")
    for figure in (result.plot(), result.plot("logs")):
        renderer = FigureCanvasAgg(figure).get_renderer()
        legend_box = figure.legends[0].get_window_extent(renderer)
        assert 0 <= legend_box.x0 < legend_box.x1 <= figure.bbox.x1
        assert not any(legend_box.overlaps(axes.bbox) for axes in figure.axes)
    handles = [line for line in result.plot().legends[0].legend_handles if line.get_label().startswith("Member")]
    assert len({line.get_marker() for line in handles}) == len({line.get_color() for line in handles}) == 9
    assert len(result.plot("logs").axes) == 6


def test_a_stratum_that_is_only_a_code_is_labeled_with_its_soil(site):
    frame = site.assign(stratum=[211, 410] * 20, description=["Stiff brown CLAY", "Dense grey SAND"] * 20)
    legend = geosieve.detect(frame, group="stratum").plot().legends[0]
    assert {"211 (CLAY)", "410 (SAND)"} <= {text.get_text() for text in legend.get_texts()}


def test_an_extreme_value_is_annotated_on_the_edge(site_result):
    (axes,) = site_result.plot(variables="w (%)").axes
    assert get_points(axes, "flagged, off the scale") == [(axes.get_xlim()[0], 8.5)]
    assert axes.get_xlim()[0] > 30
    assert [text.get_text() for text in axes.texts] == ["-21"]


def test_a_value_off_the_scale_does_not_make_a_narrow_axis_logarithmic(site):
    site.loc[30, "w (%)"] = 50_000
    (axes,) = geosieve.detect(site).plot(variables="w (%)").axes
    assert (axes.get_xscale(), [text.get_text() for text in axes.texts]) == ("linear", ["50000"])


def test_rows_that_mostly_lack_a_depth_are_drawn_in_order(site):
    site.loc[5:, "depth (m)"] = np.nan
    (axes,) = geosieve.detect(site, trend=[]).plot(variables=SU).axes
    assert axes.get_xlabel() == "Position in the table"


def test_the_cell_map_is_signed(site):
    axes = geosieve.detect(site[:30]).plot("cells").axes[0]
    z = axes.collections[0].get_array().reshape(30, 2)
    assert z[7, 1] > 4
    assert z[22, 1] < -4
    assert (get_points(axes, "flagged high"), get_points(axes, "flagged low")) == ([(1.5, 7.5)], [(1.5, 22.5)])


def test_the_ellipse_holds_95_percent_of_correct_rows():
    logs = np.random.default_rng(0).multivariate_normal([3, 4], [[0.04, -0.05], [-0.05, 0.09]], 1000)
    result = geosieve.detect(np.exp(logs), method="mahalanobis", sampler="exact", threshold=1)
    (axes,) = result.plot("pairs").axes
    is_inside = axes.patches[0].get_path().contains_points(get_points(axes, "measured"))
    assert is_inside.mean() == pytest.approx(0.95, abs=0.02)


def test_row_probabilities_and_levels_are_drawn(mahalanobis_result):
    bars = sorted(mahalanobis_result.plot("rows").axes[0].patches, key=lambda bar: bar.get_x())
    assert [bar.get_height() for bar in bars] == list(mahalanobis_result.row_probability)
    acceptance = mahalanobis_result.plot("levels").axes[1].lines[0].get_ydata()
    expected = [level["acceptance"] for level in mahalanobis_result.diagnostics["levels"]]
    np.testing.assert_array_equal(acceptance, np.array(expected, float))


def test_a_screening_draws_its_overview_or_one_site(database_result):
    site = database_result.sites.dropna(subset="site").nlargest(1, "flags").iloc[0]
    assert database_result.plot().axes[0].patches[0].get_width() == database_result.sites["flags"].max()
    figure = database_result.plot(site=site["site"])
    assert sum(len(get_points(axes, "expected")) for axes in figure.axes) == site["flags"]


def test_a_sounding_shows_its_spike():
    depth = np.arange(1, 501) / 50
    qc = np.exp(np.sin(depth) + 0.03 * np.random.default_rng(0).standard_normal(500)) * np.where(depth == 5, 3, 1)
    (axes,) = geosieve.profile(pd.DataFrame({"depth": depth, "qc": qc})).plot().axes
    assert get_points(axes, "flagged") == [(qc[249], 5)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pie"}, "no plot 'pie'"),
        ({"kind": "levels"}, "sampler='bus'"),
        ({"kind": "plasticity"}, "liquid limit"),
        ({"kind": "cells", "against": SU}, "against applies only to"),
        ({"holes": "BH9"}, "The holes are BH1, BH2"),
        ({"against": "hole"}, "has no number"),
        ({"site": "A"}, "only the result of screen"),
        ({"variables": "depth (m)"}, "columns that were assessed"),
    ],
)
def test_an_impossible_plot_is_refused(site_result, options, message):
    with pytest.raises(DataError, match=message):
        site_result.plot(**options)


def test_the_users_font_size_is_not_used(site_result):
    with matplotlib.rc_context({"font.size": 30}):
        figure = site_result.plot()
    assert max(text.get_fontsize() for text in figure.findobj(matplotlib.text.Text) if text.get_text()) < 12


def test_saving_on_several_threads_never_changes_matplotlib_settings(site_result, tmp_path):
    with matplotlib.rc_context({"font.size": 30}), ThreadPoolExecutor(2) as executor:
        expected = dict(matplotlib.rcParams.copy())
        saves = [executor.submit(site_result.save, tmp_path / name) for name in "ab"]
        while wait(saves, timeout=0.02).not_done:
            assert dict(matplotlib.rcParams.copy()) == expected
        assert dict(matplotlib.rcParams.copy()) == expected
    first, second = ((save.result() / "report.html").read_bytes() for save in saves)
    assert first == second


def test_a_notebook_shows_figures_and_the_first_findings(site_result, database_result):
    assert site_result.plot()._repr_png_().startswith(b"\x89PNG")
    assert all(f">{value:g}</td>" in site_result._repr_html_() for value in site_result.outliers["value"])
    assert database_result._repr_html_().count("<tr>") == 21
    assert f"first 20 of {len(database_result.findings)} findings" in database_result._repr_html_()
    assert repr(site_result).startswith("3 of the 80 values checked in the table are flagged.")


def test_arviz_summarizes_the_posterior(site_result, mahalanobis_result):
    import arviz

    for result in (site_result, mahalanobis_result):
        means = arviz.summary(result.posterior, var_names="beta", round_to="none")["mean"]
        assert list(means) == pytest.approx(result.posterior["beta"].mean(axis=(0, 1)).ravel())
