"""The largest inputs that the readers accept."""

from geosieve.errors import DataError

MEGABYTE = 1_000_000
# Delimited and Parquet files are read by column. Other formats pass through Python objects, which need more memory.
MAX_TABLE_FILE_BYTES = 1000 * MEGABYTE
MAX_OTHER_FILE_BYTES = 200 * MEGABYTE
MAX_UNPACKED_WORKBOOK_BYTES = 1000 * MEGABYTE
MAX_CELLS = 100_000_000
MAX_WORKBOOK_CELLS = 20_000_000
MAX_COLUMNS = 2000

_SPLIT_ADVICE = "Split it, or save the table as a directory of Parquet files."


def check_byte_count(name: str, byte_count: int, max_bytes: int) -> None:
    """Raise `DataError` if the file `name` is larger than `max_bytes`."""
    if byte_count > max_bytes:
        raise DataError(
            f"{name} takes {byte_count / MEGABYTE:,.0f} MB, and the limit is {max_bytes / MEGABYTE:,.0f} MB. "
            + _SPLIT_ADVICE
        )


def check_cell_count(name: str, row_count: int, column_count: int, max_cells: int) -> None:
    """Raise `DataError` if the table `name` has too many columns or cells."""
    if column_count > MAX_COLUMNS:
        raise DataError(
            f"{name} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. Remove those not needed."
        )
    if row_count * column_count > max_cells:
        raise DataError(
            f"{name} has {row_count:,} rows of {column_count:,} columns, and the limit is {max_cells:,} cells. "
            + _SPLIT_ADVICE
        )
