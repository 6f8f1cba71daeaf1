"""A result as short plain text, for a terminal or a prompt."""

import shutil
import textwrap
import unicodedata

from geosieve.report import summary
from geosieve.report.formatting import format_list
from geosieve.report.worklist import format_findings
from geosieve.results.data import ResultData
from geosieve.results.findings import group_findings

_MAX_ROW_COUNT = 20
_MAX_NAME_COUNT = 6
_HEADING_WIDTH = 11
_RIGHT_ALIGNED = ("value", "expected", "probability", "share", "values")


def format_result(data: ResultData) -> str:
    """Return the headline, the first findings, and the columns that were used."""
    width, findings = max(shutil.get_terminal_size((120, 24)).columns, 60), group_findings(data)
    blocks = [textwrap.fill(summary.format_headline(data, findings), width, break_on_hyphens=False)]
    if finding_count := len(findings.records):
        blocks.append(_format_table(format_findings(data, findings, slice(_MAX_ROW_COUNT)), width))
        if finding_count > _MAX_ROW_COUNT:
            blocks[-1] += f"\n... and {finding_count - _MAX_ROW_COUNT:,} more, which the full list of findings holds."
    if data.method.caveat:
        blocks.append(textwrap.fill(data.method.caveat, width))
    entries = summary.describe_model(data, 2 * _MAX_NAME_COUNT)
    if statuses := summary.count_site_statuses(data):
        entries["Status"] = "; ".join(f"{status}: {count}" for status, count in statuses.items())
    if unused := summary.group_unused_columns(data, includes_context=False):
        entries["Left out"] = "; ".join(
            f"{format_list(names, _MAX_NAME_COUNT)} ({reason})" for reason, names in unused.items()
        )
    if changes := summary.describe_changes(data):
        entries["Changes"] = changes
    lines = [
        textwrap.fill(text, width, initial_indent=heading.ljust(_HEADING_WIDTH), subsequent_indent=" " * _HEADING_WIDTH)
        for heading, text in entries.items()
    ]
    return "\n\n".join([*blocks, "\n".join(lines)])


def list_notes(data: ResultData) -> list[str]:
    """Return the notes that `format_result` does not already give."""
    return list(data.notes)


def _format_table(columns: dict[str, list[str]], width: int) -> str:
    """Align the columns. The reason, and then the source, move below their row if the table exceeds `width`."""
    widths = {heading: max(map(_measure_width, [heading, *cells])) for heading, cells in columns.items()}
    wrapped_headings: list[str] = []
    for heading in ("reason", "source"):
        if sum(widths.values()) + 2 * (len(widths) - 1) > width:
            wrapped_headings.insert(0, heading)
            del widths[heading]

    def format_row(cells: dict[str, str]) -> str:
        padded_cells = []
        for heading, column_width in widths.items():
            padding = " " * (column_width - _measure_width(cells[heading]))
            padded_cells.append(padding + cells[heading] if heading in _RIGHT_ALIGNED else cells[heading] + padding)
        return "  ".join(padded_cells).rstrip()

    lines = [
        format_row({heading: heading for heading in widths}),
        format_row({heading: "-" * column_width for heading, column_width in widths.items()}),
    ]
    for row in zip(*columns.values(), strict=True):
        cells = dict(zip(columns, row, strict=True))
        lines.append(format_row(cells))
        continuation = ": ".join(cells[heading] for heading in wrapped_headings)
        lines += textwrap.wrap(continuation, width, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


def _measure_width(text: str) -> int:
    """Return the number of terminal columns: two for a wide character, and none for a combining one."""
    spacing = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in ("W", "F") else 1 for character in spacing)
