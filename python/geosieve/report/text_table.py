"""A table of text for the HTML templates."""

from collections.abc import Mapping, Sequence
from dataclasses import field

from geosieve.utils.value_class import value_class


@value_class
class TextTable:
    """The first rows of a table.

    Attributes:
        columns: The cells under each heading.
        total_row_count: The number of rows before the table was shortened. None if it was not.
        sort_keys: The numbers by which a column sorts, where its text is not enough.
        marked_row: The index of a row to emphasize.
    """

    columns: Mapping[str, Sequence[str]]
    total_row_count: int | None = None
    sort_keys: Mapping[str, Sequence[float]] = field(default_factory=dict)
    marked_row: int | None = None

    @property
    def row_count(self) -> int:
        """The number of rows that are shown."""
        return len(next(iter(self.columns.values()), ()))

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """The cells of each row."""
        return list(zip(*self.columns.values(), strict=True))
