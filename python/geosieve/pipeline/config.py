"""The validated settings of a run that belong to no one method."""

from collections.abc import Sequence
from dataclasses import field
from numbers import Integral, Real

from geosieve.errors import DataError
from geosieve.methods.base import MethodInfo
from geosieve.pipeline.keys import CompositeKeys
from geosieve.preprocessing.columns import ColumnSelection
from geosieve.preprocessing.scale_selection import ScaleOption
from geosieve.utils.json_types import JsonObject
from geosieve.utils.value_class import value_class

_MAX_THREAD_COUNT = 1024


@value_class
class FlagRule:
    """Which cells are flagged: those above `threshold`, or the longest list whose false discovery rate is `fdr`."""

    threshold: float | None = None
    fdr: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("threshold", self.threshold), ("fdr", self.fdr)):
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise DataError(f"{name} must be a number between 0 and 1; got {value!r}.")
        if self.threshold is not None and self.fdr is not None:
            raise DataError(
                f"threshold and fdr are mutually exclusive; got threshold={self.threshold!r} and fdr={self.fdr!r}."
            )

    def check_method(self, method: MethodInfo) -> None:
        """Raise `DataError` if the rule cannot be applied to the probabilities of `method`."""
        if self.fdr is not None and not method.is_calibrated:
            raise DataError(
                f"fdr needs calibrated probabilities, which method={method.name!r} does not give. Use threshold."
            )

    def get_threshold(self, method: MethodInfo) -> float:
        """Return `threshold`, or the default of `method`."""
        return method.default_threshold if self.threshold is None else float(self.threshold)

    def get_settings(self, method: MethodInfo) -> JsonObject:
        """Return the rule as it appears in `Result.settings`."""
        return {"threshold": self.get_threshold(method)} if self.fdr is None else {"fdr": float(self.fdr)}


@value_class
class RunConfig:
    """The settings of a run.

    Attributes:
        thread_count: None uses every core.
        notes: The first notes of the result.
        composite_keys: The columns that each added key column combines.
        input_settings: The options that select the input, for `Result.settings`.
    """

    selection: ColumnSelection
    scales: ScaleOption
    flag_rule: FlagRule
    seed: int = 0
    thread_count: int | None = None
    notes: Sequence[str] = ()
    composite_keys: CompositeKeys = field(default_factory=dict)
    input_settings: JsonObject = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**64):
            raise DataError(f"seed must be an integer from 0 to 2**64 - 1; got {self.seed!r}.")
        thread_count = 1 if self.thread_count is None else self.thread_count
        if not (isinstance(thread_count, Integral) and 1 <= thread_count <= _MAX_THREAD_COUNT):
            raise DataError(f"threads must be an integer from 1 to {_MAX_THREAD_COUNT}; got {self.thread_count!r}.")
