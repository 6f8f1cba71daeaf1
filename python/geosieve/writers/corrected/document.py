"""A text file of delimited records in which single fields are replaced, and every other byte is kept."""

import codecs
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from geosieve.errors import DataError
from geosieve.utils.value_class import value_class
from geosieve.writers.corrected.edits import Change, FieldEdit

_NUMBER = re.compile(r"[-+−]?(?:\d+(?:[.,'’ \u00a0\u202f]\d+)*\.?|[.,]\d+)(?P<exponent>[eE][-+]?\d+)?")
# A repeat of a result can be rounded differently from the value that was read.
_RELATIVE_TOLERANCE = 0.05


@dataclass(frozen=True, slots=True)
class Field:
    """The content of a field, which is `start` to `end` in the text, inside any quotes."""

    text: str
    start: int
    end: int
    is_quoted: bool


@value_class
class NumberStyle:
    """How a field writes its number.

    Attributes:
        decimal_mark: "" if the number has no fraction.
        suffix: What follows the number, such as "%".
    """

    decimal_mark: str = ""
    decimal_count: int = 0
    exponent_letter: str = ""
    prefix: str = ""
    suffix: str = ""

    def format_number(self, value: float, default_decimal_mark: str = ".") -> str:
        """Format `value` in this style, with more decimal places if it needs them."""
        if self.exponent_letter:
            number = np.format_float_scientific(value, min_digits=self.decimal_count, trim="k")
            number = number.replace(".e", "e").replace("e", self.exponent_letter)
        else:
            number = np.format_float_positional(value, min_digits=self.decimal_count, trim="k").removesuffix(".")
        return self.prefix + number.replace(".", self.decimal_mark or default_decimal_mark) + self.suffix


class TextDocument:
    """The text of a file, and the replacements that have been made in it.

    Attributes:
        changes: One entry for each replaced field.
        notes: What could not be written as it was decided.
    """

    def __init__(self, content: bytes, encoding: str, delimiter: str) -> None:
        self._encoding = _select_reversible_encoding(content, encoding)
        self.text, self.delimiter = content.decode(self._encoding, "surrogateescape"), delimiter
        if self.text.encode(self._encoding, "surrogateescape") != content:
            raise DataError(f"Text in the encoding {encoding!r} cannot be written back unchanged. Save it as UTF-8.")
        separator = "[ \t]+" if delimiter == " " else re.escape(delimiter)
        padding = "[ \t\ufeff]*+" if delimiter == " " else "[ \ufeff]*+"
        ending = rf"(?:{separator}|[\r\n]|\Z)"
        # A quote that does not end the field is a stray one, which the readers keep as text.
        quoted = rf'"(?P<quoted>(?:[^"]++|""|"(?! *{ending}))*+)" *?(?={ending})'
        self._field_pattern = re.compile(rf"{padding}(?:{quoted}|(?P<plain>.*?) *?(?={ending}))(?P<next>{separator})?")
        self._replacements: dict[int, tuple[int, str]] = {}
        self.changes: list[Change] = []
        self.notes: list[str] = []

    @cached_property
    def line_starts(self) -> list[int]:
        """The offset in `text` of each line."""
        return [0, *(match.end() for match in re.finditer(r"\r\n|\r|\n", self.text))]

    def iterate_fields(self, line: int) -> Iterator[Field]:
        """Yield the fields of the record that starts on this 1-based line."""
        offset = self.line_starts[line - 1] if line <= len(self.line_starts) else None
        while offset is not None and (match := self._field_pattern.match(self.text, offset)):
            group = "plain" if match["quoted"] is None else "quoted"
            yield Field(match[group], *match.span(group), is_quoted=group == "quoted")
            offset = match.end() if match["next"] else None

    def find_field(self, edit: FieldEdit) -> tuple[Field, NumberStyle] | None:
        """Return the field of `edit` and the style of its number. Add a note instead if it holds another value."""
        line, field_index = edit.location.line or 0, edit.location.field_index or 0
        field = next(islice(self.iterate_fields(line), field_index, None), None)
        if field is not None and (style := _match_number_style(field.text, edit.old_value)):
            return field, style
        self.notes.append(f"{edit.location} was not changed: the file does not state the decided value there.")
        return None

    def replace_field(self, field: Field, text: str, source: str, reason: str) -> None:
        """Replace the content of `field`, unless it has already been replaced."""
        if field.start in self._replacements or text == field.text:
            return
        needs_quotes = self.delimiter in text.strip() and not field.is_quoted
        self._replacements[field.start] = field.end, f'"{text}"' if needs_quotes else text
        self.changes.append(Change(source, field.text, text.strip(), reason))

    def is_empty(self, field: Field) -> bool:
        """Return whether `field` is empty after the replacements so far."""
        return not self._replacements.get(field.start, (0, field.text))[1].strip()

    def encode(self) -> bytes:
        """Return the file with the replacements."""
        parts, offset = [], 0
        for start, (end, text) in sorted(self._replacements.items()):
            parts += [self.text[offset:start], text]
            offset = end
        return "".join([*parts, self.text[offset:]]).encode(self._encoding, "surrogateescape")


def _select_reversible_encoding(content: bytes, encoding: str) -> str:
    """Return the codec that decodes a byte-order mark as a character, so that encoding restores it as it was."""
    name = codecs.lookup(encoding).name
    if name in ("utf-16", "utf-32"):
        return name + ("-be" if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else "-le")
    return name.removesuffix("-sig")


def _match_number_style(text: str, expected_value: float) -> NumberStyle | None:
    """Return the style under which `text` states `expected_value`, or None. Any text matches NaN.

    An empty field matches any value, which the reader then calculated from other fields.
    """
    if (match := _NUMBER.search(text)) is None:
        return NumberStyle() if math.isnan(expected_value) or not text.strip() else None
    exponent = match["exponent"] or ""
    mantissa = match[0].removesuffix(exponent).replace("−", "-")
    for mark in sorted(".,", key=mantissa.rfind, reverse=True):
        digits = re.sub(rf"[^-+\d{mark}]", "", mantissa)
        if digits.count(mark) > 1:
            continue
        fraction = digits.partition(mark)[2]
        style = {"decimal_mark": mark if mark in digits else "", "exponent_letter": exponent[:1]}
        if math.isnan(expected_value):
            # The text around the number of a bound or a remark does not belong to the new value.
            return NumberStyle(decimal_count=len(fraction), **style)
        value = float(digits.replace(mark, ".") + exponent)
        last_digit = 0 if exponent else 10.0 ** -len(fraction)
        if math.isclose(value, expected_value, rel_tol=_RELATIVE_TOLERANCE, abs_tol=last_digit / 2):
            return NumberStyle(
                decimal_count=len(fraction), prefix=text[: match.start()], suffix=text[match.end() :], **style
            )
    return None
