"""`detect`, `screen`, `profile` and `read`: each validates its keywords, opens its input and runs the pipeline."""

import os
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile, gettempdir
from typing import IO, Any

import pandas as pd

from geosieve.errors import DataError
from geosieve.methods.prior import Prior
from geosieve.models.mahalanobis.bounds import Box
from geosieve.models.mixture.settings import SamplerSettings
from geosieve.pipeline.checkpoints import CheckpointStore
from geosieve.pipeline.config import FlagRule, RunConfig
from geosieve.pipeline.executors import open_executor
from geosieve.pipeline.inputs import (
    ReadOptions,
    find_only_member,
    get_input_path,
    load_member,
    load_single_table,
    open_files,
    reshape_table,
)
from geosieve.pipeline.keys import KeySelection
from geosieve.pipeline.run_setup import (
    LoadedTable,
    RunRequest,
    create_change_tracker,
    open_database,
    set_up_in_memory,
    set_up_partitioned,
)
from geosieve.pipeline.runner import Resources, run_pipeline
from geosieve.preprocessing.columns import ColumnNames, ColumnSelection
from geosieve.preprocessing.scale_selection import ScaleOption
from geosieve.readers.archive import InputFiles
from geosieve.readers.decisions import DecisionSource
from geosieve.readers.sql import is_database
from geosieve.result import Result, get_result_data, save_outputs
from geosieve.tables.table import Table
from geosieve.tables.tracing import create_tagged_frame
from geosieve.utils.paths import expand_path
from geosieve.utils.progress import open_progress_bar

_TEMPORARY_TABLES_NOTE = "The results for every cell are in a temporary directory. Give out (--out) to keep them."


