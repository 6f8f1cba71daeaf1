"""The cell-wise mixture as a detection method."""

from dataclasses import asdict, fields, replace
from typing import ClassVar

import numpy as np

from geosieve._core.mixture import MixturePrior, learn_prior
from geosieve.errors import DataError
from geosieve.methods import mixture_diagnostics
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
from geosieve.methods.mixture_cells import apply_column_offsets, arrange_cells
from geosieve.methods.mixture_context import build_mixture_input, find_hole_column
from geosieve.methods.mixture_explanations import describe_natural_shifts, explain_shifted_cells
from geosieve.methods.prior import Prior
from geosieve.methods.prior_matching import (
    describe_assumed_units,
    describe_columns,
    get_prior_scales,
    select_marginal_prior,
)
from geosieve.models.mixture.column_offsets import find_column_offsets
from geosieve.models.mixture.output import MixtureOutput
from geosieve.models.mixture.pooling import select_training_input
from geosieve.models.mixture.sampler import sample_posterior
from geosieve.models.mixture.settings import SamplerSettings, get_screening_settings, get_single_site_settings
from geosieve.preprocessing.columns import ColumnRoles, ColumnSelection, infer_group, select_columns
from geosieve.preprocessing.data import PreparedData, PreprocessingPolicy
from geosieve.tables.table import Table
from geosieve.utils.array_types import ArraysByName, BoolArray, IntArray
from geosieve.utils.json_types import JsonObject
from geosieve.utils.value_class import value_class

# The 97.5% quantile of a Student t with 4 or more degrees of freedom, in its own standard deviations, is 1.98 ± 0.02.
_T_QUANTILE_975 = 1.98
_MAX_DRAW_COUNT = 64
# With several groups, the draws of Σ from one chain have at most about this many entries in all.
_MAX_DRAWN_ENTRY_COUNT = 100_000


