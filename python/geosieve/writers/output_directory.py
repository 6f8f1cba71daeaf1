"""Writes the files of a result, and the manifest that lists them."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from geosieve._core import __version__
from geosieve.errors import DataError
from geosieve.methods.prior import Prior
from geosieve.results.data import ResultData
from geosieve.results.frames import build_decisions_frame, build_findings_frame, build_outliers_frame
from geosieve.results.snapshot import SNAPSHOT_NAME, write_snapshot
from geosieve.utils.atomic_write import TEMPORARY_NAME, write_atomically
from geosieve.utils.paths import MANIFEST_NAME
from geosieve.utils.value_class import value_class
from geosieve.writers.ownership import (
    check_output_directory,
    compute_file_digest,
    is_managed,
    lock_output_directory,
    read_manifest_digests,
    wrap_write_errors,
)
from geosieve.writers.tables import format_json, write_csv, write_parquet

type Writer = Callable[[ResultData, Path], object]

REPORT_NAME = "report.html"
WORKBOOK_NAME = "checked.xlsx"
QUERIES_NAME = "queries.xlsx"
_PRIOR_NAME = "prior.json"
_SNAPSHOT_FILE_NAME = f"{SNAPSHOT_NAME}.parquet"
_TABLE_WRITERS = {"csv": write_csv, "parquet": write_parquet}


@value_class
class OutputLayout:
    """The files that a run writes into `directory`, which are known before the analysis.

    Attributes:
        given_prior: The prior that the user passed, which is saved with the result.
    """

    directory: Path
    table_format: str = "csv"
    is_screening: bool = False
    given_prior: Prior | None = None
    has_changes: bool = False

    def __post_init__(self) -> None:
        check_table_format(self.table_format)

    def list_file_names(self) -> list[str]:
        """Return the name of every file but the manifest."""
        tables = [
            "outliers",
            "findings",
            *(["sites"] if self.is_screening else []),
            *(["changes"] if self.has_changes else []),
        ]
        has_prior = (self.is_screening or self.given_prior is not None) and not self._holds_users_prior()
        names = [
            *(f"{table}.{self.table_format}" for table in tables),
            REPORT_NAME,
            WORKBOOK_NAME,
            QUERIES_NAME,
            _SNAPSHOT_FILE_NAME,
        ]
        return [*names, _PRIOR_NAME] if has_prior else names

    def check_directory(self, input_path: Path | None, *subdirectory_names: str) -> list[Path]:
        """Raise `DataError` if saving would lose anything. Return the files of an earlier run."""
        names = [*self.list_file_names(), MANIFEST_NAME, *subdirectory_names]
        return check_output_directory(self.directory, names, input_path)

    def _holds_users_prior(self) -> bool:
        """Return whether the user saved the given prior as `prior.json`, which is then left as it is."""
        path = self.directory / _PRIOR_NAME
        try:
            if self.given_prior is None or not path.is_file() or is_managed(path, read_manifest_digests(path.parent)):
                return False
            return Prior.load(path).to_json() == self.given_prior.to_json()
        except DataError, OSError:
            return False


def check_table_format(table_format: str) -> None:
    """Raise `DataError` for an unknown value of `tables`."""
    if table_format not in _TABLE_WRITERS:
        raise DataError(f"tables must be 'csv' or 'parquet'; got {table_format!r}.")


def save_result(data: ResultData, directory: Path, table_format: str, renderers: Mapping[str, Writer]) -> None:
    """Replace an earlier run's files with those of `data`. Nothing changes until all have been written.

    Args:
        renderers: The writers of `REPORT_NAME`, `WORKBOOK_NAME` and `QUERIES_NAME`.
    """
    layout = OutputLayout(
        directory=directory,
        table_format=table_format,
        is_screening=data.sites is not None,
        given_prior=data.prior if data.settings.get("prior") else None,
        has_changes=data.changes is not None,
    )
    write_table = _TABLE_WRITERS[table_format]
    writers: dict[str, Writer] = {
        f"outliers.{table_format}": lambda data, path: write_table(build_outliers_frame(data), path),
        f"findings.{table_format}": lambda data, path: write_table(build_findings_frame(data), path),
        **renderers,
    }
    if (sites := data.sites) is not None:
        writers[f"sites.{table_format}"] = lambda data, path: write_table(sites, path)
    if (changes := data.changes) is not None:
        writers[f"changes.{table_format}"] = lambda data, path: write_table(changes, path)
    if data.is_in_memory:
        writers[_SNAPSHOT_FILE_NAME] = write_snapshot
    if (prior := data.prior) is not None:
        writers[_PRIOR_NAME] = lambda data, path: prior.save(path)
    with lock_output_directory(directory), wrap_write_errors(directory):
        layout.check_directory(data.table.path)
        _write_files(data, layout, {name: writers[name] for name in layout.list_file_names() if name in writers})


def _write_files(data: ResultData, layout: OutputLayout, writers: Mapping[str, Writer]) -> None:
    directory = layout.directory
    with ExitStack() as stack:
        temporary_paths = {name: stack.enter_context(write_atomically(directory / name)) for name in writers}
        # Parquet and workbooks are encoded with the GIL released, while this thread renders the report.
        with ThreadPoolExecutor(1) as executor:
            names = [name for name in reversed(list(writers)) if name != REPORT_NAME]
            futures = [executor.submit(writers[name], data, temporary_paths[name]) for name in names]
            writers[REPORT_NAME](data, temporary_paths[REPORT_NAME])
        for future in futures:
            future.result()
        digests = {name: compute_file_digest(path) for name, path in temporary_paths.items()}
        # The old files are deleted, then the manifest is replaced, then the new files appear. So wherever this is
        # interrupted, the manifest lists every file that is present.
        with write_atomically(directory / MANIFEST_NAME) as temporary_path:
            temporary_path.write_text(_format_manifest(data, digests), encoding="utf-8")
            for earlier_file in layout.check_directory(data.table.path):
                earlier_file.unlink()
    for path in directory.iterdir():
        if (match := TEMPORARY_NAME.fullmatch(path.name)) and match[1] in {*writers, MANIFEST_NAME}:
            path.unlink()


def _format_manifest(data: ResultData, digests: Mapping[str, str]) -> str:
    """Return what it takes to repeat and to audit the run."""
    columns: dict[str, Hashable | list[Hashable]] = {
        "trend": data.trend,
        "variables": data.variables,
        "site": data.site,
        "group": data.group,
    }
    manifest = {
        "program": "geosieve",
        "version": __version__,
        "input": {"name": data.table.name, "sha256": data.table.digest, "rows": data.totals.row_count},
        "settings": {**data.settings, **columns, "scales": {name: scale.name for name, scale in data.scales.items()}},
        "left_out": dict(data.left_out),
        "flagged": len(data.flags),
        "not_assessed": data.totals.skipped_count,
        "decisions": build_decisions_frame(data),
        "diagnostics": data.get_diagnostics(),
        "notes": data.list_all_notes(),
        "files": digests,
    }
    return format_json(manifest, indent=1)
