"""Which files of a directory or archive hold data, and how the others are named in a message."""

from collections.abc import Mapping

from geosieve.readers.files import SUFFIXES
from geosieve.readers.sql import SQLITE_SUFFIXES

DATA_SUFFIXES = SUFFIXES | SQLITE_SUFFIXES
_MAX_STATUSES_IN_MESSAGE = 3


def format_file_statuses(file_statuses: Mapping[str, str]) -> str:
    """Return the first few statuses as sentences, each preceded by a space."""
    first_statuses = list(file_statuses.items())[:_MAX_STATUSES_IN_MESSAGE]
    return "".join(f" {file_name}: {status.rstrip('.')}." for file_name, status in first_statuses)
