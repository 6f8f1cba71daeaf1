"""The known quantities, loaded from `data/quantities/*.toml`: their names, units and physical ranges."""

import tomllib
from collections.abc import Callable, Sequence
from math import inf
from pathlib import Path
from typing import Literal

from geosieve.utils.value_class import value_class

type Role = Literal[
    "measurement", "stress", "depth", "identifier", "coordinate", "site", "stratum", "description", "setting"
]

DATA_DIRECTORY = Path(__file__).parent / "data"


@value_class
class Quantity:
    """A kind of column.

    Attributes:
        spellings: Comma-separated headers that name the quantity, in addition to `name` and `label`. They are
            compared without case, spaces or punctuation other than the prime, and with Greek letters spelled out.
        guesses: Comma-separated headers that may name the quantity.
        is_signed: Values are often zero or negative, so the quantity has no log scale.
        allows_zero: A quantity that is not signed can still be exactly zero, as a stress is at the ground surface.
        minimum, maximum: The physically possible range in `unit`, wide enough for peat, quick clay and rock.
        usual_range: A column with no stated unit is assumed to be in `unit` if its median is in this range.
        caps: The values at which a test is stopped, so that they are lower bounds.
        typical_range: The medians that real strata have, in `unit`.
    """

    name: str
    label: str
    unit: str = ""
    spellings: str = ""
    guesses: str = ""
    role: Role = "measurement"
    is_signed: bool = False
    allows_zero: bool = False
    is_strength: bool = False
    is_cone_channel: bool = False
    minimum: float = 0.0
    maximum: float = inf
    usual_range: tuple[float, float] | None = None
    caps: Sequence[float] = ()
    typical_range: tuple[float, float] | None = None

    @property
    def is_label(self) -> bool:
        """Whether the values are names or descriptions, even if they are written as numbers."""
        return self.role in ("site", "stratum", "identifier", "description")

    def __repr__(self) -> str:
        return f"Quantity({self.name!r})"

    def __reduce__(self) -> tuple[Callable[[str], Quantity], tuple[str]]:
        # Quantities are compared by identity, also in a worker process.
        return _get_quantity, (self.name,)


def _get_quantity(name: str) -> Quantity:
    return QUANTITIES[name]


def _load_quantities() -> dict[str, Quantity]:
    quantities = {}
    for path in sorted((DATA_DIRECTORY / "quantities").glob("*.toml")):
        for name, fields in tomllib.loads(path.read_text(encoding="utf-8")).items():
            if name in quantities:
                raise ValueError(f"{path.name} defines the quantity {name!r} a second time.")
            ranges = {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
            quantities[name] = Quantity(name=name, **fields | ranges)
    return quantities


QUANTITIES = _load_quantities()
