"""Locates the table in a grid: its header, its data rows, and the rows that are not data."""

import re
from dataclasses import replace
from functools import reduce
from itertools import compress

import numpy as np

from geosieve.errors import DataError, NoResultsError
from geosieve.quantities import recognise
from geosieve.readers.grid.cells import Grid, count_by_row
from geosieve.readers.grid.header import Header, find_header
from geosieve.readers.grid.summaries import find_summary_rows
from geosieve.tables.cell_parser import CellKind
from geosieve.tables.location import format_column_letters
from geosieve.utils.array_types import BoolArray, IntArray
from geosieve.utils.value_class import value_class

# A lone cell this many lines below the table is not part of it.
_MIN_STRAY_DISTANCE = 20
_MIN_MAIN_ROW_COUNT = 20
_TYPICAL_ROW_SAMPLE_SIZE = 5000


@value_class
class Layout:
    """The header of a table, the indices of its data rows, and notes on the rows that were skipped."""

    header: Header
    rows: IntArray
    notes: list[str]


def remove_side_tables(grid: Grid) -> tuple[Grid, list[str]]:
    """Remove short blocks of cells that an empty column separates from the table on their left. Return any note."""
    is_filled = np.append(grid.kinds.any(axis=1), [False])
    is_start = is_filled[:-1] & (np.roll(is_filled, 1)[:-1] <= (np.diff(grid.field_indices, prepend=[-1]) > 1))
    for start in np.flatnonzero(is_start)[1:].tolist() if len(grid.columns) > 2 else ():
        left_rows = np.flatnonzero(grid.is_number[:start].any(axis=0))
        right_rows = np.flatnonzero(grid.kinds[start:].any(axis=0))
        if len(left_rows) < _MIN_MAIN_ROW_COUNT or count_by_row(grid.is_number[:start]).max() < 2:
            continue
        # Sparse results after a spacer column are spread over the rows of the table.
        if right_rows[-1] < left_rows[len(left_rows) // 4] and grid.is_number[start:].any():
            field_index = grid.field_indices[start]
            label = field_index + 1 if grid.sheet is None else format_column_letters(field_index)
            note = f"Skipped a separate, shorter table in {grid.name}, from column {label} onwards."
            return replace(grid, columns=grid.columns[:start], field_indices=grid.field_indices[:start]), [note]
    return grid, []


def find_layout(grid: Grid) -> Layout:
    """Return where the table lies in `grid`."""
    if not grid.columns:
        raise NoResultsError(f"{grid.name} is empty.")
    is_filled = grid.kinds.any(axis=0)
    number_counts = count_by_row(grid.is_number)
    if not number_counts.any():
        raise _create_no_results_error(grid, "it has no numbers" if is_filled.any() else "it is empty")
    filled_rows = np.flatnonzero(is_filled)
    header = find_header(grid, filled_rows, number_counts)
    titles = filled_rows[: np.searchsorted(filled_rows, header.rows[0])].tolist()
    if np.count_nonzero(number_counts[titles] > max(2, header.is_numeric.sum() / 2)) > 2:
        raise _create_second_table_error(grid, header.rows[0])

    body = filled_rows[np.searchsorted(filled_rows, max(header.rows + header.metadata_rows), "right") :]
    skipped = {"above the header": titles, "as further lines of the header": header.metadata_rows}
    if len(body):
        skipped |= _find_non_data_rows(grid, header, body, titles)
    is_data = is_filled
    is_data[: body[0] if len(body) else None] = False
    for rows in skipped.values():
        is_data[rows] = False
    if not (is_data & (number_counts > 0)).any():
        raise _create_no_results_error(grid, "there are no numbers below its header")
    _check_widths(grid, header, is_data)
    notes = [f"Skipped {grid.format_rows(rows)} of {grid.name}, {reason}." for reason, rows in skipped.items() if rows]
    data_rows = body if np.count_nonzero(is_data) == len(body) else np.flatnonzero(is_data)
    return Layout(header=header, rows=data_rows, notes=notes)


def _create_no_results_error(grid: Grid, detail: str) -> NoResultsError:
    return NoResultsError(f"{grid.name} holds no test results: {detail}.", detail)


def _create_second_table_error(grid: Grid, row: int) -> DataError:
    return DataError(
        f"{grid.name}, {grid.format_rows([row])} starts a second table with other columns. "
        "Give each table its own file or sheet."
    )


def _find_non_data_rows(grid: Grid, header: Header, body: IntArray, titles: list[int]) -> dict[str, list[int]]:
    """Return the rows of `body` that are not data, by reason."""
    is_numeric = header.is_numeric
    typical_count = float(np.median(count_by_row(grid.is_number[:, body[:_TYPICAL_ROW_SAMPLE_SIZE]][is_numeric])))
    summaries = find_summary_rows(grid, body, is_numeric)

    end, footnotes, summary_set = len(body), [], set(summaries)
    while end > 1 and (body[end - 1] in summary_set or _is_footnote(grid, body[:end], is_numeric, typical_count)):
        end -= 1
        if body[end] not in summary_set:
            footnotes.append(int(body[end]))

    repeats, headings = [], []
    known_rows = header.rows + header.metadata_rows + titles
    known_texts = {tuple(text.casefold() for text in grid.get_row_texts(row)) for row in known_rows}
    rows = np.flatnonzero(reduce(np.logical_or, compress(grid.is_text, is_numeric), np.zeros(len(grid.lines), bool)))
    rows = rows[(rows >= body[0]) & (rows <= body[end - 1])]
    number_counts, text_counts = (count_by_row(mask[:, rows][is_numeric]) for mask in (grid.is_number, grid.is_text))
    is_wordy = number_counts <= text_counts
    for row, number_count in zip(rows[is_wordy].tolist(), number_counts[is_wordy].tolist(), strict=True):
        texts = grid.get_row_texts(row)
        if row in summary_set:
            continue
        if tuple(text.casefold() for text in texts) in known_texts:
            repeats.append(row)
        elif number_count == 0 and np.count_nonzero(grid.kinds[:, row]) == 1:
            headings.append(row)
        elif number_count == 0 and sum(bool(recognise(texts[index])) for index in np.flatnonzero(is_numeric)) > 1:
            raise _create_second_table_error(grid, row)
    return {
        "as a repeat of the header": repeats,
        "as a summary of other rows": summaries,
        "as text within the table": headings,
        "as notes below the table": footnotes[::-1],
    }


def _is_footnote(grid: Grid, rows: IntArray, is_numeric: BoolArray, typical_count: float) -> bool:
    """Return whether the last of `rows` is a note, given the typical count of numbers in a data row."""
    row, previous_row = int(rows[-1]), int(rows[-2])
    kinds = grid.kinds[:, row]
    if np.count_nonzero(kinds) == 1 and grid.lines[row] - grid.lines[previous_row] >= _MIN_STRAY_DISTANCE:
        return True
    texts = {index: grid.columns[index].get_text(row) for index in np.flatnonzero(kinds == CellKind.TEXT).tolist()}
    if not texts:
        return False
    number_count = np.count_nonzero(kinds[is_numeric] == CellKind.NUMBER)
    if np.isin(kinds[is_numeric], (CellKind.EMPTY, CellKind.TEXT)).all():
        return True
    first_index = min(texts)
    is_leading = not kinds[:first_index].any()
    if is_leading and not is_numeric[first_index]:
        # A label of the same form as the one above it, such as BH2 below BH1, starts a data row.
        label, above = texts[first_index], grid.columns[first_index].get_text(previous_row)
        if re.sub(r"\d+", "0", label) == re.sub(r"\d+", "0", above) and not label.endswith(":"):
            return False
    is_at_margin = number_count < 2 or first_index == np.argmax(is_numeric)
    is_caption = is_leading and ((is_numeric[first_index] and is_at_margin) or texts[first_index].endswith(":"))
    has_prose = any(is_numeric[index] and len(text.split()) > 2 for index, text in texts.items())
    return bool(2 * number_count < typical_count and (is_caption or (has_prose and number_count < 2)))


def _check_widths(grid: Grid, header: Header, is_data: BoolArray) -> None:
    """Refuse numbers beyond the header's last field, where an unquoted delimiter has shifted them."""
    if grid.widths is None:
        return
    width = grid.widths[header.rows].max()
    is_too_wide = is_data & grid.is_number[width:].any(axis=0)
    if is_too_wide.any():
        row = int(np.argmax(is_too_wide))
        raise DataError(
            f"{grid.name}, {grid.format_rows([row])} has {grid.widths[row]} fields but the header has {width}. "
            "Name every column, and put quotes around any value that holds the separator, such as a decimal comma."
        )
