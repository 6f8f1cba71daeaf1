"""Parses the text of one cell: decimal commas, thousands separators, units, bounds and missing-value markers."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from math import isinf, isnan, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geosieve.quantities import units
from geosieve.utils.array_types import FloatArray, IntArray, StatusArray
from geosieve.utils.cell_status import CellStatus

UNCACHED_FORMULA_TEXT = "formula with no saved value"
# An RE2 pattern of common cells that `tokenize_cell` classifies as TEXT: identifiers, dates and long texts.
PLAIN_TEXT_PATTERN = r"^(?:[A-VX-Za-vx-z]|[Ww][^.OoHhRr])[^:]*\d|^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[ T]\d|$)|^.{65}"

_MARKERS = frozenset(
    {"na", "n/a", "n.a", "nan", "null", "none", "nil", "nd", "n.d", "n/d", "nr", "n/r", "nt", "n/t", "nm", "nv", "x"}
    | {"np", "n.p", "n/p", "non-plastic", "non plastic", "nonplastic", "not tested", "not measured", "no data", "<na>"}
    | {"missing", "unknown", "not available", "not applicable", "not determined", "tbc", "tbd", "refusal", "k.a"}
    | {"n.b", "n.v.t", "nvt", "s/d", "s/n", "yok", "нет", "无", UNCACHED_FORMULA_TEXT}
)
# Punctuation alone, spreadsheet errors, and assumed values, which AGS writes as "#2.65".
_MARKER = re.compile(r"[-—_.,?*/\\+ ]+|#\S*|err:\d+|[\d.,]+ ?\(?assumed\)?")
_INEQUALITY = re.compile(r"(?:[<>]=?|[≤≥]) ?([-+]?[.,]?\d.*)")
# "150+", and an SPT refusal, which is written as blows over penetration: "50/75".
_LOWER_BOUND = re.compile(r"""\d[\d.,]*\+ ?\w*|(?:[5-9]\d|100) ?(?:/|for) ?[\d.]+ ?(?:mm|cm|in|"|''|”)?""")
# A sampler that sinks under the weight of the hammer or of the rods has a blow count of zero.
_ZERO_BLOWS = re.compile(r"""w\.?o\.?[hr]\.?(?: ?/ ?\d+ ?(?:in|")?)?""")
# "R" for a refusal, "no recovery", or three words or more.
_REMARK = re.compile(r"r|ref\.?|insufficient\D*|(?:no|not|too|unable|sample) \D+|(?:[^\d\s]+ +){2,}\D+")
_NUMBER_WITH_SUFFIX = re.compile(r"([-+]?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d{1,4})?)(.*)", re.ASCII)
_POINT_NUMBER = re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:[, ']\d{3})+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_COMMA_NUMBER = re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:[. ']\d{3})+)(?:,\d*)?|,\d+)(?:[eE][-+]?\d+)?")
_PUNCTUATION = str.maketrans({"−": "-", "–": "-", "’": "'", "\ufeff": "", "\u200b": ""})
_MAX_NUMBER_LENGTH = 64
_MAX_REMARK_LENGTH = 200


class CellKind(IntEnum):
    """The lexical class of a cell. Every kind above NUMBER is non-numeric text."""

    EMPTY = 0
    NUMBER = 1
    MARKER = 2
    BOUND = 3
    TEXT = 4


class Token(NamedTuple):
    """A cell's kind, its value under each decimal separator (NaN if it is then not a number), and its unit suffix."""

    kind: CellKind
    point_value: float = nan
    comma_value: float = nan
    suffix: str = ""


class ParsedCell(NamedTuple):
    """One cell as a number. `value` is NaN unless OBSERVED, and `limit` is NaN unless censored."""

    value: float
    status: CellStatus
    limit: float = nan


@dataclass(frozen=True, slots=True)
class ParsedColumn:
    """A column as numbers. The arrays may be shared or read-only: copy them before writing.

    Attributes:
        values: NaN unless the cell is OBSERVED.
        status: A `CellStatus` for each cell. A marker such as `n/a` is MISSING, and other text is INVALID.
        limit: The bound of a censored cell, and otherwise NaN.
        raw_text: The text of every non-empty cell that is not OBSERVED, by row index.
    """

    values: NDArray[np.float64]
    status: StatusArray
    limit: NDArray[np.float64]
    raw_text: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def from_values(cls, values: FloatArray) -> ParsedColumn:
        """Create a column in which NaN is MISSING and every other value is OBSERVED."""
        numbers = np.asarray(values, np.float64)
        return cls(numbers, np.isnan(numbers).view(np.uint8), np.broadcast_to(np.nan, numbers.shape))

    def select_rows(self, row_indices: IntArray) -> ParsedColumn:
        """Return the cells at `row_indices`."""
        status = self.status[row_indices]
        raw_text = {}
        if self.raw_text:
            unobserved = np.flatnonzero(status != CellStatus.OBSERVED)
            pairs = zip(unobserved.tolist(), row_indices[unobserved].tolist(), strict=True)
            raw_text = {index: self.raw_text[source] for index, source in pairs if source in self.raw_text}
        return ParsedColumn(self.values[row_indices], status, self.limit[row_indices], raw_text)

    def replace_cells(self, mask: NDArray[np.bool_], other: ParsedColumn) -> ParsedColumn:
        """Return this column with the cells under `mask` taken from `other`."""
        raw_text = {index: text for index, text in self.raw_text.items() if not mask[index]}
        raw_text |= {index: text for index, text in other.raw_text.items() if mask[index]}
        return ParsedColumn(
            np.where(mask, other.values, self.values),
            np.where(mask, other.status, self.status),
            np.where(mask, other.limit, self.limit),
            raw_text,
        )


