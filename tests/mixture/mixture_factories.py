"""Generated sites for the tests of the mixture."""

import numpy as np
import pandas as pd

import geosieve

TABLE = geosieve.datasets.clay_site()
VARIABLES = ["LI", "sigma_p", "su_re", "su"]


def make_clean_sites(count, seed=0):
    """Sites like Table 1, with no errors."""
    sites = geosieve.datasets.clean_sites(count, seed=seed).groupby("site")
    return [rows.drop(columns="site").reset_index(drop=True) for _, rows in sites]


def make_low_variance_site(row_count=30, seed=0):
    """Three unrecognized variables that follow depth with a standard deviation of 8%."""
    rng = np.random.default_rng(seed)
    depth = np.linspace(1, 20, row_count)
    values = [40, 90, 15] * np.exp(0.02 * depth[:, None] + rng.normal(0, 0.08, (row_count, 3)))
    return pd.DataFrame(values, columns=["a", "b", "c"]).assign(depth=depth)


def make_clay_holes(hole_count, rows_per_hole, seed=0):
    """Boreholes in one clay, in which only the strength follows depth."""
    rng, row_count = np.random.default_rng(seed), hole_count * rows_per_hole
    depth = np.tile(np.linspace(1.5, 16, rows_per_hole), hole_count) + rng.uniform(-0.15, 0.15, row_count)
    plasticity = rng.normal(0, 0.05, row_count)
    return pd.DataFrame(
        {
            "hole": np.repeat([f"BH{number + 1}" for number in range(hole_count)], rows_per_hole),
            "depth (m)": depth.round(2),
            "w (%)": (55 * np.exp(plasticity + rng.normal(0, 0.05, row_count))).round(1),
            "LL (%)": (66 * np.exp(plasticity + rng.normal(0, 0.04, row_count))).round(1),
            "su (kPa)": ((12 + 2 * depth) * rng.lognormal(0, 0.12, row_count)).round(1),
        }
    )


def get_flagged_cells(result):
    return set(zip(result.outliers["row"], result.outliers["variable"], strict=True))


def select_cells(mask, *columns):
    """The cells of `columns` in the rows where `mask` is true, as `get_flagged_cells` gives them."""
    return {(row, column) for row in np.flatnonzero(mask).tolist() for column in columns}
