"""Problems that a reader, a rule or a method reports."""

from collections.abc import Hashable, Sequence
from typing import Literal

from geosieve.tables.location import CellLocation
from geosieve.utils.array_types import FloatArray, IntArray
from geosieve.utils.value_class import value_class

type FindingKind = Literal["rule", "statistical", "structure", "duplicate"]


@value_class
class RuleViolation:
    """Cells of one table column that violate a rule. Each becomes a row of `Result.outliers`.

    Attributes:
        reasons: One sentence for all the cells, or one for each.
        is_impossible: The values cannot be right, and are excluded from the fit. Otherwise the cells belong to a
            violated relation, and any member of it may be the wrong one.
        summary: If set, all the cells of a site that have this summary form one finding, with it as the reason.
            Otherwise the cells of one row that have the same reason form one finding.
        expected: What each cell should have been, if the rule shows it.
    """

    row_indices: IntArray
    column: Hashable
    reasons: str | Sequence[str]
    is_impossible: bool
    summary: str = ""
    expected: FloatArray | None = None


@value_class
class Finding:
    """A problem that is not a set of flagged table cells, such as a damaged line or a duplicate submission.

    It becomes one row of `Result.findings`. Its source is `location`, else the cell (`row_index`, `variable`).
    """

    kind: FindingKind
    reason: str
    variable: Hashable = ""
    cell_count: int = 1
    probability: float = 1.0
    location: CellLocation | None = None
    row_index: int | None = None
    site: Hashable | None = None
