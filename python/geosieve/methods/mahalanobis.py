"""The method of Xiao & He, which ranks the rows of each site by their Mahalanobis distance."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from geosieve import _core
from geosieve.errors import DataError
from geosieve.methods.base import (
    Diagnostics,
    FitDetails,
    FittedTrend,
    FlagExplanations,
    MethodInfo,
    RunContext,
    Scores,
    SharedFit,
)
from geosieve.methods.mahalanobis_failures import FailureDescription, describe_failures, validate_complete_row_count
from geosieve.models.mahalanobis.bounds import Box, normalize_box
from geosieve.models.mahalanobis.sampler import (
    Ranking,
    SamplingSettings,
    rank_rows,
    select_variables,
    validate_variable_count,
)
from geosieve.preprocessing.columns import ColumnRoles, ColumnSelection, select_columns
from geosieve.preprocessing.data import PreparedData, PreprocessingPolicy
from geosieve.preprocessing.derived_columns import list_calculated_relations
from geosieve.tables.table import Table
from geosieve.utils.array_types import ArraysByName, IntArray
from geosieve.utils.json_types import JsonObject, JsonValue
from geosieve.utils.value_class import value_class

if TYPE_CHECKING:
    from geosieve._core.mahalanobis import BusSettings

_DEFAULT_SAMPLES_PER_LEVEL = 20_000
_DEFAULT_P0 = 0.1
# The default for a site of up to 1,024 rows in `detect`.
_SINGLE_SITE_DRAW_COUNT = 2**18
# A probability from this many draws has a standard error of at most 0.004, and of 0.0008 at the default threshold.
_SCREENING_DRAW_COUNT = 2**14
_MIN_DRAW_COUNT = _core.mahalanobis.KEPT_CHAIN_COUNT * _core.mahalanobis.CHAIN_LENGTH
# BUS holds all its draws in memory, and the exact sampler only counts them.
_MAX_DRAW_COUNT_BY_SAMPLER = {"bus": 2**22, "exact": 2**30}
_MIN_BATCH_ROW_COUNT_BY_SAMPLER = {"bus": 128, "exact": 12_288}
# Posterior draws are returned while group_count × variable_count² is at most this, which takes about 200 MB.
_MAX_POSTERIOR_SIZE = 5000
_MAX_LISTED_RELATIONS = 3
_STATISTIC_KEYS = (
    "max_log_likelihood",
    "log_evidence",
    "log_evidence_error",
    "draws",
    "effective_draws",
    "evaluations",
)


@value_class
class MahalanobisMethod:
    """Ranks the rows of each group on its own, under a uniform prior. None selects a setting's default.

    Attributes:
        sampler: "bus" or "exact". The default is "exact" in a screening, and "bus" otherwise.
        samples_per_level: The number of samples in each level of BUS.
        p0: The conditional probability of each level of BUS.
        box: The bounds of the prior. By default they follow the data.
        draws: The number of posterior draws for each group. By default it falls as the group grows.
    """

    info: ClassVar[MethodInfo] = MethodInfo(
        name="mahalanobis",
        title="Mahalanobis distance procedure of Xiao & He",
        default_threshold=0.01,
        ranks_rows=True,
        plot_kinds=("profiles", "rows", "cells", "pairs", "levels"),
        caveat=(
            "These probabilities rank the rows and sum to 1 within a site, so some rows are flagged even in clean "
            "data. They are not the probability that a row is wrong."
        ),
    )

    is_screening: bool = False
    sampler: str | None = None
    samples_per_level: int | None = None
    p0: float | None = None
    box: Box | None = None
    draws: int | None = None

    def __post_init__(self) -> None:
        if self.sampler not in (None, "bus", "exact"):
            raise DataError(f"sampler must be 'bus' or 'exact'; got {self.sampler!r}.")
        self._validate_bus_settings()
        max_draw_count = _MAX_DRAW_COUNT_BY_SAMPLER[self._sampler_name]
        if self.draws is not None and not _is_integer_in_range(self.draws, _MIN_DRAW_COUNT, max_draw_count):
            raise DataError(
                f"draws must be an integer from {_MIN_DRAW_COUNT} to {max_draw_count} "
                f"with sampler={self._sampler_name!r}; got {self.draws!r}."
            )
        if self.box is not None:
            # The repr of an array is rounded, and this object's repr is part of the checkpoint key.
            object.__setattr__(self, "box", normalize_box(self.box))

    @property
    def min_batch_row_count(self) -> int:
        """The number of rows that repays the overhead of a batch."""
        return _MIN_BATCH_ROW_COUNT_BY_SAMPLER[self._sampler_name]

    def get_settings(self) -> JsonObject:
        """Return the settings that change the result."""
        return {
            "sampler": self._sampler_name,
            **cast(JsonObject, self._get_bus_settings() or {}),
            "box": cast(JsonValue, self.box),
            **({} if self.draws is None else {"draws": int(self.draws)}),
        }

    def select_columns(self, table: Table, selection: ColumnSelection) -> ColumnRoles:
        """Resolve the user's selection."""
        return select_columns(table, selection)

    def get_preprocessing_policy(self, table: Table, columns: ColumnRoles) -> PreprocessingPolicy:
        """Take logarithms wherever possible and keep every column in the fit, as the paper does."""
        return PreprocessingPolicy(prefers_log_scale=True, excludes_derived_cells=False)

    def fit_shared_parameters(self, sample: PreparedData, context: RunContext) -> SharedFit[None]:
        """Check for calculated columns. The groups share no parameters."""
        values = np.where(sample.is_impossible, np.nan, sample.values)
        relations = list_calculated_relations(
            sample.table, sample.column_names, values, len(sample.variables), sample.grouping
        )
        if not relations:
            return SharedFit(parameters=None)
        if not self.is_screening:
            raise DataError(
                f"Some columns are functions of each other ({'; '.join(relations)}). method='mahalanobis' would rank "
                "rows by their rounding errors. Leave the calculated columns out of the variables."
            )
        note = (
            f"Some columns are functions of each other, as in {'; '.join(relations[:_MAX_LISTED_RELATIONS])}. A site "
            "that uses them all is ranked partly by their rounding, so leave the calculated columns out of the "
            "variables."
        )
        return SharedFit(parameters=None, notes=[note])

    def compute_scores(self, data: PreparedData, parameters: None, context: RunContext) -> Scores:
        """Rank the rows of each group.

        A single site without groups must use every variable. Otherwise each group uses as many of its most complete
        variables as leave enough complete rows.
        """
        model_input = data.model_input
        is_single_group = not self.is_screening and data.columns.group is None
        is_selected = np.ones((1, len(data.variables)), bool) if is_single_group else select_variables(model_input)
        validate_variable_count(int(is_selected.sum(axis=1).max()), uses_bus=self._sampler_name == "bus")
        if is_single_group:
            validate_complete_row_count(data)

        settings = self._get_sampling_settings(data)
        ranking = rank_rows(
            model_input,
            is_selected,
            settings,
            seed=context.seed,
            thread_count=context.thread_count,
            progress=context.progress,
        )
        failures = describe_failures(data, ranking, settings)
        if not self.is_screening and len(failures) == model_input.group_count:
            failure = max(failures.values(), key=lambda failure: failure.is_convergence_failure)
            prefix = "" if is_single_group else f"No group of {data.columns.group!r} can be fitted; try group=False. "
            raise failure.create_error(prefix)
        return _build_scores(data, ranking, failures, include_details=not self.is_screening)

    def explain_flags(
        self, data: PreparedData, scores: Scores, row_indices: IntArray, column_indices: IntArray
    ) -> FlagExplanations:
        """Keep the default reasons."""
        return FlagExplanations()

    def summarize_groups(self, statistics: ArraysByName, parameters: None) -> Diagnostics:
        """Combine the statistics of all groups."""
        notes = []
        if statistics["is_fit_outside_bounds"].any():
            notes.append(
                "The box does not hold the best fit, so it shapes the result. Check it against the data's units."
            )
        return Diagnostics(
            converged=bool(statistics["is_converged"].all()),
            assessed=bool(np.isfinite(statistics["draw_count"]).any()),
            details={"sampler": self._sampler_name, **_combine_statistics(statistics)},
            notes=notes,
        )

    @property
    def _sampler_name(self) -> str:
        return self.sampler or ("exact" if self.is_screening else "bus")

    def _validate_bus_settings(self) -> None:
        for name, value in (("samples_per_level", self.samples_per_level), ("p0", self.p0)):
            if value is not None and self._sampler_name != "bus":
                raise DataError(f"{name}={value!r} has no effect with sampler='exact'. Omit it, or use sampler='bus'.")
        if self.samples_per_level is not None and not _is_integer_in_range(self.samples_per_level, 0, 2**32 - 1):
            raise DataError(
                f"samples_per_level must be a positive integer such as {_DEFAULT_SAMPLES_PER_LEVEL}; "
                f"got {self.samples_per_level!r}."
            )
        if not isinstance(self.p0, Real | None):
            raise DataError(f"p0 must be a number such as {_DEFAULT_P0}; got {self.p0!r}.")
        if bus_settings := self._get_bus_settings():
            _core.mahalanobis.validate_bus_settings(bus_settings)

    def _get_bus_settings(self) -> BusSettings | None:
        if self._sampler_name != "bus":
            return None
        samples_per_level = _DEFAULT_SAMPLES_PER_LEVEL if self.samples_per_level is None else self.samples_per_level
        return {"samples_per_level": int(samples_per_level), "p0": float(_DEFAULT_P0 if self.p0 is None else self.p0)}

    def _get_sampling_settings(self, data: PreparedData) -> SamplingSettings:
        posterior_size = data.model_input.group_count * len(data.variables) ** 2
        return SamplingSettings(
            bus_settings=self._get_bus_settings(),
            box=self.box,
            min_draw_count=self.draws or _SCREENING_DRAW_COUNT,
            max_draw_count=self.draws or (_SCREENING_DRAW_COUNT if self.is_screening else _SINGLE_SITE_DRAW_COUNT),
            return_draws=not self.is_screening and posterior_size <= _MAX_POSTERIOR_SIZE,
        )


