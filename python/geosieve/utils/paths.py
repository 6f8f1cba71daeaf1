"""Expansion of user paths, and listing of the data files in a directory."""

import os
from pathlib import Path

from geosieve.errors import DataError

MANIFEST_NAME = "run.json"
# An empty file that marks a directory of checkpoints or results, which has no manifest until its run is complete.
OUTPUT_MARKER_NAME = ".geosieve"


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with `~` replaced by the home directory."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on Excel's lock files, ~$name)


def list_data_files(directory: Path) -> list[Path]:
    """List the files under `directory` by name, without hidden files, Excel's lock files or geosieve's own output."""
    files = []
    try:
        # Paths sort differently on Windows, and names do not.
        for entry in sorted(directory.iterdir(), key=lambda entry: entry.name):
            if entry.name.startswith((".", "~$")):
                continue
            if entry.is_file():
                files.append(entry)
            elif entry.is_dir() and not entry.is_symlink() and not _is_output_directory(entry):
                files += list_data_files(entry)
    except OSError as error:
        raise DataError(f"{error.filename} cannot be opened: {error.strerror}. Allow access, or move it.") from error
    return files


def _is_output_directory(directory: Path) -> bool:
    return (directory / MANIFEST_NAME).exists() or (directory / OUTPUT_MARKER_NAME).exists()
