"""The values of a run with their keys and flags, which a later run is compared with.

A snapshot is a DataFrame with one row for each non-empty cell, and these columns:

- `site_hash`: selects the records of a range of sites without reading the others.
- `content_hash`: a hash of all the records of the site, so that an unchanged site need not be compared cell by cell.
- `row`: equal for the cells of one input row.
- `site`, `hole`, `sample`, `depth`: the keys. A key that the input lacks is empty.
- `variable`, `unit`, `is_depth`: the cell's column.
- `value`, `text`: the number, or the text of a cell that is not one.
- `flag`: whether the cell was flagged.
"""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from geosieve.readers.long_format.parameters import factorize_texts
from geosieve.results.data import ResultData
from geosieve.results.row_labels import get_key_columns
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray, ObjectArray
from geosieve.utils.hash_matching import combine_hashes, hash_texts, sum_hashes
from geosieve.utils.records import create_object_array
from geosieve.utils.value_class import value_class

SNAPSHOT_NAME = "values"
LABEL_KEYS = ("site", "hole", "sample")
_TEXT_COLUMNS = (*LABEL_KEYS, "variable", "unit", "text")


@value_class
class Snapshot:
    """The records of some whole sites, and their relation to the table that they were taken from.

    Attributes:
        columns: The table's column for each category of `records["variable"]`.
        record_index_by_flag: The record of each flagged cell that was passed to `take_snapshot`.
    """

    records: pd.DataFrame
    table: Table
    site: Hashable | None
    columns: Sequence[Hashable]
    record_index_by_flag: IntArray


def take_snapshot(
    table: Table,
    site: Hashable | None,
    model_columns: Sequence[Hashable],
    flag_rows: IntArray,
    flag_variables: ObjectArray,
) -> Snapshot:
    """Record the cells of `model_columns` and of the depth. `row` is the row's index in `table`."""
    keys: dict[str, Hashable | None] = {"site": site, **get_key_columns(table)}
    depth_column, row_count = keys.get("depth"), len(table.frame)
    columns = list(dict.fromkeys([*model_columns, *flag_variables, *([] if depth_column is None else [depth_column])]))
    values = np.empty((row_count, len(columns)))
    text_codes = np.zeros(values.shape, np.int32)
    code_by_text = {"": 0}
    for index, column in enumerate(columns):
        parsed = table.get_numeric_column(column)
        values[:, index] = parsed.values
        codes = [code_by_text.setdefault(text, len(code_by_text)) for text in parsed.raw_text.values()]
        text_codes[list(parsed.raw_text), index] = codes
    index_by_column = {column: index for index, column in enumerate(columns)}
    flag_cells = flag_rows * len(columns) + np.array([index_by_column[name] for name in flag_variables], np.intp)
    is_flagged = np.zeros(values.size, bool)
    is_flagged[flag_cells] = True
    cells = np.flatnonzero((~np.isnan(values) | (text_codes != 0)).ravel() | is_flagged)
    rows, column_indices = np.divmod(cells, len(columns))

    labels = {
        name: (np.zeros(row_count, np.intp), [""])
        if (column := keys.get(name)) is None
        else factorize_texts(table.frame[column])
        for name in LABEL_KEYS
    }
    names, units = [str(column).strip() for column in columns], [table.get_unit(column) or "" for column in columns]
    site_hashes = np.zeros(row_count, np.uint64) if site is None else table.get_labels(site).get_row_hashes()
    row_hashes = combine_hashes(
        np.full(row_count, hash_texts([repr((names, units, depth_column))])[0]),
        *(hash_texts(texts)[codes] for codes, texts in labels.values()),
        *values.view(np.uint64).T,
        *(hash_texts(list(code_by_text))[text_codes] + is_flagged.reshape(values.shape)).T,
    )
    site_indices, distinct_sites = pd.factorize(site_hashes)
    depth = np.full(row_count, np.nan) if depth_column is None else values[:, index_by_column[depth_column]]
    records = {
        "site_hash": site_hashes[rows],
        "content_hash": sum_hashes(row_hashes, site_indices, len(distinct_sites))[site_indices][rows],
        "row": rows,
        **{name: create_categorical(*labels[name]).take(rows) for name in LABEL_KEYS},
        "depth": depth[rows],
        "variable": create_categorical(column_indices, names),
        "unit": create_categorical(column_indices, units),
        "is_depth": np.array([column == depth_column for column in columns])[column_indices],
        "value": values.ravel()[cells],
        "text": create_categorical(text_codes.ravel()[cells], list(code_by_text)),
        "flag": is_flagged[cells],
    }
    return Snapshot(
        records=pd.DataFrame(records, copy=False),
        table=table,
        site=site,
        columns=list({str(column).strip(): column for column in columns}.values()),
        record_index_by_flag=np.searchsorted(cells, flag_cells),
    )


