"""The methods by name, and the choice of a default. A method's module is imported only when it is used."""

from collections.abc import Mapping
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from geosieve.errors import DataError
from geosieve.methods.base import Method
from geosieve.methods.prior import Prior
from geosieve.preprocessing.columns import ColumnSelection, get_columns_with_role, get_sounding_columns
from geosieve.tables.table import Table

METHOD_PATHS = {
    "hierarchical": "geosieve.methods.hierarchical:HierarchicalMethod",
    "mixture": "geosieve.methods.mixture:MixtureMethod",
    "mahalanobis": "geosieve.methods.mahalanobis:MahalanobisMethod",
    "gp": "geosieve.methods.gp:GaussianProcessMethod",
}


def create_method(name: str, options: Mapping[str, object], *, is_screening: bool) -> Method[Any]:
    """Return the method `name` with the `options` that the user gave."""
    if name not in METHOD_PATHS:
        raise DataError(f"There is no method {name!r}. Use one of {', '.join(map(repr, METHOD_PATHS))}.")
    for option in options:
        if not _accepts_option(name, option):
            others = " or ".join(f"method={other!r}" for other in METHOD_PATHS if _accepts_option(other, option))
            raise DataError(f"{option} is not an option of method={name!r}. Leave it out, or use {others}.")
    method: Method[Any] = resolve_name(METHOD_PATHS[name])(is_screening=is_screening, **options)
    return method


def select_default_method(
    table: Table | None, selection: ColumnSelection, options: Mapping[str, object], *, needs_calibration: bool
) -> str:
    """Return the name of the method that suits the input and the options. `table` is None if it is not in memory."""
    if table is not None and not options and not needs_calibration and get_sounding_columns(table):
        from geosieve.methods.gp import is_sounding_input

        if is_sounding_input(table, selection):
            return "gp"
    prior = options.get("prior")
    if isinstance(prior, Prior) and options.keys() == {"prior"}:
        return "mixture" if prior.hierarchical is None else "hierarchical"
    if table is not None and not options and _has_log(table):
        from geosieve.methods.hierarchical import has_learned_quantities

        if has_learned_quantities(table, selection):
            return "hierarchical"
    return "mixture"


def _has_log(table: Table) -> bool:
    return table.provenance.format_name == "ags" or bool(get_columns_with_role(table, "description"))


def _accepts_option(name: str, option: str) -> bool:
    return option in {field.name for field in fields(resolve_name(METHOD_PATHS[name]))}
