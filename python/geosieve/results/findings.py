"""Groups the flagged cells into distinct problems, and ranks them with the problems that are not cells."""

import numpy as np
import pandas as pd

from geosieve.results.data import FlaggedCells, ResultData
from geosieve.tables.findings import Finding
from geosieve.utils.array_types import FloatArray, IntArray, ObjectArray
from geosieve.utils.hash_matching import combine_hashes
from geosieve.utils.records import concatenate_records, create_object_array, select_records
from geosieve.utils.value_class import value_class


@value_class
class FindingRecords:
    """Parallel arrays with one entry for each distinct problem.

    Attributes:
        flag_index: The finding's most probable cell, as an index into `ResultData.flags`, or -1 if it has no cells.
        row_index: The table row of that cell, or the row that a `Finding` names, or -1.
    """

    site: ObjectArray
    variable: ObjectArray
    kind: ObjectArray
    reason: ObjectArray
    cell_count: IntArray
    probability: FloatArray
    source: ObjectArray
    flag_index: IntArray
    row_index: IntArray

    def __len__(self) -> int:
        return len(self.kind)


@value_class
class GroupedFindings:
    """The findings, most important first, and for each of `ResultData.flags` the index of its finding."""

    records: FindingRecords
    finding_index_by_flag: IntArray


def group_findings(data: ResultData) -> GroupedFindings:
    """Return one record for each distinct problem: by probability, then with problems in many cells first."""
    finding_index_by_flag = _number_findings(data.flags)
    records = concatenate_records([_describe_flags(data, finding_index_by_flag), _describe_other_findings(data)])
    # Probabilities that print alike are ties, so that a certain statistical flag ranks with the rule violations.
    is_widespread = records.cell_count >= 10
    order = np.lexsort([~is_widespread, -records.probability.round(2)])
    return GroupedFindings(
        records=select_records(records, order), finding_index_by_flag=np.argsort(order)[finding_index_by_flag]
    )


def _number_findings(flags: FlaggedCells) -> IntArray:
    """Number each cell's finding, in order of first appearance."""
    scope = np.where(flags.summary == "", -2 - np.arange(len(flags)), np.where(flags.spans_rows, -1, flags.row_index))
    summaries = pd.factorize(flags.summary)[0]
    sites = np.zeros(len(flags), np.intp) if flags.site is None else pd.factorize(flags.site)[0]
    return pd.factorize(combine_hashes(scope, summaries, sites))[0]


def _describe_flags(data: ResultData, finding_index_by_flag: IntArray) -> FindingRecords:
    _, flag_index, cell_count = np.unique(finding_index_by_flag, return_index=True, return_counts=True)
    first = select_records(data.flags, flag_index)
    return FindingRecords(
        site=np.full(len(first), None) if first.site is None else first.site.astype(object),
        variable=first.variable,
        kind=np.where(first.is_rule, "rule", "statistical").astype(object),
        reason=np.where(first.spans_rows, first.summary, first.reason),
        cell_count=cell_count,
        probability=np.where(first.is_rule, 1.0, first.probability),
        source=create_object_array(data.table.format_sources(first.row_index, first.variable)),
        flag_index=flag_index,
        row_index=first.row_index,
    )


def _describe_other_findings(data: ResultData) -> FindingRecords:
    def format_source(finding: Finding) -> str:
        if finding.location is not None:
            return str(finding.location)
        if finding.row_index is not None:
            return data.table.format_sources([finding.row_index], [finding.variable])[0]
        return data.table.name if finding.site is None else str(finding.site)

    findings = data.findings
    return FindingRecords(
        site=create_object_array([finding.site for finding in findings]),
        variable=create_object_array([finding.variable for finding in findings]),
        kind=create_object_array([finding.kind for finding in findings]),
        reason=create_object_array([finding.reason for finding in findings]),
        cell_count=np.array([finding.cell_count for finding in findings], np.intp),
        probability=np.array([finding.probability for finding in findings], float),
        source=create_object_array([format_source(finding) for finding in findings]),
        flag_index=np.full(len(findings), -1),
        row_index=np.array([-1 if each.row_index is None else each.row_index for each in findings], np.intp),
    )
