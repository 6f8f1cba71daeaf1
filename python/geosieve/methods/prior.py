"""A prior that was learned from many sites, and its file."""

import json
import os
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from geosieve._core.mixture import MixturePrior
from geosieve.errors import DataError
from geosieve.utils.atomic_write import write_atomically
from geosieve.utils.paths import expand_path

# Format 2 adds the key "hierarchical". A prior without that key is written in format 1.
_FORMATS = (1, 2)
_MIXTURE_KEYS = ("model", "columns", "correlation")
_MAX_FILE_BYTES = 64 * 2**20


@dataclass(frozen=True, slots=True, kw_only=True)
class ColumnDescription:
    """What identifies one of a prior's columns in another table.

    Attributes:
        width: The parameter of its `Scale`.
        quantity: The name of its quantity, if it was recognized. `test` is then its kind of test.
        factor: The factor from its unit to the quantity's standard unit, if the unit was stated.
    """

    name: str
    unit: str | None = None
    scale: Literal["log", "linear", "asinh"]
    width: float
    quantity: str | None = None
    test: str | None = None
    factor: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("width", self.width), ("factor", self.factor)):
            if value is not None and not 0 < value < float("inf"):
                raise DataError(f"{name} must be a positive number; got {value!r}")


@dataclass(frozen=True, slots=True, kw_only=True)
class _FileHeader:
    """The keys of a prior's file that belong to no method."""

    format: int
    source: str = ""
    variables: tuple[ColumnDescription, ...]
    trends: tuple[tuple[ColumnDescription, ...], ...]
    credit: str = ""


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Prior:
    """What sites have in common: their variances, correlations, levels, slopes and error rate. It is immutable.

    `geosieve.screen` learns one. Pass it, or the path of its file, as `prior=` to assess other sites under it.

    Attributes:
        source: The name of the table that it was learned from.
        column_descriptions: One entry for each variable.
        trend_descriptions: The columns of each candidate trend.
        mixture: The parameters of `method="mixture"`, if it has them.
        hierarchical: The parameters of `method="hierarchical"` as JSON text, if it has them.
    """

    source: str
    column_descriptions: tuple[ColumnDescription, ...] = ()
    trend_descriptions: tuple[tuple[ColumnDescription, ...], ...] = ()
    mixture: MixturePrior | None = field(default=None, hash=False)
    hierarchical: str | None = None
    credit: str = ""

    def __post_init__(self) -> None:
        if self.mixture is None and self.hierarchical is None:
            raise DataError("it has neither the key 'model' nor the key 'hierarchical'")
        if self.mixture is not None and len(self.mixture.site_counts) != len(self.column_descriptions):
            raise DataError("'variables' and 'columns' differ in length")

    @classmethod
    def load(cls, source: Prior | str | os.PathLike[str]) -> Prior:
        """Read a prior from its file, or `"clay"` for the one learned from CLAY/10/7490."""
        if isinstance(source, Prior):
            return source
        if isinstance(source, str) and source == "clay":
            return _load_clay_prior()
        try:
            with expand_path(source).open("rb") as file:
                content = file.read(_MAX_FILE_BYTES + 1)
            if len(content) > _MAX_FILE_BYTES:
                raise DataError(f"it is larger than {_MAX_FILE_BYTES // 2**20} MB")
            return _parse_prior(content)
        except (OSError, ValueError, TypeError, RecursionError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            message = f"Cannot use the prior {source}: {cause}. Give 'clay', or a prior.json from screen."
            raise DataError(message) from error

    def to_json(self) -> str:
        """Return the text of the prior's file."""
        header = _FileHeader(
            format=1 if self.hierarchical is None else 2,
            source=self.source,
            variables=self.column_descriptions,
            trends=self.trend_descriptions,
            credit=self.credit,
        )
        content = asdict(header, dict_factory=_omit_empty_keys)
        if self.mixture is not None:
            content |= json.loads(self.mixture.to_json())
        if self.hierarchical is not None:
            content["hierarchical"] = json.loads(self.hierarchical)
        return json.dumps(content, ensure_ascii=False, indent=1) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior as JSON."""
        with write_atomically(expand_path(path)) as temporary_path:
            temporary_path.write_text(self.to_json(), encoding="utf-8")

    @property
    def variables(self) -> list[str]:
        """The names of the columns that it covers."""
        return [column.name for column in self.column_descriptions]

    def __repr__(self) -> str:
        return f"Prior(source={self.source!r}, variables={self.variables})"


def _omit_empty_keys(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """An unrecognized column has no keys on its quantity, and most priors have no credit."""
    content = dict(items)
    optional_keys = ("quantity", "test", "factor", "credit")
    is_used = content.get("quantity") or content.get("credit")
    return {key: value for key, value in items if is_used or key not in optional_keys}


def _parse_prior(text: bytes) -> Prior:
    import msgspec

    content = json.loads(text)
    file_format = content.get("format") if isinstance(content, dict) else None
    if file_format not in _FORMATS:
        is_newer = isinstance(file_format, int) and file_format > max(_FORMATS)
        advice = "which needs a newer geosieve" if is_newer else "but 'format' must be 1 or 2"
        raise DataError(f"it has format {file_format!r}, {advice}")
    header = msgspec.convert(content, _FileHeader)
    mixture_section = {key: content[key] for key in _MIXTURE_KEYS if key in content}
    return Prior(
        source=header.source,
        column_descriptions=header.variables,
        trend_descriptions=header.trends,
        mixture=MixturePrior(json.dumps(mixture_section)) if mixture_section else None,
        hierarchical=msgspec.json.encode(content["hierarchical"]).decode() if "hierarchical" in content else None,
        credit=header.credit,
    )


@cache
def _load_clay_prior() -> Prior:
    return _parse_prior((files("geosieve") / "data/clay_prior.json").read_bytes())
