"""`method="mahalanobis"` on Table 1, side by side with OpenTURNS, vectorized NumPy and nutpie.

    python -m venv peers && peers/bin/pip install openturns nutpie pymc "numba>=0.63"
    python benches/mahalanobis.py --peers peers/bin/python

Every rate is for one core. geosieve's time is that of the whole `detect` call: the fit, every level, the detection and
the result. nutpie compiles its model for up to a minute, so it runs only with `--only nutpie`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ.update(dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"))

import numpy as np
import pandas as pd

import geosieve
from geosieve import _core

VARIABLES = ["LI", "sigma_p", "su_re", "su"]
TABLE = geosieve.datasets.clay_site()
X = np.column_stack([np.ones(len(TABLE)), np.log(TABLE["sigma_v"])])
Y = np.log(TABLE[VARIABLES].to_numpy())
MAX_BETA, MAX_CHOLESKY = BOX = (5, 2)
ROUND_COUNT = 5


def run_detect(
    seed: int,
    *,
    sampler: str,
    table: pd.DataFrame = TABLE,
    thread_count: int = 1,
    box: tuple[float, float] | None = BOX,
) -> geosieve.Result:
    return geosieve.detect(
        table, method="mahalanobis", sampler=sampler, box=box, seed=seed, threads=thread_count, progress=False
    )


def time_runs[T](job: Callable[[int], T], seeds: range) -> tuple[list[T], list[float]]:
    """Return the result of `job(seed)` and its duration in seconds, for each seed."""
    results, durations = [], []
    for seed in seeds:
        start = time.perf_counter()
        results.append(job(seed))
        durations.append(time.perf_counter() - start)
    return results, durations


def measure_peer_rate(peer_python: str, name: str) -> float:
    data = json.dumps({"x": X.tolist(), "y": Y.tolist()})
    command = [peer_python, str(Path(__file__).with_name("mahalanobis_baselines.py")), name]
    return float(subprocess.run(command, input=data, stdout=subprocess.PIPE, text=True, check=True).stdout.split()[-1])


def print_rates(label: str, rates: list[float], peer_name: str, peer_rates: list[float]) -> None:
    rate, peer_rate = np.median(rates), np.median(peer_rates)
    print(f"{label}: geosieve {rate:,.0f}/s; {peer_name} {peer_rate:,.0f}/s; ratio {rate / peer_rate:.1f}")


def compare_with_openturns(peer_python: str) -> None:
    rates, peer_rates = [], []
    for round_index in range(ROUND_COUNT):
        results, durations = time_runs(partial(run_detect, sampler="bus"), range(4 * round_index, 4 * round_index + 4))
        rates.append(sum(result.diagnostics["evaluations"] for result in results) / sum(durations))
        peer_rates.append(measure_peer_rate(peer_python, "openturns"))
    print_rates("BUS evaluations", rates, "OpenTURNS", peer_rates)


def compare_with_nutpie(peer_python: str) -> None:
    results, durations = time_runs(partial(run_detect, sampler="bus"), range(40))
    probabilities = np.array([result.row_probability for result in results])
    probabilities = probabilities[:, probabilities.mean(axis=0) > 0.01]
    mean = probabilities.mean(axis=0)
    effective_draw_count = np.min(mean * (1 - mean) / probabilities.var(axis=0, ddof=1))
    peer_rate = measure_peer_rate(peer_python, "nutpie")
    print_rates("BUS effective draws", [effective_draw_count / np.mean(durations)], "nutpie", [peer_rate])


def sample_with_numpy(seed: int, *, draw_count: int, batch_size: int = 4096) -> tuple[np.ndarray, np.ndarray]:
    """Return the row probabilities and cell shares from exact draws, in batches that fit in the CPU cache."""
    rng = np.random.default_rng(seed)
    (n, p), d = X.shape, Y.shape[1]
    beta_estimate = np.linalg.lstsq(X, Y)[0]
    residual = Y - X @ beta_estimate
    inverse_c = np.linalg.inv(np.linalg.cholesky(residual.T @ residual))
    beta_factor = np.linalg.cholesky(np.linalg.inv(X.T @ X))
    row_counts, cell_counts, accepted_count = np.zeros(n), np.zeros(n * d), 0
    while accepted_count < draw_count:
        a = np.zeros((batch_size, d, d))
        a[:, *np.tril_indices(d, -1)] = rng.standard_normal((batch_size, d * (d - 1) // 2))
        a[:, range(d), range(d)] = np.sqrt(rng.chisquare(n - p - d, (batch_size, d)))
        inverse_l = a @ inverse_c
        cholesky = np.linalg.inv(inverse_l)
        beta = beta_estimate + beta_factor @ rng.standard_normal((batch_size, p, d)) @ cholesky.mT
        is_inside = (np.abs(beta).max(axis=(1, 2)) < MAX_BETA) & (np.abs(cholesky).max(axis=(1, 2)) < MAX_CHOLESKY)
        beta, inverse_l = beta[is_inside], inverse_l[is_inside]
        whitened = (Y - X @ beta) @ inverse_l.mT
        row_counts += np.bincount(np.einsum("snd,snd->sn", whitened, whitened).argmax(axis=1), minlength=n)
        degree = np.abs(whitened @ (inverse_l / np.linalg.norm(inverse_l, axis=1, keepdims=True)))
        cell_counts += np.bincount((degree.argmax(axis=2) + d * np.arange(n)).ravel(), minlength=n * d)
        accepted_count += len(beta)
    return row_counts / accepted_count, cell_counts.reshape(n, d) / accepted_count


def compare_with_numpy() -> None:
    rates, peer_rates = [], []
    for seed in range(ROUND_COUNT):
        results, durations = time_runs(partial(run_detect, sampler="exact"), range(10 * seed, 10 * seed + 10))
        draw_count = results[0].diagnostics["draws"]
        peer_results, peer_durations = time_runs(
            partial(sample_with_numpy, draw_count=draw_count), range(seed, seed + 1)
        )
        row_probability, cell_share = peer_results[0]
        np.testing.assert_allclose(results[0].row_probability, row_probability, atol=0.007)
        np.testing.assert_allclose(results[0].cell_probability, cell_share, atol=0.007)
        rates.append(draw_count / np.mean(durations))
        peer_rates.append(draw_count / peer_durations[0])
    print_rates("Exact draws with detection", rates, "NumPy", peer_rates)


def compare_thread_counts() -> None:
    # Fixed costs are a large part of the exact sampler's time on Table 1, so it also runs on a larger site.
    noise = np.random.default_rng(0).lognormal(0, 0.05, (1000, 5))
    large_table = TABLE.sample(1000, replace=True, random_state=0) * noise
    for sampler, table in (("bus", TABLE), ("exact", TABLE), ("exact", large_table)):
        job = partial(run_detect, sampler=sampler, table=table, box=None)
        serial, parallel = (
            np.median(time_runs(partial(job, thread_count=count), range(ROUND_COUNT))[1]) for count in (1, 2)
        )
        label = f"{sampler}, {len(table)} rows"
        print(f"{label}: {serial:.4f} s on one thread, {parallel:.4f} s on two; ratio {serial / parallel:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has openturns, nutpie and pymc")
    default_names = ["threads", "exact", "openturns"]
    parser.add_argument("--only", nargs="+", choices=[*default_names, "nutpie"], default=default_names)
    arguments = parser.parse_args()
    if _core.DEBUG_BUILD:
        sys.exit("geosieve._core is a debug build. Install a release build to measure its speed.")
    benchmarks = {
        "threads": compare_thread_counts,
        "exact": compare_with_numpy,
        "openturns": partial(compare_with_openturns, arguments.peers),
        "nutpie": partial(compare_with_nutpie, arguments.peers),
    }
    # The first call imports the pipeline.
    run_detect(0, sampler="exact")
    for name in arguments.only:
        benchmarks[name]()


if __name__ == "__main__":
    main()
