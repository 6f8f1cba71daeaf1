"""Matches the columns of several tables by quantity, whatever their headers and units."""

from collections import Counter
from collections.abc import Container, Hashable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from geosieve.quantities import Match
from geosieve.quantities.units import get_conversion_factor
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray
from geosieve.utils.value_class import value_class

SITE_COLUMN = "site"

_SIGNIFICANT_DIGIT_COUNT = 12
_MAX_MEDIAN_RATIO = 10


@value_class
class ColumnSource:
    """One table's column, its unit, and the factor that converts it to the unit of the aligned column."""

    table_index: int
    column: Hashable
    unit: str | None
    factor: float
    is_unit_assumed: bool = False


@value_class
class AlignedColumn:
    """A column of the concatenated table.

    Attributes:
        match: The quantity of the first source.
        has_reader_match: A reader supplied `match`, so it cannot be derived from `name`.
    """

    name: Hashable
    unit: str | None
    match: Match | None
    has_reader_match: bool
    sources: Sequence[ColumnSource]


def align_columns(tables: Sequence[Table], has_site_column: Sequence[bool]) -> list[AlignedColumn]:
    """Group the columns that hold the same quantity. Each group takes its first name and its first stated unit.

    The `site` column is left out of each table for which `has_site_column` is true.
    """
    members_by_key: dict[Hashable, list[tuple[int, Hashable]]] = {}
    for table_index, table in enumerate(tables):
        for column, key in _get_column_keys(table).items():
            if not has_site_column[table_index] or column != SITE_COLUMN:
                members_by_key.setdefault(key, []).append((table_index, column))

    used_names: set[Hashable] = {SITE_COLUMN}
    aligned_columns = []
    for members in members_by_key.values():
        first_table, first_column = tables[members[0][0]], members[0][1]
        name = create_unique_name(
            f"{SITE_COLUMN} (in file)" if first_column == SITE_COLUMN else first_column, used_names
        )
        used_names.add(name)
        match = first_table.get_match(first_column)
        unit, sources = _convert_units(tables, members, match)
        if match and unit and unit != match.unit:
            match = replace(match, unit=unit, factor=get_conversion_factor(unit, match.quantity.unit))
        has_reader_match = first_column in first_table.provenance.matches
        aligned_columns.append(
            AlignedColumn(name=name, unit=unit, match=match, has_reader_match=has_reader_match, sources=sources)
        )
    return aligned_columns


def convert_values(values: NDArray[np.float64], factors: float | FloatArray) -> NDArray[np.float64]:
    """Multiply by `factors`, and round the products so that 0.0128 MPa becomes exactly 12.8 kPa."""
    if np.all(factors == 1):
        return values
    with np.errstate(all="ignore"):
        products = values * factors
        scale = 10.0 ** (_SIGNIFICANT_DIGIT_COUNT - 1 - np.floor(np.log10(np.abs(products))))
        rounded = np.rint(products * scale) / scale
    return np.where((factors != 1) & np.isfinite(rounded), rounded, products)


def create_unique_name(name: Hashable, used_names: Container[Hashable]) -> Hashable:
    """Return `name`, numbered from (2) if it is in `used_names`."""
    unique_name, copy_number = name, 1
    while unique_name in used_names:
        copy_number += 1
        unique_name = f"{name} ({copy_number})"
    return unique_name


def _convert_units(
    tables: Sequence[Table], members: Sequence[tuple[int, Hashable]], match: Match | None
) -> tuple[str | None, list[ColumnSource]]:
    """Return the first stated unit, and each member with its factor to that unit."""
    units = [tables[table_index].get_unit(column) for table_index, column in members]
    # A dash also fills a row of units where the unit was not known.
    if match and match.quantity.unit not in ("", "-") and set(units) - {None, "-"}:
        units = [None if unit == "-" else unit for unit in units]
    target_unit = next(filter(None, units), None)
    sources = [
        ColumnSource(table_index=table_index, column=column, unit=unit, factor=_get_factor(unit, target_unit))
        for (table_index, column), unit in zip(members, units, strict=True)
    ]
    if target_unit in (None, "-") or all(units) or match is None:
        return target_unit, sources

    log_medians = [_compute_log_median(tables[source.table_index], source.column) for source in sources]
    stated = [level + np.log(source.factor) for source, level in zip(sources, log_medians, strict=True) if source.unit]
    reference = np.median(levels) if (levels := [level for level in stated if np.isfinite(level)]) else np.nan
    standard_unit = match.quantity.unit
    unit_counts = Counter(unit for unit in units if unit)
    candidates = sorted(unit_counts, key=lambda unit: (-unit_counts[unit], _get_factor(unit, standard_unit) != 1))
    if target_unit and get_conversion_factor(standard_unit, target_unit):
        candidates.append(standard_unit)

    def assume_unit(source: ColumnSource, log_median: float) -> ColumnSource:
        """Assume the most frequent unit, unless the values then differ tenfold from those with a stated unit."""
        distances = [abs(log_median + np.log(_get_factor(unit, target_unit)) - reference) for unit in candidates]
        unit = candidates[int(np.argmin(distances)) if distances[0] > np.log(_MAX_MEDIAN_RATIO) else 0]
        return replace(source, unit=unit, factor=_get_factor(unit, target_unit), is_unit_assumed=True)

    pairs = zip(sources, log_medians, strict=True)
    return target_unit, [source if source.unit else assume_unit(source, level) for source, level in pairs]


def _compute_log_median(table: Table, column: Hashable) -> float:
    values = table.get_numeric_column(column).values
    values = values[np.isfinite(values) & (values > 0)]
    return float(np.log(np.median(values))) if len(values) else np.nan


def _get_factor(unit: str | None, target_unit: str | None) -> float:
    return (get_conversion_factor(unit, target_unit) if unit and target_unit else None) or 1.0


def _get_column_keys(table: Table) -> dict[Hashable, Hashable]:
    """Key each column by its quantity if the table has only one column of that quantity, and otherwise by name."""
    keys: dict[Hashable, Hashable] = {}
    for column in table.frame.columns.tolist():
        match = table.get_match(column)
        if match and match.certain and match.quantity.name != "identifier" and _is_convertible(table, column, match):
            keys[column] = (match.quantity.name, match.test)
        else:
            keys[column] = (str(column).casefold(), table.get_unit(column), None)
    counts = Counter(keys.values())
    return {column: key if counts[key] == 1 else (column, table.get_unit(column), None) for column, key in keys.items()}


def _is_convertible(table: Table, column: Hashable, match: Match) -> bool:
    """Return whether a column can be converted to the unit that other tables use."""
    if match.unit not in (None, "-"):
        return match.factor is not None or not match.quantity.unit
    if match.quantity.usual_range is None:
        return True
    values = table.get_numeric_column(column).values
    values = values[np.isfinite(values)]
    minimum, maximum = match.quantity.usual_range
    return not len(values) or bool(minimum <= np.median(values) <= maximum)
