"""Reads AGS3 and AGS4 files as one row for each specimen, field test or cone reading, with its context in the ground.

The crate `geosieve-ags` does the reading, by the tables in `data/`. This package converts its output to a `Table`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from geosieve.errors import DataError
from geosieve.readers.ags.conversion import create_table
from geosieve.readers.ags.messages import create_no_results_error, list_notes
from geosieve.readers.ags.schema import load_schema
from geosieve.readers.text import DecodedText
from geosieve.tables.table import Table
from geosieve.utils.array_types import ByteArray
from geosieve.utils.value_class import value_class

__all__ = ["AgsFiles", "AgsSource", "is_ags", "read_ags", "read_ags_files"]

_OPENING_LINE = re.compile(
    r'^[ \t]*(?:"GROUP"[ \t]*,|"HEADING","[A-Z]{4}_|"\*\*\??\w{4}"|GROUP,[A-Z]{4},*$|\*\*[A-Z]{4},*$)', re.MULTILINE
)
_OPENING_LENGTH = 2000


@dataclass(frozen=True, slots=True)
class AgsSource:
    """The decoded text of one file, with the site and file name to report it under."""

    site: str
    file_name: str
    content: ByteArray


@value_class
class AgsFiles:
    """Many files as one table, which is None if no file has results. The mappings are keyed by site."""

    table: Table | None
    errors: Mapping[str, DataError]
    row_counts: Mapping[str, int]
    notes: Mapping[str, Sequence[str]]
    unread_row_counts: Mapping[str, Mapping[str, int]]


def is_ags(decoded: DecodedText) -> bool:
    """Return whether a text opens as an AGS file does."""
    return _OPENING_LINE.search(decoded.get_head(_OPENING_LENGTH)) is not None


def read_ags(path: Path, decoded: DecodedText, sheet: str | int | None = None) -> Table:
    """Return the results in one file, or with `sheet`, the records of the group of that name."""
    schema = load_schema()
    group_name = None if sheet is None else str(sheet).upper()
    output = schema.reader.read([decoded.content], group_name=group_name)
    summary = output["files"][0]
    if group_name is not None and not summary["row_count"]:
        raise DataError(
            f"{path.name} has no group of test results named {sheet!r}. "
            "Set sheet to a group such as 'GRAT' or 'CONS', or leave it out to read all results."
        )
    if not summary["row_count"]:
        raise create_no_results_error(path.name, summary)
    notes = list_notes(summary) if group_name is None else summary["notes"]
    return create_table(output, name=path.name, path=path, file_names=[path.name], notes=notes)


def read_ags_files(
    sources: Sequence[AgsSource], *, name: str, path: Path | None, thread_count: int | None = None
) -> AgsFiles:
    """Read files in parallel into one table, whose first column is `site`. Rows are in the order of `sources`."""
    output = load_schema().reader.read([source.content for source in sources], thread_count=thread_count)
    files = list(zip(sources, output["files"], strict=True))
    table = None
    if output["results"]["row_count"]:
        file_names, sites = [source.file_name for source in sources], [source.site for source in sources]
        table = create_table(output, name=name, path=path, file_names=file_names, sites=sites)
    return AgsFiles(
        table=table,
        errors={
            source.site: create_no_results_error(source.file_name, summary)
            for source, summary in files
            if not summary["row_count"]
        },
        row_counts={source.site: summary["row_count"] for source, summary in files},
        notes={source.site: list_notes(summary) if summary["row_count"] else [] for source, summary in files},
        unread_row_counts={source.site: summary["unread_groups"] for source, summary in files},
    )
