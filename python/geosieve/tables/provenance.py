"""What a reader knows about a table beyond its values."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from geosieve.quantities import Match
from geosieve.tables.cell_parser import ParsedColumn
from geosieve.tables.findings import Finding, RuleViolation
from geosieve.tables.location import CellLocation
from geosieve.utils.array_types import BoolArray, IntArray
from geosieve.utils.value_class import value_class

type Locator = Callable[[int, Hashable], CellLocation | None]


@value_class
class Provenance:
    """The source and metadata of a table. Row indices refer to the frame that the reader returned.

    Attributes:
        format_name: "ags", "delimited", "workbook", "parquet", "gef" and so on; empty for a DataFrame.
        encoding: The encoding of a text file.
        delimiter: The field delimiter of a delimited file; " " means a run of spaces.
        locate: Returns the location of a cell from its row index and column, or None if it has none.
        units: Units that are stated outside the headers.
        parsed_columns: Columns that the reader has parsed. They override the frame.
        matches: Quantities that the reader has identified. They override the headers.
        test_types: The kind of test of each cell of a column, such as its AGS heading.
        group: The column of strata, if the format has one.
        descriptive: Columns that are known not to be measurements.
        layers: The log, with the columns [site,] hole, top, base, description, stratum and legend.
        unread_row_counts: The size of each group or sheet that was not read.
        is_traced: The table is a DataFrame that came from `read`, and may differ from the file at `path`.
        digest: The SHA-256 of the input, if the reader has computed it.
    """

    name: str
    path: Path | None = None
    format_name: str = ""
    encoding: str | None = None
    delimiter: str | None = None
    locate: Locator | None = None
    units: Mapping[Hashable, str] = field(default_factory=dict)
    parsed_columns: Mapping[Hashable, ParsedColumn] = field(default_factory=dict)
    matches: Mapping[Hashable, Match | None] = field(default_factory=dict)
    test_types: Mapping[Hashable, pd.Categorical] = field(default_factory=dict)
    notes: Sequence[str] = ()
    group: Hashable | None = None
    descriptive: frozenset[Hashable] = frozenset()
    findings: Sequence[Finding] = ()
    violations: Sequence[RuleViolation] = ()
    layers: pd.DataFrame | None = None
    unread_row_counts: Mapping[str, int] = field(default_factory=dict)
    is_traced: bool = False
    digest: str | None = None


def select_violation_cells(violation: RuleViolation, mask: BoolArray, row_indices: IntArray) -> RuleViolation:
    """Return `violation` restricted to its cells under `mask`, with `row_indices` as the rows of all its cells."""
    reasons = violation.reasons
    if not isinstance(reasons, str):
        reasons = [reasons[index] for index in np.flatnonzero(mask).tolist()]
    return replace(violation, row_indices=row_indices[mask], reasons=reasons)


def reindex_violations(
    violations: Sequence[RuleViolation], find_rows: Callable[[IntArray], IntArray]
) -> list[RuleViolation]:
    """Return `violations` with each row index mapped by `find_rows`. Rows that map to -1 are dropped."""
    reindexed = []
    for violation in violations:
        row_indices = find_rows(np.asarray(violation.row_indices))
        if (is_present := row_indices >= 0).any():
            reindexed.append(select_violation_cells(violation, is_present, row_indices))
    return reindexed


def drop_changed_cells(
    violations: Sequence[RuleViolation], is_changed_by_column: Mapping[Hashable, BoolArray]
) -> list[RuleViolation]:
    """Return `violations` without the changed cells, and without the other members of a relation that has one."""

    def list_cells(violation: RuleViolation) -> list[tuple[int, str]]:
        rows, reasons = np.asarray(violation.row_indices).tolist(), violation.reasons
        return list(zip(rows, [reasons] * len(rows) if isinstance(reasons, str) else reasons, strict=True))

    changed_cells = [
        {(row, reason) for row, reason in list_cells(violation) if is_changed[row]}
        if (is_changed := is_changed_by_column.get(violation.column)) is not None
        else set()
        for violation in violations
    ]
    changed_relations = set().union(
        *(cells for violation, cells in zip(violations, changed_cells, strict=True) if not violation.is_impossible)
    )
    remaining = []
    for violation, cells in zip(violations, changed_cells, strict=True):
        dropped = cells if violation.is_impossible else changed_relations
        is_kept = np.array([cell not in dropped for cell in list_cells(violation)], bool)
        if is_kept.any():
            remaining.append(select_violation_cells(violation, is_kept, np.asarray(violation.row_indices)))
    return remaining
