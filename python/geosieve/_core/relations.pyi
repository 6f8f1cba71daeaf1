from typing import Literal, TypedDict, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = ["find_relations"]

@type_check_only
class Relation(TypedDict):
    target: int
    operands: list[int]
    kind: Literal["sum", "product"]
    factor: float

def find_relations(values: NDArray[np.floating]) -> list[Relation]: ...
