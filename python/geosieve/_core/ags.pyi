from collections.abc import Callable, Sequence
from typing import Literal, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = ["Reader"]

@type_check_only
class Column(TypedDict):
    values: NDArray[np.float64]
    status: NDArray[np.uint8]
    limit: NDArray[np.float64] | None
    raw_text: dict[int, str]
    headings: list[str]
    # One element for each field that states a cell, sorted by row. A row's first is cited, and the others repeat it.
    source_rows: NDArray[np.int64]
    source_headings: NDArray[np.int32]
    source_factors: NDArray[np.float64]
    source_values: NDArray[np.float64]
    # (source_count, 4): line, field index, string index of the unit, string index of the record's keys.
    source_fields: NDArray[np.int32]

@type_check_only
class Frame(TypedDict):
    row_count: int
    # String indices; -1 is none.
    labels: dict[str, NDArray[np.int32]]
    numbers: dict[str, Column]

@type_check_only
class Finding(TypedDict):
    kind: Literal["rule", "structure", "duplicate"]
    reason: str
    cell_count: int
    line: int
    field_index: int | None
    heading: str
    unit: str
    keys: str

@type_check_only
class Violation(TypedDict):
    column: str
    row_indices: list[int]
    reasons: list[str]
    summary: str
    is_impossible: bool

@type_check_only
class FileSummary(TypedDict):
    row_count: int
    layer_count: int
    label_byte_count: int
    notes: list[str]
    findings: list[Finding]
    violations: list[Violation]
    unread_groups: dict[str, int]
    series_groups: dict[str, int]
    empty_records: dict[str, int]
    repeat_count: int
    multistage_count: int

@type_check_only
class Investigations(TypedDict):
    string_data: bytes
    string_offsets: NDArray[np.int64]
    results: Frame
    layers: Frame
    files: list[FileSummary]

@final
class Reader:
    def __new__(
        cls,
        schema: str,
        get_conversion_factor: Callable[[str, str], float | None],
        parse_cell: Callable[[str, str], tuple[float, int, float]],
    ) -> Reader: ...
    def read(
        self, texts: Sequence[NDArray[np.uint8]], *, group_name: str | None = None, thread_count: int | None = None
    ) -> Investigations: ...
