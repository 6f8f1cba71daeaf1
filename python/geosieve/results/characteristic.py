"""Characteristic values of each variable in each site and stratum, with and without the flagged values."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from geosieve.errors import DataError
from geosieve.preprocessing.columns import get_columns_with_role, get_quantity
from geosieve.preprocessing.quantity_columns import find_quantity_column
from geosieve.results.characteristic_fit import LinearFit, LowerBounds, Sample, fit_groups
from geosieve.results.data import ResultData
from geosieve.results.specimens import Measurements, number_specimens, select_measurements
from geosieve.tables.label_codes import factorize_labels
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray, ObjectArray
from geosieve.utils.records import create_object_array, select_records
from geosieve.utils.value_class import value_class

BOUND_NAMES = ("mean", "cautious_mean", "fractile")

# A gradient is used if a two-sided t test rejects 0 at the 5% level, on at least five uncensored specimens.
_TREND_QUANTILE = 0.975
_MIN_TREND_DEGREES_OF_FREEDOM = 3
# Besides the strengths themselves, the quantities from which a design derives one.
_RESISTANCES = ("strength_ratio", "friction_angle", "cohesion", "spt_n", "qc", "qt", "preconsolidation_stress", "ocr")
_WEAK_LAYER_WARNING = "Leaving out a low value raises this strength. It may be a real weak layer."
_SCATTER_WARNING = "Leaving out a high value narrows the scatter, which raises the cautious estimates of this strength."


@value_class
class SampleFits:
    """The models of one selection of a variable's specimens. Every array has one entry for each group.

    Attributes:
        floor: The least value that a bound can take: 0 for a variable that cannot be negative, else −∞.
    """

    sample: Sample
    count: IntArray
    constant: LinearFit
    logarithmic: LinearFit
    linear: LinearFit
    floor: float

    def compute_bounds(
        self, coordinate: FloatArray | None = None, groups: IntArray | slice = slice(None)
    ) -> LowerBounds:
        """Return the bounds of the constant model, or of the linear model at `coordinate`."""
        bounds = select_records(self.constant if coordinate is None else self.linear, groups).compute_bounds(coordinate)
        return LowerBounds(**{name: np.maximum(getattr(bounds, name), self.floor) for name in BOUND_NAMES})


@value_class
class VariableFits:
    """The models of one variable, for all its values and for those that are neither flagged nor excluded.

    Attributes:
        has_trend: (group_count,): the retained values follow the coordinate.
        top: (group_count,): the coordinate of the shallowest retained specimen.
        base: (group_count,): that of the deepest.
    """

    variable: Hashable
    measurements: Measurements
    complete: SampleFits
    retained: SampleFits
    has_trend: BoolArray
    top: FloatArray
    base: FloatArray


@value_class
class CharacteristicFits:
    """The models of every variable in every group, a group being a stratum of a site.

    Attributes:
        labels: The `site` and the `stratum` of each group, where the input has them.
        group_index_by_row: −1 for a row that was not selected.
        coordinate_column: The column that a trend follows, or None.
    """

    labels: dict[str, ObjectArray]
    group_index_by_row: IntArray
    coordinate_column: Hashable
    variables: list[VariableFits]


def get_stratum_column(data: ResultData) -> Hashable:
    """Return the column of groups, else the table's column of strata, else None."""
    return data.group if data.group is not None else next(iter(get_columns_with_role(data.table, "stratum")), None)


def is_strength(table: Table, column: Hashable) -> bool:
    """Return whether `column` may hold a strength, or a quantity from which one is derived."""
    match = table.get_match(column)
    return match is not None and (match.quantity.is_strength or match.quantity.name in _RESISTANCES)