def detect(
    data: Any,
    *,
    trend: ColumnNames | None = None,
    variables: ColumnNames | None = None,
    group: ColumnNames | None = None,
    scales: ScaleOption = None,
    method: str | None = None,
    prior: Prior | str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    fdr: float | None = None,
    sampler_settings: SamplerSettings | None = None,
    sampler: str | None = None,
    samples_per_level: int | None = None,
    p0: float | None = None,
    box: Box | None = None,
    draws: int | None = None,
    decisions: DecisionSource | None = None,
    previous: str | os.PathLike[str] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    query: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Result:
    """Find the values of one site that are probably wrong.

    Args:
        data: A pandas or polars DataFrame, an Arrow table, a NumPy array, the path of a file, or a database. It may
            be in long format, and is never modified.
        trend: The column or columns that the mean follows, or `[]` for a constant mean. By default a recognized
            effective stress, else a recognized depth.
        variables: The columns to assess. By default every measured numeric column.
        group: The column or columns that name strata, which are fitted separately under a shared prior. By default
            an AGS file's own strata, or a recognized column of sites or strata. `False` disables those.
        scales: "log", "linear" or "asinh", for all variables or as a mapping from columns.
        method: "hierarchical" judges each cell against the borehole log, "mixture" against its row, column and trend,
            "mahalanobis" is the procedure of Xiao & He, and "gp" is the curve model of `profile`. By default, the one
            that suits the data.
        prior: A `Prior`, the path of one, or "clay".
        threshold: The probability above which a cell is flagged: 0.5, or 0.01 on the row under "mahalanobis".
        fdr: Instead, flag as many cells as keep the expected fraction of false flags within this.
        sampler_settings: Under "mixture", the length and tolerance of the sampler's run.
        sampler: Under "mahalanobis", "bus" (the default, as in the paper) or the faster "exact".
        samples_per_level: For BUS, 20,000 by default.
        p0: For BUS, the conditional probability of each level, 0.1 by default.
        box: Under "mahalanobis", the uniform prior on the uncentered [1, ln x] model: `(5, 2)` puts β within ±5 and
            the Cholesky factor of Σ within ±2. A mapping gives a lower and an upper bound for each of "beta",
            "diagonal" and "off_diagonal". By default the box follows the data.
        draws: Under "mahalanobis", the number of posterior draws.
        decisions: A file or DataFrame of values to keep, exclude or correct, each with a reason.
        previous: The output directory of an earlier run. `outliers` then has a `status`, and `changes` lists what
            was added, changed, removed and resolved.
        sheet: The sheet of a workbook.
        encoding: The encoding of a text file, such as "cp1253". By default it is detected.
        query: For a database, a SELECT statement or the name of a table. By default its only table.
        seed: The same seed gives the same result on any number of threads.
        threads: By default every core.
        progress: Whether a long run shows a bar. By default, on a terminal.

    Raises:
        DataError: The input or a setting cannot be used.
        ConvergenceError: The sampler did not converge.

    Example:
        >>> import geosieve
        >>> result = geosieve.detect(geosieve.datasets.clay_site())
        >>> bool(result.cell_flags.loc[8, "su"])
        True
    """
    config = RunConfig(
        selection=ColumnSelection(variables=variables, trend=trend),
        scales=scales,
        flag_rule=FlagRule(threshold=threshold, fdr=fdr),
        seed=seed,
        thread_count=threads,
    )
    options = _collect_options(
        prior=None if prior is None else Prior.load(prior),
        sampler_settings=sampler_settings,
        sampler=sampler,
        samples_per_level=samples_per_level,
        p0=p0,
        box=box,
        draws=draws,
    )
    request = RunRequest(
        config=config,
        keys=KeySelection(group=group),
        read_options=ReadOptions(sheet=sheet, encoding=encoding, query=query),
        method_name=method,
        method_options=options,
        decisions=decisions,
        change_tracker=create_change_tracker(previous),
    )
    return _assess_site(load_single_table(data, request.read_options), request, "Assessing", progress)


def screen(
    data: Any,
    *,
    site: ColumnNames | None = None,
    trend: ColumnNames | None = None,
    variables: ColumnNames | None = None,
    group: ColumnNames | None = None,
    scales: ScaleOption = None,
    method: str | None = None,
    prior: Prior | str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    fdr: float | None = None,
    sampler_settings: SamplerSettings | None = None,
    sampler: str | None = None,
    samples_per_level: int | None = None,
    p0: float | None = None,
    box: Box | None = None,
    draws: int | None = None,
    decisions: DecisionSource | None = None,
    previous: str | os.PathLike[str] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    query: str | None = None,
    out: str | os.PathLike[str] | None = None,
    tables: str = "csv",
    client: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Result:
    """Assess every site of a database under a prior that is learned from them all.

    Args:
        data: A table or file with a column of sites; a SQLite file, SQLAlchemy URL, engine or connection; a
            directory or zip archive with one file for each site; or a directory of Parquet parts with a column of
            sites. The last is never read whole, and needs `out`.
        site: The column or columns that name sites. By default a recognized one.
        trend: By default each site follows its effective stress, else its depth, else a constant mean.
        prior: Use this prior instead of learning one.
        fdr: The false discovery rate of the whole database.
        sampler: Under "mahalanobis", which assesses each site on its own, "exact" by default.
        sheet: The sheet of a workbook, or of every workbook in a directory.
        out: A directory for checkpoints, and at the end for all that `Result.save` writes. If the run is
            interrupted, the same call resumes it. Under the same `prior`, unchanged sites are not computed again.
        tables: The format of the tables in `out`: "csv" or "parquet".
        client: A `dask.distributed.Client`, or the address of a scheduler, to share the sites among its workers.

    The other arguments are those of `detect`. The result adds `sites` and `prior`, and is the same whatever the
    threads, workers and interruptions.
    """
    config = RunConfig(
        selection=ColumnSelection(variables=variables, trend=trend),
        scales=scales,
        flag_rule=FlagRule(threshold=threshold, fdr=fdr),
        seed=seed,
        thread_count=threads,
    )
    options = _collect_options(
        prior=None if prior is None else Prior.load(prior),
        sampler_settings=sampler_settings,
        sampler=sampler,
        samples_per_level=samples_per_level,
        p0=p0,
        box=box,
        draws=draws,
    )
    request = RunRequest(
        config=config,
        keys=KeySelection(site=site, group=group),
        read_options=ReadOptions(sheet=sheet, encoding=encoding, query=query),
        method_name=method,
        method_options=options,
        decisions=decisions,
        change_tracker=create_change_tracker(previous),
    )
    with ExitStack() as stack:
        files = open_files(data, stack)
        return _screen_database(data, files, request, progress, out=out, table_format=tables, client=client)


def profile(
    data: Any,
    *,
    x: ColumnNames | None = None,
    y: ColumnNames | None = None,
    group: ColumnNames | None = None,
    scales: ScaleOption = None,
    threshold: float | None = 0.5,
    expected_weight: float | None = None,
    max_iter: int | None = None,
    decisions: DecisionSource | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    query: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Result:
    """Find the readings that depart from a curve, with the robust heteroskedastic Gaussian process.

    Args:
        data: A DataFrame, a NumPy array, the path of a file, or a directory with one file for each sounding. It is
            never modified.
        x: The column or columns that the readings follow: numbers, dates or times. By default a recognized depth,
            else a column of times, else the first numeric column. `[]` is the order of the rows.
        y: The column or columns to assess, each on its own. By default a sounding's qc, fs and u2, and in any other
            table every measured numeric column.
        group: A column that names separate series. By default a sounding's pushes, and `False` disables those.
        scales: "log", "linear" or "asinh", for all of `y` or as a mapping from columns. By default, logarithms for a
            recognized positive soil property and linear for the rest.
        threshold: The probability above which a reading is flagged.
        expected_weight: The fraction of outliers that you expect, 0.005 by default. A note warns if there seem to be
            three times as many.
        max_iter: The maximum number of iterations of each fit, 200 by default.

    The other arguments are those of `detect`.

    Raises:
        DataError: The input or a setting cannot be used.

    Example:
        >>> import geosieve, numpy, pandas
        >>> table = pandas.DataFrame({"hour": range(50), "tilt": numpy.sin(numpy.arange(50) / 9).round(2)})
        >>> table.loc[20, "tilt"] = 3.0
        >>> geosieve.profile(table).outliers["row"].tolist()
        [20]
    """
    config = RunConfig(
        selection=ColumnSelection(variables=y, trend=x),
        scales=scales,
        flag_rule=FlagRule(threshold=threshold),
        thread_count=threads,
    )
    options = _collect_options(expected_weight=expected_weight, max_iter=max_iter)
    request = RunRequest(
        config=config,
        keys=KeySelection(group=group),
        read_options=ReadOptions(sheet=sheet, encoding=encoding, query=query),
        method_name="gp",
        method_options=options,
        decisions=decisions,
    )
    with ExitStack() as stack:
        if (files := open_files(data, stack)) is None:
            table = load_single_table(data, request.read_options)
        elif member := find_only_member(files):
            table = load_member(files, member, request.read_options)
        else:
            return _screen_database(data, files, request, progress)
    return _assess_site(table, request, "Fitting", progress)


def read(
    path: Any, *, sheet: str | int | None = None, encoding: str | None = None, query: str | None = None
) -> pd.DataFrame:
    """Read a file or a database as `detect` does. A table in long format gets a column for each parameter.

    Args:
        path: A file in any supported format, a zip archive that holds one, or a database.
        sheet: The sheet of a workbook, by name or by 0-based index, or a group of an AGS file.
        encoding: The encoding of a text file. By default it is detected.
        query: For a database, a SELECT statement or the name of a table.

    Returns:
        A frame whose `attrs` carry its units, its strata and the location of each value, for `detect` and `screen`.
    """
    if not (isinstance(path, str | os.PathLike) or is_database(path)):
        raise DataError(f"Expected the path of a file, not {type(path).__name__}.")
    table = load_single_table(path, ReadOptions(sheet=sheet, encoding=encoding, query=query, hashes_file=False))
    return create_tagged_frame(reshape_table(table, KeySelection(), ColumnSelection())[0])


def _collect_options(**options: object) -> Mapping[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def _assess_site(table: Table, request: RunRequest, progress_label: str, progress: bool | None) -> Result:
    setup = set_up_in_memory(LoadedTable(table, {}), request, is_screening=False)
    with open_progress_bar(progress_label, progress) as report_progress:
        resources = Resources(progress=report_progress)
        return Result(run_pipeline(setup.source, setup.method, setup.config, setup.sink, resources))


def _screen_database(
    data: Any,
    files: InputFiles | None,
    request: RunRequest,
    progress: bool | None,
    *,
    out: str | os.PathLike[str] | None = None,
    table_format: str = "csv",
    client: Any = None,
) -> Result:
    from geosieve.pipeline.parquet_parts import ParquetParts
    from geosieve.writers.output_directory import OutputLayout, check_table_format
    from geosieve.writers.ownership import lock_output_directory, wrap_write_errors
    from geosieve.writers.run_directory import RunDirectory, create_temporary_tables

    check_table_format(table_format)
    output = None
    if out is not None:
        given_prior = request.method_options.get("prior")
        layout = OutputLayout(
            directory=expand_path(out),
            table_format=table_format,
            is_screening=True,
            given_prior=given_prior,
            has_changes=request.change_tracker is not None,
        )
        output = RunDirectory(layout, get_input_path(data))

    with ExitStack() as stack:
        if output:
            stack.enter_context(lock_output_directory(output.path))
        executor = stack.enter_context(open_executor(client))
        report_progress = stack.enter_context(open_progress_bar("Screening", progress))
        stack.enter_context(wrap_write_errors(output.path if output else Path(gettempdir())))

        def create_spill_file() -> IO[bytes]:
            return stack.enter_context(TemporaryFile(dir=output.create_checkpoint_directory() if output else None))

        database = open_database(data, files, request, create_spill_file, report_progress)
        temporary_directory = None
        if isinstance(database, LoadedTable):
            setup = set_up_in_memory(database, request, is_screening=True)
        elif output is None and isinstance(database, ParquetParts):
            raise DataError(
                f"{data} is one table in Parquet parts, whose results go to disk. Name a directory for them with out "
                "(--out), or pass pandas.read_parquet of it if it fits in memory."
            )
        else:
            if output is None:
                temporary_directory = TemporaryDirectory(prefix="geosieve-")
                request = replace(request, config=replace(request.config, notes=[_TEMPORARY_TABLES_NOTE]))
                directory = Path(temporary_directory.name)
                table_directories = create_temporary_tables(directory)
            else:
                directory, table_directories = output.path, output.create_table_directories()
            setup = set_up_partitioned(
                database, request, create_spill_file(), table_directories, directory, report_progress
            )

        checkpoints = CheckpointStore(output.create_checkpoint_directory()) if output else None
        resources = Resources(executor=executor, checkpoints=checkpoints, progress=report_progress)
        result = Result(run_pipeline(setup.source, setup.method, setup.config, setup.sink, resources))
        if output and checkpoints:
            save = partial(save_outputs, get_result_data(result), output.path, table_format, checkpoints.memoize)
            output.finish_run(save, checkpoints.requested_file_names)
        if temporary_directory is not None:
            weakref.finalize(result, temporary_directory.cleanup)
    return result
