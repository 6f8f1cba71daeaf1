"""Reads every file of a directory or an archive into one table, in which each file is a site."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from geosieve.errors import DataError, NoResultsError
from geosieve.readers import limits
from geosieve.readers.ags import AgsSource, is_ags, read_ags_files
from geosieve.readers.archive import InputFiles
from geosieve.readers.column_alignment import SITE_COLUMN
from geosieve.readers.concatenation import SiteTable, concatenate_site_tables, qualify_note
from geosieve.readers.file_statuses import DATA_SUFFIXES, format_file_statuses
from geosieve.readers.files import WORKBOOK_SUFFIXES, escape_file_name, read_file
from geosieve.readers.long_format import convert_to_wide
from geosieve.readers.sql import SQLITE_SUFFIXES, is_database, read_query
from geosieve.readers.text import DecodedText, read_text
from geosieve.tables.table import Table, hash_files
from geosieve.utils.progress import ProgressCallback

_MAX_BUFFERED_AGS_BYTE_COUNT = 250_000_000


@dataclass(frozen=True, slots=True)
class DirectoryTable:
    """The rows of all files, with a `site` column, and the status of each file that contributed no rows."""

    table: Table
    file_statuses: Mapping[str, str]


def read_directory(
    files: InputFiles,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    query: str | None = None,
    thread_count: int | None = None,
    progress: ProgressCallback | None = None,
) -> DirectoryTable:
    """Read `files`. `sheet` applies to every workbook, `query` to every SQLite file and `encoding` to all text."""
    with ThreadPoolExecutor(1) as executor:
        digest = executor.submit(hash_files, files.path)
        if thread_count == 1:
            wait([digest])
        site_tables, file_statuses = _read_site_tables(files, sheet, encoding, query, thread_count, progress)
    if not site_tables:
        raise NoResultsError(
            f"No file in {files.path} holds test results that can be read.{format_file_statuses(file_statuses)}"
        )
    if len(site_tables) == 1 and site_tables[0].site is None:
        table = site_tables[0].table
    else:
        table = concatenate_site_tables(site_tables, name=files.name, path=files.path)
    return DirectoryTable(Table(table.frame, replace(table.provenance, digest=digest.result())), file_statuses)


def _read_site_tables(
    files: InputFiles,
    sheet: str | int | None,
    encoding: str | None,
    query: str | None,
    thread_count: int | None,
    progress: ProgressCallback | None,
) -> tuple[list[SiteTable], dict[str, str]]:
    site_tables: list[SiteTable] = []
    file_statuses = dict(files.statuses)
    ags_reader = _AgsBatchReader(files, thread_count, site_tables, file_statuses)
    for site, path in files.paths.items():
        if progress:
            progress(0, 0)
        try:
            if path.suffix.lower() not in DATA_SUFFIXES:
                file_statuses[site] = "skipped: not a format that geosieve reads"
            elif (decoded := _read_ags_text(path, encoding)) is not None:
                ags_reader.add_file(site, decoded)
            else:
                site_tables.append(SiteTable(site, _read_site_file(path, sheet, encoding, query)))
        except DataError as error:
            file_statuses[site] = _format_status(error)
    ags_reader.flush()
    # The first file to have a quantity gives it its name and unit.
    index_by_site = {site: index for index, site in enumerate(files.paths)}
    site_tables.sort(key=lambda each: index_by_site[each.site or each.table.frame[SITE_COLUMN].iloc[0]])
    return site_tables, dict(sorted(file_statuses.items(), key=lambda item: item[0].split("/")))


class _AgsBatchReader:
    """Collects the texts of AGS files, and reads them in parallel into `site_tables` and `file_statuses`."""

    def __init__(
        self, files: InputFiles, thread_count: int | None, site_tables: list[SiteTable], file_statuses: dict[str, str]
    ) -> None:
        self._files, self._thread_count = files, thread_count
        self._site_tables, self._file_statuses = site_tables, file_statuses
        self._texts: dict[str, DecodedText] = {}
        self._byte_count = 0

    def add_file(self, site: str, decoded: DecodedText) -> None:
        self._texts[site] = decoded
        self._byte_count += len(decoded.content)
        if self._byte_count > _MAX_BUFFERED_AGS_BYTE_COUNT:
            self.flush()

    def flush(self) -> None:
        texts, self._texts, self._byte_count = self._texts, {}, 0
        if not texts:
            return
        sources = [AgsSource(site, site, decoded.content) for site, decoded in texts.items()]
        output = read_ags_files(sources, name=self._files.name, path=self._files.path, thread_count=self._thread_count)
        self._file_statuses |= {site: _format_status(error) for site, error in output.errors.items()}
        if output.table is not None:
            notes = [
                qualify_note(note, site, self._files.paths[site].name)
                for site, decoded in texts.items()
                if site not in output.errors
                for note in (*decoded.notes, *output.notes[site])
            ]
            table = Table(output.table.frame, replace(output.table.provenance, notes=notes))
            self._site_tables.append(SiteTable(None, table))


def _read_ags_text(path: Path, encoding: str | None) -> DecodedText | None:
    """Return the text of an AGS file. For any other file, `read_file` identifies the format or reports the error."""
    if path.suffix.lower() == ".ags" and escape_file_name(path.name) == path.name:
        with suppress(OSError, DataError):
            decoded = read_text(path, limits.MAX_OTHER_FILE_BYTES, encoding)
            return decoded if is_ags(decoded) else None
    return None


def _read_site_file(path: Path, sheet: str | int | None, encoding: str | None, query: str | None) -> Table:
    suffix = path.suffix.lower()
    if suffix in SQLITE_SUFFIXES and is_database(path):
        return convert_to_wide(read_query(path, query))
    return convert_to_wide(read_file(path, sheet if suffix in WORKBOOK_SUFFIXES else None, encoding))


def _format_status(error: DataError) -> str:
    if not isinstance(error, NoResultsError):
        return f"unreadable: {error}"
    return f"no test results: {error.detail}" if error.detail else "no test results"
