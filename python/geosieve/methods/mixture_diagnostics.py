"""The mixture's convergence criteria, site statuses and diagnostics."""

import numpy as np

from geosieve.methods.base import Diagnostics
from geosieve.models.mixture.output import MixtureOutput, ShiftKind
from geosieve.preprocessing.grouping import Grouping
from geosieve.utils.array_types import ArraysByName, FloatArray, ObjectArray, StatusArray
from geosieve.utils.json_types import JsonObject
from geosieve.utils.statistics import NORMAL_QUANTILE_975

# A higher rate of independent errors more likely means that the model is misspecified.
MAX_PLAUSIBLE_OUTLIER_RATE = 0.12
# A run has not converged if it stops with a Monte Carlo standard error above this multiple of its tolerance.
_MAX_MCSE_PER_TOLERANCE = 3
_MAX_SHIFT_NOTE_COUNT = 5


def compute_group_statistics(
    grouping: Grouping, output: MixtureOutput, probability: FloatArray, shift_kind: StatusArray, tolerance: float
) -> ArraysByName:
    """Return the arrays for `Scores.group_statistics`. The two cell arrays follow the table's rows and variables."""
    value_count = grouping.sum_by_group(np.count_nonzero(~np.isnan(probability), axis=1))

    def sum_errors(*kinds: ShiftKind) -> FloatArray:
        rows, columns = np.nonzero(shift_kind)
        weights = np.nan_to_num(probability[rows, columns]) * np.isin(shift_kind[rows, columns], kinds)
        return np.bincount(grouping.group_index_by_row[rows], weights, len(value_count)).astype(float)

    column_error_count = sum_errors(ShiftKind.SITE_COLUMN, ShiftKind.STRATUM_COLUMN)
    block_error_count = sum_errors(ShiftKind.FACTOR, ShiftKind.CLUSTER)
    block_fraction = (column_error_count + block_error_count) / np.maximum(value_count, 1)
    return {
        "outlier_rate_mean": block_fraction + (1 - block_fraction) * output.outlier_rate_mean,
        "outlier_rate_std": output.outlier_rate_std.astype(float),
        "independent_outlier_rate": output.outlier_rate_mean.astype(float),
        "has_wrong_column": column_error_count > 0,
        "has_wrong_block": block_error_count > 0,
        "sweep_count": output.sweep_count,
        "max_mcse": output.max_mcse.astype(float),
        "is_unconverged": output.max_mcse > _MAX_MCSE_PER_TOLERANCE * tolerance,
        "value_count": value_count,
    }


def get_group_status(statistics: ArraysByName, grouping: Grouping) -> ObjectArray:
    """Return the first status that applies to each group's site, or "" if none does.

    The outlier rate is that of the whole site, which is the figure that stands beside the status.
    """
    sites, rate = grouping.site_index_by_group, statistics["outlier_rate_mean"]
    weights = np.where(np.isnan(rate), 0, statistics["value_count"])
    site_rate = np.bincount(sites, weights * np.nan_to_num(rate)) / np.maximum(np.bincount(sites, weights), 1)
    status_masks = {
        "a whole column is out of line": np.bincount(sites, statistics["has_wrong_column"]) > 0,
        "a block of values is out of line": np.bincount(sites, statistics["has_wrong_block"]) > 0,
        "not settled": np.bincount(sites, statistics["is_unconverged"]) > 0,
        "outlier rate too high to trust the model": site_rate > MAX_PLAUSIBLE_OUTLIER_RATE,
    }
    status_indices = np.argmax([*status_masks.values(), site_rate >= 0], axis=0)
    statuses: ObjectArray = np.array([*status_masks, ""], object)[status_indices[sites]]
    return statuses


def summarize_statistics(statistics: ArraysByName) -> Diagnostics:
    """Summarize the convergence and the outlier rate of all groups."""
    is_assessed = ~np.isnan(statistics["outlier_rate_mean"]) & (statistics["value_count"] > 0)
    if not is_assessed.any():
        note = (
            "The site is too small to judge, so it was not assessed and must not be taken as clean. A variable needs "
            "at least 4 values, or a prior such as 'clay'."
        )
        return Diagnostics(assessed=False, details={"outlier_rate": None}, notes=[note])
    groups = {name: values[is_assessed] for name, values in statistics.items()}
    weights = groups["value_count"] / groups["value_count"].sum()
    rate = float(weights @ groups["outlier_rate_mean"])
    rate_std = float(np.sqrt(weights**2 @ groups["outlier_rate_std"] ** 2))
    # The interval is that of a log-normal distribution with the same moments.
    log_variance = np.log1p((rate_std / rate) ** 2)
    median, factor = rate * np.exp(-log_variance / 2), np.exp(NORMAL_QUANTILE_975 * np.sqrt(log_variance))
    max_mcse, is_converged = float(groups["max_mcse"].max()), not groups["is_unconverged"].any()

    notes = _list_shift_notes(groups["shift_notes"])
    if weights @ groups["independent_outlier_rate"] > MAX_PLAUSIBLE_OUTLIER_RATE:
        notes.append(
            f"The learned outlier rate of {rate:.0%} is so high that the model itself is in doubt: it may be "
            "misspecified. Look for mixed soils, mixed units or a wrong scale before excluding values."
        )
    if not is_converged:
        notes.append(
            f"The chains did not converge: the largest standard error of a probability is {max_mcse:.2f}. The data "
            "may hold two populations. Name the strata as the group, or raise the limits in sampler_settings."
        )
    details: JsonObject = {
        "outlier_rate": rate,
        "outlier_rate_sd": rate_std,
        "outlier_rate_interval": [float(median / factor), float(min(median * factor, 1))],
        "sweeps": int(groups["sweep_count"].max()),
        "largest_standard_error": max_mcse,
    }
    return Diagnostics(converged=is_converged, details=details, notes=notes)


def _list_shift_notes(texts: ObjectArray) -> list[str]:
    notes = sorted(note for text in texts[texts != ""].tolist() for note in text.split("\n"))
    if (omitted_count := len(notes) - _MAX_SHIFT_NOTE_COUNT) > 1:
        return [*notes[:_MAX_SHIFT_NOTE_COUNT], f"{omitted_count:,} more layers, populations or clusters were found."]
    return notes