def take_result_snapshot(data: ResultData) -> Snapshot:
    """Record the values of a result in memory, as measured. Its first flags are `data.flags`."""
    # The flags that a duplicate submission repeats are not listed, but they are not resolved either.
    rows, columns = np.nonzero(data.cells.flag)
    flag_rows = np.concatenate([data.flags.row_index, rows])
    flag_variables = np.concatenate([data.flags.variable, create_object_array(data.variables)[columns]])
    numeric_trend = [name for name in data.trend if data.table.frame[name].dtype.kind not in "mM"]
    return take_snapshot(data.measured_table, data.site, [*data.variables, *numeric_trend], flag_rows, flag_variables)


def write_snapshot(data: ResultData, path: Path) -> None:
    """Write the snapshot of a result in memory."""
    write_snapshot_records(take_result_snapshot(data).records, path)


def write_snapshot_records(records: pd.DataFrame, path: Path) -> None:
    """Write records as Parquet, with the same schema whatever their labels."""
    from pyarrow import parquet

    table = pa.Table.from_pandas(records, preserve_index=False, nthreads=1)
    text_type = pa.dictionary(pa.int32(), pa.string())
    schema = pa.schema(field.with_type(text_type) if field.name in _TEXT_COLUMNS else field for field in table.schema)
    parquet.write_table(table.cast(schema), path, write_statistics=["site_hash"], write_page_checksum=True)


def read_snapshot(path: Path, site_hashes: range) -> pd.DataFrame:
    """Read the records of the sites in `site_hashes` from a snapshot's file, or its directory of parts."""
    from pyarrow import parquet

    tables: list[Any] = []
    for file_path in sorted(path.glob("*.parquet")) if path.is_dir() else [path]:
        with parquet.ParquetFile(file_path, page_checksum_verification=True) as file:
            statistics = [file.metadata.row_group(index).column(0).statistics for index in range(file.num_row_groups)]
            row_groups = [
                index
                for index, bounds in enumerate(statistics)
                if bounds and bounds.has_min_max and bounds.max >= site_hashes.start and bounds.min < site_hashes.stop
            ]
            if row_groups or not tables:
                # Arrow's thread pool does not survive a fork.
                table = file.read_row_groups(row_groups, use_threads=False)
                hashes = table["site_hash"].to_numpy()
                is_selected = (hashes >= site_hashes.start) & (hashes <= site_hashes.stop - 1)
                tables.append(table if is_selected.all() else table.filter(is_selected))
    records: pd.DataFrame = pa.concat_tables(tables).to_pandas(use_threads=False)
    return records


def create_categorical(codes: IntArray, texts: Sequence[str]) -> pd.Categorical:
    """Return the `texts` at `codes`. `texts` may repeat."""
    text_codes, categories = pd.Index(list(texts), dtype="str").factorize()
    text_codes = text_codes.astype(np.min_scalar_type(-1 - len(categories)))
    return pd.Categorical.from_codes(text_codes[codes], pd.Index(categories), validate=False)
