from typing import TypedDict, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "COMMA_FLAG",
    "DECIMALS_MASK",
    "POINT_FLAG",
    "TEXT_FLAG",
    "mask_identifiers",
    "parse_delimited",
    "scan_strings",
]

DECIMALS_MASK: int
POINT_FLAG: int
COMMA_FLAG: int
TEXT_FLAG: int

@type_check_only
class ScannedColumn(TypedDict):
    values: NDArray[np.float64]
    formats: NDArray[np.uint8]
    is_number: NDArray[np.bool_]
    text_codes: NDArray[np.int32]
    text: NDArray[np.uint8]
    text_offsets: NDArray[np.int64]
    is_text_number: NDArray[np.bool_]

@type_check_only
class ScannedGrid(TypedDict):
    columns: list[ScannedColumn]
    lines: NDArray[np.uint32]
    widths: NDArray[np.uint32]
    line_count: int

def mask_identifiers(text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> NDArray[np.bool_]: ...
def parse_delimited(text: NDArray[np.uint8], delimiter: int, max_columns: int, max_cells: int) -> ScannedGrid: ...
def scan_strings(text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> ScannedColumn: ...
