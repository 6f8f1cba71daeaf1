"""The location of a cell in its source file."""

import math
from collections.abc import Hashable
from dataclasses import field

from geosieve.utils.value_class import value_class


@value_class
class CellLocation:
    """Where a value was read, precisely enough to write a correction back.

    Attributes:
        file_name: The file's path relative to the input: its name, or `subdirectory/name` in a directory or archive.
        line: The 1-based line of a text file, or the row of a sheet.
        record: The 1-based record, in a source that has no lines, such as Parquet or SQL.
        sheet: The sheet of a workbook.
        field_index: The 0-based field within the line, or the column of a sheet.
        heading: The heading of the field, in a format where it differs from the column name, such as AGS.
        detail: Further text that identifies the value within its line, such as "reading at 3.52 m".
        unit_factor: The value in the table divided by the number in the file.
        repeats: Other fields that state the same result, and that a correction must also change.
        record_key: In a long table, the identifier of the value's record, or else its index label.
        unit: The unit of the field, as written.
        stated_value: The number in this field, in the unit of the table, if the cell may differ from it.
        keys: The headings and text of the fields that identify the record, such as a laboratory's sample references.
    """

    file_name: str
    line: int | None = None
    record: int | None = None
    sheet: str | None = None
    field_index: int | None = None
    heading: str | None = None
    detail: str | None = None
    unit_factor: float = 1.0
    repeats: tuple[CellLocation, ...] = ()
    record_key: Hashable | None = None
    unit: str = field(default="", compare=False)
    stated_value: float = field(default=math.nan, compare=False)
    keys: tuple[tuple[str, str], ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        parts = [self.file_name]
        if self.sheet is not None:
            parts.append(f"{self.sheet}!{format_column_letters(self.field_index or 0)}{self.line}")
        elif self.line is not None:
            parts.append(f"line {self.line}")
        elif self.record is not None:
            parts.append(f"record {self.record}")
        if self.detail:
            parts.append(self.detail)
        return ", ".join(parts) + (f" ({self.heading})" if self.heading else "")


def format_column_letters(column_index: int) -> str:
    """Return the spreadsheet name of a 0-based column: A, B, ..., Z, AA."""
    prefix_index, letter_index = divmod(column_index, 26)
    return (format_column_letters(prefix_index - 1) if prefix_index else "") + chr(ord("A") + letter_index)
