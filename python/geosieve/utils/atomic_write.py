"""Writes a file so that it is either complete or absent."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The name of a temporary file that a killed process leaves. Group 1 is the name of its target.
TEMPORARY_NAME = re.compile(r"\.(.+)\.[0-9a-f]{8}\.tmp")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which replaces `path` only if the block ends without an error."""
    temporary_path = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
