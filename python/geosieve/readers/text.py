"""Decodes a text file."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from geosieve._core.text import decode_utf8, is_utf8
from geosieve.errors import DataError
from geosieve.readers import limits
from geosieve.utils.array_types import ByteArray

_DETECTED_ENCODINGS = ["utf_16", "cp1252"]
# A larger file is mapped into memory, since copying it would take a third of the time of reading its table.
_MIN_MAPPED_BYTES = 8 * limits.MEGABYTE
_MAX_PADDING_BYTES = 4096


@dataclass(frozen=True)
class DecodedText:
    """A file's text as UTF-8, the name of its codec, and a note if that is a guess.

    The core's parsers read `content`, since a large file takes longer to convert to `str` than to parse.
    """

    content: ByteArray
    encoding: str
    notes: Sequence[str] = ()

    @cached_property
    def text(self) -> str:
        """The whole text, with "\\n" as its line ending."""
        return decode_utf8(self.content)

    def get_head(self, byte_count: int) -> str:
        """Return the start of `text`, from the first `byte_count` bytes."""
        return decode_utf8(self.content[:byte_count])


def encode_utf8(text: str) -> ByteArray:
    """Return `text` as the core's parsers take it."""
    return np.frombuffer(text.encode(errors="replace"), np.uint8)


def read_text(path: Path, max_bytes: int, encoding: str | None = None) -> DecodedText:
    """Read and decode a file. The encoding is detected if `encoding` is None."""
    byte_count = path.stat().st_size
    limits.check_byte_count(path.name, byte_count, max_bytes)
    content = np.memmap(path, mode="r") if byte_count >= _MIN_MAPPED_BYTES else np.fromfile(path, np.uint8)
    return decode_text(path.name, content, encoding)


def decode_text(name: str, content: ByteArray, encoding: str | None = None) -> DecodedText:
    """Decode the content of the file `name`. The encoding is detected if `encoding` is None."""
    decoded = _decode_detected(name, content) if encoding is None else _decode_stated(name, content.tobytes(), encoding)
    content = decoded.content
    while content[:3].tobytes() == BOM_UTF8:
        content = content[3:]
    # DOS ended a file with Ctrl-Z, and padded its last block.
    tail = content[-_MAX_PADDING_BYTES:].tobytes()
    content = content[: len(content) - len(tail) + len(tail.rstrip(b"\x1a\0"))]
    return replace(decoded, content=content)


def _decode_detected(name: str, content: ByteArray) -> DecodedText:
    if is_utf8(content):
        return DecodedText(content, "utf_8")
    from charset_normalizer import from_bytes

    # A table has too few letters for character statistics. With an empty sample, the result is the first encoding in
    # which the whole file is valid.
    best = from_bytes(
        content.tobytes(), steps=1, chunk_size=0, cp_isolation=_DETECTED_ENCODINGS, preemptive_behaviour=False
    ).best()
    if best is None:
        raise DataError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Set the encoding option (--encoding), "
            "or save it as CSV in UTF-8."
        )
    note = f"{name} is not UTF-8, and was decoded as {best.encoding}. If letters look wrong, set --encoding."
    return DecodedText(encode_utf8(str(best)), best.encoding, (note,))


def _decode_stated(name: str, content: bytes, encoding: str) -> DecodedText:
    try:
        return DecodedText(encode_utf8(content.decode(encoding)), encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{name}, line {line} has the byte 0x{content[error.start]:02X}, which is invalid in {encoding}. "
            "Correct that character, or set the encoding option to the file's encoding."
        ) from None
    except LookupError, TypeError:
        raise DataError(f"encoding must name a text encoding, such as 'utf-8' or 'cp1252'; got {encoding!r}.") from None
