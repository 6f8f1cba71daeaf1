"""Operations on dataclasses whose fields are parallel arrays, or None."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING

import numpy as np

from geosieve.utils.array_types import BoolArray, IntArray, ObjectArray

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def select_records[T: DataclassInstance](records: T, selection: IntArray | BoolArray | slice) -> T:
    """Index the first axis of every array field."""
    arrays = {field.name: getattr(records, field.name) for field in fields(records)}
    return replace(records, **{name: array[selection] for name, array in arrays.items() if array is not None})


def concatenate_records[T: DataclassInstance](parts: Sequence[T]) -> T:
    """Concatenate every array field. `parts` must not be empty."""
    names = [field.name for field in fields(parts[0]) if getattr(parts[0], field.name) is not None]
    return replace(parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


def create_object_array(items: Sequence[object]) -> ObjectArray:
    """Return a one-dimensional array of `items`. Unlike `np.array`, it keeps a tuple as one element."""
    return np.fromiter(items, dtype=object, count=len(items))
