"""The parameters of the hierarchical model."""

from collections.abc import Sequence

import numpy as np

from geosieve.utils.array_types import FloatArray
from geosieve.utils.value_class import value_class

# The last axis of `Parameters.coefficients`: the mean, and the logarithms of three standard deviations.
MEAN, SITE_SCALE, HOLE_SCALE, NOISE_SCALE = range(4)
INTERCEPT_TERM = "intercept"

# The weights of the outlier density's components: broad, unused, and factors of 1.6, 2.1, 3, 5, 10, 100 and 1,000.
# They are set, not fitted: another sample's value and transposed digits give the smaller factors.
DEFAULT_ERROR_WEIGHTS = (0.25, 0.0, 0.15, 0.15, 0.15, 0.05, 0.19, 0.03, 0.03)


@value_class
class QuantityParameters:
    """One quantity's scale and noise distribution.

    The model scale is y = ln(x + offset), less ln(maximum + offset - x) if there is a `maximum`.

    Attributes:
        family: Quantities of different families are independent.
        offset: None for a column whose values are on the model scale already.
        unit_factors: The factors by which a wrong unit can multiply a whole site's values.
        typical_std: A typical leave-one-out standard deviation, on the model scale. Every value has noise of at least
            a quarter of it.
        variance_factor: Multiplies the predictive variance.
        variance_weight: The number of cells that the learned variance is worth, against a site's own residuals.
        tail_probability: The fraction of correct values that have additional noise.
        tail_mean: The mean of that noise, in units of the geometric mean of `typical_std` and the cell's own
            leave-one-out standard deviation.
        tail_std: Its standard deviation, in the same units.
    """

    name: str
    family: int = 0
    offset: float | None = 0.0
    maximum: float | None = None
    unit_factors: Sequence[float] = ()
    typical_std: float = 0.15
    variance_factor: float = 1.0
    variance_weight: float = 20.0
    tail_probability: float = 0.08
    tail_mean: float = 0.0
    tail_std: float = 1.5

    @property
    def log_offset(self) -> float | None:
        """`offset` if the model scale is a logarithm, and otherwise None."""
        return self.offset if self.maximum is None else None

    def transform(self, values: FloatArray) -> FloatArray:
        """Convert to the model scale. A value outside the scale's domain gives NaN."""
        if self.offset is None:
            return values
        # A zero is a small value that was rounded.
        shifted = np.where(values == 0, self.offset / 4, values) + self.offset
        if self.maximum is not None:
            shifted = shifted / (self.maximum + self.offset - np.minimum(values, self.maximum))
        return np.log(np.where((shifted > 0) & (values >= 0), shifted, np.nan))

    def inverse_transform(self, values: FloatArray) -> FloatArray:
        """Convert from the model scale, to values from 0 to `maximum`."""
        if self.offset is None:
            return values
        shifted = np.exp(values)
        if self.maximum is not None:
            shifted = (self.maximum + 2 * self.offset) * shifted / (1 + shifted)
        return np.clip(shifted - self.offset, 0, self.maximum)


@value_class
class Parameters:
    """Everything that the model needs besides the data.

    Attributes:
        terms: The names of the regression terms.
        coefficients: (quantity_count, term_count, 4).
        component_keys: For each covariance component, what two cells must share.
        covariances: (component_count, quantity_count, quantity_count).
        decay_rates: (component_count, distance_count): inverse length scales, 0 where a distance is not used.
        error_rate: The prior probability that a cell is wrong.
        max_block_size: The largest number of cells that are conditioned on each other.
    """

    quantities: Sequence[QuantityParameters]
    terms: Sequence[str]
    coefficients: FloatArray
    component_keys: Sequence[Sequence[str]]
    covariances: FloatArray
    decay_rates: FloatArray
    degrees_of_freedom: float = 8.0
    error_rate: float = 0.03
    error_weights: Sequence[float] = DEFAULT_ERROR_WEIGHTS
    max_block_size: int = 384