def fit_characteristic_values(data: ResultData, row_indices: IntArray | None = None) -> CharacteristicFits:
    """Fit every variable in every site and stratum, using these rows or else all."""
    table, row_count = data.table, len(data.table.frame)
    rows = np.arange(row_count) if row_indices is None else row_indices
    columns = {"site": data.site, "stratum": get_stratum_column(data)}
    keys = {
        name: factorize_labels(table.frame[column].iloc[rows]) for name, column in columns.items() if column is not None
    }
    combined_codes = np.zeros(len(rows), np.int64)
    for codes, distinct_labels in keys.values():
        combined_codes = combined_codes * len(distinct_labels) + codes
    group_index = pd.factorize(combined_codes)[0]
    first_rows = np.unique(group_index, return_index=True)[1]
    group_index_by_row, specimen_index_by_row = np.full(row_count, -1), np.full(row_count, -1)
    group_index_by_row[rows], specimen_index_by_row[rows] = group_index, number_specimens(data, rows, group_index)

    elevation_column = find_quantity_column(table, "elevation")
    stress_columns = [column for column in get_columns_with_role(table, "stress") if column in data.trend]
    candidates = [*get_columns_with_role(table, "depth"), elevation_column, *stress_columns]
    coordinate_column = next((column for column in candidates if column is not None), None)
    coordinate = _get_trusted_values(data, coordinate_column)

    def fit_variable(variable: Hashable) -> VariableFits:
        measurements = select_measurements(data, variable, group_index_by_row >= 0)
        floor = 0.0 if _is_nonnegative(table, variable, measurements) else -np.inf

        def fit_selection(cells: Measurements) -> SampleFits:
            sample = Sample(
                value=cells.value,
                side=cells.side,
                coordinate=coordinate[cells.row_index],
                group_index=group_index_by_row[cells.row_index],
            )
            return _fit_sample(_merge_specimens(sample, specimen_index_by_row[cells.row_index]), len(first_rows), floor)

        complete = retained = fit_selection(measurements)
        if measurements.is_rejected.any():
            retained = fit_selection(select_records(measurements, ~measurements.is_rejected))
        least, greatest = np.full((2, len(first_rows)), np.nan)
        np.fmin.at(least, retained.sample.group_index, retained.sample.coordinate)
        np.fmax.at(greatest, retained.sample.group_index, retained.sample.coordinate)
        top, base = (greatest, least) if coordinate_column == elevation_column else (least, greatest)
        return VariableFits(
            variable=variable,
            measurements=measurements,
            complete=complete,
            retained=retained,
            has_trend=_is_gradient_significant(retained.linear) & (greatest > least),
            top=top,
            base=base,
        )

    return CharacteristicFits(
        labels={name: labels.to_numpy()[codes[first_rows]] for name, (codes, labels) in keys.items()},
        group_index_by_row=group_index_by_row,
        coordinate_column=coordinate_column,
        variables=list(map(fit_variable, data.variables)),
    )


def compute_characteristic_values(data: ResultData, depths: Iterable[float] | None = None) -> pd.DataFrame:
    """Return the table of `Result.characteristic_values`."""
    fits = fit_characteristic_values(data)
    if depths is None:
        return build_characteristic_frame(data, fits)
    if fits.coordinate_column is None:
        raise DataError(f"depths was given, but {data.table.name} has no column of depths. Leave out depths.")
    try:
        coordinates = np.array(depths if np.ndim(depths) else [depths], float).ravel()  # type: ignore[arg-type]
    except TypeError, ValueError:
        raise DataError(f"depths must be a list of numbers; got {depths!r}.") from None
    return _join_blocks([_evaluate_at_depths(fits, variable, coordinates) for variable in fits.variables])


def build_characteristic_frame(data: ResultData, fits: CharacteristicFits) -> pd.DataFrame:
    """Return one row for each variable of each group that has a value of it."""
    return _join_blocks([_summarize_variable(data, fits, variable) for variable in fits.variables])


def _get_trusted_values(data: ResultData, column: Hashable) -> FloatArray:
    """Return the numbers of `column`, with NaN where one is flagged. Without a column, all are NaN."""
    if column is None:
        return np.full(len(data.table.frame), np.nan)
    values = data.table.get_numeric_column(column).values.copy()
    values[data.flags.row_index[np.array([variable == column for variable in data.flags.variable], bool)]] = np.nan
    return values


def _is_nonnegative(table: Table, variable: Hashable, measurements: Measurements) -> bool:
    if (quantity := get_quantity(table, variable)) is not None:
        return quantity.minimum >= 0 or is_strength(table, variable)
    return is_strength(table, variable) or bool((measurements.value[~measurements.is_rejected] >= 0).all())


def _merge_specimens(sample: Sample, specimen_index: IntArray) -> Sample:
    """Give each specimen the mean of its measurements, or its first bound if it has only bounds."""
    _, first_indices, inverse = np.unique(specimen_index, return_index=True, return_inverse=True)
    if len(first_indices) == len(specimen_index):
        return sample
    merged, is_observed = select_records(sample, first_indices), sample.side == 0
    counts = np.bincount(inverse, is_observed)
    means = np.bincount(inverse, sample.value * is_observed) / np.maximum(counts, 1)
    return replace(merged, value=np.where(counts > 0, means, merged.value), side=np.where(counts > 0, 0, merged.side))


def _fit_sample(sample: Sample, group_count: int, floor: float) -> SampleFits:
    # "At least 0" says nothing of a logarithm. Any other value that is not positive makes its group's result NaN.
    informative = select_records(sample, (sample.value > 0) | (sample.side <= 0))
    logarithms = replace(informative, value=np.log(np.where(informative.value > 0, informative.value, np.nan)))
    return SampleFits(
        sample=sample,
        count=np.bincount(sample.group_index, minlength=group_count),
        constant=fit_groups(sample, group_count, has_gradient=False),
        logarithmic=fit_groups(logarithms, group_count, has_gradient=False),
        linear=fit_groups(select_records(sample, np.isfinite(sample.coordinate)), group_count, has_gradient=True),
        floor=floor,
    )


