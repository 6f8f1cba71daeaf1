"""The arrays that the hierarchical model takes."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from geosieve.utils.array_types import FloatArray, IntArray
from geosieve.utils.value_class import value_class


@value_class
class GroundInput:
    """Specimens and their test results, for any number of sites.

    The fields from `site` to `layer_base` have one entry for each row. Labels are codes, -1 where unknown, and lengths
    are in meters, NaN where unknown. The fields from `row_index` to `bound_side` have one entry for each cell.

    Attributes:
        hole: Codes that increase with the holes' names.
        description: An index into `texts`, as are `specimen_description`, `sample_type` and `test_type`.
        quantity_index: An index into `Parameters.quantities`.
        value: On the quantity's model scale. NaN for a cell that only needs a prediction.
        bound_side: 0 for an exact value, 1 for a lower bound and -1 for an upper bound.
    """

    site: IntArray
    hole: IntArray
    sample: IntArray
    stratum: IntArray
    description: IntArray
    specimen_description: IntArray
    sample_type: IntArray
    depth: FloatArray
    elevation: FloatArray
    easting: FloatArray
    northing: FloatArray
    layer_top: FloatArray
    layer_base: FloatArray
    row_index: IntArray
    quantity_index: IntArray
    test_type: IntArray
    value: FloatArray
    bound_side: IntArray
    texts: Sequence[str]

    def select_cells(self, cell_indices: IntArray) -> GroundInput:
        """Return the input with only these cells, and only their rows."""
        rows, row_index = np.unique(self.row_index[cell_indices], return_inverse=True)
        names = [field.name for field in fields(self)]
        first_cell_field = names.index("row_index")
        arrays = {name: getattr(self, name)[rows] for name in names[:first_cell_field]}
        arrays |= {name: getattr(self, name)[cell_indices] for name in names[first_cell_field:-1]}
        arrays["row_index"] = row_index
        return replace(self, **arrays)
