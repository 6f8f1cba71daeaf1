from collections.abc import Callable
from typing import TypedDict, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "BUS_MAX_VARIABLES",
    "CHAIN_LENGTH",
    "KEPT_CHAIN_COUNT",
    "MAX_VARIABLES",
    "compute_factors",
    "sample_groups",
    "validate_bus_settings",
]

MAX_VARIABLES: int
BUS_MAX_VARIABLES: int
KEPT_CHAIN_COUNT: int
CHAIN_LENGTH: int

# In the shapes, p is the number of trend terms with the intercept, and D is the number of variables.
@type_check_only
class GroupArrays(TypedDict):
    rows: NDArray[np.floating]  # (row_count, p + D), sorted by group
    group_offsets: NDArray[np.uintp]  # (group_count + 1,)
    factors: NDArray[np.floating]  # (group_count, p + D, p + D)
    is_variable_used: NDArray[np.bool_]  # (group_count, D)
    lower_bounds: NDArray[np.floating]  # (group_count, p + D, D): β above L
    upper_bounds: NDArray[np.floating]
    stream_keys: NDArray[np.uint64]  # (group_count,)
    draw_counts: NDArray[np.uintp]  # (group_count,)

@type_check_only
class BusSettings(TypedDict):
    samples_per_level: int
    p0: float

@type_check_only
class LevelRecord(TypedDict):
    threshold: float
    probability: float
    samples: int
    moves: int
    acceptance: float
    correlation: float

@type_check_only
class KeptDraws(TypedDict):
    beta: NDArray[np.floating]  # (KEPT_CHAIN_COUNT, CHAIN_LENGTH, p, variables used), flattened
    sigma: NDArray[np.floating]  # (KEPT_CHAIN_COUNT, CHAIN_LENGTH, variables used, variables used), flattened

@type_check_only
class SamplerFailure(TypedDict):
    is_convergence_failure: bool
    cause: str

@type_check_only
class SamplerStatistics(TypedDict):
    max_log_likelihood: NDArray[np.floating]  # (group_count,), as are the others. NaN for a group with no result
    log_evidence: NDArray[np.floating]
    log_evidence_error: NDArray[np.floating]
    draw_count: NDArray[np.floating]
    effective_draw_count: NDArray[np.floating]
    evaluation_count: NDArray[np.floating]

@type_check_only
class SamplerOutput(TypedDict):
    row_probability: NDArray[np.floating]  # (row_count,)
    cell_share: NDArray[np.floating]  # (row_count, D)
    statistics: SamplerStatistics
    levels_by_group: dict[int, list[LevelRecord]]
    draws_by_group: dict[int, KeptDraws]
    failure_by_group: dict[int, SamplerFailure]

def validate_bus_settings(settings: BusSettings) -> None: ...
def compute_factors(
    *, rows: NDArray[np.floating], group_offsets: NDArray[np.uintp], term_count: int, thread_count: int | None
) -> NDArray[np.floating]: ...
def sample_groups(
    arrays: GroupArrays,
    *,
    bus_settings: BusSettings | None,  # None selects the exact sampler
    return_draws: bool,
    seed: int,
    thread_count: int | None,
    progress: Callable[[int, int], None] | None,
) -> SamplerOutput: ...
