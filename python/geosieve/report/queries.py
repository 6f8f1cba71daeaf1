"""`queries.xlsx`: one row for each finding, to send to the laboratory. The returned workbook is a decisions file."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path

import numpy as np

from geosieve.preprocessing.decisions import ResolvedDecision
from geosieve.readers.decisions import ACTIONS, Decision
from geosieve.report.decision_sheets import (
    add_key_columns,
    convert_row_keys,
    index_cell_decisions,
    list_earlier_decisions,
)
from geosieve.report.formatting import format_count, format_measurement, sanitize_text
from geosieve.report.labels import format_column_name, format_laboratory_references, format_unit, get_hole_reference
from geosieve.results.cell_values import build_row_keys, convert_numeric_text, get_measured_value
from geosieve.results.data import ResultData
from geosieve.results.findings import GroupedFindings, group_findings
from geosieve.results.row_labels import get_key_columns
from geosieve.utils.array_types import IntArray
from geosieve.utils.value_class import value_class
from geosieve.utils.worksheet import Style, Worksheet, create_workbook

MAX_QUERY_COUNT = 2000
MAX_VALUE_COUNT = 5000

# Of a column of wrapped text, in characters, and of one of its lines, in points.
_TEXT_WIDTH, _LINE_HEIGHT, _MAX_LINE_COUNT = 36, 15, 12
_TOP = Style(is_top_aligned=True)
_WRAPPED = replace(_TOP, is_wrapped=True)
_REPLY = replace(_WRAPPED, fill_color=0xFFF9DB, border_color=0xC9CED3)
_FILE_QUESTIONS = {
    "structure": "Please repair this part of the file, and issue it again.",
    "duplicate": "Please confirm whether these results were submitted twice.",
}
_INSTRUCTIONS = (
    "Each row of Queries is one question. Please fill in its three yellow cells, and change nothing else.",
    "decision: keep if the value is right as reported; correct if it is wrong and the right value is known; exclude if "
    "it is wrong or invalid and cannot be replaced; query if the question is still open.",
    "corrected: the right value, in the unit of that row. Only with the decision correct.",
    "reply: what was checked and what was found.",
    "A query with several values lists each of them in Values. Its keep, exclude or query applies to all those that "
    "have no reply of their own there. Its correct applies only to the value in its own row.",
    "A query is a request to check a value against its records. It does not say that the value is wrong.",
)


@value_class
class _QueryRow:
    """One row of any sheet.

    Attributes:
        value: As the file states it. None for a finding that is not a cell of the table.
        unit_factor: The value in the table divided by `value`.
        decision: The decision so far, in the table's unit.
    """

    number: int | None = None
    row_keys: Mapping[str, object] = field(default_factory=dict)
    references: str = ""
    description: str = ""
    variable: Hashable = ""
    value: float | str | None = None
    unit: str = ""
    unit_factor: float = 1.0
    value_count: int = 1
    finding: str = ""
    question: str = ""
    source: str = ""
    decision: Decision | None = None


def write_queries(data: ResultData, path: Path) -> None:
    """Write the queries, the values of those that have several, the earlier decisions, and instructions."""
    findings = group_findings(data)
    records, finding_index_by_flag = findings.records, findings.finding_index_by_flag
    query_count = min(len(records), MAX_QUERY_COUNT)
    # A finding is listed in Values whole or not at all, so that no reply reaches only an arbitrary part of it.
    value_counts = np.where((records.flag_index >= 0) & (records.cell_count > 1), records.cell_count, 0)
    value_counts[query_count:] = 0
    by_size = np.argsort(value_counts, kind="stable")
    is_listed = np.zeros(len(records), bool)
    is_listed[by_size] = (value_counts[by_size] > 0) & (np.cumsum(value_counts[by_size]) <= MAX_VALUE_COUNT)
    member_flags = np.flatnonzero(is_listed[finding_index_by_flag])
    member_flags = member_flags[np.argsort(finding_index_by_flag[member_flags], kind="stable")]
    leading_flags = records.flag_index[:query_count]
    cell_rows = _describe_cells(data, np.union1d(member_flags, leading_flags[leading_flags >= 0]), findings)

    other_rows = _describe_other_findings(data)
    query_rows = []
    for index, flag_index in enumerate(leading_flags.tolist()):
        reason, source, value_count = records.reason[index], records.source[index], int(records.cell_count[index])
        if flag_index < 0:
            row = other_rows.get((reason, source)) or other_rows[reason, ""]
        else:
            row = _ask_about_all_values(cell_rows[flag_index], value_count, bool(is_listed[index]))
        query_rows.append(replace(row, number=index + 1, finding=reason, source=source, value_count=value_count))
    value_rows = [cell_rows[flag_index] for flag_index in member_flags.tolist()]
    earlier = list_earlier_decisions(data, (row.decision for row in (*query_rows, *value_rows)))
    with create_workbook(path, f"Queries on {sanitize_text(data.table.name)}") as workbook:
        _write_rows(workbook.add_sheet("Queries"), query_rows, has_value_counts=True)
        if value_rows:
            _write_rows(workbook.add_sheet("Values"), value_rows)
        if earlier:
            _write_rows(workbook.add_sheet("Decided"), list(map(_describe_decision, earlier)))
        title = f"{format_count(query_count, 'query', 'queries')} on {sanitize_text(data.table.name)}."
        if len(records) > query_count:
            title += f" The findings file lists {len(records) - query_count:,} more, which are less important."
        workbook.add_sheet("Instructions").write_paragraphs([title, *_INSTRUCTIONS])


def _describe_cells(data: ResultData, flag_indices: IntArray, findings: GroupedFindings) -> dict[int, _QueryRow]:
    """Return a row for each of these flags, with its value in the file's own unit."""
    table, flags, decision_by_cell = data.table, data.flags, index_cell_decisions(data)
    row_indices, variables = flags.row_index[flag_indices], flags.variable[flag_indices]
    all_row_keys = build_row_keys(data, row_indices, variables, includes_sample=True)
    sources = table.format_sources(row_indices, variables)
    description_column = get_key_columns(table).get("description")
    descriptions = None if description_column is None else table.frame[description_column].iloc[row_indices].tolist()
    names = {column: (format_column_name(table, column), format_unit(table, column)) for column in set(variables)}
    rows = {}
    for index, (flag_index, row_index) in enumerate(zip(flag_indices.tolist(), row_indices.tolist(), strict=True)):
        variable, unit_factor = variables[index], 1.0
        (name, unit), value = names[variable], get_measured_value(data, row_index, variable)
        location = table.get_location(row_index, variable)
        if location is not None and location.heading and not isinstance(value, str):
            unit_factor, unit = location.unit_factor, location.unit or unit
            value = float(f"{value / unit_factor:.8g}" if unit_factor != 1 else value)
            # A heading such as "TRIT_DEVF / 2" names a field that holds another quantity.
            field_heading, _, operation = location.heading.partition(" ")
            name = f"value of {field_heading}" if operation else name
        reported = f"{value if isinstance(value, str) else format_measurement(value)} {unit}".strip()
        rows[flag_index] = _QueryRow(
            number=int(findings.finding_index_by_flag[flag_index]) + 1,
            row_keys=all_row_keys[index],
            references=format_laboratory_references(location),
            description=sanitize_text(descriptions[index], 300) if descriptions else "",
            variable=variable,
            value=value,
            unit=unit,
            unit_factor=unit_factor,
            finding=flags.reason[flag_index],
            question=f"Is the {name} of {reported} as recorded? If not, please give the right value.",
            source=sources[index],
            decision=decision_by_cell.get((row_index, variable)),
        )
    return rows


