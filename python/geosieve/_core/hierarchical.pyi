from collections.abc import Callable, Sequence
from typing import TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = ["DISTANCE_NAMES", "TrainingSet", "count_terms", "score_cells"]

DISTANCE_NAMES: list[str]

@type_check_only
class CellScores(TypedDict):
    probability: NDArray[np.float64]
    mean: NDArray[np.float64]
    variance: NDArray[np.float64]
    variance_ratio: NDArray[np.float64]
    prior_mean: NDArray[np.float64]
    unit_factor: NDArray[np.float64]
    anomaly_index: NDArray[np.int64]
    anomaly_probability: NDArray[np.float64]
    anomaly_log_ratio: NDArray[np.float64]

@type_check_only
class Gradient(TypedDict):
    log_likelihood: float
    coefficients: NDArray[np.float64]
    covariances: NDArray[np.float64]
    decay_rates: NDArray[np.float64]
    shapes: NDArray[np.float64]

# `ground_input` has the attributes of `models.hierarchical.inputs.GroundInput`, and `parameters` those of
# `models.hierarchical.parameters.Parameters`.
def score_cells(
    ground_input: object,
    parameters: object,
    *,
    thread_count: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> CellScores: ...
def count_terms(ground_input: object, quantity_count: int) -> dict[str, list[int]]: ...

@final
class TrainingSet:
    def __new__(cls, ground_input: object, parameters: object) -> TrainingSet: ...
    def get_blocks(self) -> list[list[int]]: ...
    def compute_gradient(
        self, parameters: object, block_indices: Sequence[int], *, thread_count: int | None = None
    ) -> Gradient: ...
