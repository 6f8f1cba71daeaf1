"""What the mixture knows about its input, beyond the values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from geosieve.models.inputs import ModelInput
from geosieve.utils.array_types import FloatArray
from geosieve.utils.value_class import value_class

type TrendKind = Literal["depth", "elevation", "other"]


@value_class
class InputContext:
    """Rows follow the table, and numbers are on the model's scale.

    Attributes:
        trend_kinds: What the first column of each candidate trend measures. A stress counts as a depth.
        is_logarithmic: For each variable, whether a common factor is a common shift on its scale.
        typical_ranges: For each variable, the range of the levels that real soils have, if it is known.
        intervals: (row_count, variable_count, 2): the bounds of the true value of a censored or rounded cell, of which
            one may be infinite. NaN for an exact value.
        hole_keys: (row_count,): a hash of each row's borehole, and 0 where it is unknown.
    """

    trend_kinds: Sequence[TrendKind]
    is_logarithmic: Sequence[bool]
    typical_ranges: Sequence[tuple[float, float] | None]
    intervals: FloatArray | None = None
    hole_keys: NDArray[np.uint64] | None = None

    def align_rows(self, model_input: ModelInput) -> InputContext:
        """Return the context with the rows of `model_input`, in its order, as the core takes it."""
        rows = model_input.input_row_index
        return replace(
            self,
            intervals=None if self.intervals is None else np.ascontiguousarray(self.intervals[rows]),
            hole_keys=None if self.hole_keys is None else self.hole_keys[rows],
        )
