"""Assigns each parameter and unit of a long table to a column of the wide table."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geosieve.quantities import recognise
from geosieve.quantities.headers import split_unit
from geosieve.quantities.units import get_conversion_factor
from geosieve.readers.column_alignment import create_unique_name
from geosieve.readers.long_format.columns import LongColumns
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class


class ParameterLabel(NamedTuple):
    """A parameter and its unit as written. Either may be empty."""

    parameter: str
    unit: str


@dataclass(frozen=True, slots=True)
class ParameterCounts:
    """For each label: its records with a number or a bound, those with words, and the index of its first record."""

    number_counts: Counter[ParameterLabel] = field(default_factory=Counter)
    text_counts: Counter[ParameterLabel] = field(default_factory=Counter)
    first_records: dict[ParameterLabel, int] = field(default_factory=dict)

    def add_counts(self, other: ParameterCounts) -> None:
        """Add the counts of another part of the table."""
        self.number_counts.update(other.number_counts)
        self.text_counts.update(other.text_counts)
        for label, record_index in other.first_records.items():
            self.first_records[label] = min(record_index, self.first_records.get(label, record_index))


@value_class
class WideColumn:
    """A column of the wide table, and the factor that converts each of its labels to `unit`."""

    name: Hashable
    unit: str
    factors: Mapping[ParameterLabel, float]
    is_text: bool


def factorize_parameters(table: Table, columns: LongColumns) -> tuple[IntArray, list[ParameterLabel]]:
    """Return each record's index into the list of labels, and that list."""
    parameter_codes, parameters = factorize_texts(table.frame[columns.parameter])
    if columns.unit is None:
        return parameter_codes, [ParameterLabel(parameter, "") for parameter in parameters]
    unit_codes, units = factorize_texts(table.frame[columns.unit])
    codes, pairs = pd.factorize(parameter_codes * len(units) + unit_codes)
    return codes, [ParameterLabel(parameters[pair // len(units)], units[pair % len(units)]) for pair in pairs.tolist()]


def factorize_texts(column: pd.Series[Any]) -> tuple[IntArray, list[str]]:
    """Return each cell's index into the list of stripped texts, and that list. An empty cell is ""."""
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    return codes, [
        "" if is_empty else f"{label:.15g}" if isinstance(label, float) else str(label).strip()
        for label, is_empty in zip(labels.tolist(), labels.isna().tolist(), strict=True)
    ]


def count_parameters(table: Table, columns: LongColumns, record_indices: IntArray) -> ParameterCounts:
    """Count the records of each parameter and unit. `record_indices` are their increasing indices in the input."""
    codes, labels = factorize_parameters(table, columns)
    status = table.get_numeric_column(columns.value).status
    is_text = status == CellStatus.INVALID
    number_counts = np.bincount(codes[~is_text & (status != CellStatus.MISSING)], minlength=len(labels))
    text_counts = np.bincount(codes[is_text], minlength=len(labels))
    first_records = np.empty(len(labels), np.int64)
    first_records[codes[::-1]] = record_indices[::-1]
    counts = ParameterCounts()
    for index, label in enumerate(labels):
        counts.number_counts[label] += int(number_counts[index])
        counts.text_counts[label] += int(text_counts[index])
        counts.first_records.setdefault(label, int(first_records[index]))
    return counts


def assign_columns(counts: ParameterCounts, used_names: Collection[Hashable]) -> tuple[list[WideColumn], list[str]]:
    """Return the wide columns, and notes on the units that were converted, assumed or kept apart."""
    labels_by_name: dict[str, list[ParameterLabel]] = {}
    notes = []
    for label in sorted(counts.first_records, key=counts.first_records.__getitem__):
        name = split_unit(label.parameter)[0]
        if name:
            # Case distinguishes unknown symbols, such as e and E.
            match = recognise(name)
            labels_by_name.setdefault(name.casefold() if match and match.certain else name, []).append(label)
        elif record_count := counts.number_counts[label] + counts.text_counts[label]:
            notes.append(f"{record_count:,} of the records have a value but no parameter, and were not read.")

    columns, names = [], set(used_names)
    for labels in labels_by_name.values():
        labels.sort(key=lambda label: (-counts.number_counts[label], label))
        is_first_column = True
        while labels:
            target = _select_target(labels)
            unit = _get_unit(target)
            factors = {label: factor for label in labels if (factor := _get_factor(label, unit)) is not None}
            labels = [label for label in labels if label not in factors]
            name = target.parameter
            if not is_first_column:
                name = f"{split_unit(name)[0]} ({unit})"
                notes.append(f"{name} is a separate variable, because {unit} cannot be converted to the other units.")
            names.add(unique_name := create_unique_name(name, names))
            is_text = sum(counts.text_counts[label] - counts.number_counts[label] for label in factors) > 0
            columns.append(WideColumn(name=unique_name, unit=unit, factors=factors, is_text=is_text))
            notes += _describe_conversions(columns[-1], counts)
            is_first_column = False
    return columns, notes


def _get_unit(label: ParameterLabel) -> str:
    return label.unit or split_unit(label.parameter)[1] or ""


def _select_target(labels: list[ParameterLabel]) -> ParameterLabel:
    """Return the label in the quantity's standard unit, or else the most frequent one that states a unit."""
    stated = [label for label in labels if _get_unit(label) not in ("", "-")]
    standard = [label for label in stated if (match := recognise(*label)) and match.certain and match.factor == 1]
    return (standard or stated or labels)[0]


def _get_factor(label: ParameterLabel, target_unit: str) -> float | None:
    unit = _get_unit(label)
    if unit in ("", target_unit):
        return 1.0
    # A dash is a ratio where it can be converted, and otherwise a placeholder.
    return get_conversion_factor(unit, target_unit) or (1.0 if unit == "-" else None)


def _describe_conversions(column: WideColumn, counts: ParameterCounts) -> list[str]:
    notes = []
    for label, factor in column.factors.items():
        count, unit = counts.number_counts[label], _get_unit(label)
        subject = f"{count:,} {'value' if count == 1 else 'values'} of {column.name}"
        if count and factor != 1:
            notes.append(f"{subject} {'was' if count == 1 else 'were'} converted from {unit} to {column.unit}.")
        elif count and unit in ("", "-") and column.unit not in ("", "-"):
            notes.append(f"{subject} had no unit, and {column.unit} was assumed.")
    return notes
