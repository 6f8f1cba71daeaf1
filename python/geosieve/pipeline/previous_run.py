"""Reads the output directory of an earlier run, for `previous=`.

Its values come from the snapshot. A directory without one, as earlier releases wrote it, has them in `cells` or in the
Data sheet of `checked.xlsx`. Failing those, only its flags are known, from `outliers`.
"""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from geosieve.errors import DataError
from geosieve.pipeline.sources import ALL_SITE_HASHES
from geosieve.readers.long_format.parameters import factorize_texts
from geosieve.results.changes import PreviousValues
from geosieve.results.snapshot import LABEL_KEYS, SNAPSHOT_NAME, create_categorical, read_snapshot, take_snapshot
from geosieve.tables.label_codes import hash_site_labels
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray
from geosieve.utils.hash_matching import combine_hashes, hash_numbers, hash_texts
from geosieve.utils.paths import MANIFEST_NAME
from geosieve.utils.value_class import value_class


@value_class
class _Manifest:
    """The columns of the earlier run's input."""

    model_columns: list[str]
    site: str | None
    all_columns: list[str]


class PreviousRun:
    """The earlier run in `directory`, which is validated at once and read when it is needed."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._manifest = _read_manifest(directory)
        snapshot_paths = (directory / SNAPSHOT_NAME, directory / f"{SNAPSHOT_NAME}.parquet")
        self._snapshot_path = next((path for path in snapshot_paths if path.exists()), None)

    def load_values(self, site_hashes: range, format_name: str) -> PreviousValues:
        """Return the values of the sites whose hash is in `site_hashes`, for an input of the format `format_name`."""
        with self._wrap_errors():
            if self._snapshot_path is not None:
                records = read_snapshot(self._snapshot_path, site_hashes)
                return PreviousValues(records=records, unassessed_columns=self._manifest.all_columns)
            values = replace(self._reconstructed_values, is_from_older_reader=format_name == "ags")
        if site_hashes == ALL_SITE_HASHES:
            return values
        is_selected = values.records["site_hash"].between(site_hashes.start, site_hashes.stop - 1)
        return replace(values, records=values.records[is_selected])

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        from python_calamine import CalamineError

        try:
            yield
        except (OSError, KeyError, ValueError, pa.ArrowException, CalamineError, zipfile.BadZipFile) as error:
            raise DataError(
                f"The files of the previous run in {self._directory} are missing or damaged "
                f"({type(error).__name__}). Name a complete output directory as previous."
            ) from error

    @cached_property
    def _reconstructed_values(self) -> PreviousValues:
        all_columns = self._manifest.all_columns
        if (self._directory / "cells").is_dir():
            cells = pd.read_parquet(self._directory / "cells", columns=["site", "row", "variable", "value", "flag"])
            outliers = self._read_outliers()
            trend_flags = outliers[~outliers["variable"].isin(cells["variable"].unique())].assign(flag=True)
            records = _convert_cells(pd.concat([cells.dropna(subset="value"), trend_flags[cells.columns]]))
            return PreviousValues(records=records, unassessed_columns=all_columns)
        outliers = self._read_outliers()
        if (frame := self._read_data_sheet()) is None:
            return PreviousValues(records=_convert_cells(outliers.assign(flag=True)), has_only_flags=True)
        table, no_flags = Table(frame, Provenance(name=self._directory.name)), np.empty(0, np.intp)
        model_columns = [name for name in self._manifest.model_columns if name in frame]
        records = take_snapshot(table, self._manifest.site, model_columns, no_flags, no_flags).records
        # The sheet starts with the row labels, unless they only count the rows.
        labels = frame.index.to_series() if frame.columns[0] in all_columns else frame.iloc[:, 0]
        records["flag"] = _mask_listed_cells(records.assign(row=labels.to_numpy()[records["row"]]), outliers)
        return PreviousValues(records=records, unassessed_columns=all_columns)

    def _read_outliers(self) -> pd.DataFrame:
        if (path := self._directory / "outliers.parquet").exists():
            return pd.read_parquet(path)
        texts = dict.fromkeys(["row", *LABEL_KEYS, "variable"], "str")
        outliers = pd.read_csv(self._directory / "outliers.csv", dtype=texts, keep_default_na=False, na_values=[""])
        for name in texts.keys() & set(outliers.columns):
            # The writer puts an apostrophe before text that a spreadsheet would evaluate.
            outliers[name] = outliers[name].str.replace(r"^'(\s*[-+=@])", r"\1", regex=True)
        return outliers

    def _read_data_sheet(self) -> pd.DataFrame | None:
        from python_calamine import CalamineWorkbook

        if not (path := self._directory / "checked.xlsx").exists():
            return None
        with CalamineWorkbook.from_path(path) as workbook:
            if "Data" not in workbook.sheet_names:
                return None
            headers, *rows = workbook.get_sheet_by_name("Data", load_merged_cells=False).to_python(
                skip_empty_area=False
            )
        names = [f"{header:.15g}" if isinstance(header, float) else str(header) for header in headers]
        return pd.DataFrame([[None if cell == "" else cell for cell in row] for row in rows], columns=names)


def _read_manifest(directory: Path) -> _Manifest:
    try:
        manifest = json.loads((directory / MANIFEST_NAME).read_bytes())
        settings = manifest["settings"]
        model_columns = [str(name) for name in [*settings["variables"], *settings["trend"]]]
        keys = [str(name) for name in (settings["site"], settings["group"]) if name is not None]
        return _Manifest(
            model_columns=model_columns,
            site=None if settings["site"] is None else str(settings["site"]),
            all_columns=[*model_columns, *keys, *manifest["left_out"]],
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(
            f"previous must be the output directory of an earlier run, but {directory} has no readable "
            f"{MANIFEST_NAME}. Leave out previous for a first run."
        ) from error


def _convert_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """Return snapshot records for a frame with one row for each cell."""
    labels = cells.reindex(columns=[*LABEL_KEYS, "variable", "unit", "text"])
    site_hashes = hash_site_labels(cells["site"]) if "site" in cells else np.zeros(len(cells), np.uint64)
    return pd.DataFrame(
        {
            "site_hash": site_hashes,
            "row": pd.factorize(cells["row"].astype(str))[0],
            **{name: create_categorical(*factorize_texts(labels[name])) for name in labels},
            "depth": cells["depth"].to_numpy(float) if "depth" in cells else np.nan,
            "is_depth": False,
            "value": cells["value"].to_numpy(float),
            "flag": cells["flag"].to_numpy(bool),
        }
    )


def _mask_listed_cells(records: pd.DataFrame, outliers: pd.DataFrame) -> BoolArray:
    """Return which records have the row label, variable and value of a row of `outliers`."""

    def hash_cells(cells: pd.DataFrame) -> np.ndarray:
        labels = (factorize_texts(cells[name]) for name in ("row", "variable"))
        hashes = [hash_texts(texts)[codes] for codes, texts in labels]
        return combine_hashes(hash_numbers(cells["value"].to_numpy(np.float32)), *hashes)

    return np.isin(hash_cells(records), hash_cells(outliers))
