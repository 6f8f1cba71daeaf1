"""Why a group cannot be fitted, and the rank checks that find out before sampling."""

from enum import Enum, auto

import numpy as np

from geosieve.utils.array_types import BoolArray, FloatArray
from geosieve.utils.value_class import value_class

# A column is constant if the norm of its deviations is at most this fraction of the norm of its mean.
_CONSTANT_TOLERANCE = 1e-11
# A column is dependent if the earlier columns leave at most this fraction of its standard deviation unexplained.
_DEPENDENCE_TOLERANCE = 1e-4
# A predictor of a dependent column is reported if it contributes this fraction of the column's standard deviation.
_MIN_REPORTED_CONTRIBUTION = 0.01


class FailureKind(Enum):
    """The cause of a `GroupFailure`."""

    TOO_FEW_ROWS = auto()
    CONSTANT_TREND = auto()
    CONSTANT_VARIABLE = auto()
    DEPENDENT_COLUMN = auto()
    REJECTED_BY_SAMPLER = auto()
    NOT_CONVERGED = auto()


@value_class
class GroupFailure:
    """Why one group has no result. Column indices count the trend columns, and then the variables.

    Attributes:
        column_index: The constant or dependent column.
        predictor_indices: The columns that determine a dependent column.
        cause: The sampler's message.
    """

    kind: FailureKind
    column_index: int = 0
    predictor_indices: tuple[int, ...] = ()
    cause: str = ""


def find_degenerate_groups(factors: FloatArray, is_variable_used: BoolArray) -> dict[int, GroupFailure]:
    """Return the failure of each group that uses no variable, or whose [X, Y] is rank deficient."""
    term_count = factors.shape[1] - is_variable_used.shape[1]
    has_variables = is_variable_used.any(axis=1, keepdims=True)
    failures = dict.fromkeys(np.flatnonzero(~has_variables).tolist(), GroupFailure(kind=FailureKind.TOO_FEW_ROWS))

    # Row i of T splits column i into its mean, the part that each earlier column explains, and the residual.
    deviation_norm = np.linalg.norm(factors[:, :, 1:], axis=2)
    residual_norm = np.diagonal(factors, axis1=1, axis2=2)
    is_constant = deviation_norm <= _CONSTANT_TOLERANCE * np.abs(factors[:, :, 0])
    is_checked = np.hstack([has_variables & (np.arange(term_count) > 0), is_variable_used])
    is_degenerate = (is_constant | (residual_norm <= _DEPENDENCE_TOLERANCE * deviation_norm)) & is_checked
    for group in np.flatnonzero(is_degenerate.any(axis=1)).tolist():
        column = int(is_degenerate[group].argmax())
        # The reported indices omit the intercept, which is column 0 of T.
        if is_constant[group, column]:
            kind = FailureKind.CONSTANT_TREND if column < term_count else FailureKind.CONSTANT_VARIABLE
            failures[group] = GroupFailure(kind=kind, column_index=column - 1)
            continue
        earlier = np.flatnonzero(is_checked[group, :column])
        coefficients = np.linalg.solve(factors[group][np.ix_(earlier, earlier)].T, factors[group, column, earlier])
        contribution = np.abs(coefficients) * deviation_norm[group, earlier]
        predictors = earlier[contribution > _MIN_REPORTED_CONTRIBUTION * deviation_norm[group, column]]
        failures[group] = GroupFailure(
            kind=FailureKind.DEPENDENT_COLUMN,
            column_index=column - 1,
            predictor_indices=tuple((predictors - 1).tolist()),
        )
    return failures
