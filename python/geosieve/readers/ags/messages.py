"""Accounts for the parts of an AGS file that are not cells of its table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from geosieve.errors import DataError, NoResultsError
from geosieve.readers.ags.schema import load_schema

if TYPE_CHECKING:
    from geosieve._core.ags import FileSummary


def list_notes(summary: FileSummary) -> list[str]:
    """Return the notes on converted units, merged results and records that are not rows."""
    notes = list(dict.fromkeys(summary["notes"]))
    if count := summary["repeat_count"]:
        notes.append(f"Fields that repeat another result of their sample were counted once: {count:,}.")
    if count := summary["multistage_count"]:
        notes.append(f"Multistage triaxial specimens, each with the mean strength of its stages: {count:,}.")
    if groups := summary["series_groups"]:
        notes.append(f"Groups checked by rules only, which the sheet option returns: {_format_counts(groups)}.")
    if groups := summary["empty_records"]:
        notes.append(f"Records with no result: {_format_counts(groups)}.")
    return notes


def create_no_results_error(file_name: str, summary: FileSummary) -> DataError:
    """Return the error for a file that yields no row. It is a `NoResultsError` unless results may have been lost."""
    groups = summary["series_groups"] | summary["empty_records"] | summary["unread_groups"]
    detail = f"to assess (it has {_format_counts(groups)})" if groups else ""
    message = f"{file_name} holds no test results{' ' * bool(detail)}{detail}."
    if findings := summary["findings"]:
        message += f" {file_name}, line {findings[0]['line']}: {findings[0]['reason']}"
    if any(finding["kind"] == "structure" and finding["heading"] in load_schema().group_names for finding in findings):
        return DataError(message)
    return NoResultsError(message, detail)


def _format_counts(row_counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count:,} {'row' if count == 1 else 'rows'})" for name, count in row_counts.items())
