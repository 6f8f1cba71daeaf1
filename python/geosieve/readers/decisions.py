"""Reads a decisions file: one row for each value that an engineer keeps, excludes, corrects or queries."""

import math
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from geosieve.errors import DataError
from geosieve.readers import limits
from geosieve.readers.delimited import parse_delimited_grid
from geosieve.readers.text import read_text
from geosieve.tables.cell_parser import parse_cell
from geosieve.utils.paths import expand_path

type DecisionSource = pd.DataFrame | str | os.PathLike[str]
# The line number and the cells of each row, starting with the header.
type _Rows = Iterator[tuple[int, list[Any]]]

ACTIONS = ("keep", "exclude", "correct", "query")
# A worklist can serve as the decisions file, so none of its own headings can be a row key.
RESERVED = frozenset(
    {"variable", "value", "decision", "corrected", "justification", "reason", "unit"}
    | {"probability", "share", "expected", "lower", "upper", "kind", "source"}
)
# The further headings of `queries.xlsx`. A table that has the first three is read as a sheet of it.
QUERY_HEADINGS = (
    *("query", "question", "reply"),
    *("finding", "values", "laboratory references", "logged description", "unit factor"),
)
_MAX_FILE_BYTES = 50_000_000
_MAX_TITLE_ROW_COUNT = 20
_USAGE = "It needs the columns variable, value, decision and reason, and some that identify the row."


@dataclass(frozen=True, slots=True)
class Decision:
    """One row of a decisions file.

    Attributes:
        location: The file and line, for messages.
        value: The measured value, as text.
        row_keys: The text of other columns of the value's row.
        finding: The reason of the finding that is decided, if that is not a cell of the table. `value` is then "".
        source: Where the finding or value is, which distinguishes those that are otherwise alike.
        path: The decisions file.
    """

    location: str
    variable: str
    value: str
    row_keys: Mapping[str, str]
    action: str
    corrected: float
    reason: str
    finding: str = ""
    source: str = ""
    path: Path | None = None


@dataclass(frozen=True, slots=True)
class _Row:
    """The text of a row by heading, and its file and line."""

    location: str
    cells: Mapping[str, str]

    def get_text(self, heading: str) -> str:
        return self.cells.get(heading, "")


def read_decisions(source: DecisionSource, encoding: str | None = None) -> list[Decision]:
    """Return the decisions in a DataFrame, a delimited file or a workbook. Rows with no decision are skipped."""
    if isinstance(source, pd.DataFrame):
        rows = enumerate([list(source.columns), *source.to_numpy(object).tolist()], 1)
        return _parse_tables("The decisions table", [(None, rows)])
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"decisions must be a DataFrame or the path of a file, not {type(source).__name__}.")
    if not (path := expand_path(source)).is_file():
        raise DataError(f"There is no decisions file {path}. Check its name and directory.")
    decisions = _parse_tables(path.name, _iterate_tables(path, encoding))
    return [replace(decision, path=path.absolute()) for decision in decisions]


def _parse_tables(name: str, tables: Iterable[tuple[str | None, _Rows]]) -> list[Decision]:
    """Return the decisions of the first table that has any, or of all the sheets of a queries workbook."""
    query_sheets: list[list[_Row]] = []
    for sheet_name, rows in tables:
        header = _find_header(rows)
        lowercase_header = set(map(str.lower, header))
        if lowercase_header >= {"decision", *QUERY_HEADINGS[:3]}:
            prefix = f"{name}, {sheet_name}" if sheet_name else name
            query_sheets.append(list(_read_rows(prefix, header, rows, RESERVED.union(QUERY_HEADINGS))))
        elif header and not query_sheets and (sheet_name is None or "variable" in lowercase_header):
            reason_heading = "justification" if "justification" in lowercase_header else "reason"
            if missing := [each for each in ("variable", "value", reason_heading) if each not in lowercase_header]:
                raise DataError(f"{name} has no column {missing[0]!r}. {_USAGE}")
            decided_rows = filter(_has_decision, _read_rows(name, header, rows, RESERVED))
            return [_parse_decision(row, reason_heading) for row in decided_rows]
    if not query_sheets:
        raise DataError(f"{name} has no column 'decision'. {_USAGE}")
    return _parse_replies([row for sheet in query_sheets for row in sheet])


