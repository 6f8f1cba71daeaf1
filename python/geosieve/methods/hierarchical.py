"""The hierarchical model of logged ground as a detection method."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from geosieve._core import hierarchical as core
from geosieve.errors import DataError
from geosieve.methods import hierarchical_evidence as evidence
from geosieve.methods.base import Diagnostics, FlagExplanations, MethodInfo, RunContext, Scores, SharedFit
from geosieve.methods.hierarchical_columns import (
    ColumnModel,
    find_context_columns,
    find_learned_quantity,
    get_reporting_scale,
    match_columns,
)
from geosieve.methods.hierarchical_input import GroundCells, build_ground_cells, get_site_codes
from geosieve.methods.prior import Prior
from geosieve.methods.prior_matching import describe_columns
from geosieve.methods.reasons import describe_ratios
from geosieve.methods.unlogged_sites import find_stress_trend, find_unlogged_rows, score_unlogged_rows
from geosieve.models.hierarchical.adaptation import refine_parameters
from geosieve.models.hierarchical.parameters import Parameters
from geosieve.models.hierarchical.serialization import (
    DEFAULT_CREDIT,
    format_parameters,
    load_default_parameters,
    parse_parameters,
)
from geosieve.preprocessing.columns import (
    ColumnRoles,
    ColumnSelection,
    get_columns_with_role,
    get_quantity,
    infer_group,
    resolve_columns,
    select_columns,
)
from geosieve.preprocessing.data import PreparedData, PreprocessingPolicy
from geosieve.tables.table import Table
from geosieve.utils.array_types import ArraysByName, FloatArray, IntArray
from geosieve.utils.json_types import JsonObject
from geosieve.utils.value_class import value_class

# The 97.5% quantile of a Student t with 4 or more degrees of freedom, in its own standard deviations, is 1.98 ± 0.02.
_T_QUANTILE_975 = 1.98
# On a log scale, a range that reaches zero ends at this fraction of the expected value.
_MIN_LOWER_RATIO = 0.01
_UNIT_STATUS = "some values look to be in another unit"


@value_class
class GroundModel:
    """The parameters, and how the table's columns map to them.

    Attributes:
        context: The table's column for each of `hierarchical_columns.CONTEXT_NAMES` that it has.
        column_models: One for each variable.
        sample_cells: The sample that refined the parameters, and its cells. In a small archive it is the only batch.
    """

    parameters: Parameters
    context: Mapping[str, Hashable]
    column_models: Sequence[ColumnModel]
    sample_cells: tuple[PreparedData, GroundCells] | None = None

    def build_cells(self, data: PreparedData) -> GroundCells:
        """Return the model's input for a batch."""
        if self.sample_cells is not None and self.sample_cells[0] is data:
            return self.sample_cells[1]
        return build_ground_cells(data, self.context, self.column_models, self.parameters.quantities)

    def __getstate__(self) -> dict[str, object]:
        # A worker gets other batches than the sample.
        return vars(self) | {"sample_cells": None}

    def __repr__(self) -> str:
        # The `repr` of an array omits entries, and this one is a checkpoint key.
        digest = hashlib.sha256(format_parameters(self.parameters).encode()).hexdigest()
        return f"GroundModel({digest}, {self.context!r}, {self.column_models!r})"


