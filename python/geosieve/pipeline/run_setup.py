"""Sets up the source, the sink and the method of a run, for an input in memory or on disk."""

import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from geosieve.errors import DataError
from geosieve.methods.base import Method
from geosieve.methods.registry import create_method, select_default_method
from geosieve.pipeline.config import RunConfig
from geosieve.pipeline.inputs import ReadOptions, find_only_member, load_member, load_single_table, reshape_table
from geosieve.pipeline.keys import KeySelection
from geosieve.pipeline.sinks import ArraySink, ResultSink
from geosieve.pipeline.sources import BatchSource, InMemorySource
from geosieve.preprocessing.columns import get_columns_with_role
from geosieve.preprocessing.decisions import apply_decisions, resolve_decisions
from geosieve.readers.archive import InputFiles
from geosieve.readers.decisions import DecisionSource, read_decisions
from geosieve.readers.sql import BufferedQuery, is_database, open_query
from geosieve.tables.table import Table
from geosieve.utils.paths import expand_path
from geosieve.utils.progress import ProgressCallback
from geosieve.utils.value_class import value_class

if TYPE_CHECKING:
    from geosieve.pipeline.change_tracker import ChangeTracker
    from geosieve.pipeline.partitioned_source import RecordStream

# The result of a query is screened in memory up to this size, and otherwise a batch at a time.
MAX_IN_MEMORY_CELL_COUNT = 2_000_000
_SOUNDING_NOTE = "This is a cone sounding or another dense record, so each reading was judged against those around it."


@value_class
class RunRequest:
    """The user's keywords, validated. `method_name=None` selects the method that suits the data."""

    config: RunConfig
    keys: KeySelection
    read_options: ReadOptions
    method_name: str | None
    method_options: Mapping[str, Any]
    decisions: DecisionSource | None
    change_tracker: ChangeTracker | None = None


@value_class
class RunSetup:
    """The arguments of `run_pipeline`."""

    source: BatchSource
    method: Method[Any]
    config: RunConfig
    sink: ResultSink


@dataclass(frozen=True, slots=True)
class LoadedTable:
    """A table in memory, and the status of each file of a directory that contributed no rows to it."""

    table: Table
    file_statuses: Mapping[str, str]


def create_change_tracker(previous: str | os.PathLike[str] | None) -> ChangeTracker | None:
    """Validate the keyword `previous`."""
    if previous is None:
        return None
    if not isinstance(previous, str | os.PathLike):
        raise DataError(f"previous must be the path of an output directory; got a {type(previous).__name__}.")
    from geosieve.pipeline.change_tracker import ChangeTracker
    from geosieve.pipeline.previous_run import PreviousRun

    return ChangeTracker(PreviousRun(expand_path(previous)))


def open_database(
    data: object,
    files: InputFiles | None,
    request: RunRequest,
    create_spill_file: Callable[[], IO[bytes]],
    progress: ProgressCallback | None,
) -> LoadedTable | RecordStream:
    """Return the input of a screening. `files` lists `data` if it is a directory or an archive."""
    options, member = request.read_options, files and find_only_member(files)
    if files and member and not is_database(files.paths[member]):
        table = load_member(files, member, options)
        if request.keys.site is not None or get_columns_with_role(table, "site"):
            return LoadedTable(table, {})
    elif files and member:
        return LoadedTable(load_member(files, member, options), {})
    if files:
        from geosieve.pipeline.parquet_parts import find_parquet_parts

        if not member and (parts := find_parquet_parts(files, request.keys.site)):
            if request.decisions is not None or options != ReadOptions():
                raise DataError(
                    f"{files.path} is one table in Parquet parts, which takes no decisions, sheet, encoding or query."
                )
            return parts
        from geosieve.readers.directory import read_directory

        directory = read_directory(
            files,
            sheet=options.sheet,
            encoding=options.encoding,
            query=options.query,
            thread_count=request.config.thread_count,
            progress=progress,
        )
        return LoadedTable(directory.table, directory.file_statuses)
    if not is_database(data):
        return LoadedTable(load_single_table(data, options), {})
    options.check_applicable(is_database_input=True)
    with open_query(data, options.query) as result:
        query = BufferedQuery(result, create_spill_file(), progress)
    if request.decisions is None and query.record_count * len(query.schema) > MAX_IN_MEMORY_CELL_COUNT:
        return query
    return LoadedTable(query.load_table(), {})


def set_up_in_memory(loaded: LoadedTable, request: RunRequest, *, is_screening: bool) -> RunSetup:
    """Set up a run on a table that has been read whole."""
    measured_table, selection, composite_keys = reshape_table(loaded.table, request.keys, request.config.selection)
    decisions = []
    if request.decisions is not None:
        decisions = resolve_decisions(measured_table, read_decisions(request.decisions))
    table = apply_decisions(measured_table, decisions)
    if is_screening and selection.site is None:
        selection = replace(selection, site=_find_site_column(table))
    config = replace(request.config, selection=selection, composite_keys=composite_keys)
    method, config = _select_method(table, config, request, is_screening=is_screening)
    source = InMemorySource(
        table, site=selection.site, min_batch_row_count=method.min_batch_row_count, file_statuses=loaded.file_statuses
    )
    sink = ArraySink(table, measured_table, decisions, request.change_tracker)
    return RunSetup(source=source, method=method, config=config, sink=sink)


def set_up_partitioned(
    stream: RecordStream,
    request: RunRequest,
    spill_file: IO[bytes],
    table_directories: Mapping[str, Path],
    output_directory: Path,
    progress: ProgressCallback | None,
) -> RunSetup:
    """Set up a screening that holds one batch at a time, and writes its tables into `table_directories`."""
    from geosieve.pipeline.parquet_sink import ParquetSink
    from geosieve.pipeline.partitioned_source import PartitionedSource

    # The batches must exist before their data can select the method.
    provisional_method = _select_method(None, request.config, request, is_screening=True)[0]
    source = PartitionedSource(
        stream,
        spill_file,
        keys=request.keys,
        selection=request.config.selection,
        min_batch_row_count=provisional_method.min_batch_row_count,
        progress=progress,
    )
    config = replace(request.config, selection=source.selection, composite_keys=source.composite_keys)
    first_table = source.get_table(next(source.iterate_batches()))
    method, config = _select_method(first_table, config, request, is_screening=True)
    sink = ParquetSink(source, table_directories, output_directory, request.change_tracker)
    return RunSetup(source=source, method=method, config=config, sink=sink)


def _find_site_column(table: Table) -> Hashable:
    if not (columns := get_columns_with_role(table, "site")):
        raise DataError(f"{table.name} has no column that names sites. Give one as site, or use detect for one site.")
    return columns[0]


def _select_method(
    table: Table | None, config: RunConfig, request: RunRequest, *, is_screening: bool
) -> tuple[Method[Any], RunConfig]:
    name, options = request.method_name, request.method_options
    if name is None:
        needs_calibration = config.flag_rule.fdr is not None
        name = select_default_method(table, config.selection, options, needs_calibration=needs_calibration)
    method = create_method(name, options, is_screening=is_screening)
    is_inferred_sounding = request.method_name is None and method.info.fits_series
    notes = [*config.notes, _SOUNDING_NOTE] if is_inferred_sounding else config.notes
    return method, replace(config, notes=notes, input_settings=request.read_options.get_settings())
