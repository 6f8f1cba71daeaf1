"""Converts the exception that a library raises on a damaged file to a `DataError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from geosieve.errors import DataError


@contextmanager
def wrap_parser_errors(path: Path, kind: str) -> Iterator[None]:
    """Enclose a library call that reads `path` as `kind`, such as "a workbook". Its exception becomes the cause."""
    try:
        yield
    except DataError, KeyboardInterrupt, SystemExit, MemoryError, PermissionError:
        raise
    # A panic in a library written in Rust is not an `Exception`.
    except BaseException as error:
        raise DataError(
            f"{path.name} cannot be read as {kind}: it is damaged, incomplete or in another format. "
            "Save or export it again."
        ) from error
