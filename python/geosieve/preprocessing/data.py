"""The data that preprocessing passes to a method."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import field
from functools import cached_property

import numpy as np

from geosieve.models.inputs import ModelInput
from geosieve.preprocessing.columns import ColumnRoles
from geosieve.preprocessing.derived_columns import DerivedRelation
from geosieve.preprocessing.grouping import Grouping
from geosieve.preprocessing.rule_statistics import RuleStatistics
from geosieve.preprocessing.scales import Scale
from geosieve.tables.findings import Finding, RuleViolation
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray, StatusArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class


@value_class
class PreprocessingPolicy:
    """What a method requires of the preprocessing. The user's `scales` override both mappings.

    Attributes:
        default_scales: Scales that are used as they are.
        preferred_scales: The scales of a prior, which are used where the data allow.
        prefers_log_scale: Use logarithms for every column of positive values.
        excludes_derived_cells: Search for derived columns, and exclude their cells from the fit.
        supports_censoring: The method uses censored cells. Otherwise they are passed to it as missing.
    """

    default_scales: Mapping[Hashable, Scale] = field(default_factory=dict)
    preferred_scales: Mapping[Hashable, Scale] = field(default_factory=dict)
    prefers_log_scale: bool = False
    excludes_derived_cells: bool = True
    supports_censoring: bool = False


@value_class
class PreprocessingPlan:
    """The decisions that are made once, on a sample of the input, and applied to every batch.

    Attributes:
        log_floors: For a variable on the log scale, the value that stands in for a possible value of 0 or less. It is
            far below the column's other values, so the method decides whether such a cell is an error.
    """

    columns: ColumnRoles
    scales: Mapping[Hashable, Scale]
    log_floors: Mapping[Hashable, float]
    derived_relations: Sequence[DerivedRelation]
    rule_statistics: RuleStatistics
    supports_censoring: bool


@value_class
class PreparedData:
    """A batch of whole sites, ready for a method.

    `values`, `status` and `limit` follow the table's rows and are in its units. Their columns are `column_names`.

    Attributes:
        values: The numbers as written, impossible ones included. NaN where a cell holds no number.
        status: `CellStatus` codes. `INVALID` marks an impossible number; text is `MISSING` here.
        limit: The limit of a censored cell, and NaN for any other.
        findings: The rules' findings that flag no cell.
        applied_relations: The formulas of the derived columns that some group follows.
    """

    table: Table
    plan: PreprocessingPlan
    grouping: Grouping
    values: FloatArray
    status: StatusArray
    limit: FloatArray
    violations: Sequence[RuleViolation]
    findings: Sequence[Finding]
    applied_relations: Sequence[str]
    build_model_input: Callable[[], ModelInput]

    @cached_property
    def model_input(self) -> ModelInput:
        """The cells on the model's scale, by group. The hierarchical model and a rerun do without it."""
        return self.build_model_input()

    @property
    def columns(self) -> ColumnRoles:
        """The role of each column."""
        return self.plan.columns

    @property
    def scales(self) -> Mapping[Hashable, Scale]:
        """The scale of each of `column_names`."""
        return self.plan.scales

    @property
    def variables(self) -> list[Hashable]:
        """The columns that are assessed."""
        return self.plan.columns.variables

    @property
    def column_names(self) -> list[Hashable]:
        """The variables, and then every candidate trend column."""
        return self.plan.columns.model_columns

    @property
    def is_impossible(self) -> BoolArray:
        """(row_count, column_count): whether a rule excludes the value."""
        return np.asarray(self.status == CellStatus.INVALID)

    @property
    def used_trend_columns(self) -> list[Hashable]:
        """The trend columns that some group follows."""
        used_indices = np.unique(self.model_input.trend_index).tolist() if len(self.columns.trends) > 1 else [0]
        return [name for index, trend in enumerate(self.columns.trends) if index in used_indices for name in trend]

    def get_trend_column_indices(self) -> IntArray:
        """(row_count,): the index in `column_names` of the first trend column of each row's group."""
        return len(self.variables) + self.model_input.trend_index[self.grouping.group_index_by_row]
