"""Searches a database for duplicate submissions, and keeps their flags from appearing twice in the worklist."""

from collections.abc import Sequence

import numpy as np

from geosieve.pipeline.site_sample import mask_sites
from geosieve.pipeline.sources import BatchSource, concatenate_batches
from geosieve.preprocessing.columns import ColumnRoles
from geosieve.preprocessing.duplicates import CandidateSearch, DuplicateColumns, DuplicateSite, compare_sites
from geosieve.results.data import FlaggedCells
from geosieve.results.row_labels import get_key_columns
from geosieve.tables.findings import Finding
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray


def find_duplicates(source: BatchSource, sample: Table, roles: ColumnRoles) -> list[DuplicateSite]:
    """Return the sites that repeat most of another's values. `sample` shows the meaning of the columns."""
    if source.site is None:
        return []
    keys = get_key_columns(sample)
    variables = [name for name in roles.variables if name != keys.get("depth")]
    columns = DuplicateColumns(site=source.site, variables=variables, hole=keys.get("hole"), depth=keys.get("depth"))
    sample_cell_count = sum(
        int(np.count_nonzero(~np.isnan(sample.get_numeric_column(name).values))) for name in variables
    )
    cell_count = sample_cell_count * source.row_count // len(sample.frame)
    search = CandidateSearch(columns, cell_count)
    for batch in source.iterate_batches():
        search.add_batch(source.get_table(batch), batch.row_indices)
    if not (candidates := search.list_candidates()):
        return []
    sites = {*candidates, *(original for originals in candidates.values() for original in originals)}
    rows = concatenate_batches(
        [batch.select_rows(mask_sites(source, batch, sites)) for batch in source.iterate_batches()]
    )
    return compare_sites(source.get_table(rows), rows.row_indices, columns, candidates, search.site_count)


def mask_repeated_flags(flags: FlaggedCells, duplicates: Sequence[DuplicateSite]) -> BoolArray:
    """Return which flags a copy only repeats: the original has the same flag, or a row with all the same values."""
    is_repeated = np.zeros(len(flags), bool)
    if not duplicates:
        return is_repeated
    cells = list(zip(flags.row_index.tolist(), flags.variable, strict=True))
    value_by_cell = dict(zip(cells, flags.value.tolist(), strict=True))
    copy_rows = np.concatenate([duplicate.row_index for duplicate in duplicates])
    is_flagged_row = np.isin(copy_rows, flags.row_index)
    copy_rows = copy_rows[is_flagged_row]
    original_rows = np.concatenate([duplicate.original_row_index for duplicate in duplicates])[is_flagged_row]
    variables = np.concatenate([duplicate.variable for duplicate in duplicates])[is_flagged_row]
    is_identical = np.concatenate([duplicate.is_row_identical for duplicate in duplicates])[is_flagged_row]
    original_by_cell = dict(zip(zip(copy_rows.tolist(), variables, strict=True), original_rows.tolist(), strict=True))
    original_by_row = dict(zip(copy_rows.tolist(), original_rows.tolist(), strict=True))
    identical_cells = set(zip(copy_rows[is_identical].tolist(), variables[is_identical], strict=True))
    for index in np.flatnonzero(np.isin(flags.row_index, copy_rows)).tolist():
        row_index, variable = cell = cells[index]
        original_cell = (original_by_cell.get(cell, original_by_row[row_index]), variable)
        is_repeated[index] = cell in identical_cells or value_by_cell.get(original_cell) == value_by_cell[cell]
    return is_repeated


def remove_repeated_findings(findings: Sequence[Finding], duplicates: Sequence[DuplicateSite]) -> list[Finding]:
    """Return `findings` without those of a copy that its original has too."""
    original_by_site = {duplicate.site: duplicate.original for duplicate in duplicates}
    problems = {(finding.site, finding.variable, finding.reason) for finding in findings}
    return [
        finding
        for finding in findings
        if finding.site not in original_by_site
        or (original_by_site[finding.site], finding.variable, finding.reason) not in problems
    ]
