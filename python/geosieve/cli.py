"""The `geosieve` command. Nothing heavy is imported until a command runs, so that `--help` answers at once."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

import geosieve
from geosieve.errors import ConvergenceError, DataError

if TYPE_CHECKING:
    from geosieve.results.data import ResultData

type Command = Callable[..., None]

_SCALES = ("log", "linear", "asinh")
_MAX_NOTE_COUNT = 12
_EXIT_BAD_INPUT = 2
_EXIT_NOT_CONVERGED = 3
_EXIT_INTERRUPTED = 130


def _combine_options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _parse_scales(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> str | dict[str, str] | None:
    pairs = [each.rpartition("=") for each in values]
    for _, _, scale in pairs:
        if scale not in _SCALES:
            raise click.BadParameter(f"{scale!r} is not one of {', '.join(_SCALES)}.")
    if all(column for column, _, _ in pairs):
        return {column: scale for column, _, scale in pairs} or None
    if len(values) > 1:
        raise click.BadParameter("give one scale for all the variables, or COLUMN=SCALE for each.")
    return pairs[0][2]


_column_options = _combine_options(
    click.option("--trend", multiple=True, metavar="COL", help="What the mean follows. [default: stress, else depth]"),
    click.option("--no-trend", is_flag=True, help="Use a constant mean."),
    click.option(
        "--variable", "variables", multiple=True, metavar="COL", help="A column to assess. [default: all measured]"
    ),
)
_method_options = _combine_options(
    click.option(
        "--method",
        type=click.Choice(["hierarchical", "mixture", "mahalanobis", "gp"]),
        help="The model. [default: the one that suits the data]",
    ),
    click.option("--prior", metavar="FILE", help="A prior.json from screen, or 'clay'."),
    click.option(
        "--sampler", type=click.Choice(["bus", "exact"]), help="With mahalanobis. [default: bus; screen: exact]"
    ),
    click.option("--samples-per-level", type=int, metavar="N", help="With mahalanobis: samples in each BUS level."),
    click.option("--p0", type=float, metavar="P", help="With mahalanobis: the probability of each BUS level."),
    click.option("--box", type=float, nargs=2, metavar="B L", help="With mahalanobis: bounds on |beta| and |L|."),
    click.option("--draws", type=int, metavar="N", help="With mahalanobis: the number of posterior draws."),
    click.option(
        "--threshold", type=float, metavar="P", help="Flag above this probability. [default: 0.5; mahalanobis: 0.01]"
    ),
    click.option("--fdr", type=float, metavar="Q", help="Instead, keep the expected fraction of false flags within Q."),
    click.option("--previous", metavar="DIR", help="The --out of an earlier run: mark flags as new or unchanged."),
    click.option("--seed", type=int, metavar="N", help="The same seed gives the same result. [default: 0]"),
)
_common_options = _combine_options(
    click.option("--group", multiple=True, metavar="COL", help="The column of strata or series, each fitted apart."),
    click.option("--no-group", is_flag=True, help="Ignore the file's own strata or pushes."),
    click.option(
        "--scale",
        "scales",
        multiple=True,
        metavar="[COL=]SCALE",
        callback=_parse_scales,
        help="log, linear or asinh, for one column or for all.",
    ),
    click.option("--decisions", metavar="FILE", help="Values to keep, exclude or correct, with reasons."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--encoding", metavar="NAME", help="The encoding of a text file. [default: detected]"),
    click.option("--query", metavar="SQL", help="For a database: a SELECT statement, or the name of a table."),
    click.option("--threads", type=int, metavar="N", help="[default: every core]"),
    click.option("--progress/--no-progress", default=None, help="Show a bar on long runs. [default: on a terminal]"),
    click.option(
        "--out", type=click.Path(path_type=Path), metavar="DIR", help="Write the report, workbook and tables here."
    ),
    click.option(
        "--corrected",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Write a copy of the input with the decisions applied.",
    ),
    click.option(
        "--format",
        "output_format",
        type=click.Choice(["table", "csv", "json"]),
        default="table",
        show_default=True,
        help="What to print. csv and json list every flag.",
    ),
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(geosieve.__version__, prog_name="geosieve", message="%(prog)s %(version)s")
def main() -> None:
    """Find the values in geotechnical data that are probably wrong.

    Reads CSV, Excel, Parquet, AGS, GEF, BRO-XML, SGF, zip archives and SQL databases. The exit status is 0 whenever
    the analysis ran, 2 for bad input and 3 if a sampler did not converge.
    """


@main.command()
@click.argument("file")
@_column_options
@_method_options
@_common_options
def detect(file: str, **options: Any) -> None:
    """Check the test results of one site.

    Repeat --trend, --variable, --group and --scale for several columns.
    """
    _run_command("detect", file, **options)


@main.command()
@click.argument("file", metavar="FILE_DIRECTORY_OR_URL")
@click.option("--site", multiple=True, metavar="COL", help="The column of sites. In a directory, each file is a site.")
@_column_options
@_method_options
@_common_options
@click.option(
    "--tables", type=click.Choice(["csv", "parquet"]), default="csv", show_default=True, help="The tables in --out."
)
@click.option("--scheduler", "client", metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://host:8786.")
def screen(file: str, **options: Any) -> None:
    """Rank the suspect values of a database of many sites.

    A directory or zip archive holds a file for each site, or the Parquet parts of one table. A database is a SQLite
    file or a SQLAlchemy URL. With --out, the same command resumes a run that was interrupted.

    Repeat --site, --trend, --variable, --group and --scale for several columns.
    """
    _run_command("screen", file, **options)


@main.command()
@click.argument("file")
@click.option("--x", multiple=True, metavar="COL", help="What the curve follows; may be repeated. [default: depth]")
@click.option(
    "--y", multiple=True, metavar="COL", help="A column to assess; may be repeated. [default: qc, fs and u2, else all]"
)
@click.option("--threshold", type=float, metavar="P", help="Flag above this probability. [default: 0.5]")
@click.option(
    "--expected-weight", type=float, metavar="W", help="The fraction of outliers you expect. [default: 0.005]"
)
@click.option("--max-iter", type=int, metavar="N", help="The most iterations of each fit. [default: 200]")
@_common_options
def profile(file: str, **options: Any) -> None:
    """Find the spikes in a sounding or another dense profile."""
    _run_command("profile", file, **options)


def _run_command(
    command: str, file: str, *, out: Path | None, corrected: Path | None, output_format: str, **options: Any
) -> None:
    from geosieve.result import get_result_data

    try:
        keywords = _convert_options(options)
        if corrected is not None:
            _check_corrected(corrected, file, keywords.get("decisions"))
        if command == "screen":
            result = geosieve.screen(file, out=out, **keywords)
        else:
            if out is not None:
                _check_output(out, file, keywords.get("prior"), "previous" in keywords)
            result = getattr(geosieve, command)(file, **keywords)
            if out is not None:
                result.save(out)
        _print_result(get_result_data(result), output_format)
        if out is not None:
            _print_to_stderr(f"Wrote {out / 'report.html'} and the files beside it.")
        if corrected is not None:
            _write_corrected(get_result_data(result), corrected)
    except (DataError, ConvergenceError) as error:
        _print_to_stderr(f"Error: {error}")
        sys.exit(_EXIT_BAD_INPUT if isinstance(error, DataError) else _EXIT_NOT_CONVERGED)
    except MemoryError:
        _print_to_stderr("Error: There is not enough memory for this input. Split it, or name fewer variables.")
        sys.exit(_EXIT_BAD_INPUT)
    except KeyboardInterrupt:
        _print_to_stderr("Interrupted.")
        sys.exit(_EXIT_INTERRUPTED)


def _check_output(directory: Path, file: str, prior: str | None, has_changes: bool) -> None:
    """Refuse an unusable output directory before the analysis, which may be long."""
    from geosieve.utils.paths import expand_path
    from geosieve.writers.output_directory import OutputLayout

    input_path = expand_path(file)
    given_prior = None if prior is None else geosieve.Prior.load(prior)
    layout = OutputLayout(
        directory=expand_path(directory),
        is_screening=input_path.is_dir(),
        given_prior=given_prior,
        has_changes=has_changes,
    )
    layout.check_directory(input_path)


def _check_corrected(path: Path, file: str, decisions: str | None) -> None:
    """Refuse an unusable path for the corrected copy before the analysis."""
    from geosieve.readers.sql import is_database
    from geosieve.utils.paths import expand_path
    from geosieve.writers.corrected import check_corrected_path

    if is_database(file):
        raise DataError("--corrected copies a file, and a database is only read. Apply the decisions with SQL.")
    check_corrected_path(expand_path(path), expand_path(file), expand_path(decisions) if decisions else None)


def _write_corrected(data: ResultData, path: Path) -> None:
    from geosieve.report.formatting import format_count
    from geosieve.utils.paths import expand_path
    from geosieve.writers.corrected import write_corrected_copy

    copy = write_corrected_copy(data, expand_path(path))
    for note in copy.notes:
        _print_to_stderr(f"Note: {note}")
    _print_to_stderr(f"Wrote {copy.path}, with {format_count(len(copy.changes), 'change')}.")


def _convert_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that were given, as keywords of the Python functions, which hold the defaults."""
    keywords = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in options.items()
        if value is not None and value != ()
    }
    for name, disabled in (("trend", []), ("group", False)):
        if keywords.pop(f"no_{name}", False):
            if name in keywords:
                raise click.UsageError(f"Give --{name} or --no-{name}, not both.")
            keywords[name] = disabled
    return keywords


