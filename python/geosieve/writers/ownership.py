"""Decides which entries of an output directory geosieve wrote, and so may replace.

A file is geosieve's if the manifest, `run.json`, lists its hash. A subdirectory is filled before there is a manifest,
so it is geosieve's if it holds the marker file and only generated names.
"""

import errno
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from geosieve.errors import DataError
from geosieve.utils.paths import MANIFEST_NAME, OUTPUT_MARKER_NAME, list_data_files

# The names of checkpoints, and of the parts of a stored table.
GENERATED_NAME = re.compile(r"([0-9a-f]{32}|part-\d+)\.(parquet|npz)")
_LOCK_NAME = ".geosieve.lock"


@contextmanager
def lock_output_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and exclude other threads and processes from it. The holder can enter the lock again."""
    from filelock import FileLock, Timeout

    _reject_file(directory)
    lock = FileLock(directory.absolute() / _LOCK_NAME, blocking=False, is_singleton=True)
    with wrap_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise DataError(
                f"Another run is writing to {directory}. Wait for it, or choose another directory."
            ) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            # Windows cannot delete an open file. There, releasing the lock deletes it.
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def wrap_write_errors(directory: Path) -> Iterator[None]:
    """Convert a failure to write into `directory` to a `DataError` that names the cause and the fix."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "Free some space" if is_full else "Close its files and check its permissions"
        cause = os.strerror(error.errno) if error.errno else error
        raise DataError(f"Cannot write to {directory}: {cause}. {fix}, or choose another directory.") from error


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 that the manifest records."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest_digests(directory: Path) -> Mapping[str, str] | None:
    """Return the hash of each file of an earlier run, or None if the directory has no manifest of geosieve's."""
    try:
        manifest = json.loads((directory / MANIFEST_NAME).read_bytes())
        return dict(manifest["files"]) if manifest["program"] == "geosieve" else None
    except OSError, ValueError, KeyError, TypeError:
        return None


def is_managed(path: Path, digests: Mapping[str, str] | None = None) -> bool:
    """Return whether geosieve wrote `path`, and nobody has changed it since. An empty directory counts."""
    if path.is_dir():
        names = [entry.name for entry in path.iterdir()]
        is_generated = all(name.startswith(".") or GENERATED_NAME.fullmatch(name) for name in names)
        return not names or (OUTPUT_MARKER_NAME in names and is_generated)
    if digests is None or path.is_symlink() or not path.is_file():
        return False
    return path.name == MANIFEST_NAME or (path.name in digests and compute_file_digest(path) == digests[path.name])


def check_output_directory(directory: Path, names: Collection[str], input_path: Path | None) -> list[Path]:
    """Raise `DataError` if writing the entries `names` would lose anything. Return the files of an earlier run.

    `input_path` is never replaced, even if geosieve wrote it.
    """
    with wrap_write_errors(directory):
        if not directory.exists():
            return []
        _reject_file(directory)
        input_files = list_data_files(input_path) if input_path and input_path.is_dir() else []
        if any(directory.samefile(parent) for parent in {file.parent for file in input_files}):
            raise DataError(
                f"{directory} holds the input, so a rerun would read the output as data. Choose a new directory."
            )
        digests = read_manifest_digests(directory)
        earlier_files = []
        for path in directory.iterdir():
            is_input = bool(input_path and input_path.exists() and path.exists() and _contains(path, input_path))
            is_requested = path.name.casefold() in names
            expects_directory = is_requested and not path.suffix
            if not is_input and path.is_dir() == expects_directory and is_managed(path, digests):
                earlier_files += [] if expects_directory or path.name == MANIFEST_NAME else [path]
            elif is_requested:
                raise DataError(
                    f"{path} {_describe_conflict(path, is_input, digests)}, and saving would overwrite it. "
                    "Move it, or choose another directory."
                )
        return earlier_files


def _reject_file(directory: Path) -> None:
    if directory.is_file():
        raise DataError(f"{directory} is a file. Name a directory for the output.")


def _contains(path: Path, input_path: Path) -> bool:
    return path.samefile(input_path) or input_path.resolve().is_relative_to(path.resolve())


def _describe_conflict(path: Path, is_input: bool, digests: Mapping[str, str] | None) -> str:
    if is_input:
        return "holds the input" if path.is_dir() else "is the input"
    if path.is_dir():
        return "holds files that geosieve did not write"
    return "has been changed since geosieve wrote it" if path.name in (digests or ()) else "was not written by geosieve"
