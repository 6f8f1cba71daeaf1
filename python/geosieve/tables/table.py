"""A user's table, with the meaning of its columns and the source of each value."""

import copy
import hashlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from geosieve.errors import DataError
from geosieve.quantities import Match, recognise
from geosieve.quantities.headers import split_unit
from geosieve.tables.cell_column import CellColumn
from geosieve.tables.cell_parser import ParsedColumn
from geosieve.tables.findings import RuleViolation
from geosieve.tables.label_codes import LabelCodes
from geosieve.tables.location import CellLocation
from geosieve.tables.provenance import Provenance, drop_changed_cells, reindex_violations
from geosieve.tables.roles import infer_matches
from geosieve.utils.array_types import IntArray
from geosieve.utils.paths import list_data_files

__all__ = ["ParsedColumn", "Table"]


class Table:
    """A DataFrame, which is never modified, and its provenance.

    Attributes:
        notes: Sentences on how the table was read.
        group: The column of strata, if the format has one.
        descriptive: Columns that the reader knows are not measurements.
    """

    def __init__(self, frame: pd.DataFrame, provenance: Provenance) -> None:
        columns = frame.columns
        if not columns.is_unique:
            raise DataError(f"Two columns are named {columns[columns.duplicated()][0]!r}. Give each its own name.")
        self.frame = frame
        self.provenance = provenance
        self.name = provenance.name
        self.path = provenance.path
        self.notes = list(provenance.notes)
        self.group = provenance.group if provenance.group is not None and provenance.group in columns else None
        self.descriptive = provenance.descriptive
        self._violations = list(provenance.violations)
        self._parsed_columns: dict[Hashable, ParsedColumn] = {}
        self._labels: dict[Hashable, LabelCodes] = {}
        self._matches: Mapping[Hashable, Match | None] | None = None
        self._digest = None if provenance.is_traced else provenance.digest
        # Set by `select_rows`: the table that these rows belong to, and their indices in it.
        self._parent: Table | None = None
        self._parent_rows: IntArray = np.empty(0, np.intp)

    @property
    def digest(self) -> str:
        """The SHA-256 of the file, of a directory's files in order, or of a DataFrame's labels and values."""
        return self.compute_digest()

    def compute_digest(self) -> str:
        """Compute and cache `digest`. Call it right after reading, before the file can change."""
        if self._digest is None:
            if self.path is None or self.provenance.is_traced or self._parent is not None:
                self._digest = _hash_chunks(self._iterate_content())
            else:
                self._digest = hash_files(self.path)
        return self._digest

    def get_match(self, column: Hashable) -> Match | None:
        """Return the quantity that `column` holds, if the reader, its header or its values identify it."""
        if self._parent is not None:
            return self._parent.get_match(column)
        if self._matches is None:
            self._matches = infer_matches(self.frame, self.provenance)
        return self._matches.get(column)

    def get_unit(self, column: Hashable) -> str | None:
        """Return the unit of `column` as written, if one is stated."""
        return self.provenance.units.get(column) or (split_unit(column)[1] if isinstance(column, str) else None)

    def get_numeric_column(self, column: Hashable) -> ParsedColumn:
        """Return `column` as numbers. The arrays may share memory with the frame, and must not be written to."""
        if column not in self._parsed_columns:
            if self._parent is not None:
                parsed = self._parent.get_numeric_column(column).select_rows(self._parent_rows)
            else:
                parsed = self.provenance.parsed_columns.get(column) or self._parse_column(column)
                parsed = self._mark_non_plastic(column, parsed)
            self._parsed_columns[column] = parsed
        return self._parsed_columns[column]

    def get_labels(self, column: Hashable) -> LabelCodes:
        """Return `column` as labels. The arrays must not be written to."""
        if column not in self._labels:
            if self._parent is not None:
                self._labels[column] = self._parent.get_labels(column).select_rows(self._parent_rows)
            else:
                self._labels[column] = LabelCodes.from_series(self.frame[column])
        return self._labels[column]

    def get_test_types(self, column: Hashable) -> pd.Categorical | None:
        """Return the kind of test of each cell of `column`, if the reader knows it."""
        if self._parent is None:
            return self.provenance.test_types.get(column)
        test_types = self._parent.get_test_types(column)
        return None if test_types is None else test_types[self._parent_rows]

    def get_violations(self) -> list[RuleViolation]:
        """Return the rule violations that the reader found in this table's rows."""
        return list(self._violations)

    def get_location(self, row_index: int, column: Hashable) -> CellLocation | None:
        """Return the location of a cell in its file, if it has one."""
        if self._parent is not None:
            return self._parent.get_location(int(self._parent_rows[row_index]), column)
        return self.provenance.locate(int(row_index), column) if self.provenance.locate else None

    def format_sources(self, row_indices: Iterable[int], columns: Iterable[Hashable]) -> list[str]:
        """Return the source of each cell as text, for parallel sequences of row indices and columns."""
        rows = np.fromiter(row_indices, np.intp)
        return [
            str(self.get_location(row_index, column) or f"row {label}, column {column}")
            for row_index, label, column in zip(rows.tolist(), self.frame.index[rows].tolist(), columns, strict=True)
        ]

    def select_rows(self, row_indices: IntArray) -> Table:
        """Return the rows at these increasing indices. Columns are parsed and matched in the whole table."""
        row_indices = np.asarray(row_indices, np.intp)

        def find_rows(parent_rows: IntArray) -> IntArray:
            indices = np.searchsorted(row_indices, parent_rows)
            is_selected = indices < len(row_indices)
            is_selected[is_selected] = row_indices[indices[is_selected]] == parent_rows[is_selected]
            return np.where(is_selected, indices, -1)

        table = copy.copy(self)
        table.frame = self.frame.take(row_indices)
        table._parent, table._parent_rows = self, row_indices
        table._parsed_columns, table._labels, table._digest = {}, {}, None
        table._violations = reindex_violations(self._violations, find_rows)
        return table

    def detach(self, label_columns: Iterable[Hashable], numeric_columns: Iterable[Hashable]) -> Table:
        """Return a picklable table of only these columns, with a RangeIndex and no reference to the source."""
        parsed_columns = {column: self.get_numeric_column(column) for column in numeric_columns}
        arrays: dict[Hashable, object] = {column: parsed.values for column, parsed in parsed_columns.items()}
        arrays |= {column: self.frame[column].array for column in label_columns}
        columns: list[Hashable] = [column for column in self.frame.columns if column in arrays]
        frame = pd.DataFrame(
            {column: arrays[column] for column in columns}, index=pd.RangeIndex(len(self.frame)), copy=False
        )
        provenance = Provenance(
            name=self.name,
            format_name=self.provenance.format_name,
            units={column: unit for column in columns if (unit := self.get_unit(column))},
            parsed_columns=parsed_columns,
            matches={column: self.get_match(column) for column in columns},
            test_types={column: types for column in columns if (types := self.get_test_types(column)) is not None},
            group=self.group,
            descriptive=self.descriptive.intersection(columns),
            violations=[violation for violation in self._violations if violation.column in arrays],
        )
        table = Table(frame, provenance)
        table._parsed_columns = dict(parsed_columns)
        return table

    def replace_columns(self, parsed_columns: Mapping[Hashable, ParsedColumn], notes: Sequence[str] = ()) -> Table:
        """Return this table with other numbers in some columns. The frame, locations and digest are unchanged.

        A violation that the reader found no longer applies once one of its cells has changed. `notes` come first.
        """
        table = copy.copy(self)
        table.notes = [*notes, *self.notes]
        table._parsed_columns = self._parsed_columns | dict(parsed_columns)
        changes = {}
        for column, new in parsed_columns.items() if self._violations else ():
            old = self.get_numeric_column(column)
            changes[column] = (old.status != new.status) | (old.values < new.values) | (old.values > new.values)
        table._violations = drop_changed_cells(self._violations, changes)
        return table

    def _parse_column(self, column: Hashable) -> ParsedColumn:
        series = self.frame[column]
        if isinstance(series, pd.DataFrame):
            raise DataError(f"{column!r} names several columns. Name one of them, such as {series.columns[0]!r}.")
        dtype = series.dtype
        if dtype.kind in "fiu":
            if isinstance(dtype, np.dtype):
                return ParsedColumn.from_values(np.asarray(series.values, np.float64))
            return ParsedColumn.from_values(series.to_numpy(np.float64, na_value=np.nan))
        cells, unit = CellColumn.from_series(series).apply_unit(self.get_unit(column))
        match = recognise(column, unit)
        plausible_range = match.plausible_range if match else None
        return cells.parse(lambda row: self.format_sources([row], [column])[0], unit, None, plausible_range)

    def _mark_non_plastic(self, column: Hashable, parsed: ParsedColumn) -> ParsedColumn:
        """Treat 0 as MISSING in a plastic limit, and in a liquid limit that has no plastic limit beside it."""
        match = recognise(column)
        if not (match and match.certain and match.quantity.name in ("plastic_limit", "liquid_limit")):
            return parsed
        is_zero = parsed.values == 0
        if not is_zero.any():
            return parsed
        if match.quantity.name == "liquid_limit":
            for other in self.frame.columns.tolist():
                if (other_match := recognise(other)) and other_match.quantity.name == "plastic_limit":
                    is_zero &= np.isnan(self.get_numeric_column(other).values)
        markers = ParsedColumn.from_values(np.full(len(is_zero), np.nan))
        raw_text = dict.fromkeys(np.flatnonzero(is_zero).tolist(), "0")
        return parsed.replace_cells(is_zero, replace(markers, raw_text=raw_text))

    def _iterate_content(self) -> Iterator[bytes]:
        """Yield the frame, and for a table with no file also the metadata that affects an analysis, as bytes."""
        for label, values in [("", self.frame.index.to_flat_index().to_series()), *self.frame.items()]:
            yield _encode_repr(label)
            if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
                yield values.to_numpy().tobytes()
            else:
                yield "\0".join(map(str, values.tolist())).encode(errors="replace")
        if self.path is not None or self._parent is not None:
            return
        provenance = self.provenance
        for column, parsed in provenance.parsed_columns.items():
            yield _encode_repr((column, sorted(parsed.raw_text.items())))
            yield from (parsed.values.tobytes(), parsed.status.tobytes(), parsed.limit.tobytes())
        for column, test_types in provenance.test_types.items():
            yield from (_encode_repr((column, test_types.categories.tolist())), test_types.codes.tobytes())
        for violation in self._violations:
            yield _encode_repr(replace(violation, row_indices=np.empty(0, np.intp)))
            yield np.asarray(violation.row_indices, np.int64).tobytes()
        yield from map(_encode_repr, [*provenance.matches.items(), *provenance.units.items()])


def _encode_repr(value: object) -> bytes:
    return repr(value).encode(errors="replace")


def _hash_chunks(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def hash_files(path: Path) -> str:
    """Return the SHA-256 of a file, or of the data files of a directory in order."""
    digest = hashlib.sha256()
    is_directory = path.is_dir()
    for file in list_data_files(path) if is_directory else [path]:
        # In a directory, a file that cannot be opened contributes no rows, and its status reports the error.
        with suppress(*([OSError] if is_directory else [])), file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()
