"""The subdirectories of a screening's output: checkpoints, and the stored tables of a partitioned input."""

import shutil
from collections.abc import Callable, Collection
from pathlib import Path

from geosieve.results.snapshot import SNAPSHOT_NAME
from geosieve.utils.atomic_write import TEMPORARY_NAME
from geosieve.utils.paths import OUTPUT_MARKER_NAME
from geosieve.writers.output_directory import OutputLayout
from geosieve.writers.ownership import GENERATED_NAME, is_managed

_STORED_TABLE_NAMES = ("cells", "rows", SNAPSHOT_NAME)
_CHECKPOINTS_NAME = "checkpoints"


class RunDirectory:
    """The output directory of a screening, which is checked before the work starts."""

    def __init__(self, layout: OutputLayout, input_path: Path | None) -> None:
        self.path = layout.directory
        self._layout, self._input_path, self._stores_tables = layout, input_path, False
        # The tables of an earlier run are deleted, even if this run stores none.
        self._table_names = [name for name in _STORED_TABLE_NAMES if (self.path / name / OUTPUT_MARKER_NAME).exists()]
        layout.check_directory(input_path, _CHECKPOINTS_NAME, *self._table_names)

    def create_checkpoint_directory(self) -> Path:
        """Return the directory of checkpoints."""
        return _create_managed_directory(self.path / _CHECKPOINTS_NAME)

    def create_table_directories(self) -> dict[str, Path]:
        """Return an empty directory for each stored table, which gets its final name when the run is complete."""
        self._stores_tables, self._table_names = True, list(_STORED_TABLE_NAMES)
        self._layout.check_directory(self._input_path, *self._table_names)
        for name in _STORED_TABLE_NAMES:
            shutil.rmtree(self.path / f".{name}.draft", ignore_errors=True)
        return {name: _create_managed_directory(self.path / f".{name}.draft") for name in _STORED_TABLE_NAMES}

    def finish_run(self, save_result: Callable[[], object], checkpoint_names: Collection[str]) -> None:
        """Save the result, and delete what other runs left, except for the checkpoints `checkpoint_names`."""
        self._layout.check_directory(self._input_path, *self._table_names)
        # The old tables go before the new manifest and the new tables after it, so two runs are never mixed.
        for name in self._table_names:
            if is_managed(self.path / name):
                # Windows cannot replace a directory, even an empty one.
                shutil.rmtree(self.path / f".{name}.old", ignore_errors=True)
                (self.path / name).rename(self.path / f".{name}.old")
        save_result()
        for name in _STORED_TABLE_NAMES:
            if self._stores_tables:
                (self.path / f".{name}.draft").replace(self.path / name)
            for suffix in ("old", "draft"):
                shutil.rmtree(self.path / f".{name}.{suffix}", ignore_errors=True)
        for path in (self.path / _CHECKPOINTS_NAME).glob("*"):
            is_generated = GENERATED_NAME.fullmatch(path.name) or TEMPORARY_NAME.fullmatch(path.name)
            if is_generated and path.name not in checkpoint_names:
                path.unlink()


def create_temporary_tables(directory: Path) -> dict[str, Path]:
    """Return an empty subdirectory of `directory` for each stored table of a run that has no output directory."""
    return {name: _create_managed_directory(directory / name) for name in _STORED_TABLE_NAMES}


def _create_managed_directory(directory: Path) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / OUTPUT_MARKER_NAME).touch()
    return directory
