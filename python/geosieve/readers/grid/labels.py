"""Converts a column of labels: unifies spellings, and fills cells that are given only where the label changes."""

import unicodedata
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from geosieve._core.delimited import POINT_FLAG, TEXT_FLAG
from geosieve.tables.cell_column import CellColumn
from geosieve.tables.cell_parser import CellKind
from geosieve.utils.array_types import BoolArray, IntArray, ObjectArray


@dataclass(frozen=True, slots=True)
class Labels:
    """Each row's index in `values`, or -1 if it is empty. `values` are NumPy floats or Arrow strings."""

    codes: IntArray
    values: pa.Array | ObjectArray

    @classmethod
    def from_cells(cls, cells: CellColumn) -> Labels:
        """Create labels that are numbers if no cell loses anything as a number, and otherwise text."""
        if _are_plain_numbers(cells):
            return cls(*pd.factorize(cells.point_values))
        return cls(*cells.factorize())

    def to_array(self) -> ObjectArray | ExtensionArray:
        """Return the labels as integers, floats or strings."""
        labels: ObjectArray | ExtensionArray
        if not isinstance(self.values, np.ndarray):
            labels = pd.array(_take_texts(self.values, self.codes), dtype="str")
        elif self.codes.min() >= 0 and (self.values == np.rint(self.values)).all():
            labels = self.values.astype(np.int64)[self.codes]
        else:
            labels = np.append(self.values, [np.nan])[self.codes]
        return labels


def _take_texts(texts: pa.Array, codes: IntArray) -> pa.Array:
    """Return `texts` at `codes`, with null for -1. Texts that name single rows are already in order."""
    if len(codes) and codes[0] >= 0 and codes[-1] - codes[0] == len(codes) - 1 and (codes[1:] > codes[:-1]).all():
        return texts.slice(codes[0], len(codes))
    return texts.take(pa.array(codes, mask=codes < 0 if codes.min(initial=0) < 0 else None))


def _are_plain_numbers(cells: CellColumn) -> bool:
    """Return whether labels lose nothing as numbers. 007 would, and so would 1.10 beside 1.1."""
    if cells.kinds.max() > CellKind.NUMBER or cells.depends_on_separator:
        return False
    is_number = cells.is_kind(CellKind.NUMBER)
    values, formats = cells.point_values[is_number], cells.formats[is_number]
    if (formats & TEXT_FLAG).any() or not (np.abs(values) < 1e15).all():
        return False
    return not (formats & POINT_FLAG).any() or len(pd.unique(values + 1j * formats)) == len(pd.unique(values))


def unify_spellings(name: str, labels: Labels) -> tuple[Labels, list[str]]:
    """Give each label its most frequent spelling, so that "Drammen" and "DRAMMEN." are one site. Return any note."""
    if isinstance(labels.values, np.ndarray):
        return labels, []
    texts = labels.values.to_pylist()
    keys = [_fold_spelling(text) for text in texts]
    if len(set(keys)) == len(keys):
        return labels, []
    counts = np.bincount(labels.codes[labels.codes >= 0], minlength=len(texts))
    code_by_key: dict[str, int] = {}
    new_codes, changes = np.arange(len(texts)), []
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        if (new_code := code_by_key.setdefault(keys[code], code)) != code:
            new_codes[code] = new_code
            changes += [code] if texts[code] != texts[new_code] else []
    labels = replace(labels, codes=np.append(new_codes, [-1])[labels.codes])
    if not changes:
        return labels, []
    first = min(changes)
    remainder = f", and likewise {len(changes) - 1} more" if len(changes) > 1 else ""
    note = f"In {name}, {texts[first]!r} was read as {texts[new_codes[first]]!r}{remainder}."
    return labels, [note]


def _fold_spelling(text: str) -> str:
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().rstrip(".").split())
    # Short codes such as "Sa" and "SA" can differ in meaning.
    return key if len(key) > 3 else text


def fill_down(name: str, labels: Labels, is_start: BoolArray, *, is_stratum: bool) -> tuple[Labels, list[str]]:
    """Copy each label into the empty cells below it, up to the next row where `is_start` is set. Return any note."""
    is_filled = labels.codes >= 0
    if is_filled.all() or not is_filled[0]:
        return labels, []
    filled_rows = np.flatnonzero(is_filled)
    is_repeat = np.diff(labels.codes[filled_rows]) == 0
    is_repeat &= np.diff(np.cumsum(is_start)[filled_rows]) == 0
    # A column that repeats its labels is empty where the label is unknown. A hole may be restated on each page.
    if (is_repeat if is_stratum else is_repeat & (np.diff(filled_rows) == 1)).any():
        return labels, []
    codes = labels.codes[np.maximum.accumulate(np.where(is_filled | is_start, np.arange(len(is_filled)), 0))]
    if np.array_equal(codes, labels.codes):
        return labels, []
    note = f"{name} is given only where it changes, so each entry was carried down to the next."
    return replace(labels, codes=codes), [note]
