"""Invented databases in several layouts, and assertions on screenings."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

UNITS = {"LL": "%", "PL": "%", "su": "kPa"}


def make_database(site_count, seed=0):
    """Return sites of 12 rows in random order, with errors, gaps, a derived column and rows with no site."""
    rng = np.random.default_rng(seed)
    site_indices = np.repeat(np.arange(site_count), 12)
    depth = rng.uniform(1, 20, len(site_indices))
    logs = np.log([70, 25, 30]) + rng.normal(0, 0.15, (site_count, 3))[site_indices] + np.outer(depth, [0, 0, 0.04])
    logs += rng.normal(0, 0.06, (len(depth), 1)) + rng.normal(0, 0.05, logs.shape)
    logs[:, 2] += (rng.random(len(depth)) < 0.06) * rng.normal(0, 0.9, len(depth))
    frame = pd.DataFrame(np.exp(logs), columns=["LL", "PL", "su"]).assign(PI=lambda f: f.LL - f.PL, depth=depth)
    frame["site"] = [f"S{index}" for index in site_indices]
    frame.loc[frame["site"] == "S7", "su"] *= 1000
    frame = frame.sample(frac=1, random_state=seed).reset_index(drop=True)
    frame.loc[5::37, "PL"] = np.nan
    frame.loc[[11, 400], "su"] = [-999, -3]
    frame.loc[[20, 21, 500], "site"] = None
    return frame


def make_laboratory_results(site_count, seed=0):
    """Return sites of two holes with six samples each, rounded as a laboratory would, with some tenfold errors."""
    rng = np.random.default_rng(seed)
    row_count = 12 * site_count
    site_indices, sample_indices = np.divmod(np.arange(row_count), 12)
    depth = 1 + 2 * (sample_indices % 6) + rng.integers(0, 10, row_count) / 10
    logs = np.log([70, 25, 30]) + rng.normal(0, 0.15, (site_count, 3))[site_indices] + np.outer(depth, [0, 0, 0.04])
    values = np.exp(logs + rng.uniform(-0.08, 0.08, (row_count, 1)) + rng.uniform(-0.06, 0.06, logs.shape))
    values[3::29, 2] *= 10
    values[7::17, 1] = np.nan
    keys = {
        "site": [f"S{index}" for index in site_indices],
        "hole": [f"BH{1 + index // 6}" for index in sample_indices],
        "sample": [f"U{index + 1}" for index in range(row_count)],
        "depth": depth.round(1),
    }
    return pd.DataFrame(keys | dict(zip(UNITS, values.round(1).T, strict=True)))


def convert_to_long(wide):
    """Return one record for each measurement, with an identifier and a unit."""
    keys = [name for name in wide.columns if name not in UNITS]
    long = wide.melt(keys, var_name="parameter").dropna(subset="value").reset_index(drop=True)
    return long.assign(unit=long["parameter"].map(UNITS), result_id=long.index + 5001)


def write_parts(frame, directory, part_count=3):
    directory.mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), part_count)):
        frame.iloc[rows].to_parquet(directory / f"part-{index}.parquet", index=False)
    return directory


def write_sqlite(path, **frames):
    with closing(sqlite3.connect(path)) as connection:
        for name, frame in frames.items():
            frame.to_sql(name, connection, index=False)
    return path


def list_flags(result, keys=("site", "hole", "sample", "depth")):
    """Return the flags in a form that depends on neither the row order nor the source."""
    columns = [*keys, "variable", "value", "probability"]
    return sorted(result.outliers[columns].itertuples(index=False, name=None))


def assert_same_screening(actual, expected, *, compares_arrays=True):
    """Without `compares_arrays`, the two may have been read from different sources."""
    ignored = [] if compares_arrays else ["source"]
    outliers = [result.outliers.drop(columns=ignored) for result in (actual, expected)]
    pd.testing.assert_frame_equal(*outliers, check_exact=True)
    pd.testing.assert_frame_equal(actual.sites, expected.sites, rtol=1e-6)
    assert actual.diagnostics.keys() == expected.diagnostics.keys()
    for name, value in expected.diagnostics.items():
        # These are sums, whose last digits depend on the order of the sites.
        assert actual.diagnostics[name] == pytest.approx(value)
    if compares_arrays:
        for name in ("probability", "flag", "expected", "lower", "upper"):
            np.testing.assert_array_equal(getattr(actual.cells, name), getattr(expected.cells, name))
        np.testing.assert_array_equal(actual.row_probability, expected.row_probability)
        assert (actual.prior, actual.notes) == (expected.prior, expected.notes)
