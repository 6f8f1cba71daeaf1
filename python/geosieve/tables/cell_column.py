"""Parses a whole column of cells, and resolves its decimal separator from all of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geosieve._core.delimited import COMMA_FLAG, DECIMALS_MASK, POINT_FLAG, TEXT_FLAG, scan_strings
from geosieve.errors import DataError
from geosieve.quantities import units
from geosieve.tables.arrow_strings import encode_texts, find_identifiers, get_buffers, is_ascii
from geosieve.tables.cell_parser import (
    PLAIN_TEXT_PATTERN,
    CellKind,
    ParsedCell,
    ParsedColumn,
    is_remark,
    parse_bound,
    tokenize_cell,
)
from geosieve.utils.array_types import BoolArray, IntArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class

if TYPE_CHECKING:
    from geosieve._core.delimited import ScannedColumn

# Below this many distinct texts, tokenizing each is faster than compiling a pattern for Arrow.
_MIN_VECTORIZED_TEXTS = 300
_SEPARATOR_SAMPLE_SIZE = 2000


@value_class
class CellColumn:
    """One column of a grid, before its data rows and its decimal separator are known.

    Attributes:
        kinds: A `CellKind` for each cell.
        comma_values: Each cell's value under a decimal comma, NaN where it is then not a number.
        stored_point_values: The same under a decimal point, or None if it follows from `comma_values` and `formats`.
            The two are one object if no cell has a comma or a thousands separator.
        formats: The separator and the number of decimals of each plain number, as defined in `_core.delimited`.
        texts: The texts of the cells that are not plain numbers. They are distinct, unless they name single rows.
        text_codes: Each cell's index in `texts`, or -1.
        has_suffix: Numbers that are followed by a unit.
    """

    kinds: NDArray[np.int8]
    comma_values: NDArray[np.float64]
    stored_point_values: NDArray[np.float64] | None
    formats: NDArray[np.uint8]
    texts: pa.Array
    text_codes: IntArray
    has_suffix: BoolArray

    @classmethod
    def from_scanned(cls, scanned: ScannedColumn) -> CellColumn:
        """Create a column from the output of the core's parser."""
        values, formats = scanned["values"], scanned["formats"]
        kinds = scanned["is_number"].view(np.int8)
        offsets, is_text_number = scanned["text_offsets"], scanned["is_text_number"]
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(scanned["text"])]
        cells = cls(
            kinds=kinds,
            comma_values=values,
            stored_point_values=None if np.bitwise_or.reduce(formats) & COMMA_FLAG else values,
            formats=formats,
            texts=pa.Array.from_buffers(pa.large_string(), len(is_text_number), buffers),
            text_codes=np.broadcast_to(np.int8(-1), len(kinds)),
            has_suffix=np.zeros(len(kinds), bool),
        )
        return cells._classify_texts(scanned["text_codes"], ~is_text_number) if len(is_text_number) else cells

    @classmethod
    def from_texts(cls, texts: pa.Array | pa.ChunkedArray) -> CellColumn:
        """Create a column from Arrow strings."""
        texts = texts.cast(pa.large_string()).fill_null("")
        texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
        return cls.from_scanned(scan_strings(*get_buffers(texts)))

    @classmethod
    def from_series(cls, series: pd.Series[Any]) -> CellColumn:
        """Create a column from a Series of any type."""
        if isinstance(series.dtype, pd.StringDtype) and series.dtype.storage != "python":
            return cls.from_texts(pa.array(series))
        return cls.from_objects(series.tolist())

    @classmethod
    def from_objects(cls, objects: Sequence[object]) -> CellColumn:
        """Create a column from numbers, strings and None. Any other object is converted to its text."""
        values = np.full(len(objects), np.nan)
        texts = [""] * len(objects)
        for row, cell in enumerate(objects):
            if cell is None or cell is pd.NA or cell is pd.NaT:
                continue
            if isinstance(cell, float | np.floating | np.integer) or (type(cell) is int and abs(cell) < 1e300):
                values[row] = cell
            else:
                texts[row] = f"{cell:e}" if isinstance(cell, Decimal) else str(cell).encode(errors="replace").decode()
        cells = cls.from_texts(pa.array(texts, pa.large_string()))
        return cells._set_exact_numbers(~np.isnan(values), values)

    def _set_exact_numbers(self, mask: BoolArray, values: NDArray[np.float64]) -> CellColumn:
        """Make the cells under `mask` numbers that have no separator to resolve. The arrays are filled in place."""
        point = self.point_values
        self.kinds[mask], self.formats[mask] = CellKind.NUMBER, 0
        point[mask] = self.comma_values[mask] = values[mask]
        return replace(self, stored_point_values=point)

    @cached_property
    def point_values(self) -> NDArray[np.float64]:
        """Each cell's value under a decimal point, NaN where it is then not a number."""
        if self.stored_point_values is not None:
            return self.stored_point_values
        point = np.where(self.formats & COMMA_FLAG, np.nan, self.comma_values)
        is_ambiguous = _find_ambiguous_numbers(self.comma_values, self.formats, COMMA_FLAG)
        point[is_ambiguous] = np.rint(self.comma_values[is_ambiguous] * 1000)
        return point

    @property
    def depends_on_separator(self) -> bool:
        """Whether `point_values` and `comma_values` may differ."""
        return self.stored_point_values is not self.comma_values

    def _classify_texts(self, codes: IntArray, needs_token: BoolArray) -> CellColumn:
        """Return the column with its texts placed and tokenized. The arrays are filled in place.

        Args:
            codes: The index in `texts` of each cell that has `TEXT_FLAG`.
            needs_token: Which of `texts` the core could not parse.
        """
        texts = self.texts
        # The core trims only ASCII white space.
        if not is_ascii(texts):
            trimmed_codes, texts = encode_texts(pc.utf8_trim_whitespace(texts))
            codes, needs_token = trimmed_codes[codes], np.bincount(trimmed_codes, needs_token) > 0
        is_text = self.formats >= TEXT_FLAG
        # Most numeric columns have no text below their header.
        head = slice(len(codes)) if is_text[: len(codes)].all() else slice(None)
        text_codes = np.full(len(is_text), -1, np.min_scalar_type(-1 - len(texts)))
        text_codes[head][is_text[head]] = codes
        is_unparsed = is_text[head] & (self.kinds[head] == 0)
        self.kinds[head] += is_unparsed.view(np.int8) * np.int8(CellKind.TEXT)

        if len(texts) > _MIN_VECTORIZED_TEXTS:
            needs_token &= ~find_identifiers(texts)
            is_plain = pc.match_substring_regex(texts.filter(needs_token), PLAIN_TEXT_PATTERN)
            needs_token[needs_token] = ~is_plain.to_numpy(zero_copy_only=False)
        tokens = [tokenize_cell(text) for text in texts.filter(needs_token).to_pylist()]
        point, comma = self.stored_point_values, self.comma_values
        if any(token.kind != CellKind.TEXT for token in tokens):
            point = self.point_values
            rows = np.flatnonzero(is_unparsed)
            rows = rows[needs_token[text_codes[rows]]]
            token_indices = (np.cumsum(needs_token) - 1)[text_codes[rows]]
            kinds, as_point, as_comma, suffixes = zip(*tokens, strict=True)
            if comma is point and as_point != as_comma:
                comma = point.copy()
            self.kinds[rows] = np.array(kinds)[token_indices]
            self.has_suffix[rows] = np.array(suffixes, bool)[token_indices]
            point[rows], comma[rows] = np.array(as_point)[token_indices], np.array(as_comma)[token_indices]
        return replace(self, stored_point_values=point, comma_values=comma, texts=texts, text_codes=text_codes)

    def is_kind(self, kind: CellKind) -> BoolArray:
        """Return which cells are of `kind`."""
        return np.equal(self.kinds, kind.value)

    def count_kind(self, kind: CellKind) -> int:
        """Return the number of cells of `kind`."""
        return int(np.count_nonzero(self.is_kind(kind)))

    def select_rows(self, rows: IntArray | slice) -> CellColumn:
        """Return the cells at `rows`."""
        comma, point = self.comma_values[rows], self.stored_point_values
        if point is not None:
            point = point[rows] if self.depends_on_separator else comma
        return CellColumn(
            kinds=self.kinds[rows],
            comma_values=comma,
            stored_point_values=point,
            formats=self.formats[rows],
            texts=self.texts,
            text_codes=self.text_codes[rows],
            has_suffix=self.has_suffix[rows],
        )

    def get_text(self, row: int) -> str:
        """Return one cell as it was written."""
        if not self.kinds[row]:
            return ""
        if (code := int(self.text_codes[row])) >= 0:
            return str(self.texts[code].as_py())
        value, cell_format = self.comma_values[row], int(self.formats[row])
        decimal_count = cell_format & DECIMALS_MASK
        text = f"{value:.{decimal_count}f}" if 0 < decimal_count < DECIMALS_MASK else f"{value:.15g}"
        return text.replace(".", ",") if cell_format & COMMA_FLAG else text

    def match_texts(self, pattern: str) -> BoolArray:
        """Return which cells are text that matches the RE2 `pattern`, ignoring case. Identifiers never match."""
        is_match = ~find_identifiers(self.texts)
        candidates = np.flatnonzero(is_match)
        is_candidate_match = pc.match_substring_regex(self.texts.take(candidates), pattern, ignore_case=True)
        is_match[candidates] = is_candidate_match.to_numpy(zero_copy_only=False)
        if not is_match.any():
            return np.zeros(len(self.kinds), bool)
        mask: BoolArray = np.append(is_match, [False])[self.text_codes] & self.is_kind(CellKind.TEXT)
        return mask

    def factorize(self) -> tuple[IntArray, pa.Array]:
        """Return each cell's index among the distinct texts, -1 for an empty cell, and those texts."""
        codes, texts = self.text_codes.astype(np.int32), self.texts
        codes[self.kinds == 0] = -1
        number_rows = np.flatnonzero(self.is_kind(CellKind.NUMBER) & (codes < 0))
        if len(number_rows):
            keys = self.comma_values[number_rows] + 1j * self.formats[number_rows]
            _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
            codes[number_rows] = len(texts) + inverse
            number_texts = [self.get_text(row) for row in number_rows[first].tolist()]
            texts = pa.concat_arrays([texts, pa.array(number_texts, pa.large_string())])
        elif is_ascii(texts):
            return codes, texts
        new_codes, distinct = encode_texts(pc.utf8_normalize(texts, "NFC"))
        return np.append(new_codes, [-1])[codes], distinct

    def replace_texts(self, pattern: str, replacement: str) -> CellColumn:
        """Return these cells parsed again after a substitution of the RE2 `pattern`."""
        codes, texts = self.factorize()
        cells = CellColumn.from_texts(
            pc.replace_substring_regex(texts, pattern, replacement).take(pa.array(codes, mask=codes < 0))
        )
        # The numbers of a workbook are exact, and have no separator to resolve.
        return cells._set_exact_numbers(self.is_kind(CellKind.NUMBER) & (self.formats == 0), self.point_values)

    @cached_property
    def separator_counts(self) -> Counter[str]:
        """The number of leading cells that are valid only with a decimal point, and only with a decimal comma."""
        head = self.select_rows(slice(_SEPARATOR_SAMPLE_SIZE))
        is_number = head.is_kind(CellKind.NUMBER)
        is_ambiguous = _find_ambiguous_numbers(head.point_values, head.formats, POINT_FLAG)
        needs_point = ((head.formats & POINT_FLAG > 0) & ~is_ambiguous) | np.isnan(head.comma_values)
        needs_comma = np.isnan(head.point_values)
        return Counter({".": int((is_number & needs_point).sum()), ",": int((is_number & needs_comma).sum())})

    def apply_unit(self, unit: str | None) -> tuple[CellColumn, str | None]:
        """Reclassify numbers in a unit other than the column's as TEXT. Return the cells and the column's unit."""
        if not self.has_suffix.any():
            return self, unit
        rows = np.flatnonzero(self.has_suffix)
        indices, texts = self._get_distinct_texts(rows)
        suffixes = np.array([tokenize_cell(text).suffix for text in texts], object)[indices].tolist()
        most_common, count = Counter(suffixes).most_common(1)[0]
        if unit is None and 2 * count > self.count_kind(CellKind.NUMBER):
            unit = most_common
        is_same_unit = {suffix: units.get_conversion_factor(suffix, unit or "") == 1 for suffix in set(suffixes)}
        kinds = self.kinds.copy()
        kinds[rows[[not is_same_unit[suffix] for suffix in suffixes]]] = CellKind.TEXT
        return replace(self, kinds=kinds), unit

    def parse(
        self,
        format_source: Callable[[int], str],
        unit: str | None,
        table_counts: Counter[str] | None = None,
        plausible_range: tuple[float, float] | None = None,
    ) -> ParsedColumn:
        """Return the column as numbers.

        Args:
            format_source: Names a row in error messages.
            table_counts: The `separator_counts` of the whole table, used if the column's own are tied.
            plausible_range: The range of the column's quantity, which resolves a whole column such as 1.907, 1.914.
        """
        own_counts = self.separator_counts
        table_counts = own_counts if table_counts is None else table_counts
        counts = own_counts if own_counts["."] != own_counts[","] else table_counts
        values, is_ambiguous = self._resolve_values(counts, table_counts)
        if plausible_range and (by_range := self._resolve_by_range(values, plausible_range)) is not None:
            values, is_ambiguous = by_range, None
        if is_ambiguous is not None and is_ambiguous.any():
            if self.count_kind(CellKind.TEXT) > self.count_kind(CellKind.NUMBER):
                # The column is not numeric, so its numbers are labels.
                values = np.where(is_ambiguous, np.nan, values)
                parsed = self._parse_non_numeric(values, unit, has_decimal_comma=False)
                parsed.status[is_ambiguous] = CellStatus.INVALID
                texts = {row: self.get_text(row) for row in np.flatnonzero(is_ambiguous).tolist()}
                return replace(parsed, raw_text={**parsed.raw_text, **texts})
            row = int(np.argmax(is_ambiguous))
            smaller = float(np.fmin(abs(self.point_values[row]), abs(self.comma_values[row])))
            raise DataError(
                f"{format_source(row)}: {self.get_text(row)!r} may mean {smaller:g} or {smaller * 1000:g}. "
                "Write the column with a decimal point and no thousands separator."
            )
        return self._parse_non_numeric(values, unit, has_decimal_comma=counts[","] > counts["."])

    def _get_distinct_texts(self, rows: IntArray) -> tuple[IntArray, list[str]]:
        """Return the distinct texts of the cells at `rows`, and each cell's index among them."""
        indices, codes = pd.factorize(self.text_codes[rows].astype(np.intp))
        return indices, self.texts.take(codes).to_pylist()

    def _parse_non_numeric(
        self, values: NDArray[np.float64], unit: str | None, *, has_decimal_comma: bool
    ) -> ParsedColumn:
        """Return `values` with the status, limit and text of the cells that are not numbers."""
        if self.kinds.max(initial=0) <= CellKind.NUMBER:
            return ParsedColumn(values, (self.kinds == 0).view(np.uint8), np.broadcast_to(np.nan, values.shape))
        rows = np.flatnonzero(self.kinds > CellKind.NUMBER.value)
        indices, texts = self._get_distinct_texts(rows)
        kinds = np.empty(len(texts), int)
        kinds[indices] = self.kinds[rows]
        is_numeric = self.count_kind(CellKind.NUMBER) >= self.count_kind(CellKind.TEXT)
        missing, invalid = ParsedCell(np.nan, CellStatus.MISSING), ParsedCell(np.nan, CellStatus.INVALID)

        def parse_text(text: str, kind: int) -> ParsedCell:
            if kind == CellKind.BOUND:
                return parse_bound(text, unit, has_decimal_comma=has_decimal_comma)
            return missing if kind == CellKind.MARKER or (is_numeric and is_remark(text)) else invalid

        cells = list(map(parse_text, texts, kinds.tolist(), strict=True))
        values = np.where(self.is_kind(CellKind.NUMBER), values, np.nan)
        status, limit = np.isnan(values).view(np.uint8), np.full(len(values), np.nan)
        status[rows] = np.array([cell.status for cell in cells])[indices]
        limit[rows] = np.array([cell.limit for cell in cells])[indices]
        raw_text = dict(zip(rows.tolist(), map(texts.__getitem__, indices.tolist()), strict=True))
        return ParsedColumn(values, status, limit, raw_text)

    def _resolve_values(
        self, counts: Counter[str], table_counts: Counter[str]
    ) -> tuple[NDArray[np.float64], BoolArray | None]:
        """Return the values, and a mask of cells such as 1,234 and 1.234 whose separator remains ambiguous."""
        values, is_ambiguous = self.comma_values, None
        if self.depends_on_separator and (counts[","] <= counts["."] or self.formats.max() >= TEXT_FLAG):
            point, comma = self.point_values, self.comma_values
            preferred, other = (comma, point) if counts[","] > counts["."] else (point, comma)
            values = np.where(np.isnan(preferred), other, preferred)
            if counts[","] == counts["."]:
                is_ambiguous = self.is_kind(CellKind.NUMBER) & ((point < comma) | (point > comma))
        if self.separator_counts["."] or counts["."] > counts[","]:
            return values, is_ambiguous
        if not (self.formats == POINT_FLAG | 3).any():
            return values, is_ambiguous
        if not (has_point := _find_ambiguous_numbers(self.point_values, self.formats, POINT_FLAG)).any():
            return values, is_ambiguous
        if 2 * table_counts[","] > np.count_nonzero(has_point[:_SEPARATOR_SAMPLE_SIZE]):
            return np.where(has_point, np.rint(self.point_values * 1000), values), is_ambiguous
        # With no evidence of either separator, 1.234 is a decimal unless the column also has values such as 987.
        has_three_digits = self.is_kind(CellKind.NUMBER) & ~has_point & (np.abs(values) >= 100) & (np.abs(values) < 1e3)
        if counts[","] or (has_three_digits.any() and np.abs(values[has_point]).max() < 100):
            return values, has_point
        return values, is_ambiguous

    def _resolve_by_range(
        self, values: NDArray[np.float64], plausible_range: tuple[float, float]
    ) -> NDArray[np.float64] | None:
        """Return the values if nearly all of them have two readings, of which only one is in `plausible_range`."""
        head_kinds = self.kinds[:_SEPARATOR_SAMPLE_SIZE]
        if 5 * self.separator_counts.total() > np.count_nonzero(head_kinds == CellKind.NUMBER.value):
            return None
        point, comma = self.point_values, self.comma_values
        smaller = np.where(np.abs(point) < np.abs(comma), point, comma)
        has_two_readings = (point < comma) | (point > comma) | _find_ambiguous_numbers(point, self.formats, POINT_FLAG)
        if 5 * np.count_nonzero(has_two_readings) <= 4 * self.count_kind(CellKind.NUMBER):
            return None
        median = np.median(smaller[has_two_readings])
        is_smaller, is_larger = (plausible_range[0] <= median * factor <= plausible_range[1] for factor in (1, 1000))
        if is_smaller == is_larger:
            return None
        return np.where(has_two_readings, smaller if is_smaller else np.rint(smaller * 1000), values)


def _find_ambiguous_numbers(values: NDArray[np.float64], formats: NDArray[np.uint8], separator_flag: int) -> BoolArray:
    """Return which cells, such as 1.234, are 1,000 times larger if their separator groups thousands."""
    is_ambiguous: BoolArray = formats == (separator_flag | 3)
    if is_ambiguous.any():
        magnitudes = np.abs(values)
        is_ambiguous &= (magnitudes >= 1) & (magnitudes < 1000)
    return is_ambiguous