def format_cell(cell: Any) -> str:
    """Return a cell as text for comparison, without the apostrophe that escapes a formula in a spreadsheet."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    return re.sub(r"^'(?=\s*[-+=@])", "", str(cell).strip())


def _find_header(rows: _Rows) -> list[str]:
    """Consume the rows up to the first that has the heading `decision`, and return it. A title may precede it."""
    for _, row in islice(rows, _MAX_TITLE_ROW_COUNT + 1):
        header = [format_cell(cell) for cell in row]
        if "decision" in map(str.lower, header):
            return header
    return []


def _read_rows(prefix: str, header: list[str], rows: _Rows, reserved: frozenset[str]) -> Iterator[_Row]:
    headings = [heading.lower() if heading.lower() in reserved else heading for heading in header]
    for line, row in rows:
        location, texts = f"{prefix}, line {line}", [format_cell(cell) for cell in row]
        if any(texts[len(headings) :]):
            raise DataError(f"{location} has more fields than there are headings. Quote any text that has a comma.")
        yield _Row(location, dict.fromkeys(headings, "") | dict(zip(headings, texts, strict=False)))


def _has_decision(row: _Row) -> bool:
    return bool(row.get_text("decision") or row.get_text("corrected"))


def _parse_action(row: _Row) -> tuple[str, float]:
    """Return the action, and the corrected value or NaN."""
    action, corrected = row.get_text("decision").lower(), parse_cell(row.get_text("corrected")).value
    if action not in ACTIONS:
        raise DataError(
            f"{row.location} has the decision {row.get_text('decision')!r}. Write keep, exclude, correct or query."
        )
    if action == "correct" and not math.isfinite(corrected):
        raise DataError(f"{row.location} corrects a value, so it needs a plain number in the column 'corrected'.")
    if action != "correct" and row.get_text("corrected"):
        raise DataError(f"{row.location} says {action} but gives a corrected value. Write correct, or empty that cell.")
    return action, corrected


def _parse_decision(row: _Row, reason_heading: str) -> Decision:
    action, corrected = _parse_action(row)
    if empty := [heading for heading in ("variable", "value", reason_heading) if not row.get_text(heading)]:
        raise DataError(f"{row.location} has no {empty[0]}. Every decision needs one.")
    row_keys = {heading: text for heading, text in row.cells.items() if heading and text and heading not in RESERVED}
    variable, value, reason = map(row.get_text, ("variable", "value", reason_heading))
    return Decision(row.location, variable, value, row_keys, action, corrected, reason, source=row.get_text("source"))


def _parse_replies(rows: list[_Row]) -> list[Decision]:
    """Return the decisions in the sheets of `queries.xlsx`.

    The row of a finding has the column `values`. If the finding has several values, each also has a row without that
    column. Those that have no reply of their own take the finding's, except that a correction is for one value only.
    """
    finding_rows = {row.get_text("query"): row for row in rows if "values" in row.cells and row.get_text("query")}
    listed_queries = {row.get_text("query") for row in rows if "values" not in row.cells} - {""}
    decisions, inherited_corrections = [], set()
    for row in rows:
        query, reply_row = row.get_text("query"), row
        if "values" in row.cells and query in listed_queries:
            continue
        if not _has_reply(row) and (finding_row := finding_rows.get(query)) is not None:
            reply_row = finding_row
            if _has_reply(finding_row) and _parse_reply(finding_row, finding_row).action == "correct":
                is_same_cell = all(row.get_text(key) == finding_row.get_text(key) for key in ("variable", "source"))
                if not is_same_cell or query in inherited_corrections:
                    continue
                inherited_corrections.add(query)
        if _has_reply(reply_row):
            decisions.append(_parse_reply(row, reply_row))
    return decisions


def _has_reply(row: _Row) -> bool:
    return _has_decision(row) or bool(row.get_text("reply"))


def _parse_reply(row: _Row, reply_row: _Row) -> Decision:
    """Return the decision of `reply_row` on the value of `row`, in the table's unit. A bare reply leaves it open."""
    default_action = "correct" if reply_row.get_text("corrected") else "query"
    cells = {**reply_row.cells, "decision": reply_row.get_text("decision") or default_action}
    action, corrected = _parse_action(replace(reply_row, cells=cells))
    reason = reply_row.get_text("reply") or "No reason was given."
    variable, value, finding, source = map(row.get_text, ("variable", "value", "finding", "source"))
    if not value:
        if not finding:
            raise DataError(f"{row.location} has neither a value nor a finding. Restore the row as it was sent.")
        return Decision(row.location, variable, "", {}, action, corrected, reason, finding, source)
    if math.isfinite(unit_factor := parse_cell(row.get_text("unit factor")).value):
        corrected = float(f"{corrected * unit_factor:.12g}")
        value = value if math.isnan(number := parse_cell(value).value) else f"{number * unit_factor:.12g}"
    # Columns that the recipient adds after `variable`, such as comments, do not identify the row.
    key_headings = takewhile(lambda heading: heading != "variable", row.cells)
    row_keys = {key: row.cells[key] for key in key_headings if key and row.cells[key] and key not in QUERY_HEADINGS}
    return Decision(row.location, variable, value, row_keys, action, corrected, reason)


def _iterate_tables(path: Path, encoding: str | None) -> Iterator[tuple[str | None, _Rows]]:
    try:
        limits.check_byte_count(path.name, path.stat().st_size, _MAX_FILE_BYTES)
        if zipfile.is_zipfile(path):
            from geosieve.readers.workbook import iterate_sheet_grids

            grids = iterate_sheet_grids(path)
        else:
            grids = iter([parse_delimited_grid(path.name, read_text(path, _MAX_FILE_BYTES, encoding))])
        for grid in grids:
            yield grid.sheet, grid.iterate_rows()
    except OSError as error:
        raise DataError(f"{path} cannot be opened: {error.strerror}.") from error
