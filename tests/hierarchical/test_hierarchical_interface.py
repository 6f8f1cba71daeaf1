"""When method="hierarchical" is chosen, what its result depends on, and its priors."""

import json

import numpy as np
import pandas as pd
import pytest
from ground_factories import (
    LL,
    SU,
    N,
    W,
    create_ags_groups,
    create_archive,
    create_site,
    format_ags,
    get_estimates,
    list_flags,
)

import geosieve
from geosieve.methods.hierarchical import HierarchicalMethod


@pytest.fixture
def site():
    """Enough holes for several blocks, with errors of several sizes."""
    site = create_site(hole_count=20)
    site.loc[[14, 33, 120], SU] *= [10, 2.5, 0.4]
    return site


@pytest.fixture(scope="module")
def archive():
    """Sites whose clay is much wetter than the default parameters expect."""
    archive = create_archive(30, hole_count=2)
    archive[[W, LL]] *= 2
    archive.loc[[14, 333], SU] *= 10
    return archive


@pytest.fixture(scope="module")
def screening(archive):
    return geosieve.screen(archive)


@pytest.mark.parametrize(
    ("dropped", "options", "method"),
    [
        ([], {}, "hierarchical"),
        (["hole"], {"trend": "depth", "fdr": 0.1}, "hierarchical"),
        (["description"], {}, "mixture"),
        (["depth (m)"], {}, "mixture"),
        ([], {"prior": "clay"}, "mixture"),
        ([], {"trend": []}, "mixture"),
        ([], {"sampler_settings": geosieve.SamplerSettings()}, "mixture"),
        (["description", "hole"], {"method": "hierarchical"}, "hierarchical"),
    ],
)
def test_the_default_method_suits_the_table_and_the_options(dropped, options, method):
    table = create_site(hole_count=1).drop(columns=dropped)
    assert geosieve.detect(table, **options).settings["method"] == method


def test_an_ags_file_and_a_table_of_it_give_the_same_flags(tmp_path):
    site = create_site()
    site.loc[14, W] /= 10
    (tmp_path / "site.ags").write_text(format_ags(create_ags_groups(site)), newline="")
    result = geosieve.detect(tmp_path / "site.ags")
    assert result.settings["method"] == "hierarchical"
    assert result.outliers["value"].tolist() == geosieve.detect(site).outliers["value"].tolist() == [site.loc[14, W]]


@pytest.mark.parametrize(
    ("dropped", "options", "message"),
    [
        (["depth (m)"], {}, "no recognized column of depths"),
        ([], {"trend": W}, "follows depth"),
        ([], {"prior": "clay"}, 'only for method="mixture"'),
        ([], {"p0": 0.1}, "p0 is not an option"),
    ],
)
def test_what_the_model_cannot_use_is_refused(dropped, options, message):
    with pytest.raises(geosieve.DataError, match=message):
        geosieve.detect(create_site().drop(columns=dropped), method="hierarchical", **options)


def test_results_do_not_depend_on_seed_threads_or_row_order(site):
    expected = geosieve.detect(site, threads=1).cell_probability
    shuffled = site.sample(frac=1, random_state=0)[site.columns[::-1]]
    actual = geosieve.detect(shuffled, threads=3, seed=7).cell_probability
    pd.testing.assert_frame_equal(actual.sort_index()[expected.columns], expected, check_exact=True)


@pytest.mark.parametrize("header", ["su (MPa)", "su"])
def test_results_do_not_depend_on_units(site, header):
    converted = site.assign(**{SU: site[SU] / 1000, "depth (m)": site["depth (m)"] / 0.3048})
    result = geosieve.detect(converted.rename(columns={SU: header, "depth (m)": "depth (ft)"}))
    np.testing.assert_allclose(result.cell_probability, geosieve.detect(site).cell_probability, atol=1e-6)
    assert any("taken to mean 1000 kPa" in note for note in result.notes) == (header == "su")


def test_a_scale_that_the_user_chooses_is_used(site):
    default, linear = geosieve.detect(site), geosieve.detect(site, scales={LL: "linear"})
    for result, is_symmetric in [(default, False), (linear, True)]:
        lower, expected, upper = (get_estimates(result, name)[LL] for name in ("lower", "expected", "upper"))
        assert np.allclose(upper - expected, expected - lower) == is_symmetric