def _is_gradient_significant(fit: LinearFit) -> BoolArray:
    critical_gradient = fit.compute_quantile(_TREND_QUANTILE) * np.sqrt(fit.covariance[:, 1, 1])
    is_large_enough = fit.degrees_of_freedom >= _MIN_TREND_DEGREES_OF_FREEDOM
    return is_large_enough & (np.abs(fit.coefficients[:, 1]) > critical_gradient)


def _compute_constant_estimates(fits: SampleFits) -> dict[str, FloatArray]:
    bounds = fits.compute_bounds()
    estimates = {name: getattr(bounds, name) for name in BOUND_NAMES}
    return estimates | {"lognormal_fractile": np.exp(fits.logarithmic.compute_bounds().fractile)}


def _compute_end_estimates(fits: SampleFits, variable: VariableFits) -> dict[str, FloatArray]:
    ends = {"top": fits.compute_bounds(variable.top), "base": fits.compute_bounds(variable.base)}
    return {
        f"{name}_{end}": np.where(variable.has_trend, getattr(bounds, name), np.nan)
        for name in BOUND_NAMES
        for end, bounds in ends.items()
    }


def _summarize_variable(data: ResultData, fits: CharacteristicFits, variable: VariableFits) -> pd.DataFrame:
    complete, retained, has_trend = variable.complete, variable.retained, variable.has_trend
    group_count = len(has_trend)
    constant, constant_without = _compute_constant_estimates(complete), _compute_constant_estimates(retained)
    ends, ends_without = _compute_end_estimates(complete, variable), _compute_end_estimates(retained, variable)

    rejected = select_records(variable.measurements, variable.measurements.is_rejected)
    rejected_groups = fits.group_index_by_row[rejected.row_index]
    before, after = constant | ends, constant_without | ends_without
    is_raised = np.any([after[name] > before[name] for name in before], axis=0)
    is_raised &= is_strength(data.table, variable.variable) & (np.bincount(rejected_groups, minlength=group_count) > 0)
    expected = constant_without["mean"][rejected_groups]
    if fits.coordinate_column is not None:
        coordinate = data.table.get_numeric_column(fits.coordinate_column).values[rejected.row_index]
        on_trend = retained.compute_bounds(coordinate, rejected_groups).mean
        expected = np.where(has_trend[rejected_groups] & np.isfinite(on_trend), on_trend, expected)
    has_low_value = np.bincount(rejected_groups, rejected.value < expected, group_count) > 0

    columns = {
        **fits.labels,
        "variable": create_object_array([variable.variable]).repeat(group_count),
        "n": complete.count,
        **constant,
        "n_without": retained.count,
        **{f"{name}_without": values for name, values in constant_without.items()},
        "raises_strength": is_raised,
        "warning": np.where(is_raised, np.where(has_low_value, _WEAK_LAYER_WARNING, _SCATTER_WARNING), ""),
        "n_censored": np.bincount(complete.sample.group_index, complete.sample.side != 0, group_count).astype(np.int64),
        "trend": create_object_array([None, fits.coordinate_column])[has_trend.astype(np.intp)],
        "top": variable.top,
        "base": variable.base,
        "gradient": np.where(has_trend, complete.linear.coefficients[:, 1], np.nan),
        **ends,
        "gradient_without": np.where(has_trend, retained.linear.coefficients[:, 1], np.nan),
        **{f"{name}_without": values for name, values in ends_without.items()},
    }
    return pd.DataFrame(columns)[complete.count > 0]


def _evaluate_at_depths(fits: CharacteristicFits, variable: VariableFits, coordinates: FloatArray) -> pd.DataFrame:
    """Return a row for each coordinate within the tested range of each group. Nothing is extrapolated."""
    least, greatest = np.minimum(variable.top, variable.base), np.maximum(variable.top, variable.base)
    groups, coordinate_indices = np.nonzero((least[:, None] <= coordinates) & (coordinates <= greatest[:, None]))
    coordinate, has_trend = coordinates[coordinate_indices], variable.has_trend[groups]
    columns = {name: labels[groups] for name, labels in fits.labels.items()}
    columns |= {"variable": create_object_array([variable.variable]).repeat(len(groups)), "depth": coordinate}
    for suffix, selection in (("", variable.complete), ("_without", variable.retained)):
        on_trend, constant = selection.compute_bounds(coordinate, groups), selection.compute_bounds(None, groups)
        for name in BOUND_NAMES:
            columns[name + suffix] = np.where(has_trend, getattr(on_trend, name), getattr(constant, name))
    return pd.DataFrame(columns, index=groups)


def _join_blocks(blocks: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the tables of the variables, which are indexed by group, and order the rows by group."""
    return pd.concat(blocks).sort_index(kind="stable").reset_index(drop=True)
