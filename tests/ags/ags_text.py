"""Builds small AGS files from compact tables."""

from pathlib import Path

from geosieve.readers import load_table
from geosieve.tables.table import Table

SAMPLE = "LOCA_ID SAMP_TOP SAMP_REF SAMP_TYPE"


def _quote(fields) -> str:
    return ",".join(f'"{field}"' for field in fields)


def _split_headings(name: str, headings: str) -> tuple[list[str], list[str]]:
    parts = [heading.partition("@") for heading in headings.split()]
    return [name + heading if heading[0] == "_" else heading for heading, _, _ in parts], [unit for _, _, unit in parts]


def format_ags4(name: str, headings: str, *records: str) -> str:
    """Return a group whose first record is on its line 4. `_MC@%` is `<name>_MC` in %, and `|` separates fields."""
    names, units = _split_headings(name, headings)
    rows = [["GROUP", name], ["HEADING", *names], ["UNIT", *units], *(["DATA", *each.split("|")] for each in records)]
    return "".join(_quote(row) + "\n" for row in rows)


def format_ags3(name: str, headings: str, *records: str) -> str:
    """Return the same in AGS3."""
    names, units = _split_headings(name, headings.replace("LOCA_ID", "HOLE_ID"))
    rows = [[f"**{name}"], [f"*{each}" for each in names], ["<UNITS>", *units[1:]]]
    return "".join(_quote(row) + "\n" for row in [*rows, *(record.split("|") for record in records)])


def write_groups(directory: Path, *groups: str) -> Path:
    path = directory / "job.ags"
    path.write_text("".join(groups), encoding="utf-8")
    return path


def read_groups(directory: Path, *groups: str) -> Table:
    return load_table(write_groups(directory, *groups))


def list_values(table: Table, column: str) -> list:
    return table.frame[column].dropna().tolist()


def list_findings(table: Table) -> list[tuple[str, int, str]]:
    """Return the kind, line and heading of each of the reader's findings."""
    return [(each.kind, each.location.line, each.location.heading) for each in table.provenance.findings]
