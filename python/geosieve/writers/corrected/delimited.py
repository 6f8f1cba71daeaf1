"""Applies edits to CSV and other delimited text."""

import math
import re
from collections.abc import Iterable

from geosieve.writers.corrected.document import Field, TextDocument
from geosieve.writers.corrected.edits import FieldEdit

_SAMPLE_LENGTH = 100_000


def edit_delimited(document: TextDocument, edits: Iterable[FieldEdit]) -> None:
    """Write each new value with the decimal mark, decimal places and suffix of the value that it replaces."""
    decimal_mark = _find_decimal_mark(document)
    for edit in edits:
        if (located := document.find_field(edit)) is None:
            continue
        field, style = located
        if math.isnan(edit.new_value):
            text = _format_missing_value(document, field, edit.location.line or 0)
        else:
            text = style.format_number(edit.new_value, decimal_mark)
        if document.delimiter == " ":
            text = text.rjust(len(field.text))
        document.replace_field(field, text, str(edit.location), edit.reason)


def _find_decimal_mark(document: TextDocument) -> str:
    """Return the mark that most numbers with a fraction have."""
    sample = document.text[:_SAMPLE_LENGTH]
    comma_pattern = r'"-?\d+,\d+"' if document.delimiter == "," else r"(?<![\d.,])\d+,\d+(?![\d.,])"
    return (
        "," if len(re.findall(comma_pattern, sample)) > len(re.findall(r"(?<![\d.])\d+\.\d+(?![\d.])", sample)) else "."
    )


def _format_missing_value(document: TextDocument, field: Field, line: int) -> str:
    """Return "", or a marker where an empty field would shift the next ones or leave a blank line."""
    is_only_field = len(list(document.iterate_fields(line))) == 1
    return "NA" if not field.is_quoted and (document.delimiter == " " or is_only_field) else ""
