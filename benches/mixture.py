"""Speed of the mixture method on one core: against robpy's DetectDeviatingCells, and on large and wide sites.

    python -m venv peers && peers/bin/pip install robpy
    python benches/mixture.py --peers peers/bin/python [--baseline PYTHON]

geosieve's times are for the whole call, from the DataFrame to the worklist. DDC's are for its fit alone, on logs from
which the trend was removed beforehand. The two alternate, so that a change in the machine's speed affects both.
`--baseline` is a Python with another version of geosieve, which is timed on the same large and wide sites.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterable
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import synthetic
from threadpoolctl import threadpool_limits

import geosieve
from geosieve import _core

VARIABLES = ["LI", "sigma_p", "su_re", "su"]
REPEAT_COUNT, PEER_SITE_COUNT, SITE_COUNT = 5, 40, 10_000
REFERENCE_SETTINGS = geosieve.SamplerSettings(burn_in_sweeps=100, min_sweeps=100, tolerance=0.01, max_sweeps=5000)
# The numbers of rows and of variables, and the fraction of empty cells.
LARGE_SHAPES = [(100_000, 5, 0.0), (100, 30, 0.0), (100, 30, 0.2)]
DETECT = """
import sys, time, pandas, geosieve
site = pandas.read_parquet(sys.argv[1])
geosieve.detect(geosieve.datasets.clay_site())
start = time.perf_counter()
len(geosieve.detect(site, threads=1, progress=False).outliers)
print(time.perf_counter() - start)
"""
DDC = """
import json, sys, time, pandas, robpy.outliers.ddc, threadpoolctl
threadpoolctl.threadpool_limits(1)
for site in map(pandas.DataFrame, json.load(sys.stdin)):
    start = time.perf_counter()
    robpy.outliers.ddc.DDC().fit(site)
    print(time.perf_counter() - start)
"""


def split_sites(database: pd.DataFrame) -> list[pd.DataFrame]:
    return [rows.drop(columns="site") for _, rows in database.groupby("site")]


def time_ddc(python: str, sites: Iterable[pd.DataFrame]) -> float:
    """The median seconds for a site."""
    residuals = []
    for site in sites:
        x, y = np.vander(np.log(site["sigma_v"]), 2), np.log(site[VARIABLES].to_numpy())
        residuals.append((y - x @ np.linalg.lstsq(x, y, rcond=None)[0]).tolist())
    run = subprocess.run(
        [python, "-c", DDC], input=json.dumps(residuals), stdout=subprocess.PIPE, text=True, check=True
    )
    return float(np.median([float(line) for line in run.stdout.split()]))


def time_detect(site: pd.DataFrame, seed: int = 0) -> float:
    start = time.perf_counter()
    len(geosieve.detect(site, threads=1, seed=seed, progress=False).outliers)
    return time.perf_counter() - start


def benchmark_single_site(python: str) -> None:
    timings = []
    for seed in range(REPEAT_COUNT):
        sites = split_sites(geosieve.datasets.clean_sites(PEER_SITE_COUNT, seed=seed))
        timings.append([np.median([time_detect(site) for site in sites]), time_ddc(python, sites)])
    seconds, peer_seconds = np.median(timings, axis=0)
    print(f"A clean site: {seconds * 1e3:.2f} ms; DDC {peer_seconds * 1e3:.2f} ms; ratio {peer_seconds / seconds:.1f}")
    print(f"Table 1: {np.median([time_detect(geosieve.datasets.clay_site(), seed) for seed in range(20)]):.3f} s")


def benchmark_screening(python: str) -> None:
    database, rng = geosieve.datasets.clean_sites(SITE_COUNT), np.random.default_rng(0)
    shape = len(database), len(VARIABLES)
    sizes = np.where(rng.random(shape) < 0.8, rng.uniform(np.log(1.5), np.log(3), shape), np.log(10))
    database[VARIABLES] *= np.exp((rng.random(shape) < 0.03) * rng.choice([-1, 1], shape) * sizes)
    timings = []
    for repeat in range(REPEAT_COUNT):
        start = time.perf_counter()
        result = geosieve.screen(database, threads=1, progress=False)
        len(result.outliers)
        seconds = time.perf_counter() - start
        timings.append(
            [
                seconds / SITE_COUNT,
                time_ddc(python, split_sites(database[database["site"] // PEER_SITE_COUNT == repeat])),
            ]
        )
    seconds, peer_seconds = np.median(timings, axis=0)
    print(
        f"Screening: {seconds * 1e6:.0f} µs a site; DDC {peer_seconds * 1e3:.2f} ms; ratio {peer_seconds / seconds:.1f}"
    )

    in_subset = database["site"] < SITE_COUNT // 10
    reference = geosieve.screen(
        database[in_subset], prior=result.prior, seed=1, sampler_settings=REFERENCE_SETTINGS
    ).cells.probability
    probability = result.cells.probability[in_subset]
    differences = np.abs(probability - reference)[np.maximum(probability, reference) > 0.1]
    accuracy = np.mean(differences <= 0.1)
    print(f"Of {len(differences):,} cells above 0.1 in either run, {accuracy:.1%} are within 0.1 of a long run")


def benchmark_large_sites(baseline_python: str | None) -> None:
    def time_in_subprocess(python: str, path: str) -> float:
        return float(subprocess.run([python, "-I", "-c", DETECT, path], stdout=subprocess.PIPE, check=True).stdout)

    for row_count, variable_count, empty_fraction in LARGE_SHAPES:
        site = synthetic.table(row_count, variable_count, empty_fraction, many_sites=False)
        timings, baseline_timings = [], []
        with TemporaryDirectory() as directory:
            site.to_parquet(path := f"{directory}/site.parquet")
            for _ in range(REPEAT_COUNT):
                timings.append(time_detect(site))
                if baseline_python:
                    baseline_timings.append(time_in_subprocess(baseline_python, path))
        seconds = np.median(timings)
        line = f"{row_count:,} rows of {variable_count} variables, {empty_fraction:.0%} empty: {seconds:.2f} s"
        if baseline_timings:
            baseline_seconds = np.median(baseline_timings)
            line += f"; baseline {baseline_seconds:.2f} s; ratio {baseline_seconds / seconds:.1f}"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", default=sys.executable, help="the Python that has robpy")
    parser.add_argument("--baseline", help="the Python that has another version of geosieve")
    arguments = parser.parse_args()
    if _core.DEBUG_BUILD:
        sys.exit("This is a debug build, so its times mean nothing. Install a release build.")
    with threadpool_limits(1):
        benchmark_single_site(arguments.peers)
        benchmark_screening(arguments.peers)
        benchmark_large_sites(arguments.baseline)


if __name__ == "__main__":
    main()
