"""Applies edits to an AGS4 or AGS3 file."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from geosieve.writers.corrected.document import Field, NumberStyle, TextDocument
from geosieve.writers.corrected.edits import FieldEdit

_SAMPLE_KEYS = ("LOCA_ID", "HOLE_ID", "SAMP_TOP", "SAMP_REF", "SAMP_TYPE", "SAMP_ID")
# The depths that link records of several groups, each with the whole key that it is part of.
_KEY_BY_DEPTH = {"SAMP_TOP": _SAMPLE_KEYS, "SPEC_DPTH": (*_SAMPLE_KEYS, "SPEC_REF", "SPEC_DPTH")}
# CBRT_TOP is the result at the top of a specimen.
_KEY_DEPTH = re.compile(r"(?!CBRT)\w+_(TOP|DPTH)")
# The fields from which a reader takes a result whose own field is empty.
_SOURCES_BY_HEADING = {"ISPT_NVAL": ("ISPT_INC3", "ISPT_INC4", "ISPT_INC5", "ISPT_INC6", "ISPT_REP")}
_NUMERIC_TYPE = re.compile(r"(\d+)(DP|SF|SCI)")


@dataclass(slots=True, kw_only=True)
class _Group:
    """The lines of one group. `headings` and `types` are indexed like the fields of a record."""

    first_line: int
    headings: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    record_lines: list[int] = field(default_factory=list)


def edit_ags(document: TextDocument, edits: Iterable[FieldEdit]) -> None:
    """Write each new value in the format of its TYPE. A depth that is a key changes in every record that it links."""
    groups = _list_groups(document)
    for edit in edits:
        if (located := document.find_field(edit)) is None:
            continue
        line, field_index = edit.location.line or 0, edit.location.field_index or 0
        group = groups[max(bisect_right(groups, line, key=lambda group: group.first_line) - 1, 0)]
        heading = _get_item(group.headings, field_index)
        source = str(replace(edit.location, heading=heading or edit.location.heading))
        old_field, style = located
        if math.isnan(edit.new_value):
            if _KEY_DEPTH.fullmatch(heading):
                document.notes.append(f"{source} was not emptied, since it is a key of its record. Correct it instead.")
            elif heading not in _SOURCES_BY_HEADING or not document.is_empty(old_field):
                document.replace_field(old_field, "", source, edit.reason)
            else:
                for name, each in zip(group.headings, document.iterate_fields(line), strict=False):
                    if name in _SOURCES_BY_HEADING[heading]:
                        document.replace_field(each, "", str(replace(edit.location, heading=name)), edit.reason)
            continue
        data_type = _get_item(group.types, field_index)
        text = _format_typed_number(edit.new_value, data_type) or style.format_number(_round_scaled(edit, style))
        if _NUMERIC_TYPE.fullmatch(data_type) and float(text) != edit.new_value and _is_exact(edit.new_value):
            document.notes.append(f"{source} is of type {data_type}, so {edit.new_value:.12g} was written as {text}.")
        document.replace_field(old_field, text, source, edit.reason)
        for linked_line, linked_field in _find_linked_fields(document, groups, group, line, heading):
            linked_source = str(replace(edit.location, line=linked_line, heading=heading))
            document.replace_field(linked_field, text, linked_source, f"The same key as on line {line}.")


def _get_item(texts: Sequence[str], index: int) -> str:
    return texts[index] if index < len(texts) else ""


def _list_groups(document: TextDocument) -> list[_Group]:
    groups = [_Group(first_line=0)]
    is_ags3 = document.text.lstrip("\ufeff \t\r\n").startswith(('"**', "**"))
    for line, start in enumerate(document.line_starts, 1):
        opening, group = document.text[start : start + 12].lstrip('\ufeff \t"').upper(), groups[-1]
        if opening.startswith("**" if is_ags3 else "GROUP"):
            groups.append(_Group(first_line=line))
        elif opening.startswith("*" if is_ags3 else "HEADING"):
            names = [each.text.strip().lstrip("*?").upper() for each in document.iterate_fields(line)]
            # In AGS3 the headings can continue on the next line, after a final comma.
            group.headings += names[:-1] if is_ags3 and not names[-1] else names
        elif opening.startswith("TYPE") and not is_ags3:
            group.types = [each.text.strip().upper() for each in document.iterate_fields(line)]
        elif opening.startswith("DATA") or (is_ags3 and not opening.startswith(("<", "\r", "\n"))):
            group.record_lines.append(line)
    return groups


def _is_exact(value: float) -> bool:
    """Return whether `value` is short enough to have been typed, and is not the result of scaling."""
    return float(f"{value:.6g}") == value


def _round_scaled(edit: FieldEdit, style: NumberStyle) -> float:
    """Round a value that is scaled with another, as the later stages of a test are, to a laboratory's precision."""
    if _is_exact(edit.new_value):
        return edit.new_value
    return float(f"{edit.new_value:.3g}") if abs(edit.new_value) < 100 else round(edit.new_value, style.decimal_count)


def _format_typed_number(value: float, data_type: str) -> str:
    """Format `value` as a type such as 2DP, 3SF or 1SCI requires. Return "" for any other type."""
    if (match := _NUMERIC_TYPE.fullmatch(data_type)) is None:
        return ""
    count = min(int(match[1]), 20)
    if match[2] != "SF":
        return f"{value:.{count}f}" if match[2] == "DP" else f"{value:.{count}E}"
    rounded = f"{value:.{max(count - 1, 0)}e}"
    return f"{float(rounded):.{max(count - 1 - int(rounded.partition('e')[2]), 0)}f}"


def _find_linked_fields(
    document: TextDocument, groups: Sequence[_Group], own_group: _Group, own_line: int, heading: str
) -> Iterator[tuple[int, Field]]:
    """Yield the line and the field `heading` of every record that has the same key as this one."""
    if heading not in _KEY_BY_DEPTH:
        return

    def read_record(group: _Group, line: int) -> tuple[list[str], Field | None]:
        fields = dict(zip(group.headings, document.iterate_fields(line), strict=False))
        return [fields[name].text.strip() if name in fields else "" for name in _KEY_BY_DEPTH[heading]], fields.get(
            heading
        )

    own_key, own_field = read_record(own_group, own_line)
    for group in (group for group in groups if heading in group.headings):
        for line in group.record_lines:
            start = document.line_starts[line - 1]
            if line != own_line and own_field is not None and own_field.text in document.text[start : start + 300]:
                key, linked_field = read_record(group, line)
                if key == own_key and linked_field is not None:
                    yield line, linked_field
