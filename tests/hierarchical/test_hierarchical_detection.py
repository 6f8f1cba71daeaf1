"""What method="hierarchical" flags, and what it says."""

import numpy as np
import pandas as pd
import pytest
from ground_factories import LL, SU, N, W, create_ags_groups, create_site, format_ags, get_estimates, list_flags

import geosieve


def test_clean_sites_get_no_flags_and_ranges_that_cover_their_values():
    results = [geosieve.detect(create_site(seed)) for seed in range(5)]
    assert [list_flags(result) for result in results] == [[]] * 5
    assert all(result.findings.empty for result in results)
    cells = results[0].cells
    assert ((cells.lower < cells.value) & (cells.value < cells.upper)).mean() > 0.93


@pytest.mark.parametrize("column", [W, LL, SU, N])
@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_tenfold_error_is_the_only_flag(column, factor):
    site = create_site()
    site.loc[14, column] *= factor
    assert list_flags(geosieve.detect(site)) == [(14, column)]


def test_a_flag_gives_its_evidence():
    site = create_site()
    site.loc[13:16, W] = [17, 1.9, 22, 21]
    site.loc[[11, 12, 17], W] = np.nan
    (reason,) = geosieve.detect(site).outliers["reason"]
    assert reason.startswith("w = 1.9% in 'firm to stiff brown slightly gravelly CLAY'; 17 to 22% nearby; about 1/")


@pytest.mark.parametrize(("description", "flags"), [("Spongy brown fibrous PEAT", []), ("Very stiff CLAY", [(1, W)])])
def test_three_samples_are_judged_by_their_descriptions(description, flags):
    descriptions = ["Firm brown CLAY", description, "Stiff grey CLAY"]
    site = pd.DataFrame({"depth (m)": [1, 2.5, 4], "description": descriptions, W: [24, 310, 18]})
    assert list_flags(geosieve.detect(site)) == flags


@pytest.mark.parametrize("stratum", ["Peat", "Pt"])
def test_a_stratum_stands_in_for_a_missing_description(stratum):
    site = pd.DataFrame({"depth (m)": [1, 2.5, 4], "stratum": ["CL", stratum, "CL"], W: [24, 310, 18]})
    assert list_flags(geosieve.detect(site, method="hierarchical")) == []
    assert list_flags(geosieve.detect(site, method="hierarchical", group=False)) == [(1, W)]


def test_another_language_falls_back_on_the_data():
    site = create_site(hole_count=6)
    site["description"] = site["description"].str[0].map({"S": "Ton, weich", "F": "Lehm, steif", "V": "Mergel, fest"})
    is_peat = site["depth (m)"] == 1.5
    site.loc[is_peat, ["description", W, LL, SU, N]] = [
        ["Torf", w, np.nan, 12, 1] for w in (280, 340, 410, 300, 520, 360)
    ]
    site.loc[27, W] *= 10
    assert list_flags(geosieve.detect(site)) == [(27, W)]


@pytest.mark.parametrize("factors", [{W: 7, LL: 7, SU: 0.4, N: 0.3}, {SU: 4, N: 4}])
def test_a_site_overrides_the_default_parameters(factors):
    site = create_site()
    site = site.assign(**{name: site[name] * factor for name, factor in factors.items()})
    site.loc[14, W] /= 7
    assert list_flags(geosieve.detect(site)) == [(14, W)]


def test_tests_that_agree_and_contradict_the_log_are_spared():
    site = create_site()
    site.loc[13:16, [W, LL]] *= 6
    site.loc[13:16, [SU, N]] = (site.loc[13:16, [SU, N]] / 5).round()
    result = geosieve.detect(site)
    assert list_flags(result) == []
    (reason,) = result.findings["reason"]
    assert "in BH2 at 3.5 to 6.5 m agree with each other" in reason
    assert "contradict the log" in reason


@pytest.mark.parametrize(("has_descriptions", "factor"), [(True, 0.1), (True, 0.25), (False, 0.1)])
def test_a_weak_layer_is_soil_only_if_several_holes_show_it(has_descriptions, factor):
    site = create_site()[["hole", "depth (m)", SU, *["description"] * has_descriptions]]
    in_one_hole, in_all_holes = site.copy(), site.copy()
    in_one_hole.loc[18, SU] *= factor
    in_all_holes.loc[site["depth (m)"] == 8.5, SU] *= factor
    assert list_flags(geosieve.detect(in_one_hole, method="hierarchical")) == [(18, SU)]
    assert list_flags(geosieve.detect(in_all_holes, method="hierarchical")) == []


