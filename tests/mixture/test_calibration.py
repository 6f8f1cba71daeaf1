"""On sites drawn from the model of `docs/mathematics.md`, a stated probability is a frequency."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import invwishart

import geosieve
from geosieve._core.mixture import MixturePrior
from geosieve.methods.prior import ColumnDescription

SITE_COUNT, ROW_COUNT, VARIABLE_COUNT = 1500, 14, 3


@pytest.fixture(scope="module")
def simulated_sites():
    """The trend and the values, on the model's scale, and which values are errors."""
    rng, shape = np.random.default_rng(0), (SITE_COUNT, ROW_COUNT, VARIABLE_COUNT)

    def draw_t4(scale, *size):
        return scale * rng.standard_t(4, (SITE_COUNT, *size))

    std = 0.15 * np.exp(draw_t4(0.25, 1) + draw_t4(0.2, VARIABLE_COUNT))
    root = std[..., None] * np.linalg.cholesky(
        invwishart.rvs(4 + VARIABLE_COUNT, 4 * np.eye(VARIABLE_COUNT), SITE_COUNT, rng)
    )
    x, k = np.linspace(-1.7, 1.7, ROW_COUNT), np.arange(1, 5)
    design = np.column_stack([x / (0.8 * x[-3]), np.cos(np.pi * np.outer((np.arange(ROW_COUNT) + 0.5) / ROW_COUNT, k))])
    precision = np.column_stack([np.exp(-1 + draw_t4(1.0)), np.exp(1.2 + draw_t4(1.2, 1)) * k])
    mean = design @ (rng.standard_normal((SITE_COUNT, 5, VARIABLE_COUNT)) / np.sqrt(precision)[..., None])
    odds = (
        rng.gamma(0.45, size=(SITE_COUNT, 1))
        / rng.gamma(20, size=(SITE_COUNT, 1))
        * np.where(np.arange(ROW_COUNT) < 2, 5, 1)
    )
    other_soil = (rng.random((SITE_COUNT, ROW_COUNT)) < odds / (1 + odds))[..., None]
    noise = rng.standard_normal(shape) * np.where(other_soil, np.sqrt(10), 1)
    mean, noise = (each @ root.transpose(0, 2, 1) for each in (mean, noise))
    is_error = rng.random(shape) < rng.beta(1.7, 40.3, (SITE_COUNT, 1, 1))
    deviation = np.linalg.norm(root, axis=2)[:, None]
    decimal_errors = rng.choice([-2.3, 2.3], shape) + rng.standard_t(15, shape) * np.hypot(0.15 * 2.3, deviation)
    errors = np.where(rng.random(shape) < 0.2, decimal_errors, rng.standard_t(3, shape) * np.hypot(1, 2.5 * deviation))
    values = mean + np.where(is_error, errors, noise)
    # Heavy tails give a few sites a range that no soil has. Selection on the data alone preserves calibration.
    usable = np.abs(values).max(axis=(1, 2)) < 10
    return x, values[usable], is_error[usable]


def compute_probabilities(x, values, **model):
    """Assess every site with the prior, the initialization and the minimum run length of `detect` on a site alone."""
    names = list("abc")
    content = json.loads(MixturePrior.create_default(VARIABLE_COUNT).to_json())
    content["model"] |= model
    columns = tuple(ColumnDescription(name=name, scale="log", width=1.0) for name in names)
    prior = geosieve.Prior(source="default", column_descriptions=columns, mixture=MixturePrior(json.dumps(content)))
    table = pd.DataFrame(np.exp(np.vstack(values)), columns=names)
    table = table.assign(x=np.tile(x, len(values)), site=np.repeat(np.arange(len(values)), ROW_COUNT))
    settings = geosieve.SamplerSettings(tolerance=0.03, max_sweeps=500, min_row_updates_with_outlier=2000)
    result = geosieve.screen(table, site="site", trend="x", prior=prior, scales="log", sampler_settings=settings)
    return result.cell_probability.to_numpy().reshape(values.shape)


def compute_max_calibration_error(probability, is_error):
    """The largest difference between a bin's mean probability and its frequency of errors, in standard errors."""
    cells = pd.DataFrame(
        {"difference": (probability - is_error).ravel(), "variance": (probability * (1 - probability)).ravel()}
    )
    sums = cells.groupby(np.minimum(probability.ravel() * 5 // 1, 4)).agg(["sum", "size"])
    assert len(sums) == 5
    assert sums["variance", "size"].min() >= 80
    # The outlier density is centered on an estimate, so the model is calibrated only to about 0.015.
    standard_errors = np.hypot(np.sqrt(sums["variance", "sum"]), 0.015 * sums["variance", "size"])
    return (sums["difference", "sum"].abs() / standard_errors).max()


def test_probabilities_match_frequencies(simulated_sites):
    x, values, is_error = simulated_sites
    assert compute_max_calibration_error(compute_probabilities(x, values), is_error) < 3


def test_misspecified_outlier_rate_fails_calibration(simulated_sites):
    x, values, is_error = simulated_sites
    assert compute_max_calibration_error(compute_probabilities(x, values[:800], rate=[5, 37]), is_error[:800]) > 4


@pytest.mark.parametrize("fdr", [0.05, 0.1])
def test_the_false_discovery_rate_matches_target(fdr):
    # The learned prior makes one database's rate vary by about 0.011.
    rates = []
    for seed in range(8):
        table = geosieve.datasets.clean_sites(1000, seed=seed).rename(columns={"su_re": "other"})
        rng = np.random.default_rng(seed + 1)
        is_error = rng.random((len(table), 4)) < 0.03
        log_factors = rng.choice([-1, 1], is_error.shape) * rng.uniform(0.4, 3, is_error.shape)
        table.iloc[:, :4] *= np.where(is_error, np.exp(log_factors), 1)
        rates.append(np.mean(~is_error[geosieve.screen(table, fdr=fdr).cell_flags.to_numpy()]))
    assert np.mean(rates) == pytest.approx(fdr, abs=0.03)