@value_class
class HierarchicalMethod:
    """Judges each cell against the log, its sample and its neighbors. See `methods.base.Method`.

    Attributes:
        prior: By default, the parameters that ship with geosieve, which a screening refines.
    """

    info: ClassVar[MethodInfo] = MethodInfo(
        name="hierarchical",
        title="Hierarchical model of the logged ground",
        is_calibrated=True,
        pools_sites=True,
        plot_kinds=("profiles", "cells"),
    )
    min_batch_row_count: ClassVar[int] = 65_536

    is_screening: bool = False
    prior: Prior | None = None

    def __post_init__(self) -> None:
        if self.prior is not None and self.prior.hierarchical is None:
            raise DataError(f'The prior from {self.prior.source} has parameters only for method="mixture".')

    @cached_property
    def _initial_parameters(self) -> Parameters:
        if self.prior is None or self.prior.hierarchical is None:
            return load_default_parameters()
        try:
            return parse_parameters(self.prior.hierarchical)
        except DataError as error:
            raise DataError(f"Cannot use the prior from {self.prior.source}: {error}. Run screen again.") from error

    def get_settings(self) -> JsonObject:
        """Return the prior's source."""
        return {"prior": self.prior.source if self.prior else None}

    def select_columns(self, table: Table, selection: ColumnSelection) -> ColumnRoles:
        """Use depth as the trend and the group as the strata, and read the log's columns as context."""
        context = find_context_columns(table, table.frame.columns.tolist())
        if (depth := find_depth_column(table, selection)) is None:
            cause = (
                "has no recognized column of depths" if selection.trend is None else f"has trend={selection.trend!r}"
            )
            raise DataError(
                f'method="hierarchical" follows depth, but {table.name} {cause}. Name a column "depth", or use '
                'method="mixture".'
            )
        # The strata of this model share information, so the note that they were fitted apart does not apply.
        selection = replace(infer_group(table, selection), notes=selection.notes)
        columns = select_columns(table, replace(selection, trend=[depth]))
        if selection.group is False:
            context.pop("stratum", None)
        used = [name for role, name in context.items() if role != "depth" and name not in columns.variables]
        if columns.site is not None:
            used += [name for name in find_stress_trend(table, depth) if name not in columns.variables]
        columns = replace(columns, context=used)
        return columns if selection.variables is not None else _exclude_cone_channels(table, columns)

    def get_preprocessing_policy(self, table: Table, columns: ColumnRoles) -> PreprocessingPolicy:
        """Use bounds as censored values."""
        learned = [name for name in columns.variables if find_learned_quantity(table, name, self._initial_parameters)]
        scales = {name: get_reporting_scale(table, name) for name in learned}
        return PreprocessingPolicy(default_scales=scales, supports_censoring=True)

    def fit_shared_parameters(self, sample: PreparedData, context: RunContext) -> SharedFit[GroundModel]:
        """Match the columns to the parameters, and in a screening with no prior, refine the parameters."""
        parameters = self._initial_parameters
        column_models, extended, notes = match_columns(sample, parameters)
        model = GroundModel(parameters=extended, context=get_context(sample), column_models=column_models)
        if self.prior is not None or not self.is_screening:
            return SharedFit(parameters=model, prior=self.prior, notes=notes)
        cells = model.build_cells(sample)
        refined = refine_parameters(extended, cells.ground, _rank_sites(sample, model.context), context.thread_count)
        learned_count = len(parameters.quantities)
        coefficients = np.concatenate([refined.coefficients[:learned_count], extended.coefficients[learned_count:]])
        covered = [
            name
            for name, column in zip(sample.variables, column_models, strict=True)
            if column.quantity_index < learned_count
        ]
        prior = Prior(
            source=sample.table.name,
            column_descriptions=describe_columns(sample, covered),
            hierarchical=format_parameters(replace(parameters, coefficients=coefficients[:learned_count])),
            credit=DEFAULT_CREDIT,
        )
        model = replace(model, parameters=replace(extended, coefficients=coefficients), sample_cells=(sample, cells))
        return SharedFit(parameters=model, prior=prior, notes=notes)

    def compute_scores(self, data: PreparedData, parameters: GroundModel, context: RunContext) -> Scores:
        """Score every cell. `context.seed` affects only the sites that have no depths and no descriptions."""
        cells = parameters.build_cells(data)
        output = core.score_cells(
            cells.ground, parameters.parameters, thread_count=context.thread_count, progress=context.progress
        )
        indices, row_count = (cells.row_indices, cells.column_indices), len(data.values)

        def arrange(values: FloatArray) -> FloatArray:
            arranged = np.full((row_count, len(data.variables)), np.nan)
            arranged[indices] = values
            return arranged

        probability = arrange(output["probability"])
        expected, lower, upper = map(arrange, _compute_quantiles(data, parameters, cells, output))
        if len(unlogged_rows := find_unlogged_rows(data, parameters.context)):
            mixture = score_unlogged_rows(data, unlogged_rows, context)
            # Only the learned parameters can show that a whole column is in another unit.
            is_replaced = np.isfinite(mixture.cell_probability[:, : len(data.variables)])
            is_replaced &= arrange(output["unit_factor"])[unlogged_rows] == 1
            rows, columns = np.nonzero(is_replaced)
            probability[unlogged_rows[rows], columns] = mixture.cell_probability[rows, columns]
            expected[unlogged_rows[rows], columns] = mixture.expected[rows, columns]
            lower[unlogged_rows[rows], columns] = mixture.lower[rows, columns]
            upper[unlogged_rows[rows], columns] = mixture.upper[rows, columns]
        is_scored = ~np.isnan(probability[indices])
        scored_probability = np.where(is_scored, probability[indices], 0)
        scored_counts = np.bincount(cells.row_indices, is_scored, row_count)
        with np.errstate(divide="ignore", invalid="ignore"):
            row_probability = -np.expm1(np.bincount(cells.row_indices, np.log1p(-scored_probability), row_count))
            error_counts = data.grouping.sum_by_group(np.bincount(cells.row_indices, scored_probability, row_count))
            cell_counts = data.grouping.sum_by_group(scored_counts)
            outlier_rate = error_counts / cell_counts
        unit_errors = evidence.describe_unit_errors(data, parameters.context, cells, output["unit_factor"])
        group_status = np.full(len(cell_counts), "", object)
        group_status[data.grouping.group_index_by_row[cells.row_indices[output["unit_factor"] != 1]]] = _UNIT_STATUS
        quantities = parameters.parameters.quantities
        contradictions = evidence.describe_contradictions(data, parameters.context, cells, output, quantities)
        return Scores(
            cell_probability=probability,
            expected=expected,
            lower=lower,
            upper=upper,
            row_probability=np.where(scored_counts > 0, row_probability, np.nan),
            skip_reason=np.broadcast_to(np.array("the value is outside its quantity's range", object), row_count),
            group_status=group_status,
            group_statistics={"cell_count": cell_counts, "error_count": error_counts},
            group_outlier_rate=outlier_rate,
            row_details={"unit_errors": unit_errors, "contradictions": contradictions},
        )

    def explain_flags(
        self, data: PreparedData, scores: Scores, row_indices: IntArray, column_indices: IntArray
    ) -> FlagExplanations:
        """Quote each value with its log and its neighbors, and report unit errors and logs that tests contradict."""
        findings, indices = (
            evidence.list_log_findings(data, scores.row_details["contradictions"]),
            (row_indices, column_indices),
        )
        if not len(row_indices):
            return FlagExplanations(findings=findings)
        quantiles = np.array([array[indices] for array in (scores.expected, scores.lower, scores.upper)])
        for column_index in np.unique(column_indices).tolist():
            in_column = column_indices == column_index
            quantiles[:, in_column] = data.scales[data.variables[column_index]].inverse(quantiles[:, in_column])
        context = get_context(data)
        nearby = evidence.compute_nearby_ranges(data, context, scores.cell_probability, indices)
        phrases = np.array(evidence.describe_cells(data, context.get("description"), indices, nearby), object)
        summaries = evidence.get_unit_error_summaries(scores.row_details["unit_errors"], indices)
        causes = np.where(summaries == "", describe_ratios(data.values[indices], *quantiles), summaries)
        causes[~np.isnan(data.limit[indices])] = "the site's other bounds have other limits"
        return FlagExplanations(reasons=phrases + "; " + causes, summaries=summaries, findings=findings)

    def summarize_groups(self, statistics: ArraysByName, parameters: GroundModel) -> Diagnostics:
        """Report the fraction of the cells that are expected to be wrong."""
        cell_count = float(statistics["cell_count"].sum())
        rate = float(statistics["error_count"].sum()) / cell_count if cell_count else None
        return Diagnostics(assessed=cell_count > 0, details={"outlier_rate": rate})


