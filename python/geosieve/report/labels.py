"""Names the columns, rows, sites and cells of a result."""

import re
from collections.abc import Hashable, Iterable
from typing import Any

from geosieve.preprocessing.columns import get_quantity
from geosieve.quantities.headers import split_unit
from geosieve.readers.decisions import Decision
from geosieve.report.formatting import format_measurement, sanitize_text
from geosieve.results.data import ResultData
from geosieve.results.row_labels import format_identifiers, get_identifier_columns
from geosieve.tables.location import CellLocation
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray
from geosieve.utils.cell_status import CellStatus

_HOLE_HEADINGS = ("LOCA_ID", "HOLE_ID")
_SIGN_BY_STATUS: dict[int, str] = {CellStatus.LEFT_CENSORED: "<", CellStatus.RIGHT_CENSORED: ">"}


def format_unit(table: Table, column: Hashable) -> str:
    """Return the unit that a column states, or "" if it states none or is a ratio or a count."""
    return "" if (unit := table.get_unit(column)) in (None, "-", "blows") else sanitize_text(unit)


def format_column_title(table: Table, column: Hashable, max_length: int | None = None) -> str:
    """Return `format_column_name`, with the column's unit if the name lacks it."""
    return format_column_name(table, column, max_length) + format_unit_suffix(table, column)


def format_column_name(table: Table, column: Hashable, max_length: int | None = None) -> str:
    """Return a column's header. One that is a quantity's identifier, as in an AGS table, becomes its label."""
    quantity = get_quantity(table, column)
    return quantity.label if quantity and quantity.name == column else sanitize_text(column, max_length)


def format_unit_suffix(table: Table, column: Hashable) -> str:
    """Return " (unit)" if the column states a unit that its header lacks, and otherwise ""."""
    unit = format_unit(table, column)
    has_unit = re.search(rf"(?<![^\W_]){re.escape(unit)}(?![^\W_])", sanitize_text(column))
    return f" ({unit})" if unit and not has_unit else ""


def format_quantity_name(table: Table, column: Hashable) -> str:
    """Return the engineer's name of a column, such as "Water content, w". An unrecognized header is unchanged."""
    quantity = get_quantity(table, column)
    header = sanitize_text(split_unit(column)[0] if isinstance(column, str) else column, 40)
    if quantity is None:
        return header
    label = quantity.label[0].upper() + quantity.label[1:]
    words = header.replace("_", " ").casefold()
    if column == quantity.name or words in (quantity.label.casefold(), quantity.name.replace("_", " ")):
        return label
    # A header of several words is already a name, and may say more than the label, such as the kind of test.
    is_phrase = " " in header and len(header) > 12
    return header[0].upper() + header[1:] if is_phrase else f"{label}, {header}"


def format_quantity_title(table: Table, column: Hashable) -> str:
    """Return `format_quantity_name` and the unit, for an axis."""
    unit = format_unit(table, column).replace("m3", "m³").replace("m2", "m²")
    return format_quantity_name(table, column) + (f" ({unit})" if unit else "")


def format_identifier_columns(data: ResultData, row_indices: IntArray) -> dict[str, list[str]]:
    """Return the title of each identifier column, or else of the index, with its text at these rows."""
    table = data.table
    columns: dict[str, list[Any]] = {
        format_column_title(table, name, 24): format_identifiers(table, name, row_indices)
        for name in get_identifier_columns(table, data.site)
    }
    if table.path is None and len(columns) <= (data.site is not None):
        columns["row"] = table.frame.index[row_indices].tolist()
    return {title: [sanitize_text(value, 40) for value in values] for title, values in columns.items()}


def format_row_names(data: ResultData, row_indices: IntArray) -> tuple[str, list[str]]:
    """Return an axis title, and a short tick label for each of these rows."""
    columns = format_identifier_columns(data, row_indices) or {
        "position in the table": [str(row_index + 1) for row_index in row_indices]
    }
    names = [sanitize_text(", ".join(filter(None, texts)), 28) for texts in zip(*columns.values(), strict=True)]
    return ", ".join(columns), names


def format_site(site: object) -> str:
    """Return a site's label. The rows that have none are listed together."""
    return sanitize_text(site, 80) or "no site"


def format_sources(table: Table, row_indices: Iterable[int], columns: Iterable[Hashable]) -> list[str]:
    """Return the source of each cell, without the file name where the input is one file."""
    return [shorten_source(table, source) for source in table.format_sources(row_indices, columns)]


def shorten_source(table: Table, source: str) -> str:
    """Remove the input's name from the start of `source`."""
    return sanitize_text(source.removeprefix(f"{table.name}, "))


def format_cell_value(table: Table, row_index: int, column: Hashable, min_digit_count: int = 6) -> str:
    """Return a measurement as it was written, a bound with its sign, or the text of any other cell."""
    parsed = table.get_numeric_column(column)
    if sign := _SIGN_BY_STATUS.get(int(parsed.status[row_index])):
        return sign + format_measurement(float(parsed.limit[row_index]))
    number = format_measurement(float(parsed.values[row_index]), min_digit_count)
    return number or sanitize_text(parsed.raw_text.get(row_index, ""), 20)


def format_decision(decision: Decision) -> str:
    """Return a phrase such as "Kept" or "Corrected to 8.5"."""
    if decision.action == "correct":
        return f"Corrected to {format_measurement(decision.corrected)}"
    return {"keep": "Kept", "exclude": "Excluded", "query": "Queried"}[decision.action]


def format_laboratory_references(location: CellLocation | None) -> str:
    """Return the key fields of a cell's record, but for its hole, such as "SAMP_REF 12, SPEC_REF 3"."""
    keys = location.keys if location else ()
    return ", ".join(f"{name} {sanitize_text(text)}" for name, text in keys if text and name not in _HOLE_HEADINGS)


def get_hole_reference(location: CellLocation | None) -> str:
    """Return the hole among the key fields of a record, or ""."""
    return next(
        (sanitize_text(text) for name, text in (location.keys if location else ()) if name in _HOLE_HEADINGS), ""
    )