@pytest.mark.parametrize(
    ("column", "factor", "query", "scope"),
    [
        (SU, 0.001, "hole == 'BH2'", "in BH2 are about 1,000 times too small"),
        (SU, 10, "hole == 'BH2'", "in BH2 are about 10 times too large"),
        (SU, 20.89, "hole == 'BH4'", "in BH4 are about 21 times too large"),
        (W, 0.1, "hole == 'BH3'", "in BH3 are about 10 times too small"),
        (SU, 0.001, "hole != 'BH2'", "in BH1, BH3, BH4, BH5 are about 1,000 times too small"),
        (SU, 0.001, "`depth (m)` > 7", "at 7.5 to 9.5 m are about 1,000 times too small"),
        (SU, 1000, "hole != ''", "all of them"),
        (W, 0.01, "hole != ''", "all of them"),
    ],
)
def test_a_set_of_values_in_another_unit_is_one_finding(column, factor, query, scope):
    site = create_site()
    rows, original = site.query(query).index, site[column].copy()
    site.loc[rows, column] *= factor
    result = geosieve.detect(site)
    assert list_flags(result) == [(row, column) for row in rows]
    (finding,) = result.findings.itertuples()
    assert scope in finding.reason
    assert finding.cell_count == len(rows)
    assert np.median(get_estimates(result, "expected").loc[rows, column] / original[rows]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("description", ["Firm CLAY", "Foliated METABASITE"])
def test_a_hole_that_one_factor_does_not_explain_is_not_a_unit_error(description):
    site = create_site()
    site.loc[0, "description"] = "No recovery"
    if description == "Firm CLAY":
        site.loc[10:19, SU] *= np.tile([3, 10, 40, 3, 12], 2)
    else:
        site.loc[10:19, "description"], site.loc[10:19, W] = description, site.loc[10:19, W] / 10
    assert not geosieve.detect(site).findings["reason"].str.contains("times too").any()


def test_a_miskeyed_refusal_is_flagged():
    site = create_site(hole_count=10).astype({N: object})
    site.loc[site["depth (m)"] > 7, N] = ">50"
    site.loc[18, N] = ">500"
    result = geosieve.detect(site)
    assert list_flags(result) == [(18, N)]
    assert result.outliers["reason"][0].startswith("N ≥ 500 in 'very stiff")
    assert result.cleaned().drop(index=18).equals(site.drop(index=18))


def test_a_type_of_test_in_another_unit_is_one_finding(tmp_path):
    site = create_site()
    groups = create_ags_groups(site)
    vanes, triaxial_tests = site[::2], site[1::2]
    groups["IVAN"] = pd.DataFrame(
        {"LOCA_ID": vanes["hole"], "IVAN_DPTH": vanes["depth (m)"], "IVAN_IVAN": vanes[SU] / 1000}
    )
    groups["TRIT"] = triaxial_tests[["hole", "depth (m)", SU]].set_axis(["LOCA_ID", "SAMP_TOP", "TRIT_CU"], axis=1)
    (tmp_path / "site.ags").write_text(format_ags(groups), newline="")
    (reason,) = geosieve.detect(tmp_path / "site.ags").findings["reason"]
    assert reason.startswith("25 values of su from IVAN_IVAN are about 1,000 times too small")


def test_refusals_raise_the_expected_blow_count():
    site = create_site()[["hole", "depth (m)", "description", N]].astype({N: object})
    neighbors = (site["depth (m)"] > 7) & (site.index != 18)
    results = [geosieve.detect(site.assign(**{N: site[N].mask(neighbors, text)})) for text in (">80", None)]
    with_refusals, without = (get_estimates(result, "expected").loc[18, N] for result in results)
    assert with_refusals > 80 > 50 > without


def test_a_wrong_value_is_not_confirmed_by_its_copy():
    site = create_site()
    site.loc[14, W] *= 4
    copied = pd.concat([site, site.loc[[14], ["hole", "depth (m)", "description", W]]], ignore_index=True)
    assert list_flags(geosieve.detect(copied)) == [(14, W), (50, W)]


def test_depth_is_never_flagged():
    site = create_site()
    site.loc[19, [SU, N]] = site.loc[10, [SU, N]]
    assert "depth (m)" not in set(geosieve.detect(site, threshold=0.01).outliers["variable"])


def test_ranges_respect_physical_limits():
    site = create_site().assign(**{"RQD (%)": [0, 0, 35, 100, 100] * 10, "fines content (%)": 99.0})
    site.loc[:9, N] = 0
    cells = geosieve.detect(site).cells
    assert cells.lower.min() >= 0
    assert cells.upper[:, -2:].max() <= 100 + 1e-9


def test_a_column_with_no_learned_parameters_is_judged_by_its_own_values():
    rng = np.random.default_rng(0)
    site = create_site().assign(resistivity=rng.lognormal(3, 0.15, 50), potential=rng.normal(0, 20, 50))
    site.loc[7, "resistivity"] *= 10
    site.loc[31, "potential"] = -400
    assert list_flags(geosieve.detect(site)) == [(7, "resistivity"), (31, "potential")]
