import numpy as np
from numpy.typing import NDArray

__all__ = ["decode_utf8", "is_utf8"]

def is_utf8(content: NDArray[np.uint8]) -> bool: ...
def decode_utf8(content: NDArray[np.uint8]) -> str: ...
