"""Selects the reader for a file."""

import os
from dataclasses import replace
from pathlib import Path

from geosieve.errors import DataError, NoResultsError
from geosieve.readers import limits
from geosieve.readers.signatures import SIGNATURE_LENGTH, reject_unsupported_format
from geosieve.readers.text import DecodedText, read_text
from geosieve.tables.table import Table

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = frozenset(
    {*WORKBOOK_SUFFIXES, ".csv", ".tsv", ".tab", ".txt", ".dat", ".parquet", ".pq", ".ags", ".gef", ".xml"}
    | {".asc", ".prn", ".cpt", ".std", ".sgf"}
)


def escape_file_name(name: str) -> str:
    """Return `name` with any byte that is not UTF-8 written as an escape sequence."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read_file(path: Path, sheet: str | int | None = None, encoding: str | None = None) -> Table:
    """Return the table in a file. The format is identified by content first, and then by suffix."""
    if (name := escape_file_name(path.name)) != path.name:
        raise DataError(f"The name of {name} is not UTF-8 text, so no report could show it. Rename the file.")
    try:
        if path.is_dir():
            raise DataError(f"{path} is a directory. Name one file in it, or use screen to check them all.")
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is not a regular file. Save the table to a file first.")
        with path.open("rb") as file:
            signature = file.read(SIGNATURE_LENGTH)
        return _read_by_signature(path, signature, sheet, encoding)
    except FileNotFoundError:
        raise DataError(f"There is no file {path}. Check its name and directory.") from None
    except OSError as error:
        raise DataError(f"{path} cannot be opened: {error.strerror or error}.") from error


def _read_by_signature(path: Path, signature: bytes, sheet: str | int | None, encoding: str | None) -> Table:
    suffix = path.suffix.lower()
    if not signature:
        raise NoResultsError(f"{path.name} is empty.")
    reject_unsupported_format(path, signature)
    if signature.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from geosieve.readers.workbook import read_workbook

        return read_workbook(path, sheet)
    if signature.startswith(b"PAR1") or suffix in (".parquet", ".pq"):
        from geosieve.readers.parquet import read_parquet

        _reject_sheet(path, sheet)
        return read_parquet(path)
    if suffix == ".xml" or signature.lstrip(b"\xef\xbb\xbf").startswith(b"<?xml"):
        from geosieve.readers.soundings import read_bro

        _reject_sheet(path, sheet)
        return read_bro(path)
    max_bytes = limits.MAX_OTHER_FILE_BYTES if suffix in (".ags", ".gef") else limits.MAX_TABLE_FILE_BYTES
    decoded = read_text(path, max_bytes, encoding)
    table = _read_decoded(path, decoded, sheet)
    notes = list(dict.fromkeys([*decoded.notes, *table.notes]))
    return Table(table.frame, replace(table.provenance, encoding=decoded.encoding, notes=notes))


def _read_decoded(path: Path, decoded: DecodedText, sheet: str | int | None) -> Table:
    suffix, head = path.suffix.lower(), decoded.get_head(2000).lstrip()
    if suffix == ".ags" or "GROUP" in head or "**" in head:
        from geosieve.readers.ags import is_ags, read_ags

        if is_ags(decoded):
            limits.check_byte_count(path.name, len(decoded.content), limits.MAX_OTHER_FILE_BYTES)
            return read_ags(path, decoded, sheet)
        if suffix == ".ags" and decoded.text.strip():
            raise DataError(f'{path.name} is not an AGS file: it does not open with a line such as "GROUP","PROJ".')
    _reject_sheet(path, sheet)
    if suffix == ".gef" or head.startswith(("#GEFID", "$")):
        from geosieve.readers.soundings import is_sgf, read_gef, read_sgf

        if not head.startswith("$"):
            return read_gef(path, decoded)
        if is_sgf(decoded.text):
            return read_sgf(path, decoded)
    from geosieve.readers.delimited import read_delimited

    return read_delimited(path, decoded)


def _reject_sheet(path: Path, sheet: str | int | None) -> None:
    if sheet is not None:
        raise DataError(f"{path.name} is not a workbook, so it has no sheet {sheet!r}. Leave out the sheet option.")
