"""Reads an edited AGS file back, to complete its exclusions and to report what the edits made inconsistent."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from geosieve.errors import NoResultsError
from geosieve.preprocessing.decisions import ResolvedDecision
from geosieve.readers.ags import read_ags
from geosieve.readers.text import decode_text
from geosieve.tables.table import Table
from geosieve.writers.corrected.ags import edit_ags
from geosieve.writers.corrected.document import TextDocument
from geosieve.writers.corrected.edits import FieldEdit


def check_edited_ags(
    document: TextDocument, original: Table, exclusions: Sequence[ResolvedDecision], path: Path
) -> None:
    """Empty the fields from which an excluded value would be read again, and add a note on each new problem.

    Without ISPT_NVAL, for example, a reader takes N from ISPT_MAIN, and without that from the increments.
    """
    while True:
        try:
            content = np.frombuffer(document.encode(), np.uint8)
            edited = read_ags(path, decode_text(path.name, content, original.provenance.encoding))
        except NoResultsError:
            return
        change_count = len(document.changes)
        edit_ags(document, [edit for each in exclusions for edit in _find_restatements(original, edited, each)])
        if len(document.changes) == change_count:
            break
    known_reasons = _list_problems(original)
    for reason, source in _list_problems(edited).items():
        if reason not in known_reasons:
            document.notes.append(f"{source} now breaks a rule: {reason}")


def _find_restatements(original: Table, edited: Table, exclusion: ResolvedDecision) -> Iterator[FieldEdit]:
    """Yield edits that empty the fields of the excluded cell's record that now give the same value."""
    column, old_location = exclusion.column, original.get_location(exclusion.row_index, exclusion.column)
    if old_location is None or column not in edited.provenance.parsed_columns:
        return
    old_value = original.get_numeric_column(column).values[exclusion.row_index]
    for row_index in np.flatnonzero(edited.get_numeric_column(column).values == old_value).tolist():
        location = edited.get_location(row_index, column)
        if location is not None and location.line == old_location.line:
            for each in (location, *location.repeats):
                yield FieldEdit(
                    location=replace(each, file_name=old_location.file_name),
                    old_value=math.nan,
                    new_value=math.nan,
                    reason=f"It gives the excluded {old_location.heading} again.",
                )


def _list_problems(table: Table) -> dict[str, str]:
    """Return the source of each problem that the reader found, by its reason."""
    problems = {finding.reason: str(finding.location or table.name) for finding in table.provenance.findings}
    for violation in table.get_violations():
        rows = violation.row_indices.tolist()
        reasons = [violation.reasons] * len(rows) if isinstance(violation.reasons, str) else violation.reasons
        problems |= zip(reasons, table.format_sources(rows, [violation.column] * len(rows)), strict=True)
    return problems