def _describe_other_findings(data: ResultData) -> dict[tuple[str, str], _QueryRow]:
    """Return a row for each finding that is not a cell of the table, by its reason and its location or ""."""
    decision_by_finding = {each.finding: each.decision for each in data.decisions if each.finding}
    return {
        (finding.reason, str(finding.location or "")): _QueryRow(
            row_keys={"hole": hole} if (hole := get_hole_reference(finding.location)) else {},
            references=format_laboratory_references(finding.location),
            variable=finding.variable,
            unit=finding.location.unit if finding.location else "",
            question=_FILE_QUESTIONS.get(finding.kind, "Please check this against the original records."),
            decision=decision_by_finding.get(finding),
        )
        for finding in data.findings
    }


def _ask_about_all_values(row: _QueryRow, value_count: int, is_listed: bool) -> _QueryRow:
    """Return the row of a finding, given that of its most probable cell."""
    values = f"these {value_count:,} values"
    if is_listed:
        return replace(row, question=f"Which of {values} are as recorded? The sheet Values lists them.", decision=None)
    if value_count > 1:
        return replace(
            row, question=f"Please check {values}, and issue the file again. A decision covers only this one."
        )
    return row


def _describe_decision(resolved: ResolvedDecision) -> _QueryRow:
    decision = resolved.decision
    return _QueryRow(
        row_keys=convert_row_keys(decision),
        variable=decision.variable,
        value=convert_numeric_text(decision.value),
        finding=decision.finding,
        question=resolved.problem and f"Not applied: {resolved.problem}.",
        source=decision.source,
        decision=decision,
    )


