"""Accuracy of the default method on errors planted in simulated sites and in real clay data.

    python benches/accuracy.py [--clay CLAY_10_7490_TC304.xlsx] [--seeds 5]

Three values in 100 are corrupted, in each of several ways. The real data hold errors of their own, which count here as
false flags. The baseline is each value's distance from its site's Theil-Sen line, on the log scale.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import theilslopes
from sklearn.metrics import average_precision_score

import geosieve
from geosieve.utils.array_types import BoolArray, FloatArray

ERROR_RATE, MIN_ROW_COUNT, FDR = 0.03, 6, 0.1
CLAY = {
    "Site id": "site",
    "s¢vo (kN/m2)": "stress",
    "LL (%)": "first",
    "PL (%)": "second",
    "w (%)": "third",
    "s¢p (kN/m2)": "fourth",
    "su(mob) (kN/m2)": "fifth",
}
type Corruption = Callable[[FloatArray, np.random.Generator], FloatArray]


def apply_factor(values: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Too large or too small: four times in five by a factor from 1.5 to 3, and otherwise by 10."""
    size = np.where(rng.random(values.shape) < 0.2, 10, 1.5 * 2 ** rng.random(values.shape))
    return values * size ** rng.choice([-1.0, 1.0], values.shape)


def shift_decimal_point(values: FloatArray, rng: np.random.Generator) -> FloatArray:
    """A misplaced decimal point, or another unit."""
    return values * rng.choice([0.001, 0.01, 0.1, 10, 100, 1000], values.shape)


def swap_sample(values: FloatArray, rng: np.random.Generator) -> FloatArray:
    """The same test's result from anywhere else in the table, which often fits."""
    return np.column_stack([rng.choice(column[np.isfinite(column)], len(column)) for column in values.T])


def read_clay(path: Path) -> pd.DataFrame:
    """Headers are neutral, so that no physical rule helps."""
    table = geosieve.read(path).rename(columns=str.strip)[list(CLAY)].rename(columns=CLAY)
    table = table.apply(pd.to_numeric, errors="coerce")
    table = table.where(table > 0).dropna(subset=["site", "stress"]).dropna(thresh=3)
    return table.groupby("site").filter(lambda rows: len(rows) >= MIN_ROW_COUNT).reset_index(drop=True)


def simulate_sites() -> pd.DataFrame:
    names = {"sigma_v": "stress", "LI": "first", "sigma_p": "second", "su_re": "third", "su": "fourth"}
    return geosieve.datasets.clean_sites(200).rename(columns=names)


def get_variables(table: pd.DataFrame) -> list[str]:
    return [name for name in table if name not in ("site", "stress")]


def inject_outliers(table: pd.DataFrame, corrupt: Corruption, seed: int) -> tuple[pd.DataFrame, BoolArray]:
    rng, values, corrupted = np.random.default_rng(seed), table[get_variables(table)].to_numpy(), table.copy()
    is_error = np.isfinite(values) & (rng.random(values.shape) < ERROR_RATE)
    corrupted[get_variables(table)] = np.where(is_error, corrupt(values, rng), values)
    return corrupted, is_error


def score_baseline(table: pd.DataFrame) -> pd.DataFrame:
    x, residuals = np.log(table["stress"].to_numpy()), np.log(table[get_variables(table)].to_numpy())
    for members in table.groupby("site").indices.values():
        for y in residuals.T:
            if len(rows := members[np.isfinite(y[members])]):
                # Ties invalidate the slope's confidence interval, which is not used.
                with np.errstate(invalid="ignore"):
                    y[rows] -= x[rows] * (theilslopes(y[rows], x[rows]).slope if len(set(x[rows])) > 2 else 0)
                y[rows] -= np.median(y[rows])
    return pd.DataFrame(np.abs(residuals))


def score_each_site(table: pd.DataFrame, prior: geosieve.Prior | None = None) -> pd.DataFrame:
    detect_site = partial(geosieve.detect, trend="stress", variables=get_variables(table), prior=prior)
    return pd.concat(detect_site(rows).cell_probability for _, rows in table.groupby("site"))


def screen_table(table: pd.DataFrame, fdr: float | None = None) -> geosieve.Result:
    return geosieve.screen(table, site="site", trend="stress", variables=get_variables(table), fdr=fdr)


def score_with_prior(table: pd.DataFrame) -> pd.DataFrame:
    """Each site alone, under a prior learned from the other half of the sites."""
    half = table.groupby("site").ngroup() % 2 == 0
    return pd.concat(score_each_site(table[part], screen_table(table[~part]).prior) for part in (half, ~half))


DETECTORS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "baseline": score_baseline,
    "detect": score_each_site,
    "detect, prior": score_with_prior,
    "screen": lambda table: screen_table(table).cell_probability,
}


def score_cells(table: pd.DataFrame, corrupt: Corruption, detector: str, seed: int) -> pd.DataFrame:
    """A row for each value, with its score and whether it was corrupted."""
    corrupted, is_error = inject_outliers(table, corrupt, seed)
    has_value = table[get_variables(table)].notna().to_numpy()
    score = DETECTORS[detector](corrupted).sort_index().fillna(0).to_numpy(float)
    return pd.DataFrame({"score": score[has_value], "is_error": is_error[has_value]})


def compute_metrics(cells: pd.DataFrame) -> dict[str, float]:
    flagged = cells["score"] > 0.5
    return {
        "average precision": average_precision_score(cells["is_error"], cells["score"]),
        "recall": flagged[cells["is_error"]].mean(),
        "precision": cells["is_error"][flagged].mean(),
    }


def print_report(table: pd.DataFrame, seeds: range) -> None:
    print(f"{table['site'].nunique()} sites, {table[get_variables(table)].count().sum():,} values")
    metrics, bins = {}, {}
    for corrupt in (apply_factor, shift_decimal_point, swap_sample):
        for detector in DETECTORS:
            runs = [score_cells(table, corrupt, detector, seed) for seed in seeds]
            metrics[corrupt.__name__, detector] = pd.DataFrame(map(compute_metrics, runs)).mean()
            if corrupt is apply_factor and detector in ("detect", "screen"):
                cells = pd.concat(runs)
                grouped = cells.groupby(
                    pd.cut(cells["score"], np.linspace(0, 1, 6), include_lowest=True), observed=True
                )
                bins[detector] = grouped.mean().assign(cells=grouped.size())
    print(pd.DataFrame(metrics).T.round(3), pd.concat(bins, axis=1).round(3), sep="\n")

    original_flags, false_fractions = screen_table(table).cell_flags.to_numpy(), []
    for seed in seeds:
        corrupted, is_error = inject_outliers(table, apply_factor, seed)
        flags = screen_table(corrupted, FDR).cell_flags.to_numpy()
        false_fractions.append([np.mean(~is_error[flags]), np.mean(~is_error[flags & ~original_flags])])
    every, new = np.mean(false_fractions, axis=0)
    print(f"fdr={FDR}: {every:.3f} of flags are false, or {new:.3f} without those raised before any planting\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clay", type=Path, help="the workbook of CLAY/10/7490")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    print_report(simulate_sites(), range(arguments.seeds))
    if arguments.clay:
        print_report(read_clay(arguments.clay), range(arguments.seeds))


if __name__ == "__main__":
    main()
