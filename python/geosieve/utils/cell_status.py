"""The state of a cell, shared by the readers, the preprocessing and the models."""

from enum import IntEnum


class CellStatus(IntEnum):
    """Stored as `uint8`. The Rust core uses the same codes."""

    OBSERVED = 0
    MISSING = 1
    """Empty, or a marker such as `n/a`."""
    INVALID = 2
    """Text in a numeric column, or a physically impossible value."""
    DERIVED = 3
    """Calculated from other cells of its row, and therefore excluded from the fit."""
    LEFT_CENSORED = 4
    """The true value is at most the cell's limit, as in `<0.5`."""
    RIGHT_CENSORED = 5
    """The true value is at least the cell's limit, as in `>150` or an SPT refusal."""
