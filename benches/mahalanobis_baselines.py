"""The peers of `mahalanobis.py`, which runs this file in their own environment with the data on standard input.

Both use the prior bounds of ±5 on β and ±2 on L. Their times exclude compilation and detection.
"""

import json
import sys
import time

import numpy as np

DATA = json.load(sys.stdin)
X, Y = np.array(DATA["x"]), np.array(DATA["y"])
(N, P), D = X.shape, Y.shape[1]
LOWER_TRIANGLE = np.tril_indices(D)
CHOLESKY_LOWER_BOUNDS = np.where(LOWER_TRIANGLE[0] == LOWER_TRIANGLE[1], 0.0, -2.0)


def measure_openturns_rate() -> float:
    """Return the evaluation rate of subset sampling on a vectorized Eq. 5, at the faster of two block sizes."""
    import openturns as ot

    ot.TBB.Disable()
    factor = np.linalg.cholesky(np.hstack([X, Y]).T @ np.hstack([X, Y]))
    log_c = N / 2 * np.sum(np.log(2 * np.pi * np.e * np.diag(factor)[P:] ** 2 / N))
    evaluation_count = 0

    def evaluate_limit_state(sample: object) -> np.ndarray:
        nonlocal evaluation_count
        points = np.array(sample).T
        evaluation_count += points.shape[1]
        beta, entries = points[: P * D].reshape(P, D, -1), iter(points[P * D : -1])
        whitened_rows, minus_log_likelihood = [], N * D / 2 * np.log(2 * np.pi)
        for j in range(D):
            whitened_row = np.repeat(factor[P + j][:, None], points.shape[1], axis=1)
            whitened_row[:P] -= factor[:P, :P].T @ beta[:, j]
            for previous_row in whitened_rows:
                whitened_row -= next(entries) * previous_row
            diagonal = next(entries)
            whitened_rows.append(whitened_row / diagonal)
            minus_log_likelihood = (
                minus_log_likelihood + N * np.log(diagonal) + np.sum(whitened_rows[j] ** 2, axis=0) / 2
            )
        return (np.log(points[-1]) - log_c + minus_log_likelihood)[:, None]

    bounds = [(-5.0, 5.0)] * (P * D) + [(lower, 2.0) for lower in CHOLESKY_LOWER_BOUNDS] + [(0.0, 1.0)]
    inputs = ot.RandomVector(ot.JointDistribution([ot.Uniform(*pair) for pair in bounds]))
    output = ot.CompositeRandomVector(ot.PythonFunction(len(bounds), 1, func_sample=evaluate_limit_state), inputs)
    rates = []
    for block_size in (5_000, 50_000):
        algorithm = ot.SubsetSampling(ot.ThresholdEvent(output, ot.Less(), 0.0), 2.0, 0.1)
        algorithm.setBlockSize(block_size)
        algorithm.setMaximumOuterSampling(50_000 // block_size)
        evaluation_count, start = 0, time.perf_counter()
        algorithm.setStopCallback(lambda start=start: time.perf_counter() - start > 2)
        try:
            algorithm.run()
        except (RuntimeError, TypeError) as error:
            # It usually stalls before the last level. The evaluation_count up to that point are counted.
            print(f"OpenTURNS stopped: {error}", file=sys.stderr)
        rates.append(evaluation_count / (time.perf_counter() - start))
    return max(rates)


def measure_nutpie_rate() -> float:
    """Return the effective sample size per second, maximized over two mass matrices and two estimators."""
    import arviz
    import nutpie
    import pymc
    import pytensor.tensor as pt

    with pymc.Model() as model:
        beta = pymc.Uniform("beta", -5, 5, shape=(P, D))
        entries = pymc.Uniform("entries", CHOLESKY_LOWER_BOUNDS, 2)
        residual, whitened_rows, log_likelihood = Y - X @ beta, [], 0
        for j in range(D):
            row = [entries[j * (j + 1) // 2 + i] for i in range(j + 1)]
            whitened_rows.append((residual[:, j] - sum(row[i] * whitened_rows[i] for i in range(j))) / row[j])
            log_likelihood -= N * pt.log(row[j]) + pt.sum(whitened_rows[j] ** 2) / 2
        pymc.Potential("likelihood", log_likelihood)
    compiled = nutpie.compile_pymc_model(model)
    rates, draw_count = [], 20_000
    for low_rank in (False, True):
        start = time.perf_counter()
        trace = nutpie.sample(
            compiled,
            draws=draw_count,
            chains=1,
            cores=1,
            seed=1,
            progress_bar=False,
            low_rank_modified_mass_matrix=low_rank,
        )
        seconds = time.perf_counter() - start
        cholesky = np.zeros((draw_count, D, D))
        cholesky[(slice(None), *LOWER_TRIANGLE)] = trace.posterior["entries"].values[0]
        whitened = np.linalg.solve(cholesky, (Y - X @ trace.posterior["beta"].values[0]).transpose(0, 2, 1))
        is_farthest = np.sum(whitened**2, axis=1).argmax(axis=1) == np.arange(N)[:, None]
        row_ess = min(arviz.ess(row[None].astype(float), method="mean") for row in is_farthest if row.mean() > 0.01)
        parameter_ess = min(float(values.min()) for values in arviz.ess(trace, var_names=["beta", "entries"]).values())
        rates.append(max(row_ess, parameter_ess) / seconds)
    return float(max(rates))


if __name__ == "__main__":
    print({"openturns": measure_openturns_rate, "nutpie": measure_nutpie_rate}[sys.argv[1]]())