def test_the_documented_members_work(site, tmp_path):
    result = geosieve.detect(site, variables=[SU, N])
    assert (result.variables, result.posterior, result.prior) == ([SU, N], None, None)
    assert result.cleaned().loc[14, SU] < site.loc[14, SU] / 5
    assert result.row_probability[14] >= result.cell_probability.loc[14, SU] > 0.9
    result.save(tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["method"] == "hierarchical"


def test_a_screening_learns_a_prior_for_small_sites(screening):
    assert list_flags(screening) == [(14, SU), (333, SU)]
    sample = create_site(seed=99).loc[[5], ["depth (m)", "description", W]]
    default, refined = (
        get_estimates(geosieve.detect(sample, prior=prior), "expected").loc[5, W] for prior in (None, screening.prior)
    )
    assert 1.5 < refined / default < 2.5


def test_a_saved_prior_reproduces_the_screening(archive, screening, tmp_path):
    screening.prior.save(tmp_path / "prior.json")
    assert geosieve.Prior.load(tmp_path / "prior.json") == screening.prior
    assert screening.prior.variables == [W, LL, SU, N]
    one_site = archive[archive["site"] == "S16"].drop(columns="site")
    actual = geosieve.detect(one_site, prior=tmp_path / "prior.json").cell_probability
    np.testing.assert_allclose(actual, screening.cell_probability.loc[one_site.index], atol=1e-9)


def test_a_screening_does_not_depend_on_batches_checkpoints_or_row_order(archive, screening, tmp_path, monkeypatch):
    monkeypatch.setattr(HierarchicalMethod, "min_batch_row_count", 100)
    shuffled = archive.sample(frac=1, random_state=0)
    for _ in range(2):
        result = geosieve.screen(shuffled, out=tmp_path)
        np.testing.assert_allclose(result.cell_probability.sort_index(), screening.cell_probability, atol=1e-6)
        assert sorted(result.outliers["reason"]) == sorted(screening.outliers["reason"])
        # The second run must come from the checkpoints.
        monkeypatch.delattr(HierarchicalMethod, "compute_scores", raising=False)


def test_dask_workers_give_the_same_findings(archive, monkeypatch):
    distributed = pytest.importorskip("dask.distributed")
    monkeypatch.setattr(HierarchicalMethod, "min_batch_row_count", 200)
    archive = archive.assign(**{SU: archive[SU].mask(archive["site"] == "S3", archive[SU] / 1000)})
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        findings = geosieve.screen(archive, client=client).findings
    pd.testing.assert_frame_equal(findings, geosieve.screen(archive).findings)
    assert findings.loc[findings["cell_count"] == 20, "site"].tolist() == ["S3"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda section: section.pop("components"), "lacks 'components'"),
        (lambda section: section.update(error_rate=2), "'error_rate'"),
        (lambda section: section.update(max_block_size=10**9), "'max_block_size'"),
        (lambda section: section["quantities"][0].update(typical_std=None), "damaged"),
        (lambda section: section["quantities"].pop(), "'covariance'"),
        (lambda section: section["components"][0]["covariance"][0].__setitem__(0, -1), "'covariance'"),
        (lambda section: section["components"][0].update(keys=["color"]), "`components`"),
    ],
)
def test_a_damaged_prior_is_refused(screening, tmp_path, damage, message):
    content = json.loads(screening.prior.to_json())
    damage(content["hierarchical"])
    (tmp_path / "prior.json").write_text(json.dumps(content))
    with pytest.raises(geosieve.DataError, match=message):
        geosieve.detect(create_site(), prior=tmp_path / "prior.json")


def test_site_without_depths_is_assessed_along_its_stress(tmp_path):
    (directory := tmp_path / "sites").mkdir()
    create_site().to_csv(directory / "logged.csv", index=False)
    table = geosieve.datasets.clay_site()
    table.to_csv(directory / "unlogged.csv", index=False)
    result = geosieve.screen(directory, out=tmp_path / "out")
    flags = result.outliers[result.outliers["site"] == "unlogged.csv"]
    assert result.method == "hierarchical"
    assert sorted(flags["value"]) == sorted(geosieve.detect(table).outliers["value"]) == [2.52, 16.74, 45.12]

    # A change of the stress alone must not reuse the site's checkpoint.
    table.assign(sigma_v=table["sigma_v"].to_numpy()[::-1][np.r_[0:17:2, 1:17:2]]).to_csv(
        directory / "unlogged.csv", index=False
    )
    rerun = geosieve.screen(directory, prior=result.prior, out=tmp_path / "out")
    pd.testing.assert_frame_equal(
        rerun.cell_probability, geosieve.screen(directory, prior=result.prior).cell_probability
    )
    assert 16.74 not in rerun.outliers["value"].tolist()


def test_strata_of_one_site_share_information():
    site = create_site()
    site["stratum"] = np.where(np.arange(len(site)) % 2, "Till", "Alluvium")
    prior = geosieve.screen(site.assign(site="A")).prior
    expected = geosieve.screen(site.assign(site="A"), prior=prior).cell_probability
    pd.testing.assert_frame_equal(geosieve.detect(site, prior=prior).cell_probability, expected)
