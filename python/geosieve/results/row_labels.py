"""How an engineer identifies a row: by its site, its hole or identifier, and its depth."""

from collections.abc import Hashable, Sequence

import pandas as pd

from geosieve.preprocessing.columns import get_columns_with_role, get_quantity
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray

# The quantities that `Result.outliers` carries beside each flag, where the input has them.
KEY_QUANTITIES = ("hole", "sample", "depth", "stratum", "description")


def get_key_columns(table: Table, group: Hashable | None = None) -> dict[str, Hashable]:
    """Return the table's column for each of `KEY_QUANTITIES` that it has. A group of strata is the stratum."""
    headers: list[Hashable] = list(table.frame.columns)
    columns_by_quantity: dict[str, list[Hashable]] = {"depth": get_columns_with_role(table, "depth")}
    for column in headers:
        if quantity := get_quantity(table, column):
            columns_by_quantity.setdefault(quantity.name, []).append(column)
    if group in columns_by_quantity.get("stratum", ()):
        columns_by_quantity["stratum"] = [group]
    return {
        name: name if name in columns else columns[0]
        for name in KEY_QUANTITIES
        if (columns := columns_by_quantity.get(name))
    }


def get_identifier_columns(table: Table, site: Hashable | None) -> list[Hashable]:
    """Return the columns that identify a row: the site, the hole or other identifiers, and the depth."""
    identifiers = [name for name in get_columns_with_role(table, "identifier") if name != site]
    holes = [name for name in identifiers if (match := table.get_match(name)) and match.quantity.name == "hole"]
    depths = get_columns_with_role(table, "depth")[:1]
    names = holes[:1] if holes and depths else [*holes, *(name for name in identifiers if name not in holes)][:2]
    return list(dict.fromkeys([*([] if site is None else [site]), *names, *depths]))


def format_identifiers(table: Table, column: Hashable, row_indices: IntArray | Sequence[int]) -> list[str]:
    """Format an identifier column at these rows. A name keeps every digit, and a depth six significant figures."""
    digit_count = 6 if column in get_columns_with_role(table, "depth") else 15
    cells = table.frame[column].iloc[list(row_indices)]
    return [
        "" if is_empty else f"{cell:.{digit_count}g}" if isinstance(cell, float) else str(cell).strip()
        for cell, is_empty in zip(cells.tolist(), pd.isna(cells).tolist(), strict=True)
    ]


def format_row_labels(table: Table, site: Hashable | None, row_indices: IntArray) -> list[str]:
    """Name each of these rows in a phrase, such as "ID 5" or "hole BH1 at 2.5 m"."""
    depths = get_columns_with_role(table, "depth")[:1]
    unit_suffix = f" {unit}" if depths and (unit := table.get_unit(depths[0])) else ""
    columns = {name: format_identifiers(table, name, row_indices) for name in get_identifier_columns(table, site)}
    labels = []
    for index, row_index in enumerate(row_indices.tolist()):
        identifiers = {name: texts[index] for name, texts in columns.items() if texts[index]}
        depth_prefix = "at" if len(identifiers) > 1 else "depth"
        parts = [
            f"{depth_prefix} {text}{unit_suffix}" if name in depths else f"{str(name).strip()} {text}"
            for name, text in identifiers.items()
        ]
        if set(identifiers) <= {site}:
            source = _format_row_source(table, row_index)
            parts.append(f"({source})" if parts else source)
        labels.append(" ".join(parts))
    return labels


def _format_row_source(table: Table, row_index: int) -> str:
    if table.path is None:
        return f"row {table.frame.index[row_index]}"
    return table.format_sources([row_index], table.frame.columns[:1])[0].removeprefix(f"{table.name}, ")
