"""The findings and the flagged cells as columns of text."""

import numpy as np

from geosieve.report.formatting import (
    count_required_digits,
    format_estimate,
    format_probability,
    format_range,
    sanitize_text,
)
from geosieve.report.labels import (
    format_cell_value,
    format_column_title,
    format_identifier_columns,
    format_sources,
    get_hole_reference,
    shorten_source,
)
from geosieve.results.data import ResultData
from geosieve.results.findings import FindingRecords, GroupedFindings
from geosieve.utils.array_types import BoolArray, IntArray
from geosieve.utils.records import select_records


def format_flags(data: ResultData, flag_indices: IntArray | slice) -> dict[str, list[str]]:
    """Return these entries of `data.flags` as columns of text, by heading."""
    flags = select_records(data.flags, flag_indices)
    titles = {column: format_column_title(data.table, column, 40) for column in set(flags.variable)}
    spreads = (flags.upper - flags.lower).tolist()
    digit_counts = list(map(count_required_digits, flags.expected.tolist(), spreads, strict=True))
    return {
        "variable": [titles[column] for column in flags.variable],
        "value": [
            format_cell_value(data.table, row_index, column, digit_count)
            for row_index, column, digit_count in zip(
                flags.row_index.tolist(), flags.variable, digit_counts, strict=True
            )
        ],
        "expected": list(map(format_estimate, flags.expected.tolist(), digit_counts, strict=True)),
        "95% range": list(map(format_range, flags.lower.tolist(), flags.upper.tolist(), strict=True)),
        "probability": [
            "rule" if is_rule else f"{probability:.3f}" if data.method.ranks_rows else format_probability(probability)
            for probability, is_rule in zip(flags.probability.tolist(), flags.is_rule, strict=True)
        ],
        **({} if flags.share is None else {"share": list(map(format_probability, flags.share.tolist()))}),
        "source": format_sources(data.table, flags.row_index, flags.variable),
        "reason": list(map(sanitize_text, flags.reason)),
    }


def format_findings(data: ResultData, findings: GroupedFindings, indices: IntArray | slice) -> dict[str, list[str]]:
    """Return these findings as columns of text. A finding of several cells shows its most probable one."""
    records = select_records(findings.records, indices)
    is_cell = records.flag_index >= 0
    cell_columns = format_flags(data, records.flag_index[is_cell])
    columns = {heading: _fill_gaps(texts, is_cell) for heading, texts in cell_columns.items()}
    for index in np.flatnonzero(~is_cell).tolist():
        variable, kind = records.variable[index], records.kind[index]
        is_column = variable in data.table.frame.columns
        columns["variable"][index] = (
            format_column_title(data.table, variable, 40) if is_column else sanitize_text(variable, 40)
        )
        columns["probability"][index] = (
            format_probability(records.probability[index]) if kind == "statistical" else kind
        )
        columns["source"][index] = shorten_source(data.table, records.source[index])
    trailing_columns = {"source": columns.pop("source"), "reason": list(map(sanitize_text, records.reason))}
    del columns["reason"]
    if (records.cell_count > 1).any():
        columns["values"] = [f"{count:,}" if count > 1 else "" for count in records.cell_count.tolist()]
    if any(statuses := _list_statuses(data, records)):
        columns["status"] = statuses

    has_row = records.row_index >= 0
    identifiers = format_identifier_columns(data, records.row_index[has_row])
    identifiers = {title: _fill_gaps(texts, has_row) for title, texts in identifiers.items()}
    if "hole" in identifiers and not has_row.all():
        holes = {str(each.location): get_hole_reference(each.location) for each in data.findings}
        identifiers["hole"] = [
            text or holes.get(source, "") for text, source in zip(identifiers["hole"], records.source, strict=True)
        ]
    if data.site is not None:
        identifiers[next(iter(identifiers))] = [sanitize_text(site, 40) for site in records.site]
        # Where each file is a site, the source would repeat its name.
        sources = zip(trailing_columns["source"], records.site, strict=True)
        trailing_columns["source"] = [source.removeprefix(f"{site}, ") for source, site in sources]
    return prepend_identifiers(identifiers, columns | trailing_columns)


def prepend_identifiers(identifiers: dict[str, list[str]], columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return `columns` after the identifier columns that are not empty."""
    return {title + " " * (title in columns): texts for title, texts in identifiers.items() if any(texts)} | columns


def _fill_gaps(texts: list[str], has_text: BoolArray) -> list[str]:
    remaining_texts = iter(texts)
    return [next(remaining_texts) if is_present else "" for is_present in has_text.tolist()]


def _list_statuses(data: ResultData, records: FindingRecords) -> list[str]:
    """Return "queried" for a finding with an open query, else "new" for one that the previous run did not have."""
    queries = [each for each in data.decisions if each.decision.action == "query" and not each.problem]
    queried_cells = {(each.row_index, each.column) for each in queries if each.finding is None}
    queried_reasons = {each.finding.reason for each in queries if each.finding is not None}
    flag_statuses = np.asarray(data.flag_columns.get("status", ()))
    statuses = []
    for index, flag_index in enumerate(records.flag_index.tolist()):
        cell = (records.row_index[index], records.variable[index])
        is_new = 0 <= flag_index < len(flag_statuses) and flag_statuses[flag_index] == "new"
        is_queried = cell in queried_cells or records.reason[index] in queried_reasons
        statuses.append("queried" if is_queried else "new" if is_new else "")
    return statuses