def _write_rows(sheet: Worksheet, rows: Sequence[_QueryRow], *, has_value_counts: bool = False) -> None:
    sheet.add_column("query", [row.number for row in rows], style=_TOP)
    add_key_columns(sheet, [row.row_keys for row in rows], _TOP)
    if any(row.references for row in rows):
        sheet.add_column("laboratory references", [row.references for row in rows], style=_WRAPPED, width=_TEXT_WIDTH)
    if any(row.description for row in rows):
        sheet.add_column("logged description", [row.description for row in rows], style=_WRAPPED, width=_TEXT_WIDTH)
    sheet.add_column("variable", [row.variable for row in rows], style=_TOP)
    sheet.add_column("value", [row.value for row in rows], style=_TOP)
    sheet.add_column("unit", [row.unit for row in rows], style=_TOP)
    if has_value_counts:
        sheet.add_column("values", [row.value_count for row in rows], style=_TOP)
    sheet.add_column("finding", [row.finding for row in rows], style=_WRAPPED, width=_TEXT_WIDTH)
    sheet.add_column("question", [row.question for row in rows], style=_WRAPPED, width=_TEXT_WIDTH)
    sheet.add_column("source", [row.source for row in rows], style=_WRAPPED, width=_TEXT_WIDTH)
    if any(row.unit_factor != 1 for row in rows):
        sheet.add_column("unit factor", [row.unit_factor for row in rows], style=_TOP, is_hidden=True)
    actions = [row.decision and row.decision.action for row in rows]
    sheet.add_column("decision", actions, style=_REPLY, choices=list(ACTIONS))
    corrections = [row.decision.corrected / row.unit_factor if row.decision else math.nan for row in rows]
    sheet.add_column("corrected", [float(f"{value:.12g}") for value in corrections], style=_REPLY)
    sheet.add_column("reply", [row.decision and row.decision.reason for row in rows], style=_REPLY, width=_TEXT_WIDTH)
    # LibreOffice does not fit the height of a row to its wrapped text when it opens the file.
    for row_index, row in enumerate(rows, 1):
        text_length = max(map(len, (row.references, row.description, row.finding, row.question, row.source)))
        line_count = min(text_length // (_TEXT_WIDTH - 4) + 1, _MAX_LINE_COUNT)
        sheet.row_heights.append((row_index, _LINE_HEIGHT * line_count))
    sheet.finish_table(len(rows))
