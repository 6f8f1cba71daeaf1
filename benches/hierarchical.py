"""Accuracy of method="hierarchical" on real AGS files with planted errors, cross-validated by investigation.

    python benches/hierarchical.py DIRECTORY --cache DIRECTORY

Each fold is scored with parameters that were learned from the other folds. `--cache` keeps those for later runs. The
files hold real errors too, which count here as false flags.
"""

import argparse
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from runpy import run_path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from sklearn.metrics import average_precision_score

import geosieve
from geosieve.models.hierarchical.serialization import parse_parameters
from geosieve.models.hierarchical.training import TrainingSettings
from geosieve.readers.ags import AgsSource, read_ags_files
from geosieve.readers.text import read_text
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray

TARGETS = ["water_content", "liquid_limit", "plastic_limit", "undrained_strength", "spt_n"]
# These repeat a target, so a rule would find its errors without any model.
CALCULATED = ["plasticity_index", "dry_density", "void_ratio", "saturation"]
ERROR_RATE = 0.03
# A smaller change than this factor is not planted.
MIN_ERROR_RATIO = 1.3
FOLD_COUNT = 4

type ErrorModel = Callable[[FloatArray, np.random.Generator], FloatArray]


def scale_values(values: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Multiply or divide by 10, with probability 0.2, or else by 1.5 to 3."""
    factors = np.where(rng.random(len(values)) < 0.2, 10, 1.5 * 2 ** rng.random(len(values)))
    return np.where(rng.random(len(values)) < 0.5, values * factors, values / factors)


def transpose_digits(values: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Exchange the first two digits."""
    return np.array([float(re.sub(r"^(\d)(\.?)(\d)", r"\3\2\1", f"{value:g}")) for value in values])


def slip_units(values: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Multiply by a factor between two units."""
    return values * rng.choice([0.001, 0.01, 0.1, 0.145, 10, 20.9, 100], len(values))


ERROR_MODELS: dict[str, ErrorModel] = {
    "factor": scale_values,
    "transposed": transpose_digits,
    "other-sample": lambda values, rng: rng.permutation(values),
    "unit": slip_units,
}


def read_files(paths: Sequence[Path]) -> Table:
    """Return the files as one table, whose sites are their names."""
    sources = [AgsSource(path.name, path.name, read_text(path, 2**30).content) for path in paths]
    table = read_ags_files(sources, name="benchmark", path=None).table
    assert table is not None
    return table


def split_folds(paths: Sequence[Path]) -> list[list[Path]]:
    """Divide the files into folds of similar size. Files with one job number, or many equal descriptions, share one."""
    frame = read_files(paths).frame
    descriptions = {site: set(rows["description"].dropna()) for site, rows in frame.groupby("site", observed=True)}
    investigations = DisjointSet(descriptions)
    for first, second in combinations(descriptions, 2):
        shared_count = len(descriptions[first] & descriptions[second])
        if first[:5] == second[:5] or shared_count > 0.2 * min(len(descriptions[first]), len(descriptions[second])):
            investigations.merge(first, second)
    row_counts = frame["site"].value_counts()
    folds: list[list[str]] = [[] for _ in range(FOLD_COUNT)]
    for names in sorted(map(sorted, investigations.subsets()), key=lambda names: (-row_counts[names].sum(), names)):
        min(folds, key=lambda fold: row_counts[fold].sum()).extend(names)
    return [[path for path in paths if path.name in fold] for fold in folds]


@contextmanager
def use_held_out_parameters(folds: Sequence[Sequence[Path]], fold_index: int, cache: Path) -> Iterator[None]:
    """Replace the default parameters by those learned from the other folds."""
    path = cache / f"fold{fold_index}.json"
    if not path.exists():
        learn_prior = run_path(str(Path(__file__).parents[1] / "examples/make_hierarchical_prior.py"))["learn_prior"]
        training_paths = sorted(file for index, fold in enumerate(folds) if index != fold_index for file in fold)
        cache.mkdir(parents=True, exist_ok=True)
        learn_prior(training_paths, TrainingSettings()).save(path)
    parameters = parse_parameters(geosieve.Prior.load(path).hierarchical)
    with patch("geosieve.methods.hierarchical.load_default_parameters", lambda: parameters):
        yield


def plant_errors(table: Table, error_model: ErrorModel, seed: int) -> tuple[Table, pd.DataFrame]:
    """Return the table with errors at the precision of its values, and one row for each target cell."""
    rng, columns, cells = np.random.default_rng(seed), {}, []
    for name in TARGETS:
        parsed = table.get_numeric_column(name)
        rows = np.flatnonzero(parsed.values > 0)
        original, site = parsed.values[rows], table.frame["site"].to_numpy()[rows]
        wrong = pd.Series(original).groupby(site).transform(lambda values: error_model(values.to_numpy(), rng))
        wrong = np.where((original % 1 == 0) & (wrong >= 1), wrong.round(), wrong.round(3))
        ratio = np.maximum(wrong, 1e-9) / original
        is_error = (
            (rng.random(len(rows)) < ERROR_RATE) & (wrong > 0) & (np.abs(np.log(ratio)) > np.log(MIN_ERROR_RATIO))
        )
        values = parsed.values.copy()
        values[rows[is_error]] = wrong[is_error]
        columns[name] = replace(parsed, values=values)
        is_tenfold = is_error & ((ratio > 6) | (ratio < 1 / 6))
        cells.append(pd.DataFrame({"row": rows, "quantity": name, "is_error": is_error, "is_tenfold": is_tenfold}))
    return table.replace_columns(columns), pd.concat(cells, ignore_index=True)


def compute_z_scores(table: Table) -> pd.DataFrame:
    """Return the robust z-score of each logarithm within its stratum, scaled so that z = 3 gives 0.5."""
    values = pd.DataFrame({name: table.get_numeric_column(name).values for name in TARGETS})
    logs, keys = np.log(values.where(values > 0)), [table.frame["site"], table.frame["stratum"]]
    deviations = (logs - logs.groupby(keys, dropna=False, observed=True).transform("median")).abs()
    spreads = 1.4826 * deviations.groupby(keys, dropna=False, observed=True).transform("median")
    z_scores = deviations / spreads.where(spreads > 0)
    return z_scores / (z_scores + 3)


# The public functions take a file or a frame, and this passes them a table with planted errors as it is.
@patch("geosieve.pipeline.inputs.load_table", lambda table, **options: table)
def compute_probabilities(table: Table, detector: str, excluded: Sequence[str]) -> pd.DataFrame:
    """Return the score of each target cell, with the rows of `table`."""
    if detector == "z-score":
        return compute_z_scores(table)
    variables = [
        name
        for name in table.frame.columns
        if name not in (*table.descriptive, "site", "depth", *excluded)
        and not ((match := table.get_match(name)) and match.quantity.is_cone_channel)
    ]
    if detector != "detect":
        method = "mixture" if detector == "mixture" else "hierarchical"
        return geosieve.screen(table, site="site", variables=variables, method=method).cell_probability
    parts = []
    for rows in table.frame.groupby("site", observed=True).indices.values():
        site = table.select_rows(rows)
        if any(np.isfinite(site.get_numeric_column(name).values).any() for name in TARGETS):
            parts.append(geosieve.detect(site, variables=variables).cell_probability.set_axis(rows))
    return pd.concat(parts).reindex(range(len(table.frame)))


def summarize_cells(cells: pd.DataFrame) -> dict[str, float]:
    """Return the figures of one detector. The calibration error is the largest of five bins of probability."""
    is_flagged, is_error, probability = cells["probability"] > 0.5, cells["is_error"], cells["probability"]
    figures = {
        "average precision": average_precision_score(is_error, probability),
        "recall": is_flagged[is_error].mean(),
        "precision": is_error[is_flagged].mean(),
        "tenfold recall": is_flagged[cells["is_tenfold"]].mean(),
        "calibration error": (is_error - probability).groupby((5 * probability).clip(upper=4) // 1).mean().abs().max(),
    }
    for name, group in cells.groupby("quantity"):
        figures[f"AP {name}"] = average_precision_score(group["is_error"], group["probability"])
    return figures


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--errors", nargs="+", choices=ERROR_MODELS, default=["factor"])
    detectors = ["z-score", "detect", "screen", "mixture"]
    parser.add_argument("--detectors", nargs="+", choices=detectors, default=detectors[:3])
    parser.add_argument("--exclude", nargs="+", default=[], metavar="COLUMN", help="measurements to hide")
    arguments = parser.parse_args()
    folds, parts, start = split_folds(sorted(arguments.directory.iterdir())), [], time.perf_counter()
    for fold_index, paths in enumerate(folds):
        table = read_files(paths)
        with use_held_out_parameters(folds, fold_index, arguments.cache):
            for errors in arguments.errors:
                for seed in arguments.seeds:
                    planted, cells = plant_errors(table, ERROR_MODELS[errors], FOLD_COUNT * seed + fold_index)
                    for detector in arguments.detectors:
                        scores = compute_probabilities(planted, detector, [*CALCULATED, *arguments.exclude])
                        probability = scores[TARGETS].to_numpy()[cells["row"], cells["quantity"].map(TARGETS.index)]
                        parts.append(
                            cells.assign(errors=errors, detector=detector, probability=np.nan_to_num(probability))
                        )
    groups = pd.concat(parts, ignore_index=True).groupby(["errors", "detector"], sort=False)
    print(pd.DataFrame({key: summarize_cells(cells) for key, cells in groups}).round(3).to_string())
    print(f"{sum(map(len, folds))} files, {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
