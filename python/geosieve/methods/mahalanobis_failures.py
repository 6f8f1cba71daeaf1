"""The statuses and errors of the groups that the method of Xiao & He cannot fit."""

from collections.abc import Hashable

from geosieve.errors import ConvergenceError, DataError
from geosieve.models.mahalanobis.failures import FailureKind, GroupFailure
from geosieve.models.mahalanobis.sampler import Ranking, SamplingSettings, find_usable_cells, get_min_row_count
from geosieve.preprocessing.data import PreparedData
from geosieve.utils.value_class import value_class


@value_class
class FailureDescription:
    """A group's failure as a site status, and as the message of an exception."""

    status: str
    message: str
    is_convergence_failure: bool = False

    def create_error(self, prefix: str = "") -> DataError | ConvergenceError:
        """Return the exception for this failure."""
        error_type = ConvergenceError if self.is_convergence_failure else DataError
        return error_type(prefix + self.message)


def validate_complete_row_count(data: PreparedData) -> None:
    """Raise `DataError` if a single site has too few complete rows to use all its variables."""
    is_usable = find_usable_cells(data.model_input)
    complete_row_count = int(is_usable.all(axis=1).sum())
    min_row_count = get_min_row_count(data.model_input, len(data.variables))
    if complete_row_count >= min_row_count:
        return
    value_counts = is_usable.sum(axis=0)
    advice = "Add rows, select fewer variables"
    if value_counts.max() > complete_row_count:
        advice = f"Leave out {data.variables[value_counts.argmin()]!r}, which has {value_counts.min()} usable values"
    raise DataError(
        f"Too few complete rows: there are {complete_row_count}, and method='mahalanobis' needs {min_row_count} for "
        f"these columns. {advice}, or use method='mixture', which needs no complete rows."
    )


def describe_failures(
    data: PreparedData, ranking: Ranking, settings: SamplingSettings
) -> dict[int, FailureDescription]:
    """Return a description of each failure, by group index."""
    descriptions = {}
    for group, failure in ranking.failure_by_group.items():
        trend = data.columns.trends[data.model_input.trend_index[group]] if data.columns.trends else []
        sampler_advice = _get_sampler_advice(settings, bool(ranking.is_fit_outside_bounds[group]))
        descriptions[group] = _describe_failure(failure, [*trend, *data.variables], sampler_advice)
    return descriptions


def _describe_failure(failure: GroupFailure, column_names: list[Hashable], sampler_advice: str) -> FailureDescription:
    column_name = column_names[failure.column_index]
    match failure.kind:
        case FailureKind.TOO_FEW_ROWS:
            status, advice = "too few complete rows", "Use method='mixture', which needs none"
        case FailureKind.CONSTANT_TREND:
            status = f"the trend {column_name!r} is constant in the complete rows"
            advice = "Choose another trend, or none"
        case FailureKind.CONSTANT_VARIABLE:
            status = f"column {column_name!r} is constant in the complete rows"
            advice = "Leave it out of the variables"
        case FailureKind.DEPENDENT_COLUMN:
            predictors = ", ".join(repr(column_names[index]) for index in failure.predictor_indices)
            status, advice = f"column {column_name!r} is a function of {predictors}", "Leave one of these columns out"
        case FailureKind.REJECTED_BY_SAMPLER:
            status, advice = f"the sampler rejected the input: {failure.cause}", sampler_advice
        case FailureKind.NOT_CONVERGED:
            message = f"The sampler did not converge: {failure.cause}. {sampler_advice}."
            return FailureDescription(status="not settled", message=message, is_convergence_failure=True)
    return FailureDescription(status=status, message=f"{status[0].upper()}{status[1:]}. {advice}.")


def _get_sampler_advice(settings: SamplingSettings, is_fit_outside_bounds: bool) -> str:
    if is_fit_outside_bounds:
        return "The box does not hold the best fit: widen it, or use the default box"
    if settings.bus_settings is not None:
        return "Use sampler='exact', which draws from the same posterior"
    if settings.box is None:
        return "There are too few rows for this number of variables: add rows, or select fewer variables"
    return "Widen the box, or use sampler='bus'"
