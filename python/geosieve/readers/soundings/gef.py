"""Cone soundings in the Geotechnical Exchange Format (GEF-CPT-Report)."""

import re
from collections import defaultdict
from pathlib import Path
from statistics import mode

import numpy as np

from geosieve.errors import DataError, NoResultsError
from geosieve.readers.soundings.channels import Channel, Sounding, build_table, parse_records
from geosieve.readers.text import DecodedText
from geosieve.tables.cell_parser import parse_cell
from geosieve.tables.table import Table
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class

# The last field of a #COLUMNINFO line is one of the standard's quantity numbers.
_QUANTITY_BY_NUMBER = {1: "length", 2: "qc", 3: "fs", 6: "u2", 11: "depth", 13: "qt"}
_OTHER_REPORTS = {"BORE": "a borehole log", "DISS": "a dissipation test", "SIEVE": "a sieve analysis"}

type _Header = defaultdict[str, list[str]]


@value_class
class _ColumnInfo:
    field_index: int
    unit: str
    quantity: str | None
    void: float | None


def read_gef(path: Path, decoded: DecodedText) -> Table:
    """Read the sounding in the text of a GEF file."""
    lines = decoded.text.split("\n")
    header, header_line_count = _parse_header(path, lines)
    report_codes = " ".join(header["REPORTCODE"] + header["PROCEDURECODE"]).upper()
    for code, description in _OTHER_REPORTS.items():
        if f"GEF-{code}" in report_codes:
            raise NoResultsError(f"{path.name} holds no test results: it is {description}, not a sounding.")
    columns = _parse_column_info(path, header)
    field_count = max(column.field_index for column in columns) + 1
    line_numbers, records = _split_records(header, lines, header_line_count, field_count)
    records = _remove_remarks(records, field_count, has_text_column=bool(header["COLUMNTEXT"]))
    values = parse_records(records, field_count, lambda index: f"{path.name}, line {line_numbers[index]}")

    channels: dict[str, Channel] = {}
    for column in columns:
        if column.quantity is not None and column.quantity not in channels:
            readings = values[:, column.field_index]
            readings = np.where(readings == column.void, np.nan, readings)
            # Some programs write depths as negative numbers.
            readings = abs(readings) if column.quantity in ("length", "depth") else readings
            channels[column.quantity] = Channel(values=readings, unit=column.unit, field_index=column.field_index)
    length = channels.pop("length", channels.get("depth"))
    if length is None or not channels.keys() - {"depth"}:
        raise NoResultsError(
            f"{path.name} holds no test results: its #COLUMNINFO lines must name a penetration length (quantity 1) "
            "and a cone reading (quantity 2, 3, 6 or 13)."
        )
    sounding = Sounding(name=path.stem, length=length, channels=channels, lines=np.array(line_numbers, dtype=int))
    return build_table(path, [sounding], "gef", decoded.encoding)


def _parse_header(path: Path, lines: list[str]) -> tuple[_Header, int]:
    """Return the text after each `#KEYWORD=`, and the number of lines up to and including `#EOH`."""
    header: _Header = defaultdict(list)
    for line_number, line in enumerate(lines, 1):
        keyword, _, text = line.strip().partition("=")
        if keyword.startswith("#"):
            if (keyword := keyword[1:].strip().upper()) == "EOH":
                return header, line_number
            header[keyword].append(text.strip())
    raise DataError(f"{path.name} is not a complete GEF file: no #EOH line ends its header. Export it again.")


def _parse_column_info(path: Path, header: _Header) -> list[_ColumnInfo]:
    voids = {}
    for text in header["COLUMNVOID"]:
        number, _, void = text.partition(",")
        if not number.strip().isdecimal() or (cell := parse_cell(void.strip(", "))).status != CellStatus.OBSERVED:
            raise DataError(f"{path.name}: '#COLUMNVOID= {text[:60]}' must hold a column number and a void value.")
        voids[int(number)] = cell.value
    columns = []
    for text in header["COLUMNINFO"]:
        # The name may contain commas, and the unit may be followed by its name in parentheses.
        if not (match := re.fullmatch(r"0*([1-9]\d{0,2})\s*,([^,(]*+).*,\s*+(\d{1,9})[\s,]*+", text)):
            raise DataError(
                f"{path.name}: '#COLUMNINFO= {text[:60]}' must hold a column number, a unit, a name and a quantity "
                "number."
            )
        columns.append(
            _ColumnInfo(
                field_index=int(match[1]) - 1,
                unit=match[2].strip(),
                quantity=_QUANTITY_BY_NUMBER.get(int(match[3])),
                void=voids.get(int(match[1])),
            )
        )
    if not columns:
        raise DataError(f"{path.name} has no #COLUMNINFO line, so its columns are unknown. Export it again.")
    return columns


def _split_records(
    header: _Header, lines: list[str], header_line_count: int, field_count: int
) -> tuple[list[int], list[list[str]]]:
    """Return the line number and the fields of each record. Whitespace always separates fields."""
    data_lines = lines[header_line_count:]
    record_separator = "".join(header["RECORDSEPARATOR"])[:1] or "\n"
    column_separator = "".join(header["COLUMNSEPARATOR"])[:1] or _detect_separator(data_lines, field_count)
    has_decimal_comma = column_separator != "," and not any("." in line for line in data_lines)
    line_numbers, records = [], []
    for line_number, line in enumerate(data_lines, header_line_count + 1):
        for record in (line.replace(",", ".") if has_decimal_comma else line).split(record_separator):
            if fields := record.replace(column_separator, " ").split():
                line_numbers.append(line_number)
                records.append(fields)
    return line_numbers, records


def _detect_separator(data_lines: list[str], field_count: int) -> str:
    """Return the separator of a file that declares none, for which the standard prescribes whitespace."""
    first_line = next((line for line in data_lines if line.strip()), "")
    if ";" in first_line:
        return ";"
    return "," if ", " in first_line or len(first_line.split()) < field_count else " "


def _remove_remarks(records: list[list[str]], field_count: int, *, has_text_column: bool) -> list[list[str]]:
    """Truncate the records to `field_count`, except those whose extra number suggests a field split in two."""
    usual_length = mode(map(len, records)) if records else 0
    return [
        fields[:field_count]
        if len(fields) > field_count
        and (has_text_column or len(fields) == usual_length or fields[field_count][0] not in "+-.0123456789")
        else fields
        for fields in records
    ]