def parse_cell(text: str, unit: str | None = None) -> ParsedCell:
    """Parse a cell without the context of its column.

    A unit after the number must equal `unit`. "1,200" is INVALID, because the comma may be either separator.
    """
    token = tokenize_cell(text.strip())
    if token.kind == CellKind.BOUND:
        return parse_bound(text.strip(), unit)
    if token.kind != CellKind.NUMBER:
        return ParsedCell(nan, CellStatus.INVALID if token.kind == CellKind.TEXT else CellStatus.MISSING)
    value = token.comma_value if isnan(token.point_value) else token.point_value
    is_ambiguous = "," in text and not isnan(token.comma_value) and value != token.comma_value
    has_other_unit = bool(token.suffix) and units.get_conversion_factor(token.suffix, unit or "") != 1
    if is_ambiguous or has_other_unit or isinf(value):
        return ParsedCell(nan, CellStatus.INVALID)
    return ParsedCell(value, CellStatus.OBSERVED)


def parse_bound(text: str, unit: str | None, *, has_decimal_comma: bool = False) -> ParsedCell:
    """Parse a cell of kind BOUND. It is MISSING if its limit is malformed or cannot be converted to `unit`."""
    text = _normalize_text(text)
    inequality = _INEQUALITY.fullmatch(text)
    token = _tokenize_number(inequality[1] if inequality else re.split(r"[+/f]", text.lower())[0])
    preferred, other = token.point_value, token.comma_value
    if has_decimal_comma:
        preferred, other = other, preferred
    limit = other if isnan(preferred) else preferred
    if unit and units.is_unit(token.suffix):
        limit *= units.get_conversion_factor(token.suffix, unit) or nan
    if isnan(limit) or isinf(limit):
        return ParsedCell(nan, CellStatus.MISSING)
    return ParsedCell(nan, CellStatus.LEFT_CENSORED if text[0] in "<≤" else CellStatus.RIGHT_CENSORED, limit)


def tokenize_cell(text: str) -> Token:
    """Classify the trimmed text of a cell."""
    if len(text) > _MAX_NUMBER_LENGTH:
        return Token(CellKind.TEXT)
    # Unicode normalization would turn 10² into 102 and 1½ into 11⁄2.
    if not text.isascii() and re.search(r"\d[²³¹⁰-⁻¼-¾]|^[²³¹⁰-⁻①-⑳]", text):
        return Token(CellKind.TEXT)
    text = _normalize_text(text)
    if not text:
        return Token(CellKind.EMPTY)
    lower = text.lower()
    if lower.rstrip(".") in _MARKERS or _MARKER.fullmatch(lower):
        return Token(CellKind.MARKER)
    if _INEQUALITY.fullmatch(lower) or _LOWER_BOUND.fullmatch(lower):
        return Token(CellKind.BOUND)
    if _ZERO_BLOWS.fullmatch(lower):
        return Token(CellKind.NUMBER, 0.0, 0.0)
    token = _tokenize_number(text.removeprefix("'"))
    if token.suffix and (token.suffix == "-" or not units.is_unit(token.suffix)):
        return Token(CellKind.TEXT)
    return token


def is_remark(text: str) -> bool:
    """Return whether text in a numeric column explains why there is no result, as "too dry to test" does."""
    return len(text) <= _MAX_REMARK_LENGTH and _REMARK.fullmatch(text.lower()) is not None


def _normalize_text(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PUNCTUATION).strip()


def _tokenize_number(text: str) -> Token:
    """Split `text` into a leading number and any suffix."""
    if match := _NUMBER_WITH_SUFFIX.fullmatch(text):
        digits = match[1].rstrip()
        point = float(re.sub("[, ']", "", digits)) if _POINT_NUMBER.fullmatch(digits) else nan
        comma = float(re.sub("[. ']", "", digits).replace(",", ".")) if _COMMA_NUMBER.fullmatch(digits) else nan
        if not (isnan(point) and isnan(comma)):
            return Token(CellKind.NUMBER, point, comma, match[2].strip())
    return Token(CellKind.TEXT)
