"""Operations on Arrow arrays of large strings that avoid a pass of hashing or pattern matching."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geosieve._core.delimited import mask_identifiers
from geosieve.utils.array_types import BoolArray, IntArray


def encode_texts(texts: pa.Array) -> tuple[IntArray, pa.Array]:
    """Return each text's index among the distinct texts, and those."""
    encoded = pc.dictionary_encode(texts)
    return encoded.indices.to_numpy(), encoded.dictionary


def get_buffers(texts: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the bytes and the offsets of an array of large strings."""
    _, offset_buffer, text_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer or bytes(8), np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return np.frombuffer(text_buffer or b"", np.uint8), offsets


def is_ascii(texts: pa.Array) -> bool:
    """Return whether every text is ASCII."""
    return bool(get_buffers(texts)[0].max(initial=0) < 128)


def find_identifiers(texts: pa.Array) -> BoolArray:
    """Return which texts, such as "BH-12", start with a letter and end with a digit. They are never numbers."""
    return mask_identifiers(*get_buffers(texts))
