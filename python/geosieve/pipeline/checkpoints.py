"""Stores finished work, so that an interrupted or repeated run does not compute it again.

A checkpoint's key is a hash of the version, the settings and the data, so one from another run is never requested.
"""

import hashlib
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from geosieve._core import __version__
from geosieve.methods.base import Scores
from geosieve.pipeline.site_scores import PartialScores, ScoreKeys, flatten_scores, mask_missing, select_scores
from geosieve.utils.array_types import ArraysByName, BoolArray, FloatArray, IntArray
from geosieve.utils.atomic_write import write_atomically
from geosieve.utils.hash_matching import HashArray

_DAMAGE_ERRORS = (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile)
_METADATA_PREFIX = "metadata:"
_TASK_KEY, _SITE_HASH_RANGE = "metadata:task_key", "metadata:site_hash_range"
_ROW_KEYS, _GROUP_KEYS = "metadata:row_keys", "metadata:group_keys"
# An array of strings is stored as codes under its own name, and the distinct strings under this prefix.
_TEXTS_PREFIX = "texts:"


def compute_key(*inputs: object) -> str:
    """Hash the inputs, each a numeric array or a value that its `repr` describes in full."""
    digest = hashlib.sha256(__version__.encode())
    for each in inputs:
        if isinstance(each, np.ndarray):
            digest.update(np.ascontiguousarray(each).data)
        digest.update(ascii(each.shape if isinstance(each, np.ndarray) else each).encode())
    return digest.hexdigest()[:32]


def compute_batch_key(task_key: str, keys: ScoreKeys) -> str:
    """Return the key of a batch's own checkpoint."""
    return compute_key(task_key, np.sort(keys.groups))


def _find_keys(keys: HashArray, is_missing: BoolArray, stored_keys: HashArray) -> tuple[IntArray, IntArray]:
    """Return the indices of the missing `keys` that are stored, and their indices in `stored_keys`."""
    stored_indices = pd.Index(stored_keys).get_indexer(pd.Index(keys))
    indices = np.flatnonzero(is_missing & (stored_indices >= 0))
    return indices, stored_indices[indices]


class CheckpointStore:
    """The scores of batches: in files under `directory`, or in memory if that is None.

    A checkpoint holds the keys of its rows and groups, so it also serves other batches that share sites with it.
    """

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._arrays_by_key: dict[str, ArraysByName] = {}
        self.requested_file_names: set[str] = set()

    def load_scores(self, task_key: str, keys: ScoreKeys) -> tuple[list[PartialScores], bool]:
        """Return what is stored of a batch's scores, and whether the batch has a checkpoint of its own."""
        parts: list[PartialScores] = []
        batch_key = compute_batch_key(task_key, keys)
        self.requested_file_names.add(f"{batch_key}.npz")
        for key in self._iterate_overlapping_keys(batch_key, task_key, keys):
            if (arrays := self._load_arrays(key)) is None:
                continue
            is_row_missing, is_group_missing = mask_missing(parts, len(keys.rows), len(keys.groups))
            rows, stored_rows = _find_keys(keys.rows, is_row_missing, arrays[_ROW_KEYS])
            groups, stored_groups = _find_keys(keys.groups, is_group_missing, arrays[_GROUP_KEYS])
            if len(rows):
                scores = {name: array for name, array in arrays.items() if not name.startswith(_METADATA_PREFIX)}
                scores = dict(select_scores(scores, stored_rows, stored_groups))
                parts.append(PartialScores(arrays=scores, row_indices=rows, group_indices=groups))
            if len(rows) == np.count_nonzero(is_row_missing):
                return parts, key == batch_key
        return parts, False

    def load_probabilities(self, batch_key: str) -> FloatArray | None:
        """Return the cell probabilities of a batch, or None if its checkpoint is missing or damaged."""
        return None if (arrays := self._load_arrays(batch_key)) is None else arrays["cell_probability"]

    def save_scores(self, task_key: str, keys: ScoreKeys, scores: Scores) -> None:
        """Store the scores of a batch."""
        metadata = {
            _TASK_KEY: np.array(task_key),
            _SITE_HASH_RANGE: keys.site_hash_range,
            _ROW_KEYS: keys.rows,
            _GROUP_KEYS: keys.groups,
        }
        self._save_arrays(compute_batch_key(task_key, keys), {**metadata, **flatten_scores(scores)})

    def _iterate_overlapping_keys(self, batch_key: str, task_key: str, keys: ScoreKeys) -> Iterator[str]:
        """Yield the batch's own key, and then those of the earlier checkpoints that may hold some of its sites."""
        yield batch_key
        first_hash, last_hash = keys.site_hash_range.tolist()
        for key, stored_task_key, (stored_first_hash, stored_last_hash) in self._earlier_checkpoints:
            if stored_task_key == task_key and stored_first_hash <= last_hash and first_hash <= stored_last_hash:
                yield key

    @cached_property
    def _earlier_checkpoints(self) -> list[tuple[str, str, list[int]]]:
        """The key, task key and range of site hashes of each checkpoint of scores in the directory."""
        checkpoints = []
        for path in sorted(self._directory.glob("*.npz")) if self._directory else ():
            with suppress(*_DAMAGE_ERRORS), path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                checkpoints.append((path.stem, str(archive[_TASK_KEY]), archive[_SITE_HASH_RANGE].tolist()))
        return checkpoints

    def memoize(self, inputs: Sequence[object], compute: Callable[[], str]) -> str:
        """See `RunContext.memoize`."""
        if self._directory is None:
            return compute()
        key = compute_key(*inputs)
        self.requested_file_names.add(f"{key}.npz")
        if (arrays := self._load_arrays(key)) is None:
            self._save_arrays(key, arrays := {"utf8": np.frombuffer(compute().encode(), np.uint8)})
        return arrays["utf8"].tobytes().decode()

    def _load_arrays(self, key: str) -> ArraysByName | None:
        if self._directory is None:
            return self._arrays_by_key.get(key)
        try:
            with (self._directory / f"{key}.npz").open("rb") as file, np.load(file, allow_pickle=False) as archive:
                stored = dict(archive)
            if stored.pop("key") != key:
                return None
        except _DAMAGE_ERRORS:
            return None
        for name in [name for name in stored if name.startswith(_TEXTS_PREFIX)]:
            texts = np.array([*stored.pop(name).tolist(), None], object)
            stored[name.removeprefix(_TEXTS_PREFIX)] = texts[stored[name.removeprefix(_TEXTS_PREFIX)]]
        return stored

    def _save_arrays(self, key: str, arrays: ArraysByName) -> None:
        if self._directory is None:
            self._arrays_by_key[key] = arrays
            return
        stored = {"key": np.array(key), **arrays}
        for name, array in arrays.items():
            if array.dtype == object:
                codes, texts = pd.factorize(array.ravel())
                stored[name] = codes.astype(np.int32).reshape(array.shape)
                stored[_TEXTS_PREFIX + name] = texts.astype(str)
        with write_atomically(self._directory / f"{key}.npz") as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **stored)
