"""Accuracy of `profile` on real cone soundings with injected errors, compared with a rolling median.

    python benches/soundings.py FILE... [--steps 0 0.01 0.025 0.05 0.1] [--seeds 5] [--first-seed 0] [--on-grid]

For each step, qc is rounded to a multiple of it in MPa and then to two decimals, as a coarse logger would record it.
A step of 0 keeps the file's values. One qc reading in 100 is multiplied or divided by 1.3 to 3, after the rounding or,
with `--on-grid`, before it. Average precision is pooled over the seeds. The baseline is the distance of ln qc from its
5-point rolling median within each push, with the better of two treatments of the ends: repeating the end value, and
shrinking the window.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter
from sklearn.metrics import average_precision_score

import geosieve


def quantize(values: pd.Series, step: float) -> pd.Series:
    return ((values / step).round() * step).round(2) if step else values


def score_injected_errors(table: pd.DataFrame, step: float, seed: int, is_on_grid: bool) -> pd.DataFrame:
    generator = np.random.default_rng(seed)
    is_error = generator.permutation(len(table)) < round(len(table) / 100)
    factor = generator.uniform(1.3, 3, len(table)) ** generator.choice([-1.0, 1.0], len(table))
    factor = np.where(is_error, factor, 1)
    clean_qc = quantize(table["qc"], step)
    qc = quantize(table["qc"] * factor, step) if is_on_grid else clean_qc * factor
    # The baseline needs logarithms.
    table = table.assign(qc=qc, is_error=qc != clean_qc)[qc > 0]
    result = geosieve.profile(table, y="qc")
    log_qc = np.log(table["qc"])
    pushes = log_qc.groupby(table["test"] if "test" in table else np.zeros(len(table)))
    return pd.DataFrame(
        {
            "is_error": table["is_error"],
            "converged": result.diagnostics["converged"],
            "geosieve": result.row_probability.fillna(0),
            "repeated": abs(log_qc - pushes.transform(median_filter, 5, mode="nearest")),
            "shrunk": abs(log_qc - pushes.transform(lambda push: push.rolling(5, 1, center=True).median())),
        }
    )


def measure_accuracy(table: pd.DataFrame, step: float, seeds: range, is_on_grid: bool) -> dict[str, float]:
    untouched = geosieve.profile(table.assign(qc=quantize(table["qc"], step)), y="qc")
    scores = pd.concat([score_injected_errors(table, step, seed, is_on_grid) for seed in seeds])
    precision, *baselines = (
        average_precision_score(scores["is_error"], scores[name]) for name in ("geosieve", "repeated", "shrunk")
    )
    return {
        "readings": table["qc"].count(),
        "converged": untouched.diagnostics["converged"] and scores["converged"].all(),
        "% flagged untouched": 100 * len(untouched.outliers) / table["qc"].count(),
        "recall": (scores["geosieve"] > 0.5)[scores["is_error"]].mean(),
        "average precision": precision,
        "rolling median": max(baselines),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--steps", type=float, nargs="+", default=[0, 0.01, 0.025, 0.05, 0.1])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--on-grid", action="store_true")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    tables = {path.name[:20]: geosieve.read(path) for path in arguments.files}
    rows = [
        {"file": name, "step": step, **measure_accuracy(table, step, seeds, arguments.on_grid)}
        for name, table in tables.items()
        for step in arguments.steps
    ]
    results = pd.DataFrame(rows).set_index(["file", "step"])
    print(results.round(3).to_string())
    print("\nMean over the files")
    print(results.drop(columns=["readings", "converged"]).groupby("step").mean().round(3).to_string())


if __name__ == "__main__":
    main()
