"""Finds the header of the table in a grid, and combines its rows into one name and one unit per column."""

from collections import Counter

import numpy as np

from geosieve.errors import DataError
from geosieve.quantities import recognise, units
from geosieve.readers.grid.cells import Grid, count_by_column
from geosieve.tables.cell_parser import CellKind
from geosieve.utils.array_types import BoolArray, IntArray
from geosieve.utils.value_class import value_class

_MAX_HEADER_CANDIDATES = 200
_MAX_STACKED_ROWS = 4
_MAX_METADATA_ROWS = 30


@value_class
class Header:
    """The header of a table.

    Attributes:
        names, units: One for each column of the grid, empty where it has none.
        rows: The rows that hold the names and the units.
        metadata_rows: Further rows of text between the names and the data.
        is_numeric: Which columns hold mostly numbers below the header.
    """

    names: list[str]
    units: list[str]
    rows: list[int]
    metadata_rows: list[int]
    is_numeric: BoolArray


def find_header(grid: Grid, filled_rows: IntArray, number_counts: IntArray) -> Header:
    """Return the header, given the rows that are not empty and the count of numbers in every row."""
    main_row = _find_main_row(grid, filled_rows, number_counts)
    following = filled_rows[np.searchsorted(filled_rows, main_row, "right") :][:_MAX_METADATA_ROWS]
    has_numbers = number_counts[following] > 0
    first_number_row = following[np.argmax(has_numbers)] if has_numbers.any() else main_row + 1
    counts = count_by_column(grid.is_number[:, first_number_row:])
    # A row of units or symbols may include a number, so one more text than numbers is allowed.
    is_numeric = (counts > 0) & (counts + 2 > count_by_column(grid.is_text[:, first_number_row:]))

    layers, stated_units, rows = _read_stacked_rows(grid, main_row, following[:_MAX_STACKED_ROWS], is_numeric)
    names = _merge_layers(layers)
    above = grid.get_row_texts(main_row - 1) if main_row and not number_counts[main_row - 1] else []
    if _completes_names(above, names, is_numeric):
        names, rows = _merge_layers([above, names]), [main_row - 1, *rows]

    metadata_rows = []
    for row in following[following > rows[-1]].tolist():
        if number_counts[row] or not _is_metadata_row(grid, row, is_numeric):
            break
        metadata_rows.append(row)
        if not any(stated_units) and _is_units_row(grid, row, is_numeric):
            stated_units = _get_units(grid, row)
    return Header(names=names, units=stated_units, rows=rows, metadata_rows=metadata_rows, is_numeric=is_numeric)


def _find_main_row(grid: Grid, filled_rows: IntArray, number_counts: IntArray) -> int:
    """Return the row that gives the most names to the columns that hold numbers."""
    has_numbers = grid.is_number.any(axis=1)
    rows = filled_rows[:_MAX_HEADER_CANDIDATES]
    # The header precedes at least half of the numbers.
    rows = rows[np.cumsum(number_counts[rows]) - number_counts[rows] < number_counts.sum(dtype=np.int64) / 2]
    is_word = grid.kinds[:, rows] > CellKind.NUMBER.value
    word_counts = np.count_nonzero(is_word[has_numbers], axis=0)
    best_row, best_score = None, (0.0, 0, 0)
    for index in np.flatnonzero((word_counts > 0) & (2 * word_counts >= word_counts.max())).tolist():
        texts = grid.get_row_texts(rows[index])
        names = {texts[column] for column in np.flatnonzero(is_word[:, index] & has_numbers)}
        name_count = sum(0.5 if _is_unit(name) else 1.0 for name in names)
        # Words in a title that aligned text has spread over the columns name nothing known.
        score = (name_count, grid.delimiter == " " and sum(map(_is_known, names)), int(is_word[:, index].sum()))
        if score > best_score:
            best_row, best_score = int(rows[index]), score
    is_complete = 2 * best_score[0] >= has_numbers.sum()
    if best_row is not None and not number_counts[best_row] and (is_complete or not number_counts[:best_row].any()):
        return best_row
    has_few_numbers = best_row is not None and number_counts[best_row] < best_score[0] - 1
    if best_row is not None and is_complete and has_few_numbers and any(map(_is_known, grid.get_row_texts(best_row))):
        return best_row
    # A header may hold numbers itself, such as sieve sizes.
    for row in rows[: 1 + int(np.argmax(number_counts[rows] > 1))].tolist()[::-1]:
        if any(grid.is_text[column, row] and recognise(text) for column, text in enumerate(grid.get_row_texts(row))):
            return int(row)
    if best_row is not None and best_score[0] >= 2:
        return best_row
    raise DataError(f"{grid.name} has no header. Add a first row that names each column.")


