"""Decides what each column of a table is to the hierarchical model."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from geosieve.models.hierarchical.adaptation import append_quantities
from geosieve.models.hierarchical.parameters import INTERCEPT_TERM, MEAN, Parameters, QuantityParameters
from geosieve.preprocessing.columns import get_quantity
from geosieve.preprocessing.data import PreparedData
from geosieve.preprocessing.scales import Scale
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class

# The context that the model reads from any table, by the name of its quantity.
_RECOGNIZED_CONTEXT = (
    "hole",
    "sample",
    "stratum",
    "description",
    "depth",
    "easting",
    "northing",
    "layer_top",
    "layer_base",
)
# The context that only the AGS reader supplies, by column name. Elsewhere an elevation may be that of the ground.
_AGS_CONTEXT = ("legend", "specimen_description", "sample_type", "elevation")
CONTEXT_NAMES = ("site", *_RECOGNIZED_CONTEXT, *_AGS_CONTEXT)

_GRAVITY = 9.81
# Quantities that are another one in other units: its name, and the factor to it.
_EQUIVALENTS = {
    "unit_weight": ("bulk_density", 1 / _GRAVITY),
    "dry_unit_weight": ("dry_density", 1 / _GRAVITY),
    "specific_gravity": ("particle_density", 1.0),
}
# A column with no stated unit is in the standard one unless its median is this many times from the typical value.
_MAX_STANDARD_UNIT_RATIO = 15.0


@value_class
class ColumnModel:
    """How the values of one variable enter the model.

    Attributes:
        quantity_index: An index into `Parameters.quantities`.
        factor: From the column's unit to the quantity's.
        scale: For a column that is not on a log scale and has no learned parameters, its own scale.
        test_type: Tells apart several columns of one quantity.
    """

    quantity_index: int
    factor: float = 1.0
    scale: Scale | None = None
    test_type: str = ""

    def transform(self, values: FloatArray, quantity: QuantityParameters) -> FloatArray:
        """Convert from the column's unit to the model scale."""
        return self.scale.forward(values) if self.scale else quantity.transform(values * self.factor)

    def inverse_transform(self, values: FloatArray, quantity: QuantityParameters) -> FloatArray:
        """Convert from the model scale to the column's unit."""
        return self.scale.inverse(values) if self.scale else quantity.inverse_transform(values) / self.factor


def find_context_columns(table: Table, candidates: Iterable[Hashable]) -> dict[str, Hashable]:
    """Return one of `candidates` for each of `CONTEXT_NAMES`, except the site. Their order does not matter."""
    # A column with the AGS reader's name takes precedence, also in a table that was exported from an AGS file.
    candidates = sorted(candidates, key=str)
    names = (
        (*_RECOGNIZED_CONTEXT, *_AGS_CONTEXT)
        if "layer_top" in table.frame.columns or table.provenance.format_name == "ags"
        else ()
    )
    context: dict[str, Hashable] = {name: name for name in names if name in candidates}
    for column in candidates:
        quantity = get_quantity(table, column)
        if quantity and quantity.name in _RECOGNIZED_CONTEXT and column not in context.values():
            context.setdefault(quantity.name, column)
    return context


def find_learned_quantity(table: Table, column: Hashable, parameters: Parameters) -> tuple[int, float] | None:
    """Return the index of a column's quantity in `parameters`, and the factor to it from the column's quantity."""
    if (quantity := get_quantity(table, column)) is None:
        return None
    name, factor = _EQUIVALENTS.get(quantity.name, (quantity.name, 1.0))
    return next(((index, factor) for index, each in enumerate(parameters.quantities) if each.name == name), None)


def get_reporting_scale(table: Table, column: Hashable) -> Scale:
    """Return the scale on which a learned quantity's ranges are passed on and plotted. It must hold any true zero."""
    quantity = get_quantity(table, column)
    allows_zero = quantity is not None and (quantity.allows_zero or quantity.is_signed)
    return Scale("asinh") if allows_zero and np.any(table.get_numeric_column(column).values <= 0) else Scale("log")


def match_columns(data: PreparedData, parameters: Parameters) -> tuple[list[ColumnModel], Parameters, list[str]]:
    """Return each variable's model, `parameters` with a quantity for every variable, and notes on assumed units.

    A variable on a scale that the user chose, like one with no learned parameters, is modeled from its own values.
    """
    table = data.table
    learned = {name: find_learned_quantity(table, name, parameters) for name in data.variables}
    column_counts = Counter(match[0] for match in learned.values() if match)
    models, notes = [], []
    added_quantities: list[QuantityParameters] = []
    added_samples: list[FloatArray] = []
    for index, (name, match) in enumerate(learned.items()):
        values, scale = data.values[data.status[:, index] == CellStatus.OBSERVED, index], data.scales[name]
        if match and scale.name == get_reporting_scale(table, name).name:
            quantity_index, factor = match
            header = table.get_match(name)
            assert header is not None
            unit_factor = header.factor or _infer_unit_factor(values * factor, quantity_index, parameters)
            if header.factor is None and unit_factor != 1:
                unit = f"{unit_factor:.4g} {header.quantity.unit}"
                notes.append(f"{str(name).strip()} has no known unit. From its values, 1 was taken to mean {unit}.")
            test_type = str(name) if column_counts[quantity_index] > 1 else ""
            models.append(ColumnModel(quantity_index=quantity_index, factor=factor * unit_factor, test_type=test_type))
            continue
        is_log = scale.name == "log"
        quantity = QuantityParameters(name=str(name), offset=0.0 if is_log else None, unit_factors=(1e-3, 1e3))
        model = ColumnModel(
            quantity_index=len(parameters.quantities) + len(added_quantities), scale=None if is_log else scale
        )
        transformed = model.transform(values, quantity)
        models.append(model)
        added_quantities.append(quantity)
        added_samples.append(transformed[np.isfinite(transformed)])
    return models, append_quantities(parameters, added_quantities, added_samples), notes


def _infer_unit_factor(values: FloatArray, quantity_index: int, parameters: Parameters) -> float:
    """Return the factor to the standard unit that makes the median of `values` a plausible value."""
    quantity, positive = parameters.quantities[quantity_index], values[values > 0]
    if not len(positive):
        return 1.0
    intercept = parameters.coefficients[quantity_index, parameters.terms.index(INTERCEPT_TERM), MEAN]
    log_ratio = np.log(np.median(positive) / quantity.inverse_transform(np.asarray(intercept)))
    if abs(log_ratio) < np.log(_MAX_STANDARD_UNIT_RATIO):
        return 1.0
    factors: Sequence[float] = (1.0, *quantity.unit_factors)
    return 1 / min(factors, key=lambda factor: abs(log_ratio - np.log(factor)))
