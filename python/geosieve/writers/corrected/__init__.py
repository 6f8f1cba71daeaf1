"""Writes a copy of the input in which the engineer's decisions, and nothing else, are applied."""

import hashlib
import zipfile
from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd

from geosieve.errors import DataError
from geosieve.preprocessing.decisions import describe_problems, select_applied
from geosieve.preprocessing.dependent_values import list_dependent_columns
from geosieve.readers.files import SUFFIXES
from geosieve.results.data import ResultData
from geosieve.tables.table import Table
from geosieve.utils.atomic_write import write_atomically
from geosieve.writers.corrected.ags import edit_ags
from geosieve.writers.corrected.ags_check import check_edited_ags
from geosieve.writers.corrected.delimited import edit_delimited
from geosieve.writers.corrected.document import TextDocument
from geosieve.writers.corrected.edits import Change, iterate_field_edits, select_edits
from geosieve.writers.corrected.workbook import write_data_workbook

_EDITORS = {"ags": edit_ags, "delimited": edit_delimited}
_WORKBOOK_SUFFIX = ".xlsx"


@dataclass(frozen=True, slots=True, kw_only=True)
class CorrectedCopy:
    """The file that `Result.write_corrected` wrote. It can be used as a path.

    Attributes:
        changes: One row for each field that differs from the input: `source`, `old`, `new` and `reason`.
        notes: Decisions that were not written exactly, and values that depend on a changed one and were left.
    """

    path: Path
    changes: pd.DataFrame
    notes: list[str]

    def __fspath__(self) -> str:
        return str(self.path)


def check_corrected_path(path: Path, *input_paths: Path | None) -> None:
    """Raise `DataError` if writing `path` would overwrite one of the inputs, or add a file to an input directory."""
    # Resolving removes ".." even after a directory that does not exist yet.
    target = path.resolve()
    if target.is_dir():
        raise DataError(f"{path} is a directory. Name a file for the corrected copy.")
    for input_path in input_paths:
        if input_path is None or not input_path.exists():
            continue
        if input_path.is_dir() and target.is_relative_to(input_path.resolve()):
            raise DataError(f"{path} is inside the input, so a rerun would read it as data. Choose another directory.")
        if target.exists() and target.samefile(input_path):
            raise DataError(f"{path} is an input, which is never overwritten. Choose another name for the copy.")


def write_corrected_copy(data: ResultData, path: Path) -> CorrectedCopy:
    """Write the input in its own format if that is AGS or delimited text, and otherwise as a workbook."""
    table = data.measured_table
    check_corrected_path(path, table.path, *{each.decision.path for each in data.decisions})
    notes = describe_problems(data.decisions)
    is_workbook = path.suffix.lower() == _WORKBOOK_SUFFIX
    try:
        content = None if is_workbook else _read_source(table)
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            if content is None:
                changes = write_data_workbook(data, temporary_path)
                notes += [
                    f"{each.decision.location} was not written: its value is not in the table."
                    for each in select_edits(data)
                    if each.finding
                ]
            else:
                content, changes, edit_notes = _edit_content(data, content, path)
                temporary_path.write_bytes(content)
                notes += edit_notes
    except OSError as error:
        raise DataError(f"Cannot write the corrected copy {path}: {error.strerror or error}.") from error
    notes += _describe_dependent_values(data)
    frame = pd.DataFrame(map(astuple, changes), columns=[field.name for field in fields(Change)])
    return CorrectedCopy(path=path, changes=frame, notes=list(dict.fromkeys(notes)))


def _read_source(table: Table) -> bytes:
    """Return the bytes of the one AGS or delimited file that `table` was read from."""
    path = table.path
    unsupported = DataError(
        f"Only a single AGS or delimited file is copied in its own format, so the copy of {table.name} is a workbook. "
        f"Give it a name that ends in {_WORKBOOK_SUFFIX}."
    )
    if path is None or path.is_dir() or table.provenance.format_name not in _EDITORS:
        raise unsupported
    if not path.is_file():
        raise DataError(f"The input {path} is no longer there, so it cannot be copied. Restore it.")
    content = path.read_bytes()
    # The digest of a DataFrame from `read` is not that of its file. Each field is checked before it is changed.
    if not table.provenance.is_traced and hashlib.sha256(content).hexdigest() != table.digest:
        raise DataError(f"{path} has changed since it was read. Run the analysis again.")
    if not content.startswith(b"PK\x03\x04"):
        return content
    with zipfile.ZipFile(path) as archive:
        members = [Path(name) for name in archive.namelist() if Path(name).suffix.lower() in SUFFIXES]
        members = [member for member in members if not member.name.startswith(".")]
        members = [member for member in members if member.name == Path(table.name).name] or members
        if len(members) != 1:
            raise unsupported
        return archive.read(members[0].as_posix())


def _edit_content(data: ResultData, content: bytes, path: Path) -> tuple[bytes, list[Change], list[str]]:
    """Return the edited file, its changes, and notes on the decisions that could not be written exactly."""
    if not (decisions := select_edits(data)):
        return content, [], []
    provenance = data.measured_table.provenance
    document = TextDocument(content, provenance.encoding or "utf-8", provenance.delimiter or ",")
    edits = []
    for resolved in decisions:
        edits += (field_edits := list(iterate_field_edits(data, resolved)))
        if not field_edits:
            document.notes.append(
                f"{resolved.decision.location} was not written: its value is not one field of the file."
            )
    _EDITORS[provenance.format_name](document, edits)
    if provenance.format_name == "ags" and document.changes:
        check_edited_ags(document, data.measured_table, select_applied(decisions, "exclude"), path)
    return document.encode(), document.changes, document.notes


def _describe_dependent_values(data: ResultData) -> Iterator[str]:
    """Describe the values that a change leaves without a source, or in conflict with their row."""
    table, flags = data.table, data.flags
    edits = [each for each in select_edits(data) if each.finding is None]
    for each in edits:
        if each.decision.action == "exclude":
            for column in list_dependent_columns(table, each.column):
                if not np.isnan(table.get_numeric_column(column).values[each.row_index]):
                    (source,) = table.format_sources([each.row_index], [column])
                    yield f"{source}: {column} follows from the excluded {each.column}, and was left as it is."
    is_conflict = flags.is_rule & np.isin(flags.row_index, [each.row_index for each in edits])
    sources = table.format_sources(flags.row_index[is_conflict], flags.variable[is_conflict])
    for source, reason in zip(sources, flags.reason[is_conflict], strict=True):
        yield f"{source} still breaks a rule: {reason}"
