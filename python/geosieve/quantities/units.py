"""Unit spellings and conversion factors, loaded from `data/units.toml`."""

import re
import tomllib
import unicodedata
from functools import lru_cache
from typing import Any

from geosieve.quantities.vocabulary import DATA_DIRECTORY


def _load_units(key: str, dimensions: dict[str, list[dict[str, Any]]]) -> dict[str, tuple[str, float]]:
    """Return the dimension and size of each normalized spelling under `key`."""
    return {
        spelling: (dimension, unit["size"])
        for dimension, units in dimensions.items()
        for unit in units
        for spelling in unit.get(key, ())
    }


_DIMENSIONS = tomllib.loads((DATA_DIRECTORY / "units.toml").read_text(encoding="utf-8"))
_UNAMBIGUOUS_UNITS = _load_units("spellings", _DIMENSIONS)
_UNITS = _load_units("symbols", _DIMENSIONS) | _UNAMBIGUOUS_UNITS


@lru_cache(maxsize=1024)
def _normalize_unit(unit: str) -> str:
    text = unicodedata.normalize("NFKC", unit).lower().replace("−", "-").replace("–", "-").replace("—", "-")
    text = re.sub(r"[\s^()\[\]*·]", "", text)
    return re.sub(r"\.?(c?m)-([23])$", r"/\1\2", text)


def is_unit(text: str) -> bool:
    """Return whether `text` is a known unit, and not also a word such as "in"."""
    return _normalize_unit(text) in _UNAMBIGUOUS_UNITS


def get_conversion_factor(from_unit: str, to_unit: str) -> float | None:
    """Return the factor from `from_unit` to `to_unit`, or None if either is unknown or their dimensions differ."""
    source, target = _UNITS.get(_normalize_unit(from_unit)), _UNITS.get(_normalize_unit(to_unit))
    if source is None or target is None:
        return None
    (source_dimension, source_size), (target_dimension, target_size) = source, target
    return source_size / target_size if source_dimension == target_dimension else None
