"""Converts the arrays of the Rust reader to a `Table`."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray
from pandas.api.internals import create_dataframe_from_blocks
from pandas.arrays import ArrowStringArray

from geosieve.errors import DataError
from geosieve.quantities import QUANTITIES, Match
from geosieve.readers.ags.schema import load_schema
from geosieve.readers.limits import MEGABYTE
from geosieve.tables.cell_parser import ParsedColumn
from geosieve.tables.findings import Finding, RuleViolation
from geosieve.tables.location import CellLocation
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray, IntArray

if TYPE_CHECKING:
    from geosieve._core.ags import Column, Frame, Investigations

MAX_LABEL_BYTES = 2000 * MEGABYTE

_LEADING_COLUMNS = ("hole", "sample", "specimen", "test", "depth", "stratum")
_CONTEXT_LENGTHS = ("elevation", "sample_top", "layer_top", "layer_base", "easting", "northing")
_CONTEXT_LABELS = ("description", "legend", "specimen_description", "sample_type", "condition")
_LAYER_COLUMNS = ("hole", "top", "base", "description", "stratum", "legend", "ground_level")
_REQUIRED_LENGTHS = frozenset({"depth", "top", "base", "ground_level"})
_STRING_DTYPE = pd.StringDtype("pyarrow", na_value=np.nan)
_KEY_SEPARATOR = "\x1f"


def create_table(
    output: Investigations,
    *,
    name: str,
    path: Path | None,
    file_names: Sequence[str],
    sites: Sequence[str] | None = None,
    notes: Sequence[str] = (),
) -> Table:
    """Return the table of all the files in `output`. With `sites`, its first column is `site`."""
    files, results = output["files"], output["results"]
    if (byte_count := sum(summary["label_byte_count"] for summary in files)) > MAX_LABEL_BYTES:
        raise DataError(
            f"The descriptions in {name}, repeated for each result, take {byte_count / MEGABYTE:,.0f} MB, "
            f"and the limit is {MAX_LABEL_BYTES / MEGABYTE:,.0f} MB. Split it."
        )
    offsets = output["string_offsets"]
    strings = pa.LargeStringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(output["string_data"])
    )
    schema, numbers = load_schema(), results["numbers"]
    measured = [column for column in (*schema.columns, *schema.quantities) if column in numbers]
    geology_labels = [column for column in results["labels"] if column.startswith("GEOL_")]
    order = [*_LEADING_COLUMNS, *measured, "remarks", *_CONTEXT_LENGTHS, *_CONTEXT_LABELS, *geology_labels]
    present = {"hole", "depth", "stratum", *numbers, *results["labels"]}
    test_indices = results["labels"].get("test")
    if test_indices is not None and (test_indices == test_indices[0]).all():
        present.remove("test")
    row_counts = [summary["row_count"] for summary in files]
    columns = [column for column in order if column in present]
    frame = _create_frame(results, columns, strings, sites, row_counts)
    layer_counts = [summary["layer_count"] for summary in files]
    no_limits = np.broadcast_to(np.nan, len(frame))
    row_offsets = np.cumsum([0, *row_counts])
    units = {column: schema.units[schema.quantities.get(column, column)] for column in measured}
    units |= {column: "m" for column in ("depth", *_CONTEXT_LENGTHS) if column in present}
    # With no log, separate soundings are the best guide to separate soils.
    is_grouped_by_test = "test" in present and "sample" not in present
    provenance = Provenance(
        name=name,
        path=path,
        format_name="ags",
        locate=_Locator(numbers, strings, file_names, row_offsets),
        units=dict(units.items()),
        parsed_columns={column: _create_parsed_column(numbers[column], no_limits) for column in measured},
        matches={column: _create_match(schema.quantities.get(column, column), units.get(column)) for column in columns},
        test_types=_TestTypes({column: numbers[column] for column in measured}),
        notes=notes,
        group="stratum" if "stratum" in results["labels"] else "test" if is_grouped_by_test else None,
        descriptive=frozenset(present.difference(measured, ["depth"])),
        findings=list(_iterate_findings(output, file_names, sites)),
        violations=[
            RuleViolation(**{**violation, "row_indices": row_offset + np.array(violation["row_indices"])})
            for summary, row_offset in zip(files, row_offsets, strict=False)
            for violation in summary["violations"]
        ],
        layers=_create_frame(output["layers"], _LAYER_COLUMNS, strings, sites, layer_counts)
        if any(layer_counts)
        else None,
        unread_row_counts=dict(sum((Counter(summary["unread_groups"]) for summary in files), Counter())),
    )
    return Table(frame, provenance)


def _create_frame(
    frame: Frame, columns: Sequence[str], strings: pa.Array, sites: Sequence[str] | None, row_counts: Sequence[int]
) -> pd.DataFrame:
    """Assemble a DataFrame from blocks, which takes a third of the time of its constructor on a typical file."""
    row_count, numbers = frame["row_count"], frame["numbers"]
    blocks: list[tuple[ExtensionArray | FloatArray, IntArray]] = []
    if sites is not None:
        site_labels = pa.array(sites, pa.large_string()).take(np.repeat(np.arange(len(sites)), row_counts))
        blocks.append((_wrap_strings(site_labels), np.array([0])))
    positions = {column: position for position, column in enumerate(columns, len(blocks))}
    numeric_columns = [column for column in columns if column in numbers or column in _REQUIRED_LENGTHS]
    values = np.full((len(numeric_columns), row_count), np.nan)
    for column, column_values in zip(numeric_columns, values, strict=True):
        if column in numbers:
            column_values[:] = numbers[column]["values"]
            numbers[column]["values"] = column_values
    blocks.append((values, np.array([positions.pop(column) for column in numeric_columns])))
    # One call for all the label columns costs a fraction of one call for each.
    no_labels = np.full(row_count, -1, np.int32)
    indices = np.concatenate([frame["labels"].get(column, no_labels) for column in positions])
    labels = pa.chunked_array([strings.take(pa.array(indices, mask=indices < 0))])
    for index, position in enumerate(positions.values()):
        column_labels = labels.slice(index * row_count, row_count)
        blocks.append((_wrap_strings(column_labels), np.array([position])))
    header = _create_header(("site", *columns) if sites is not None else tuple(columns))
    table: pd.DataFrame = create_dataframe_from_blocks(blocks, pd.RangeIndex(row_count), header.view())
    return table


def _wrap_strings(strings: pa.Array | pa.ChunkedArray) -> ExtensionArray:
    return ArrowStringArray(strings, dtype=_STRING_DTYPE)  # type: ignore[call-arg]  # pandas-stubs lacks dtype


@lru_cache(maxsize=256)
def _create_header(columns: tuple[str, ...]) -> pd.Index:
    return pd.Index(columns, dtype=_STRING_DTYPE)


def _create_parsed_column(column: Column, no_limits: NDArray[np.float64]) -> ParsedColumn:
    limit = no_limits if column["limit"] is None else column["limit"]
    return ParsedColumn(column["values"], column["status"], limit, column["raw_text"])


@lru_cache(maxsize=1024)
def _create_match(name: str, unit: str | None) -> Match | None:
    quantity = QUANTITIES.get(name)
    return None if quantity is None else Match(quantity, True, unit, None if unit is None else 1.0)


def _iterate_findings(
    output: Investigations, file_names: Sequence[str], sites: Sequence[str] | None
) -> Iterator[Finding]:
    for file_index, summary in enumerate(output["files"]):
        for finding in summary["findings"]:
            location = CellLocation(
                file_name=file_names[file_index],
                line=finding["line"],
                field_index=finding["field_index"],
                heading=finding["heading"],
                unit=finding["unit"],
                keys=_parse_keys(finding["keys"]),
            )
            yield Finding(
                kind=finding["kind"],
                reason=finding["reason"],
                variable=finding["heading"],
                cell_count=finding["cell_count"],
                location=location,
                site=None if sites is None else sites[file_index],
            )


def _parse_keys(text: str) -> tuple[tuple[str, str], ...]:
    parts = text.split(_KEY_SEPARATOR)
    return tuple(zip(parts[::2], parts[1::2], strict=False))


class _TestTypes(Mapping[Hashable, pd.Categorical]):
    """The heading of each cell, by column. A categorical is built when it is first requested."""

    def __init__(self, columns: Mapping[Hashable, Column]) -> None:
        self._columns = columns
        self._categoricals: dict[Hashable, pd.Categorical] = {}

    def __getitem__(self, name: Hashable) -> pd.Categorical:
        if name not in self._categoricals:
            column = self._columns[name]
            rows = column["source_rows"]
            is_cited = np.diff(rows, prepend=-1) > 0
            codes = np.full(len(column["values"]), -1, np.int32)
            codes[rows[is_cited]] = column["source_headings"][is_cited]
            categories = pd.Index(column["headings"], dtype=object)
            self._categoricals[name] = pd.Categorical.from_codes(codes, categories, validate=False)
        return self._categoricals[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class _Locator:
    """Returns the field that a cell was read from, with the fields that repeat it."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        strings: pa.Array,
        file_names: Sequence[str],
        row_offsets: NDArray[np.int64],
    ) -> None:
        self._columns, self._strings = columns, strings
        self._file_names, self._row_offsets = file_names, row_offsets

    def __call__(self, row_index: int, name: Hashable) -> CellLocation | None:
        if (column := self._columns.get(str(name))) is None:
            return None
        start, stop = column["source_rows"].searchsorted((row_index, row_index + 1)).tolist()
        if start == stop:
            return None
        file_name = self._file_names[int(self._row_offsets.searchsorted(row_index, "right")) - 1]
        first, *repeats = (self._create_location(file_name, column, index) for index in range(start, stop))
        return replace(first, repeats=tuple(repeats)) if repeats else first

    def _create_location(self, file_name: str, column: Column, source_index: int) -> CellLocation:
        line, field_index, unit_index, keys_index = column["source_fields"][source_index].tolist()
        return CellLocation(
            file_name=file_name,
            line=line,
            field_index=field_index,
            heading=column["headings"][column["source_headings"][source_index]],
            unit_factor=float(column["source_factors"][source_index]),
            unit=self._get_string(unit_index),
            keys=_parse_keys(self._get_string(keys_index)),
            stated_value=float(column["source_values"][source_index]),
        )

    def _get_string(self, index: int) -> str:
        return "" if index < 0 else str(self._strings[index].as_py())
