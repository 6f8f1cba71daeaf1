"""The outcome of a run as plain data, which the report, the writers and the public `Result` all read."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from geosieve.methods.base import Diagnostics, FitDetails, MethodInfo
from geosieve.methods.prior import Prior
from geosieve.preprocessing.data import PreprocessingPlan
from geosieve.preprocessing.decisions import ResolvedDecision
from geosieve.preprocessing.scales import Scale
from geosieve.tables.findings import Finding
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray, ObjectArray
from geosieve.utils.json_types import JsonObject
from geosieve.utils.value_class import value_class

# A row is reported as another soil above this probability.
OTHER_SOIL_THRESHOLD = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class CellEstimates:
    """Arrays of shape (row_count, variable_count), in the user's units. NaN and False where a cell was not assessed.

    `expected`, `lower` and `upper` are the median and 95% range of a cell, given everything but the cell itself.
    """

    value: FloatArray
    probability: FloatArray
    flag: BoolArray
    expected: FloatArray
    lower: FloatArray
    upper: FloatArray


@value_class
class RowEstimates:
    """Arrays of shape (row_count,). `other_soil` is None under a method that has no such component."""

    probability: FloatArray
    other_soil: FloatArray | None


@value_class
class FlaggedCells:
    """Parallel arrays with one entry for each flagged cell, most probable first. A trend column can be flagged too.

    Attributes:
        is_rule: The cell violates a rule. Otherwise the flag is statistical.
        is_impossible: A rule excludes the value itself, not only its relation to other cells.
        is_statistical: The method flags the cell, whether or not a rule does.
        summary: The reason of the finding that the cell belongs to. "" if the cell is a finding of its own.
        spans_rows: The finding covers all the site's cells with this summary, not only those of one row.
        share: The cell's share of its row's `probability`, under a method that ranks rows.
        site: The label of the cell's site, in a screening.
    """

    row_index: IntArray
    variable: ObjectArray
    value: FloatArray
    probability: FloatArray
    expected: FloatArray
    lower: FloatArray
    upper: FloatArray
    is_rule: BoolArray
    is_impossible: BoolArray
    is_statistical: BoolArray
    reason: ObjectArray
    summary: ObjectArray
    spans_rows: BoolArray
    share: FloatArray | None = None
    site: ObjectArray | None = None

    def __len__(self) -> int:
        return len(self.row_index)


@value_class
class SkippedCells:
    """Parallel arrays with one entry for each non-empty cell that was not assessed, in row order."""

    row_index: IntArray
    variable: ObjectArray
    reason: ObjectArray

    def __len__(self) -> int:
        return len(self.row_index)


@value_class
class Totals:
    """The number of input rows, and of the values that were and were not assessed."""

    row_count: int
    assessed_count: int
    skipped_count: int


@value_class
class CellStore:
    """The results for every cell and row.

    For an input that is too large for memory they are in Parquet files under `directory`. The arrays then have no
    rows, and `ResultData.table` holds only the rows that have a flag.
    """

    cells: CellEstimates
    rows: RowEstimates
    skipped: SkippedCells
    directory: Path | None = None


@value_class
class ResultData:
    """Everything that a run produced. Row indices count the rows of `table`.

    Attributes:
        table: The input, with the decisions applied to its parsed columns.
        measured_table: The input before any decision.
        trend: The columns that the mean follows. Empty for a constant mean.
        left_out: Why each other column was not used.
        findings: The problems that are not flagged cells. `results.findings.group_findings` joins them with `flags`.
        notes: Sentences for the user, without the method's caveat and the count of skipped values.
        settings: The options that change the result.
        sites: In a screening, one row for each site.
        flag_columns: Further columns of `Result.outliers`, with an entry for each of `flags`.
        changes: The differences from a previous run, if one was given.
        added_columns: Columns of `table` that are not in the input: keys that combine several columns.
    """

    method: MethodInfo
    table: Table
    measured_table: Table
    decisions: Sequence[ResolvedDecision]
    variables: list[Hashable]
    trend: list[Hashable]
    scales: Mapping[Hashable, Scale]
    group: Hashable | None
    site: Hashable | None
    left_out: Mapping[Hashable, str]
    plan: PreprocessingPlan
    store: CellStore
    flags: FlaggedCells
    findings: Sequence[Finding]
    totals: Totals
    notes: Sequence[str]
    settings: JsonObject
    diagnostics: Diagnostics
    details: FitDetails
    sites: pd.DataFrame | None
    prior: Prior | None
    flag_columns: Mapping[Hashable, ObjectArray] = field(default_factory=dict)
    changes: pd.DataFrame | None = None
    added_columns: Sequence[Hashable] = ()

    @property
    def cells(self) -> CellEstimates:
        """The arrays of every cell."""
        return self.store.cells

    @property
    def rows(self) -> RowEstimates:
        """The arrays of every row."""
        return self.store.rows

    @property
    def skipped(self) -> SkippedCells:
        """The cells that were not assessed."""
        return self.store.skipped

    @property
    def is_in_memory(self) -> bool:
        """Whether `table`, `cells`, `rows` and `skipped` cover the whole input."""
        return self.store.directory is None

    def get_diagnostics(self) -> JsonObject:
        """Return the diagnostics as JSON values."""
        verdict = {"converged": self.diagnostics.converged, "assessed": self.diagnostics.assessed}
        return {**verdict, **self.diagnostics.details, **self.details.diagnostics}

    def list_all_notes(self) -> list[str]:
        """Return `notes`, the method's caveat and the count of skipped values."""
        notes = [*self.notes, self.method.caveat] if self.method.caveat else list(self.notes)
        if count := self.totals.skipped_count:
            notes.append(f"{count:,} {'value was' if count == 1 else 'values were'} not assessed.")
        return notes