def find_depth_column(table: Table, selection: ColumnSelection) -> Hashable | None:
    """Return the column of depths: the user's trend if it is one, or by default the first that is recognized."""
    depths = get_columns_with_role(table, "depth")
    if selection.trend is None:
        return "depth" if "depth" in depths else next(iter(depths), None)
    trend = resolve_columns(table, selection.trend)
    return trend[0] if len(trend) == 1 and trend[0] in depths else None


def has_learned_quantities(table: Table, selection: ColumnSelection) -> bool:
    """Return whether the table has depths, and a variable for which there are default parameters."""
    depth = find_depth_column(table, selection)
    requested = None if selection.variables is None else resolve_columns(table, selection.variables)
    if depth is None or depth in (requested or ()) or np.isnan(table.get_numeric_column(depth).values).all():
        return False
    variables = requested or table.frame.columns.tolist()
    return any(find_learned_quantity(table, name, load_default_parameters()) for name in variables)


def get_context(data: PreparedData) -> dict[str, Hashable]:
    """Return the column for each of `hierarchical_columns.CONTEXT_NAMES` that the batch has."""
    columns = data.columns
    context = find_context_columns(data.table, columns.context) | {"depth": columns.trend_columns[0]}
    if columns.group is not None:
        quantity = get_quantity(data.table, columns.group)
        is_site = columns.site is None and quantity is not None and quantity.role == "site"
        context["site" if is_site else "stratum"] = columns.group
    return context


