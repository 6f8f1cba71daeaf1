"""Finds the rows that hold a statistic of other rows, such as the mean below each hole's samples."""

import re
from collections.abc import Callable

import numpy as np

from geosieve.readers.grid.cells import Grid
from geosieve.tables.cell_parser import CellKind
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray

_STATISTIC_BY_PATTERN: dict[str, Callable[[FloatArray], float | np.floating]] = {
    r"mean|average|avg|mittelwert|moyenne|gemiddelde|promedio|média|media|ortalama|среднее|平均值?": np.mean,
    r"median": np.median,
    r"(?:grand |sub-?)?totals?|sum|summe|toplam|合计": np.sum,
    r"min(?:imum)?|最小值": np.min,
    r"max(?:imum)?|最大值": np.max,
    r"count": len,
    r"sd|std|st(?:andar)?d?\.? ?dev(?:iation)?|标准差": lambda values: np.std(values, ddof=len(values) > 1),
    r"cov": lambda values: np.std(values, ddof=len(values) > 1) / (np.mean(values) or 1),
}
_SUFFIX = r"(?: values?)?[.:]?"
_SUMMARY = f"^(?:{'|'.join(_STATISTIC_BY_PATTERN)}){_SUFFIX}$"
# Words that are also the names of sites, test types or categories.
_AMBIGUOUS_LABEL = re.compile(r"total|sum|min|max|sd|std|cov|count|media", re.IGNORECASE)
_MAX_COMPARED_ROWS = 5000


def find_summary_rows(grid: Grid, body: IntArray, is_numeric: BoolArray) -> list[int]:
    """Return the rows of `body` that are labelled with the name of a statistic, and are not data."""
    label_columns: dict[int, int] = {}
    for index, column in enumerate(grid.columns):
        if len(column.texts) and grid.is_text[index, body[0] :].any():
            rows = np.flatnonzero(column.match_texts(_SUMMARY))
            rows = rows[rows >= body[0]]
            # A word that fills much of a column of labels is a category.
            if is_numeric[index] or len(rows) <= max(8, len(body) / 4):
                label_columns = dict.fromkeys(rows.tolist(), index) | label_columns
    if not label_columns:
        return []
    data_rows = np.delete(body, np.searchsorted(body, list(label_columns)))
    is_always_filled = (grid.kinds[:, data_rows] > 0).all(axis=1) & (len(data_rows) > 0)
    summaries: list[int] = []
    for row, index in sorted(label_columns.items()):
        label, kinds = grid.columns[index].get_text(row), grid.kinds[:, row]
        is_first_cell = not kinds[:index].any()
        if is_numeric[index]:
            # "SD" or "max" among the results of a sample is a remark.
            is_summary = not (kinds[:index] == CellKind.NUMBER).any() or not _AMBIGUOUS_LABEL.fullmatch(label)
        else:
            follows_summary = bool(summaries) and summaries[-1] == row - 1
            # Every sample has its depth and its labels, which a summary leaves empty.
            lacks_key = not kinds[:3][is_always_filled[:3]].all()
            is_summary = lacks_key or (is_first_cell and (follows_summary or not _AMBIGUOUS_LABEL.fullmatch(label)))
        block_start = next((summary for summary in reversed(summaries) if summary < row - 8), 0)
        starts = {0, block_start, *summaries[-1:]}
        if is_summary or any(_matches_statistic(grid, row, label, data_rows, start, is_numeric) for start in starts):
            summaries.append(row)
    return summaries


def _matches_statistic(
    grid: Grid, row: int, label: str, data_rows: IntArray, start_row: int, is_numeric: BoolArray
) -> bool:
    """Return whether most numbers in `row` equal the statistic `label` of the data rows from `start_row` down to it."""
    rows = data_rows[np.searchsorted(data_rows, start_row) : np.searchsorted(data_rows, row)]
    statistics = (
        statistic
        for pattern, statistic in _STATISTIC_BY_PATTERN.items()
        if re.fullmatch(f"(?:{pattern}){_SUFFIX}", label, re.IGNORECASE)
    )
    compute_statistic = next(statistics, None)
    # Only the last summary of a long table is compared with all of it, which keeps the search linear.
    if compute_statistic is None or len(rows) < 2 or (len(rows) > _MAX_COMPARED_ROWS and row < data_rows[-1]):
        return False
    agreements = []
    for index in np.flatnonzero(is_numeric & grid.is_number[:, row]).tolist():
        column = grid.columns[index].comma_values
        values = column[rows][np.isfinite(column[rows])]
        if len(values):
            with np.errstate(all="ignore"):
                agreements.append(np.isclose(column[row], compute_statistic(values), rtol=0.02, atol=0))
    return 2 * sum(agreements) > len(agreements)
