"""Times `geosieve.read` and `pandas.read_csv` side by side on large CSV files, as the median of five runs.

python benches/readers.py [--rows N]
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

import geosieve
from geosieve import _core

RUN_COUNT = 5
MEDIANS = {"w": 40, "LL": 60, "PL": 20, "sigma_v": 50, "sigma_p": 90, "su": 30, "su_re": 4, "St": 8, "other": 1}


def simulate_numbers(row_count: int) -> dict[str, pa.Array]:
    rng = np.random.default_rng(row_count)
    columns = {name: rng.lognormal(np.log(median), 0.3, row_count) for name, median in MEDIANS.items()}
    return {"depth": pa.array(np.arange(row_count) % 20 + 0.5)} | {
        name: pa.array(each) for name, each in columns.items()
    }


def create_variants(row_count: int) -> dict[str, tuple[dict[str, pa.Array], csv.WriteOptions]]:
    """Return the columns and the dialect of each file."""
    exact = simulate_numbers(row_count)
    rounded = {name: pc.round(values, 2) for name, values in exact.items()}
    rng, rows = np.random.default_rng(0), np.arange(row_count)
    labels = {
        "site": pa.array(np.char.add("Site ", (rows // 100).astype(str))),
        "sample": pa.array(np.char.add("S", rows.astype(str))),
        "stratum": pa.array(rng.choice(["Clay", "Silt", "Peat"], row_count)),
    }
    sparse = {name: pc.if_else(rng.random(row_count) < 0.6, each, None) for name, each in rounded.items()}
    commas = {name: pc.replace_substring(each.cast(pa.string()), ".", ",") for name, each in rounded.items()}
    plain = csv.WriteOptions(quoting_style="none")
    return {
        "two decimals": (rounded, plain),
        "17 digits": (exact, plain),
        "labels and gaps": (labels | sparse, plain),
        "quotes and CRLF": ({"site": labels["site"]} | rounded, csv.WriteOptions(eol="\r\n")),
        "decimal commas": (commas, csv.WriteOptions(delimiter=";", quoting_style="none")),
    }


def measure_medians(*jobs: Callable[[], object]) -> list[tuple[float, float]]:
    """Return the median wall time and CPU time of each job. The runs of the jobs alternate."""
    times: list[list[tuple[float, float]]] = [[] for _ in jobs]
    for _ in range(RUN_COUNT):
        for job, job_times in zip(jobs, times, strict=True):
            wall, cpu = time.perf_counter(), time.process_time()
            job()
            job_times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return [(statistics.median(wall for wall, _ in each), statistics.median(cpu for _, cpu in each)) for each in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    row_count = parser.parse_args().rows
    if _core.DEBUG_BUILD:
        sys.exit("This is a debug build. Build with --release before timing it.")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for name, (columns, dialect) in create_variants(row_count).items():
            csv.write_csv(pa.table(columns), path, dialect)
            delimiter = dialect.delimiter
            read_with_pandas = partial(pd.read_csv, path, sep=delimiter, decimal="," if delimiter == ";" else ".")
            own_sums, peer_sums = (each.sum(numeric_only=True) for each in (geosieve.read(path), read_with_pandas()))
            pd.testing.assert_series_equal(own_sums, peer_sums, rtol=1e-9)
            (own, own_cpu), (peer, peer_cpu) = measure_medians(partial(geosieve.read, path), read_with_pandas)
            print(
                f"{name}, {row_count:,} x {len(columns)}, {path.stat().st_size / 1e6:.0f} MB: geosieve {own:.3f} s, "
                f"pandas {peer:.3f} s, {peer / own:.2f}x ({peer_cpu / own_cpu:.2f}x by CPU time)"
            )


if __name__ == "__main__":
    main()