def _exclude_cone_channels(table: Table, columns: ColumnRoles) -> ColumnRoles:
    """Readings a few centimeters apart need the curve model, however short the sounding."""
    channels = [
        name for name in columns.variables if (quantity := get_quantity(table, name)) and quantity.is_cone_channel
    ]
    if len(channels) == len(columns.variables) or table.provenance.format_name != "ags":
        return columns
    return replace(
        columns,
        variables=[name for name in columns.variables if name not in channels],
        left_out={**columns.left_out, **dict.fromkeys(channels, "it is a cone sounding, which profile assesses")},
    )


def _rank_sites(data: PreparedData, context: Mapping[str, Hashable]) -> IntArray:
    """Return a rank for each site code, from the hashes of its labels, so that it does not depend on row order."""
    codes, grouping = get_site_codes(data, context), data.grouping
    keys = np.zeros(codes.max() + 1, np.uint64)
    np.maximum.at(keys, codes, grouping.stream_keys[grouping.group_index_by_row])
    return np.argsort(np.argsort(keys, kind="stable"))


def _compute_quantiles(
    data: PreparedData, model: GroundModel, cells: GroundCells, output: core.CellScores
) -> FloatArray:
    """(3, cell_count): the median and the 95% range of each cell's correct value, on its column's scale."""
    dof, quantiles = model.parameters.degrees_of_freedom, np.empty((3, len(cells.row_indices)))
    offsets = np.searchsorted(cells.column_indices, np.arange(len(data.variables) + 1))
    for index, (name, column) in enumerate(zip(data.variables, model.column_models, strict=True)):
        quantity, scale = model.parameters.quantities[column.quantity_index], data.scales[name]
        in_column = slice(offsets[index], offsets[index + 1])
        variance_ratio = dof / (dof - 2) * (1 + quantity.tail_probability * quantity.tail_std**2)
        half_width = _T_QUANTILE_975 * np.sqrt(variance_ratio * output["variance"][in_column])
        values = column.inverse_transform(output["mean"][in_column] + np.outer([0, -1, 1], half_width), quantity)
        if (known := get_quantity(data.table, name)) and (match := data.table.get_match(name)) and match.factor:
            values = np.clip(values, known.minimum / match.factor, known.maximum / match.factor)
        if scale.name == "log":
            values = np.maximum(values, _MIN_LOWER_RATIO * np.where(values[0] > 0, values[0], values[2]))
        quantiles[:, in_column] = scale.forward(values)
    return quantiles
