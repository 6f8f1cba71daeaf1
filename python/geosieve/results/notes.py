"""The notes that every method's result can have."""

from collections.abc import Mapping, Sequence
from pathlib import Path

# A note names at most this many rows or formulas.
MAX_NAMED_COUNT = 8


def format_other_soil_notes(row_count: int, first_labels: Sequence[str]) -> list[str]:
    """Return a note on the rows that look like another soil, given the labels of the first few."""
    if not row_count:
        return []
    labels = ", ".join(dict.fromkeys(first_labels)) + (" and others" if row_count > len(first_labels) else "")
    return [f"{row_count:,} {'row looks' if row_count == 1 else 'rows look'} like another soil as a whole: {labels}."]


def format_derived_column_notes(formulas: Sequence[str]) -> list[str]:
    """Return a note on the derived columns."""
    if not formulas:
        return []
    omitted_count = len(formulas) - MAX_NAMED_COUNT
    listed = "; ".join(formulas[:MAX_NAMED_COUNT]) + (f"; and {omitted_count} more" if omitted_count > 0 else "")
    return [
        f"Some columns are derived from others ({listed}). A derived cell is checked against its sources and kept "
        "out of the fit, so an error shows in the source. Recalculate it if you correct one."
    ]


def format_unread_notes(unread_row_counts: Mapping[str, int]) -> list[str]:
    """Return a note on the groups or sheets of the input that were not read."""
    listed = ", ".join(f"{name} ({count:,})" for name, count in sorted(unread_row_counts.items()))
    return [f"These parts of the input were not read, with their row counts: {listed}."] if listed else []


def format_storage_message(directory: Path) -> str:
    """Say where the results for every cell are, when they are not in memory."""
    return (
        f"The input is partitioned, so the results for every cell are in {directory / 'cells'} and those for every "
        f"row in {directory / 'rows'}, not in memory. pandas.read_parquet or dask.dataframe reads each directory."
    )