@value_class
class MixtureMethod:
    """Gives each cell a calibrated probability of being an error. See `methods.base.Method`.

    Attributes:
        prior: By default, one is learned across the groups if there are several.
        sampler_settings: By default they depend on `is_screening` and on the size of the table.
    """

    info: ClassVar[MethodInfo] = MethodInfo(
        name="mixture",
        title="Bayesian mixture of sound values and errors",
        is_calibrated=True,
        pools_sites=True,
        plot_kinds=("profiles", "cells", "pairs"),
    )
    min_batch_row_count: ClassVar[int] = 12_288

    is_screening: bool = False
    prior: Prior | None = None
    sampler_settings: SamplerSettings | None = None

    def __post_init__(self) -> None:
        if self.prior is not None and self.prior.mixture is None:
            raise DataError(f'The prior from {self.prior.source} has parameters only for method="hierarchical".')
        if not isinstance(self.sampler_settings, SamplerSettings | None):
            raise DataError(f"sampler_settings must be a geosieve.SamplerSettings; got {self.sampler_settings!r}.")

    def get_settings(self) -> JsonObject:
        """Return the prior's source, and the sampler's settings if the user gave them."""
        sampler_settings = {"sampler_settings": asdict(self.sampler_settings)} if self.sampler_settings else {}
        return {"prior": self.prior.source if self.prior else None, **sampler_settings}

    def select_columns(self, table: Table, selection: ColumnSelection) -> ColumnRoles:
        """Select the default columns, with a recognized column of strata and one of boreholes."""
        columns = select_columns(table, infer_group(table, selection))
        hole = find_hole_column(table, [name for name in columns.left_out if name in table.frame])
        return columns if hole is None else replace(columns, context=(*columns.context, hole))

    def get_preprocessing_policy(self, table: Table, columns: ColumnRoles) -> PreprocessingPolicy:
        """Prefer the scales of the prior."""
        scales = get_prior_scales(self.prior, table, columns) if self.prior else {}
        return PreprocessingPolicy(preferred_scales=scales, supports_censoring=True)

    def fit_shared_parameters(self, sample: PreparedData, context: RunContext) -> SharedFit[MixturePrior]:
        """Return the given prior, else one that is learned across the groups, else the default."""
        if self.prior is not None:
            parameters, covered = select_marginal_prior(self.prior, sample)
            names = ", ".join(str(name).strip() for name in sample.variables if name not in covered)
            notes = [f"The prior does not cover {names}: no name or quantity matches."] if names else []
            notes += describe_assumed_units(self.prior, sample.table, list(covered))
            return SharedFit(parameters=parameters, prior=self.prior, notes=notes)
        if sample.model_input.group_count == 1 and sample.columns.site is None:
            return SharedFit(parameters=MixturePrior.create_default(len(sample.variables)))
        parameters = _learn_shared_prior(sample, context)
        prior = Prior(
            source=sample.table.name,
            column_descriptions=describe_columns(sample, sample.variables),
            trend_descriptions=tuple(describe_columns(sample, trend) for trend in sample.columns.trends),
            mixture=parameters,
        )
        return SharedFit(parameters=parameters, prior=prior)

    def compute_scores(self, data: PreparedData, parameters: MixturePrior, context: RunContext) -> Scores:
        """Sample the posterior of every group."""
        model_input, input_context = build_mixture_input(data)
        settings = self._get_sampler_settings(data, parameters)
        output = sample_posterior(
            model_input,
            input_context,
            parameters,
            settings,
            draw_count=0 if self.is_screening else _get_draw_count(data),
            seed=context.seed,
            thread_count=context.thread_count,
            progress=context.progress,
        )
        value_counts = np.add.reduceat(np.isfinite(model_input.y), model_input.group_offsets[:-1], dtype=np.intp)
        offsets = find_column_offsets(
            output, parameters, input_context, data.grouping.site_index_by_group, value_counts
        )
        cells = apply_column_offsets(data, arrange_cells(data, output), offsets)
        variable_probability = cells.probability[:, : len(data.variables)]
        statistics = mixture_diagnostics.compute_group_statistics(
            data.grouping, output, variable_probability, cells.shift_kind, settings.tolerance
        )
        row_probability = model_input.restore_input_order(output.row_error_probability).astype(float)
        return Scores(
            cell_probability=cells.probability,
            expected=cells.mean,
            lower=cells.mean - _T_QUANTILE_975 * cells.std,
            upper=cells.mean + _T_QUANTILE_975 * cells.std,
            row_probability=np.fmax(row_probability, np.fmax.reduce(cells.probability.T)),
            skip_reason=np.broadcast_to(
                np.array("there are too few values of this variable to judge it", object), len(row_probability)
            ),
            group_status=mixture_diagnostics.get_group_status(statistics, data.grouping),
            group_statistics={**statistics, "shift_notes": describe_natural_shifts(data, cells.shift_kind)},
            group_outlier_rate=statistics["outlier_rate_mean"],
            other_soil_probability=model_input.restore_input_order(output.other_soil_probability),
            row_details={"shift_kind": cells.shift_kind, "shift_offset": cells.shift_offset},
            details=None if self.is_screening else _create_fit_details(data, output),
        )

    def explain_flags(
        self, data: PreparedData, scores: Scores, row_indices: IntArray, column_indices: IntArray
    ) -> FlagExplanations:
        """Group the cells that share a factor, or that form a cluster, into one finding."""
        return explain_shifted_cells(data, scores, row_indices, column_indices)

    def summarize_groups(self, statistics: ArraysByName, parameters: MixturePrior) -> Diagnostics:
        """Summarize the convergence and the outlier rate."""
        return mixture_diagnostics.summarize_statistics(statistics)

    def _get_sampler_settings(self, data: PreparedData, parameters: MixturePrior) -> SamplerSettings:
        if self.sampler_settings is not None:
            return self.sampler_settings
        if self.is_screening:
            return get_screening_settings(has_cosines=parameters.max_cosine_count > 0)
        row_count, value_count = len(data.values), np.count_nonzero(np.isfinite(data.model_input.y))
        return get_single_site_settings(
            rows_per_group=row_count / data.model_input.group_count, values_per_row=value_count / row_count
        )


def _learn_shared_prior(sample: PreparedData, context: RunContext) -> MixturePrior:
    model_input, input_context = build_mixture_input(sample)
    training = select_training_input(model_input)
    aligned = input_context.align_rows(training)

    def learn_json() -> str:
        return learn_prior(training, aligned, thread_count=context.thread_count, progress=context.progress).to_json()

    arrays = (training.y, training.trend, training.group_offsets, training.trend_index, training.stream_keys)
    context_values = (getattr(aligned, field.name) for field in fields(aligned))
    return MixturePrior(context.memoize([*arrays, *context_values], learn_json))


def _get_draw_count(data: PreparedData) -> int:
    if (group_count := data.model_input.group_count) == 1:
        return _MAX_DRAW_COUNT
    return min(_MAX_DRAW_COUNT, max(1, _MAX_DRAWN_ENTRY_COUNT // (group_count * len(data.variables) ** 2)))


def _create_fit_details(data: PreparedData, output: MixtureOutput) -> FitDetails:
    beta, sigma = output.beta.astype(float), output.sigma.astype(float)
    # A trend that does not vary has a slope of zero, unless the variable was not assessed.
    is_assessed: BoolArray = ~np.isnan(beta[..., :1, :])
    beta[np.isnan(beta) & is_assessed] = 0
    has_groups = data.columns.group is not None
    draws_by_name = {"beta": beta, "sigma": sigma}
    return FitDetails(
        posterior={name: np.moveaxis(draws, 0, 2) if has_groups else draws[0] for name, draws in draws_by_name.items()},
        trend=FittedTrend(
            mean=data.model_input.restore_input_order(output.fitted_mean),
            covariance=sigma.mean(axis=(1, 2)),
            group_index_by_row=data.grouping.group_index_by_row,
        ),
        diagnostics={"chains": beta.shape[1]},
    )
