"""Recognizes a table in long format, and finds its columns of parameters, values and units."""

import re
from collections.abc import Callable, Hashable
from typing import Any

import pandas as pd

from geosieve.errors import DataError
from geosieve.quantities import recognise
from geosieve.quantities.units import is_unit
from geosieve.tables.table import Table
from geosieve.utils.value_class import value_class

# Headers are compared in lower case and without separators.
_PARAMETER_HEADER = re.compile(
    r"(?:test|result|measured|observed)?"
    r"(?:param|parameter|param[eè]tre|par[aá]metro|variable|var|property|quantity|determinand|analyte|attribute"
    r"|characteristic|measurand|measure|measurement|metric|heading|grootheid|kenngr[oö]sse)(?:name|code|id|type|key)?"
)
_VALUE_HEADER = re.compile(
    r"(?:test|result|measured|measurement|observed|numeric|param|parameter|reported)?"
    r"(?:value|val|result|reading|measurement|measure|wert|messwert|valeur|valor|valore|waarde|v[aä]rde|verdi)"
    r"(?:num|numeric)?"
)
_UNIT_HEADER = re.compile(
    r"(?:result|value|measurement|param|parameter|reported)?"
    r"(?:units?|uom|einheit|unit[eé]|unidad|eenheid|enhet)(?:name|code|ofmeasure|ofmeasurement)?"
)
_QUALIFIER_LABELS = frozenset({"<", ">", "<=", ">=", "≤", "≥", "="})
_MAX_SAMPLE_ROW_COUNT = 5000
_MAX_LABEL_COUNT = 200


@value_class
class LongColumns:
    """The columns that describe a measurement. `qualifier` holds the `<` or `>` of a censored value."""

    parameter: Hashable
    value: Hashable
    unit: Hashable | None = None
    qualifier: Hashable | None = None


def find_long_columns(table: Table) -> LongColumns | None:
    """Return the roles of a long table's columns, or None for a table in wide format.

    Raises:
        DataError: The table lists quantities down a column, but has no single column of values.
    """
    if table.provenance.format_name in ("ags", "gef", "bro", "sgf"):
        return None
    headers: list[Hashable] = list(table.frame.columns)
    text_columns = [name for name, dtype in zip(headers, table.frame.dtypes, strict=True) if dtype.kind in "OU"]
    labels_by_column = {name: _count_labels(table.frame[name]) for name in text_columns if not _is_key(table, name)}
    value = next((name for name in headers if _matches_header(_VALUE_HEADER, name)), None)
    by_content = next((name for name, labels in labels_by_column.items() if _lists_quantities(labels)), None)
    by_header = [name for name in headers if _matches_header(_PARAMETER_HEADER, name)]
    if by_content is not None:
        parameter = by_content
        if value in (None, parameter):
            value = _find_only_numeric_column(table, parameter)
    else:
        pairs = [
            (parameter, value)
            for parameter in sorted(by_header, key=lambda name: name not in labels_by_column)
            for value in headers
            if value != parameter and _matches_header(_VALUE_HEADER, value) and _is_repeated(table.frame[parameter])
        ]
        if not pairs:
            return None
        parameter, value = pairs[0]
    if value is None:
        return None

    others = {name: labels for name, labels in labels_by_column.items() if name not in (parameter, value)}
    unit_columns = [name for name, labels in others.items() if _compute_fraction(labels, is_unit) > 0.5]
    named_unit_columns = [name for name in headers if _matches_header(_UNIT_HEADER, name)]
    # A column named "unit" holds geological units if another column holds the units of measurement.
    unit_candidates = [name for name in named_unit_columns if name in unit_columns]
    unit_candidates += [name for name in unit_columns if "depth" not in str(name).lower()]
    unit_candidates += [name for name in named_unit_columns if _follows_parameter(table, name, parameter)]
    qualifiers = [name for name, labels in others.items() if not _QUALIFIER_LABELS.isdisjoint(labels)]
    return LongColumns(
        parameter=parameter,
        value=value,
        unit=next(iter(unit_candidates), None),
        qualifier=next(iter(qualifiers), None),
    )


def _matches_header(pattern: re.Pattern[str], header: Hashable) -> bool:
    return isinstance(header, str) and pattern.fullmatch(re.sub(r"[\W_]", "", header.casefold())) is not None


def _is_key(table: Table, column: Hashable) -> bool:
    """Return whether a column names sites, holes, samples or strata, whose labels can resemble symbols."""
    match = table.get_match(column)
    if not (match and match.certain):
        return False
    return match.quantity.role in ("site", "stratum") or match.quantity.name in ("hole", "sample", "description")


def _sample_rows[T: (pd.Series[Any], pd.DataFrame)](rows: T) -> T:
    """Return a sample from the whole length. A fixed step could always meet the same parameter."""
    return rows if len(rows) <= _MAX_SAMPLE_ROW_COUNT else rows.sample(_MAX_SAMPLE_ROW_COUNT, random_state=0)


def _count_labels(column: pd.Series[Any]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for label in _sample_rows(column).tolist():
        if isinstance(label, str) and (label := label.strip()):
            counts[label] = counts.get(label, 0) + 1
            if len(counts) > _MAX_LABEL_COUNT:
                return {}
    return counts


def _compute_fraction(label_counts: dict[str, int], predicate: Callable[[str], object]) -> float:
    return sum(count for label, count in label_counts.items() if predicate(label)) / max(sum(label_counts.values()), 1)


def _get_quantity_name(label: str) -> str | None:
    match = recognise(label)
    return match.quantity.name if match and match.certain and match.quantity.unit else None


def _lists_quantities(label_counts: dict[str, int]) -> bool:
    quantity_names = {_get_quantity_name(label) for label in label_counts} - {None}
    return len(quantity_names) > 1 and _compute_fraction(label_counts, _get_quantity_name) >= 0.5


def _is_repeated(column: pd.Series[Any]) -> bool:
    """Return whether a column's labels repeat, as parameters do, rather than name or measure each row."""
    labels = _sample_rows(column).dropna()
    is_fractional = labels.dtype.kind == "f" and bool((labels % 1 != 0).any())
    return not is_fractional and 0 < 2 * labels.nunique() <= len(labels)


def _follows_parameter(table: Table, column: Hashable, parameter: Hashable) -> bool:
    """Return whether each parameter has mostly one label in `column`, as it has one unit."""
    pairs = _sample_rows(table.frame[[parameter, column]]).value_counts(dropna=False)
    return bool(pairs.groupby(level=0).max().sum() >= 0.8 * pairs.sum())


def _find_only_numeric_column(table: Table, parameter: Hashable) -> Hashable | None:
    """Return the one numeric column whose header is not recognized, or None if the table is in wide format."""
    numeric_columns = [name for name, dtype in table.frame.dtypes.items() if dtype.kind in "fiu"]
    matches = {name: table.get_match(name) for name in numeric_columns}
    if any(match and match.certain and match.quantity.role == "measurement" for match in matches.values()):
        return None
    candidates = [name for name, match in matches.items() if not (match and match.certain)]
    if len(candidates) > 1:
        raise DataError(
            f"{table.name} lists its quantities down the column {parameter!r}. Transpose or pivot it, so that each "
            "quantity has a column and each sample a row, or name its one column of results 'value'."
        )
    return next(iter(candidates), None)
