"""Labels each sample with the stratum and the description that a sheet of logged layers gives at its depth."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from geosieve.quantities.units import get_conversion_factor
from geosieve.readers.grid.convert import create_unique_name
from geosieve.readers.workbook.schema import SheetSchema, describe_sheet
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray

_LABEL_QUANTITIES = ("stratum", "description")


def is_log(schema: SheetSchema) -> bool:
    """Return whether a sheet lists layers by top and base, with a stratum or a description."""
    columns = _get_columns_by_quantity(schema.table)
    if not {"depth", "base_depth"} <= columns.keys() or columns.keys().isdisjoint(_LABEL_QUANTITIES):
        return False
    # Samples have a top and a base too, but do not adjoin each other.
    top, base = (_get_metres(schema.table, columns[name]) for name in ("depth", "base_depth"))
    return not schema.measurements or 2 * int(np.count_nonzero(np.isclose(top[1:], base[:-1]))) >= len(top)


def attach_log(table: Table, log: SheetSchema) -> Table | None:
    """Return `table` with the labels of the layer at each depth, or None if the log adds nothing to it."""
    samples = describe_sheet(table.name, table)
    log_columns, own_columns = _get_columns_by_quantity(log.table), _get_columns_by_quantity(table)
    names = [name for name in _LABEL_QUANTITIES if name in log_columns and name not in own_columns]
    if not names or "depth" not in own_columns or ("hole" in log_columns and "hole" not in own_columns):
        return None
    keys = ["hole"] if "hole" in log_columns else []
    layers = pd.DataFrame(
        {key: log.get_cells(log_columns[key]).astype(str) for key in keys}
        | {"top": _get_metres(log.table, log_columns["depth"]), "layer": np.arange(len(log.table.frame))}
    )
    points = pd.DataFrame(
        {key: samples.get_cells(own_columns[key]).astype(str) for key in keys}
        | {"top": (depth := _get_metres(table, own_columns["depth"])), "row": np.arange(len(table.frame))}
    )
    points, layers = points.dropna().sort_values("top"), layers.dropna().sort_values("top")
    pairs = pd.merge_asof(points, layers, on="top", by=keys or None).dropna()
    rows, layer_indices = pairs["row"].to_numpy(np.intp), pairs["layer"].to_numpy(np.intp)
    # The next layer begins at a base, so a sample at exactly that depth is inside only the last layer.
    is_inside = depth[rows] <= _get_metres(log.table, log_columns["base_depth"])[layer_indices]
    if not is_inside.any():
        return None
    layer_by_row = np.full(len(depth), -1)
    layer_by_row[rows[is_inside]] = layer_indices[is_inside]
    labels = {
        create_unique_name(name, table.frame.columns): log.table.frame[log_columns[name]].array.take(
            layer_by_row, allow_fill=True
        )
        for name in names
    }
    note = f"The {' and '.join(names)} at each depth came from the sheet {log.name!r}."
    return Table(table.frame.assign(**labels), replace(table.provenance, notes=[*table.notes, note]))


def _get_columns_by_quantity(table: Table) -> dict[str, Hashable]:
    matches = {column: table.get_match(column) for column in reversed(table.frame.columns.tolist())}
    return {match.quantity.name: column for column, match in matches.items() if match and match.certain}


def _get_metres(table: Table, column: Hashable) -> FloatArray:
    return table.get_numeric_column(column).values * (get_conversion_factor(table.get_unit(column) or "", "m") or 1)
