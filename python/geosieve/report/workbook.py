"""`checked.xlsx`: the input with its flags colored, the worklist, and the characteristic values."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from geosieve.preprocessing.decisions import has_row_labels, select_applied
from geosieve.readers.decisions import ACTIONS
from geosieve.report.decision_sheets import (
    add_key_columns,
    convert_row_keys,
    index_cell_decisions,
    list_earlier_decisions,
)
from geosieve.report.formatting import count_required_digits, format_count, sanitize_text
from geosieve.report.labels import format_decision, format_unit, format_unit_suffix
from geosieve.report.summary import format_headline
from geosieve.report.worklist import format_flags
from geosieve.results.cell_values import build_row_keys, convert_numeric_text, get_measured_value, list_written_values
from geosieve.results.characteristic import BOUND_NAMES, compute_characteristic_values
from geosieve.results.data import ResultData
from geosieve.utils.records import select_records
from geosieve.utils.worksheet import MAX_COLUMN_COUNT, Style, Worksheet, create_workbook

MAX_CELL_COUNT = 500_000
MAX_FLAG_COUNT = 20_000
_MAX_CHARACTERISTIC_ROW_COUNT = 2000

# The meaning and the format of each kind of marked cell. Each has its own font too, so that it prints in grayscale.
_STYLES: Mapping[str, tuple[str, Style]] = {
    "statistical": ("Flagged: inconsistent with the other values", Style(fill_color=0xFFD08A, is_bold=True)),
    "rule": ("Flagged: breaks a physical rule", Style(fill_color=0xF4A6C6, is_bold=True, is_underlined=True)),
    "keep": ("Kept by decision", Style(fill_color=0xB7E4D3, is_italic=True)),
    "exclude": ("Excluded by decision", Style(fill_color=0xD9D9D9, is_struck_out=True)),
    "correct": ("Corrected by decision; the note gives the new value", Style(fill_color=0xBFDFF5, is_struck_out=True)),
}


def write_workbook(data: ResultData, path: Path) -> None:
    """Write the workbook. Above `MAX_CELL_COUNT` non-empty cells it holds only the worklist."""
    frame = data.table.frame
    is_small = len(frame) <= MAX_CELL_COUNT and frame.shape[1] < MAX_COLUMN_COUNT
    is_complete = data.is_in_memory and is_small and frame.count().sum() <= MAX_CELL_COUNT
    with create_workbook(path, sanitize_text(data.table.name)) as workbook:
        if is_complete:
            _write_data(workbook.add_sheet("Data"), data)
        _write_worklist(workbook.add_sheet("Worklist"), data)
        if is_complete:
            _write_characteristic_values(workbook.add_sheet("Characteristic values"), data)
            _write_key(workbook.add_sheet("Key"), data)


def _write_data(sheet: Worksheet, data: ResultData) -> None:
    table = data.measured_table
    if has_row_labels(table):
        sheet.add_column(table.frame.index.name or "row", table.frame.index.to_flat_index())
    columns = {}
    for name in table.frame.columns:
        values = list_written_values(table, name)
        columns[name] = len(sheet.columns), values
        sheet.add_column(name, values, unit_suffix=format_unit_suffix(table, name))
    sheet.finish_table(len(table.frame))

    flags, texts = data.flags, format_flags(data, slice(MAX_FLAG_COUNT))
    comments = [
        f"Flagged: {reason}"
        + (f"\nExpected {expected} ({interval}): an estimate, not a measurement." if expected else "")
        + ("" if probability == "rule" else f"\nProbability {probability}")
        + f"\n{source}"
        for reason, expected, interval, probability, source in zip(
            *(texts[heading] for heading in ("reason", "expected", "95% range", "probability", "source")), strict=True
        )
    ]
    comments += [""] * (len(flags) - len(comments))
    kinds = np.where(flags.is_rule, "rule", "statistical").tolist()
    marks = list(zip(flags.row_index.tolist(), flags.variable, kinds, comments, strict=True))
    for each in select_applied(data.decisions, "keep", "exclude", "correct"):
        comment = f"{format_decision(each.decision)}: {sanitize_text(each.decision.reason, 2000)}"
        marks.append((each.row_index, each.column, each.decision.action, comment))
    for row_index, name, kind, comment in marks:
        column_index, values = columns[name]
        sheet.write_cell(row_index + 1, column_index, values[row_index], _STYLES[kind][1])
        if comment:
            sheet.notes.append((row_index + 1, column_index, comment))


def _write_worklist(sheet: Worksheet, data: ResultData) -> None:
    """Write the flags and then the earlier decisions, so that the sheet can be the next decisions file."""
    flags, decision_by_cell = select_records(data.flags, slice(MAX_FLAG_COUNT)), index_cell_decisions(data)
    cells = list(zip(flags.row_index.tolist(), flags.variable, strict=True))
    flag_decisions = [decision_by_cell.get(cell) for cell in cells]
    earlier = [each for each in list_earlier_decisions(data, flag_decisions) if not each.decision.finding]
    earlier_decisions = [each.decision for each in earlier]
    decisions = [*flag_decisions, *earlier_decisions]

    row_keys = build_row_keys(data, flags.row_index, flags.variable)
    add_key_columns(sheet, [*row_keys, *map(convert_row_keys, earlier_decisions)])
    sheet.add_column("variable", [*flags.variable, *(decision.variable for decision in earlier_decisions)])
    values = [get_measured_value(data, *cell) for cell in cells]
    sheet.add_column("value", [*values, *(convert_numeric_text(decision.value) for decision in earlier_decisions)])
    units = {column: format_unit(data.table, column) for column in set(flags.variable)}
    sheet.add_column("unit", [units[column] for column in flags.variable])
    for heading, probabilities in (("probability", flags.probability), ("share", flags.share)):
        if probabilities is not None:
            sheet.add_column(heading, probabilities.tolist(), style=Style(number_format="0.000"))
    spreads = (flags.upper - flags.lower).tolist()
    digit_counts = list(map(count_required_digits, flags.expected.tolist(), spreads, strict=True))
    for heading, estimates in (("expected", flags.expected), ("lower", flags.lower), ("upper", flags.upper)):
        pairs = zip(estimates.tolist(), digit_counts, strict=True)
        sheet.add_column(heading, [float(f"{value:.{digit_count + 1}g}") for value, digit_count in pairs])
    sheet.add_column("kind", np.where(flags.is_rule, "rule", "statistical").tolist())
    sheet.add_column("reason", [*flags.reason, *(each.problem and f"Not applied: {each.problem}" for each in earlier)])
    sheet.add_column("source", data.table.format_sources(flags.row_index, flags.variable))
    sheet.add_column("decision", [decision and decision.action for decision in decisions], choices=list(ACTIONS))
    sheet.add_column("corrected", [decision and decision.corrected for decision in decisions])
    sheet.add_column("justification", [decision and decision.reason for decision in decisions])
    omitted_count = len(data.flags) - len(flags)
    footnote = f"{format_count(omitted_count, 'less probable flag')} not listed here. The outliers file has them all."
    sheet.finish_table(len(decisions), footnote if omitted_count else "")


def _write_characteristic_values(sheet: Worksheet, data: ResultData) -> None:
    values, footnote = compute_characteristic_values(data), ""
    if len(values) > _MAX_CHARACTERISTIC_ROW_COUNT:
        values = values[values["n"] != values["n_without"]].head(_MAX_CHARACTERISTIC_ROW_COUNT)
        footnote = f"Only the rows that the flags change are listed, and at most {_MAX_CHARACTERISTIC_ROW_COUNT:,}."
    # A stratum that follows depth is given by its values at the top and the base, and has no single value.
    constants = [name + suffix for name in (*BOUND_NAMES, "lognormal_fractile") for suffix in ("", "_without")]
    values.loc[values["trend"].notna(), constants] = np.nan
    for name, column in values.items():
        is_estimate = column.dtype.kind == "f" and name not in ("site", "stratum")
        sheet.add_column(name, [float(f"{value:.6g}") for value in column] if is_estimate else column.tolist())
        if name == "variable":
            units = {variable: format_unit(data.table, variable) for variable in data.variables}
            sheet.add_column("unit", [units[variable] for variable in column])
    sheet.finish_table(len(values), footnote)


def _write_key(sheet: Worksheet, data: ResultData) -> None:
    paragraphs = [
        format_headline(data),
        "Data holds the values as they were measured. None has been replaced.",
        "In Worklist, expected, lower and upper are the model's estimate and 95% range, not measurements.",
        "To record decisions, fill in its last three columns and save a copy to use as the decisions file.",
        "In Characteristic values, a row with a trend has its values at the top and the base of the tested range.",
        data.method.caveat,
    ]
    sheet.write_paragraphs(paragraphs)
    for row_index, (meaning, style) in enumerate(_STYLES.values(), len(paragraphs) + 1):
        sheet.write_cell(row_index, 0, meaning, style)
