import numpy as np
from numpy.typing import NDArray

__all__ = ["compute_shingles", "number_occurrences"]

def compute_shingles(
    site_indices: NDArray[np.int32], holes: NDArray[np.uint64], depths: NDArray[np.uint64], cells: NDArray[np.uint64]
) -> tuple[NDArray[np.uint64], NDArray[np.int32]]: ...
def number_occurrences(keys: NDArray[np.uint64]) -> NDArray[np.int64]: ...
