"""Assigns the fields of space-separated text to columns by their position, where counting them is not enough."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from geosieve.readers.grid.cells import Grid, count_by_row
from geosieve.utils.array_types import BoolArray, IntArray

type _Span = tuple[int, int]

_MAX_SAMPLED_LINES = 2000
# A header with one name per column may be this many characters out of line with its columns.
_MAX_HEADER_OFFSET = 8
# A word, with any unit in brackets that follows it.
_TOKEN = re.compile(r'"[^"]*"|[(\[][^)\]]*[)\]](?!\S)|\S+(?: [(\[][^)\]]*[)\]](?!\S))?')
# Words that single spaces separate.
_PHRASE = re.compile(r"\S+(?: \S+)*")


class AlignedText(NamedTuple):
    """Text with one field per column in every line, and the original field of each column in the changed lines."""

    text: str
    fields_by_line: Mapping[int, Mapping[int, int]]


def align_fields(text: str, grid: Grid) -> AlignedText | None:
    """Quote the fields that contain spaces, and insert empty ones. Return None if every line is already complete.

    Args:
        grid: `text`, split at every run of spaces.
    """
    widths, number_counts = grid.widths, count_by_row(grid.is_number)
    if widths is None or not number_counts.any():
        return None
    modal_width = int(np.bincount(widths, number_counts).argmax())
    is_irregular = (widths != modal_width) & grid.kinds.any(axis=0)
    if not is_irregular.any():
        return None
    lines = text.split("\n")
    is_data = 2 * number_counts >= np.median(number_counts[(widths == modal_width) & (number_counts > 0)])
    is_data &= 3 * number_counts >= widths
    regular_rows = np.flatnonzero(is_data & (widths == modal_width))
    data_rows = _find_data_block(is_data, regular_rows)[:_MAX_SAMPLED_LINES]
    spans = _find_column_spans([lines[line - 1].expandtabs() for line in grid.lines[data_rows].tolist()])
    is_aligned = len(spans) >= np.quantile(widths[data_rows], 0.25, method="lower")
    # A line with both an empty cell and a cell of two words has the usual number of fields.
    if is_aligned and (len(spans) != modal_width or is_irregular[data_rows].any()):
        is_irregular = grid.kinds.any(axis=0)
    fields_by_line = {}
    for line_number, holds_data in zip(grid.lines[is_irregular].tolist(), is_data[is_irregular].tolist(), strict=True):
        line = lines[line_number - 1].expandtabs()
        cells = _assign_cells(line, spans, is_data=holds_data) if is_aligned else _split_cells(line, modal_width)
        texts = [line[cell[0] : cell[1]].strip('"').replace('"', '""') if cell else "" for cell in cells]
        lines[line_number - 1] = " ".join(f'"{text}"' for text in texts)
        fields_by_line[line_number] = {index: len(line[: cell[0]].split()) for index, cell in enumerate(cells) if cell}
    return AlignedText("\n".join(lines), fields_by_line)


def _find_data_block(is_data: BoolArray, regular_rows: IntArray) -> IntArray:
    """Return the data rows between the header and the last regular row. Titles with numbers are not among them."""
    if not len(regular_rows):
        return np.arange(len(is_data))
    other_rows = np.flatnonzero(~is_data[: regular_rows[len(regular_rows) // 2]])
    first_row = other_rows[-1] + 1 if len(other_rows) else 0
    return first_row + np.flatnonzero(is_data[first_row : regular_rows[-1] + 1])


def _find_column_spans(lines: list[str]) -> list[_Span]:
    """Return the ranges of character positions that are occupied in any line. Words one space apart share a range."""
    is_occupied = bytearray(b" " * max(map(len, lines)))
    for line in lines:
        for match in re.finditer(r"\S+(?:(?<=[^\W\d]) [^\W\d]\S*)*", line):
            is_occupied[match.start() : match.end()] = b"x" * len(match[0])
    return [match.span() for match in re.finditer(rb"x+", is_occupied)]


def _split_cells(line: str, column_count: int) -> list[_Span | None]:
    """Return the cells of a line of unaligned text: its tokens or phrases, whichever match the number of columns."""
    start = 2 if line.startswith("# ") else 0
    tokens, phrases = ([match.span() for match in pattern.finditer(line, start)] for pattern in (_TOKEN, _PHRASE))
    return list(phrases if len(phrases) == column_count else tokens)


def _assign_cells(line: str, spans: list[_Span], *, is_data: bool) -> list[_Span | None]:
    """Return the range of characters that belongs to each column."""
    cells, tolerance = _split_cells(line, len(spans)), 0 if is_data else _MAX_HEADER_OFFSET
    if len(cells) == len(spans) and all(
        cell and _measure_gap(cell, span) <= _measure_gap(cell, other) + tolerance
        for cell, span in zip(cells, spans, strict=True)
        for other in spans
    ):
        return cells
    cells = [None] * len(spans)
    for phrase in _PHRASE.finditer(line):
        is_single = sum(_measure_gap(phrase.span(), span) == 0 for span in spans) <= 1
        for part in [phrase] if is_single else _TOKEN.finditer(line, *phrase.span()):
            start, end = part.span()
            # The column with the largest overlap, or else the smallest gap.
            index = max(range(len(spans)), key=lambda index: min(end, spans[index][1]) - max(start, spans[index][0]))
            cells[index] = ((cells[index] or (start, end))[0], end)
    return cells


def _measure_gap(first: _Span, second: _Span) -> int:
    return max(0, max(first[0], second[0]) - min(first[1], second[1]) + 1)