def _is_integer_in_range(value: object, minimum: int, maximum: int) -> bool:
    return isinstance(value, Integral) and minimum <= int(value) <= maximum


def _build_scores(
    data: PreparedData, ranking: Ranking, failures: Mapping[int, FailureDescription], *, include_details: bool
) -> Scores:
    group_count, restore_order = data.model_input.group_count, data.model_input.restore_input_order
    group_status, is_converged = np.full(group_count, "", object), np.ones(group_count, bool)
    for group, failure in failures.items():
        group_status[group], is_converged[group] = failure.status, not failure.is_convergence_failure
    statistics = {
        **cast(ArraysByName, ranking.statistics),
        "is_converged": is_converged,
        "is_fit_outside_bounds": ranking.is_fit_outside_bounds,
    }

    row_probability = restore_order(ranking.row_probability)
    incomplete_reason = "the row is incomplete, and the paper's method needs complete rows"
    skip_reason = np.where(group_status == "", incomplete_reason, group_status)[data.grouping.group_index_by_row]
    skip_reason[~np.isnan(row_probability)] = "too few rows have this variable together with the others"
    expected, half_width = restore_order(ranking.prediction.expected), restore_order(ranking.prediction.half_width)
    return Scores(
        cell_probability=restore_order(ranking.cell_share),
        expected=expected,
        lower=expected - half_width,
        upper=expected + half_width,
        row_probability=row_probability,
        skip_reason=skip_reason,
        group_status=group_status,
        group_statistics=statistics,
        details=_build_details(data, ranking, group_status.tolist(), statistics) if include_details else None,
    )


