"""Names for the array types used in annotations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating]
type IntArray = NDArray[np.integer]
type ByteArray = NDArray[np.uint8]
type BoolArray = NDArray[np.bool_]
type StatusArray = NDArray[np.uint8]  # `CellStatus` values
type ObjectArray = NDArray[Any]  # Strings or column labels, with dtype object
type ArraysByName = Mapping[str, NDArray[Any]]