def _read_stacked_rows(
    grid: Grid, main_row: int, following: IntArray, is_numeric: BoolArray
) -> tuple[list[list[str]], list[str], list[int]]:
    """Return the rows of names from `main_row` down, the units, and the indices of all those rows."""
    layers, stated_units, rows = [grid.get_row_texts(main_row)], [""] * len(is_numeric), [main_row]
    for row in following.tolist():
        texts = grid.get_row_texts(row)
        # A rule under the header, or the units of columns that have none.
        if "".join(texts).strip("-–—=_ "):
            word_count = int(np.count_nonzero(grid.is_text[is_numeric, row]))
            if not any(stated_units) and _is_units_row(grid, row, is_numeric):
                stated_units = _get_units(grid, row)
            elif not word_count or np.isin(grid.kinds[is_numeric, row], (CellKind.NUMBER, CellKind.BOUND)).any():
                break
            elif texts == layers[0] or _continues_names(layers[-1], texts, word_count, is_numeric):
                # Below the units, a row adds names only where those above are missing or unknown.
                is_clearer = sum(map(_is_known, texts)) > sum(map(_is_known, layers[-1])) + 1
                if any(stated_units) and not (is_clearer or _fills_gap(layers[-1], texts)):
                    break
                layers.append(texts)
            else:
                break
        rows.append(row)
    return layers, stated_units, rows


def _continues_names(upper: list[str], lower: list[str], word_count: int, is_numeric: BoolArray) -> bool:
    if word_count == is_numeric.sum() and sum(map(_is_known, lower)) > 1:
        return True
    return word_count > 1 and bool(2 * word_count > is_numeric.sum() or _fills_gap(upper, lower))


def _fills_gap(upper: list[str], lower: list[str]) -> bool:
    return any(below and not above for above, below in zip(upper, lower, strict=True))


def _completes_names(above: list[str], names: list[str], is_numeric: BoolArray) -> bool:
    """Return whether the row `above` belongs to the header: it separates repeated names, or supplies missing ones."""
    if sum(map(bool, above)) < 2:
        return False
    unnamed = [column for column in np.flatnonzero(is_numeric) if not names[column]]
    has_repeats = len(set(filter(None, names))) < len(list(filter(None, names)))
    is_wrapped = any(
        upper and not _is_known(name) and _is_known(f"{upper} {name}") for upper, name in zip(above, names, strict=True)
    )
    return has_repeats or is_wrapped or (bool(unnamed) and all(above[column] for column in unnamed))


def _is_known(name: str) -> bool:
    match = recognise(name)
    return match is not None and match.certain


def _is_unit(text: str) -> bool:
    return units.is_unit(text) or (text[:1] in "([" and text[-1:] in ")]")


def _is_units_row(grid: Grid, row: int, is_numeric: BoolArray) -> bool:
    """Return whether most cells over numeric columns are units, and one is a known unit or a short word."""
    texts, kinds = grid.get_row_texts(row), grid.kinds[:, row]
    columns = [column for column in np.flatnonzero(is_numeric).tolist() if texts[column]]
    words = [texts[column] for column in columns if kinds[column] == CellKind.TEXT]
    numbers = [texts[column] for column in columns if kinds[column] in (CellKind.NUMBER, CellKind.BOUND)]
    # 1 is the unit of a ratio.
    if not words or set(numbers) - {"1"} or 2 * sum(_is_unit(texts[column]) for column in columns) < len(columns):
        return False
    return any(map(_is_unit, words)) or (max(map(len, words)) < 8 and not numbers)


def _get_units(grid: Grid, row: int) -> list[str]:
    return [text.strip("()[] ") for text in grid.get_row_texts(row)]


def _is_metadata_row(grid: Grid, row: int, is_numeric: BoolArray) -> bool:
    """Return whether a row without numbers, between the header and the data, describes the columns."""
    word_count = np.count_nonzero(grid.is_text[is_numeric, row])
    return bool(word_count > 1 and 2 * word_count >= is_numeric.sum())


def _merge_layers(layers: list[list[str]]) -> list[str]:
    """Return one name per column from several header rows. An upper name spans the empty cells to its right."""
    names = layers[0]
    for lower in layers[1:]:
        counts, merged, span = Counter(lower), [], ""
        for above, below in zip(names, lower, strict=True):
            span = above or span
            merged.append(_merge_names(above, span, below, is_repeated=counts[below] > 1))
        names = merged
    return names


def _merge_names(above: str, span: str, below: str, *, is_repeated: bool) -> str:
    combined = f"{span} {below}".strip()
    if not below or below == above:
        return above
    if is_repeated:
        return below if span == below else combined
    if _is_known(below):
        return below
    if _is_known(combined) or (above and _is_unit(below)):
        return combined
    # "Liquid limit" over a footnote mark or the name of a standard.
    return above if recognise(above) and not recognise(below) and (len(below) < 3 or _is_known(above)) else below