def _build_details(
    data: PreparedData, ranking: Ranking, group_status: Sequence[str], statistics: ArraysByName
) -> FitDetails:
    diagnostics: dict[str, JsonValue] = {}
    posterior = ranking.posterior
    if (group_labels := data.grouping.group_labels) is not None:
        diagnostics["groups"] = [
            {
                "group": str(label),
                "status": group_status[group] or "ok",
                **_combine_statistics({name: values[[group]] for name, values in statistics.items()}),
            }
            for group, label in enumerate(group_labels)
        ]
    else:
        if ranking.levels_by_group:
            diagnostics["levels"] = cast(JsonValue, ranking.levels_by_group[0])
        if posterior is not None:
            posterior = {name: draws[:, :, 0] for name, draws in posterior.items()}
    trend = FittedTrend(
        mean=data.model_input.restore_input_order(ranking.mean),
        covariance=ranking.covariance,
        group_index_by_row=data.grouping.group_index_by_row,
    )
    return FitDetails(posterior=posterior, trend=trend, diagnostics=diagnostics)


def _combine_statistics(statistics: ArraysByName) -> JsonObject:
    """Return the diagnostics of the fitted groups together. They are independent, so their log evidences add."""
    is_fitted = np.isfinite(statistics["draw_count"])
    if not is_fitted.any():
        return dict.fromkeys(_STATISTIC_KEYS)
    return {
        "max_log_likelihood": float(statistics["max_log_likelihood"][is_fitted].sum()),
        "log_evidence": float(statistics["log_evidence"][is_fitted].sum()),
        "log_evidence_error": float(np.linalg.norm(statistics["log_evidence_error"][is_fitted])),
        "draws": int(statistics["draw_count"][is_fitted].min()),
        "effective_draws": int(statistics["effective_draw_count"][is_fitted].min()),
        "evaluations": int(statistics["evaluation_count"][is_fitted].sum()),
    }
