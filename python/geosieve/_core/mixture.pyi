from collections.abc import Callable, Sequence
from typing import Protocol, Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = ["MixturePrior", "assess_groups", "find_intervals", "learn_prior"]

@type_check_only
class ModelInput(Protocol):
    @property
    def y(self) -> NDArray[np.floating]: ...
    @property
    def status(self) -> NDArray[np.uint8]: ...
    @property
    def trend(self) -> NDArray[np.floating]: ...
    @property
    def group_offsets(self) -> NDArray[np.integer]: ...
    @property
    def trend_index(self) -> NDArray[np.integer]: ...
    @property
    def stream_keys(self) -> NDArray[np.uint64]: ...

@type_check_only
class InputContext(Protocol):
    @property
    def trend_kinds(self) -> Sequence[str]: ...
    @property
    def is_logarithmic(self) -> Sequence[bool]: ...
    @property
    def typical_ranges(self) -> Sequence[tuple[float, float] | None]: ...
    @property
    def intervals(self) -> NDArray[np.floating] | None: ...
    @property
    def hole_keys(self) -> NDArray[np.uint64] | None: ...

@type_check_only
class SamplerSettings(Protocol):
    @property
    def burn_in_sweeps(self) -> int: ...
    @property
    def min_sweeps(self) -> int: ...
    @property
    def tolerance(self) -> float: ...
    @property
    def max_sweeps(self) -> int: ...
    @property
    def max_cell_updates(self) -> int: ...
    @property
    def min_row_updates_with_outlier(self) -> int: ...

@type_check_only
class MixtureArrays(TypedDict):
    cell_probability: NDArray[np.float32]
    cell_mean: NDArray[np.float32]
    cell_std: NDArray[np.float32]
    cell_mcse: NDArray[np.float32]
    shift_kind: NDArray[np.uint8]
    shift_offset: NDArray[np.float32]
    row_error_probability: NDArray[np.float32]
    other_soil_probability: NDArray[np.float32]
    outlier_rate_mean: NDArray[np.float32]
    outlier_rate_std: NDArray[np.float32]
    sweep_count: NDArray[np.int64]
    max_mcse: NDArray[np.float32]
    level: NDArray[np.float32]
    level_offset: NDArray[np.float32]
    level_offset_std: NDArray[np.float32]
    fitted_mean: NDArray[np.float32]
    beta: NDArray[np.float32]
    sigma: NDArray[np.float32]

@final
class MixturePrior:
    def __new__(cls, json: str) -> Self: ...
    @staticmethod
    def create_default(variable_count: int) -> MixturePrior: ...
    def select(self, column_indices: Sequence[int | None], trend_indices: Sequence[int | None]) -> MixturePrior: ...
    @property
    def site_counts(self) -> list[int]: ...
    @property
    def levels(self) -> list[float | None]: ...
    @property
    def max_cosine_count(self) -> int: ...
    def to_json(self) -> str: ...
    def __getnewargs__(self) -> tuple[str]: ...
    def __eq__(self, value: object, /) -> bool: ...

def assess_groups(
    model_input: ModelInput,
    context: InputContext,
    prior: MixturePrior,
    settings: SamplerSettings,
    *,
    draw_count: int,
    seed: int,
    thread_count: int | None,
    progress: Callable[[int, int], None] | None,
) -> MixtureArrays: ...
def find_intervals(values: NDArray[np.floating], group_offsets: NDArray[np.integer]) -> NDArray[np.float64] | None: ...
def learn_prior(
    model_input: ModelInput,
    context: InputContext,
    *,
    thread_count: int | None,
    progress: Callable[[int, int], None] | None,
) -> MixturePrior: ...
