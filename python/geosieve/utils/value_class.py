"""The decorator of the package's internal dataclasses."""

from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, dataclass_transform


@dataclass_transform(frozen_default=True, kw_only_default=True)
def value_class[T](cls: type[T]) -> type[T]:
    """Make `cls` a keyword-only dataclass that compares and hashes by value, and that mypy holds to be frozen.

    `dataclass(frozen=True, slots=True)` compiles six methods for each class, which for all of them adds an eighth to
    the time of a short command. This compiles only `__init__`.
    """
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    all_fields = fields(cls)  # type: ignore[arg-type]
    get_key = attrgetter("__class__", *(field.name for field in all_fields if field.compare))

    def is_equal(self: T, other: Any) -> bool:
        return type(other) is type(self) and bool(get_key(self) == get_key(other))

    def format_fields(self: T) -> str:
        entries = (f"{field.name}={getattr(self, field.name)!r}" for field in all_fields if field.repr)
        return f"{type(self).__qualname__}({', '.join(entries)})"

    methods = {"__eq__": is_equal, "__hash__": lambda self: hash(get_key(self)), "__repr__": format_fields}
    for name in methods.keys() - vars(cls).keys():
        setattr(cls, name, methods[name])
    return cls