def _print_result(data: ResultData, output_format: str) -> None:
    from geosieve.report import summary, terminal

    try:
        click.echo(
            terminal.format_result(data) + "\n" if output_format == "table" else _format_outliers(data, output_format),
            nl=False,
        )
    except OSError as error:
        _discard_stream(sys.stdout)
        # A reader such as `head` may close the pipe once it has enough.
        if not isinstance(error, BrokenPipeError):
            raise DataError(f"Cannot print the result: {error.strerror or error}.") from error
    if output_format != "table":
        _print_to_stderr(summary.format_headline(data))
    notes = terminal.list_notes(data) if output_format == "table" else summary.list_notes(data)
    for note in notes[:_MAX_NOTE_COUNT]:
        _print_to_stderr(f"Note: {note}")
    if len(notes) > _MAX_NOTE_COUNT:
        _print_to_stderr(f"There are {len(notes) - _MAX_NOTE_COUNT:,} more notes, which --out writes to run.json.")


def _format_outliers(data: ResultData, output_format: str) -> str | bytes:
    from geosieve.report.formatting import sanitize_text
    from geosieve.results.frames import build_outliers_frame
    from geosieve.writers.tables import format_csv, format_json

    outliers = build_outliers_frame(data)
    if output_format == "json":
        return format_json(outliers)
    content = format_csv(outliers)
    return (
        "".join(f"{sanitize_text(line)}\n" for line in content.decode().splitlines())
        if sys.stdout.isatty()
        else content
    )


def _print_to_stderr(message: str) -> None:
    """Print one line. It may quote a file, whose control characters must not reach the terminal."""
    try:
        click.echo("".join(character if character.isprintable() else " " for character in message), err=True)
    except OSError:
        _discard_stream(sys.stderr)


def _discard_stream(stream: TextIO) -> None:
    """Redirect a stream that cannot be written to the null device, since Python flushes it again on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
