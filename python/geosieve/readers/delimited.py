"""Reads CSV, TSV and other delimited text."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geosieve._core.delimited import TEXT_FLAG, parse_delimited
from geosieve._core.text import decode_utf8
from geosieve.errors import DataError
from geosieve.readers import limits
from geosieve.readers.fixed_width import align_fields
from geosieve.readers.grid.cells import Grid
from geosieve.readers.grid.convert import convert_grid_to_table
from geosieve.readers.text import DecodedText, encode_utf8
from geosieve.tables.cell_column import CellColumn
from geosieve.tables.cell_parser import CellKind, tokenize_cell
from geosieve.tables.table import Table
from geosieve.utils.array_types import ByteArray
from geosieve.utils.threads import map_columns

_SAMPLE_BYTES = 100_000
_SAMPLE_LINES = 300


class _Split(NamedTuple):
    """What one delimiter yields in the lines that it splits."""

    number_count: int = 0
    line_count: int = 0
    field_count: int = 0


def read_delimited(path: Path, decoded: DecodedText) -> Table:
    """Return the table in the text of a delimited file."""
    return convert_grid_to_table(parse_delimited_grid(path.name, decoded), path)


def parse_delimited_grid(name: str, decoded: DecodedText) -> Grid:
    """Split the text of the file `name` into cells."""
    delimiter = _detect_delimiter(decoded.get_head(_SAMPLE_BYTES))
    grid = _parse_grid(name, decoded.content, delimiter)
    if delimiter == " " and (aligned := align_fields(decoded.text, grid)):
        return replace(_parse_grid(name, encode_utf8(aligned.text), delimiter), aligned_fields=aligned.fields_by_line)
    return grid


def _parse_grid(name: str, content: ByteArray, delimiter: str) -> Grid:
    try:
        scanned = parse_delimited(content, ord(delimiter), limits.MAX_COLUMNS, limits.MAX_CELLS)
    except OverflowError as error:
        # The parser stops at the limit, so the full size is estimated from the text.
        _, parsed_column_count = error.args
        text = decode_utf8(content)
        column_count = max(line.count(delimiter) + 1 for line in text[:_SAMPLE_BYTES].split("\n"))
        row_count = text.count("\n") + (not text.endswith("\n"))
        limits.check_cell_count(name, row_count, max(column_count, parsed_column_count), limits.MAX_CELLS)
        raise
    grid = Grid(
        file_name=name,
        columns=map_columns(CellColumn.from_scanned, scanned["columns"], len(scanned["lines"])),
        lines=scanned["lines"].view(np.int32),
        field_indices=range(len(scanned["columns"])),
        delimiter=delimiter,
        widths=scanned["widths"].view(np.int32),
    )
    _check_quotes(grid, scanned["line_count"], delimiter)
    return grid


def _detect_delimiter(sample: str) -> str:
    """Return the delimiter that separates the most numbers in the first lines."""
    if declared := re.match(r'"?sep=([\t !#-+,/:-~])', sample):
        return declared[1]
    lines = [line for line in sample.split("\n")[:_SAMPLE_LINES] if line.strip()]
    if len(lines) > 1 and "," not in lines[0] and all(re.fullmatch(r"\s*[-+]?[\d.,]+\s*", line) for line in lines[1:]):
        # One column, in which a comma is the decimal separator.
        return "\t"
    sample = "\n".join(lines)
    splits = {delimiter: _measure_split(sample, delimiter) for delimiter in "\t;,|" if delimiter in sample}
    best = max(splits, key=splits.__getitem__, default=",")
    # A comma splits decimal commas into more numbers than there are, so any other delimiter in most lines wins.
    max_line_count = max((split.line_count for split in splits.values()), default=0)
    for delimiter in "\t;|":
        if (split := splits.get(delimiter)) and split.line_count:
            has_numbers = 2 * split.number_count >= splits[best].number_count
            if split.line_count >= max_line_count * (0.7 if has_numbers else 1):
                best = delimiter
                break
    other = splits.get(best, _Split())
    if " " in sample and other.line_count < len(lines):
        spaces = _measure_split(sample, " ")
        is_purer = spaces.number_count * other.field_count > other.number_count * spaces.field_count
        is_rare = 2 * other.line_count < spaces.line_count and spaces.number_count > other.number_count
        if is_rare or (is_purer and spaces.number_count >= max(other.number_count, spaces.line_count)):
            return " "
    return best


def _measure_split(sample: str, delimiter: str) -> _Split:
    scanned = parse_delimited(encode_utf8(sample), ord(delimiter), len(sample) + 1, len(sample) * _SAMPLE_LINES + 1)
    is_split = scanned["widths"] > 1
    number_count = 0
    for column in scanned["columns"][: limits.MAX_COLUMNS]:
        is_number = ~np.isnan(column["values"]) & is_split
        # "1," and "2," are not numbers that spaces separate.
        if delimiter == " ":
            is_number &= column["formats"] < TEXT_FLAG
        number_count += int(np.count_nonzero(is_number))
    return _Split(number_count, int(is_split.sum()), int(scanned["widths"][is_split].sum()))


def _check_quotes(grid: Grid, line_count: int, delimiter: str) -> None:
    """Refuse a quoted cell that includes later rows of the table."""
    if line_count <= len(grid.lines) or grid.widths is None:
        return
    for row in np.flatnonzero(np.diff(grid.lines, append=line_count + 1) > 1).tolist():
        for line in (line for column in grid.columns for line in column.get_text(row).split("\n")[1:]):
            fields = line.split(delimiter)
            is_row = len(fields) >= max(grid.widths[row], 2)
            if is_row and any(tokenize_cell(field.strip()).kind == CellKind.NUMBER for field in fields):
                raise DataError(
                    f"{grid.name}, line {grid.lines[row]} opens a quote that runs on into the next rows. "
                    "Close or remove it."
                )
