"""Finds the columns of a table by the quantity that they hold."""

from collections.abc import Hashable

from geosieve.preprocessing.columns import get_quantity
from geosieve.tables.table import Table


def list_quantity_columns(table: Table, quantity_name: str) -> list[Hashable]:
    """Return the columns that certainly hold this quantity."""
    headers: list[Hashable] = list(table.frame.columns)
    return [name for name in headers if (quantity := get_quantity(table, name)) and quantity.name == quantity_name]


def find_quantity_column(table: Table, quantity_name: str) -> Hashable:
    """Return the first column that certainly holds this quantity, or None."""
    return next(iter(list_quantity_columns(table, quantity_name)), None)
