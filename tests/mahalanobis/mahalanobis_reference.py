"""A direct NumPy implementation of the equations of Xiao & He, and simulated sites, for the tests."""

import numpy as np
import pandas as pd
from scipy import stats


def fit_maximum_likelihood(x, y):
    """Return β̂ and Σ̂ (Eqs. 8 and 9)."""
    beta = np.linalg.solve(x.T @ x, x.T @ y)
    return beta, (y - x @ beta).T @ (y - x @ beta) / len(y)


def compute_log_likelihood(x, y, beta, sigma):
    """Evaluate Eq. 3."""
    return stats.multivariate_normal(cov=sigma).logpdf(y - x @ beta).sum()


def sample_posterior(x, y, *, seed, proposal_count, box=(np.inf, np.inf), degrees_of_freedom_error=0):
    """Return draws of β and Σ under the flat prior. `degrees_of_freedom_error` makes the sampler slightly wrong."""
    rng = np.random.default_rng(seed)
    (n, p), d = x.shape, y.shape[1]
    beta_estimate, covariance = fit_maximum_likelihood(x, y)
    a = np.tril(rng.standard_normal((proposal_count, d, d)), -1)
    a[:, range(d), range(d)] = np.sqrt(rng.chisquare(n - p - d + degrees_of_freedom_error, (proposal_count, d)))
    cholesky = np.linalg.cholesky(n * covariance) @ np.linalg.inv(a)
    noise = rng.standard_normal((proposal_count, p, d)) @ cholesky.mT
    beta = beta_estimate + np.linalg.cholesky(np.linalg.inv(x.T @ x)) @ noise
    max_beta, max_cholesky = box
    is_inside = (np.abs(beta).max(axis=(1, 2)) < max_beta) & (np.abs(cholesky).max(axis=(1, 2)) < max_cholesky)
    return beta[is_inside], (cholesky @ cholesky.mT)[is_inside]


def compute_probabilities(x, y, beta, sigma):
    """Return the row probabilities (Eq. 10), and the cell shares from each conditional expectation in Eq. 11."""
    residual, precision = y - x @ beta, np.linalg.inv(sigma)

    def compute_squared_distance(values):
        return np.sum(values @ precision * values, axis=2)

    squared_distance = compute_squared_distance(residual)
    reductions = []
    for i in range(y.shape[1]):
        others = [j for j in range(y.shape[1]) if j != i]
        corrected = residual.copy()
        coefficients = np.linalg.solve(sigma[:, others][:, :, others], sigma[:, others][:, :, [i]])
        corrected[:, :, [i]] = residual[:, :, others] @ coefficients
        reductions.append(squared_distance - compute_squared_distance(corrected))
    is_top_row = squared_distance.argmax(axis=1)[:, None] == np.arange(len(y))
    is_top_cell = np.argmax(reductions, axis=0)[:, :, None] == np.arange(y.shape[1])
    return is_top_row.mean(axis=0), is_top_cell.mean(axis=0)


def predict_with_interval(regressors, target, new_regressors):
    """Return the least-squares prediction of `target` at `new_regressors`, and its 95% interval."""
    beta, variance = fit_maximum_likelihood(regressors, target[:, None])
    degrees_of_freedom = len(regressors) - regressors.shape[1]
    leverage = new_regressors @ np.linalg.solve(regressors.T @ regressors, new_regressors)
    std = np.sqrt(variance.item() * len(regressors) / degrees_of_freedom * (1 + leverage))
    return (new_regressors @ beta).item() + std * stats.t.ppf([0.5, 0.025, 0.975], degrees_of_freedom)


def simulate_site(row_count, variable_count, seed=0):
    """Return a lognormal site with a trend on `stress` and correlated variables v0, v1, and so on."""
    rng = np.random.default_rng(seed)
    stress = rng.uniform(5, 200, row_count)
    cholesky = np.tril(rng.uniform(-0.2, 0.2, (variable_count, variable_count)), -1)
    cholesky += np.diag(rng.uniform(0.1, 0.3, variable_count))
    mean = np.outer(np.log(stress), rng.uniform(-0.3, 0.8, variable_count))
    values = np.exp(mean + rng.standard_normal((row_count, variable_count)) @ cholesky.T)
    return pd.DataFrame({"stress": stress} | {f"v{j}": values[:, j] for j in range(variable_count)})
