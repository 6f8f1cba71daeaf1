"""The result of `detect`, `screen` and `profile`."""

import os
import warnings
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

import pandas as pd

from geosieve.errors import DataError
from geosieve.methods.base import Memoize, call_directly
from geosieve.methods.prior import Prior
from geosieve.preprocessing.columns import ColumnNames
from geosieve.preprocessing.scales import Scale
from geosieve.results import frames
from geosieve.results.data import CellEstimates, ResultData
from geosieve.results.notes import format_storage_message
from geosieve.utils.array_types import BoolArray, FloatArray
from geosieve.utils.json_types import JsonValue
from geosieve.utils.paths import expand_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from geosieve.writers.corrected import CorrectedCopy

_MAX_REPR_NOTE_COUNT = 5


class NotInMemoryError(DataError, AttributeError):
    """The results for every cell are on disk. As an `AttributeError`, it makes `hasattr` return False."""


class Result:
    """What an analysis found.

    Attributes:
        method: The name of the method that was used.
        variables: The columns that were assessed.
        trend: The columns that the mean follows. Empty for a constant mean.
        scales: The scale of each variable and trend column.
        group: The column of strata or series, if any.
        site: The column of sites, in a screening.
        left_out: Why each other column of the input was not used.
        notes: Sentences that the user should read.
        settings: The options in force, as JSON values.
        diagnostics: Convergence, the evidence and the estimated outlier rate, as JSON values.
        posterior: From `detect`, draws of `beta` (chains, draws, terms, variables) and `sigma` (chains, draws,
            variables, variables) on the model's scale. With strata, an axis for them follows the draws.
        sites: In a screening, one row for each site.
        prior: The prior that was given, or learned across sites or strata.
        changes: With `previous`, the values that were added, changed and removed, and the flags that were resolved.
    """

    def __init__(self, data: ResultData) -> None:
        self._data = data
        self.method: str = data.method.name
        self.variables: list[Hashable] = list(data.variables)
        self.trend: list[Hashable] = list(data.trend)
        self.scales: dict[Hashable, Scale] = dict(data.scales)
        self.group: Hashable | None = data.group
        self.site: Hashable | None = data.site
        self.left_out: dict[Hashable, str] = dict(data.left_out)
        self.notes: list[str] = data.list_all_notes()
        self.settings: dict[str, JsonValue] = dict(data.settings)
        self.diagnostics: dict[str, JsonValue] = dict(data.get_diagnostics())
        self.posterior: Mapping[str, FloatArray] | None = data.details.posterior
        self.sites: pd.DataFrame | None = data.sites
        self.prior: Prior | None = data.prior
        self.changes: pd.DataFrame | None = data.changes

    def _get_complete_data(self) -> ResultData:
        if self._data.store.directory is not None:
            raise NotInMemoryError(format_storage_message(self._data.store.directory))
        return self._data

    def _build_cell_frame(self, values: FloatArray | BoolArray) -> pd.DataFrame:
        columns = pd.Index(self._data.variables, tupleize_cols=False)
        return pd.DataFrame(values, index=self._data.table.frame.index, columns=columns)

    @cached_property
    def findings(self) -> pd.DataFrame:
        """One row for each distinct problem, most important first.

        The columns are `variable`, `kind`, `reason`, `cell_count`, `probability` and `source`, after `site` in a
        screening.
        """
        return frames.build_findings_frame(self._data)

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """One row for each flagged cell, most probable first.

        The columns are `row`, those of `site`, `hole`, `sample`, `depth`, `stratum` and `description` that the input
        has, `variable`, `value`, `probability`, `expected`, `lower`, `upper`, `kind`, `reason` and `source`.
        """
        return frames.build_outliers_frame(self._data)

    @property
    def cells(self) -> CellEstimates:
        """Arrays for every cell: `value`, `probability`, `flag`, `expected`, `lower` and `upper`."""
        return self._get_complete_data().cells

    @cached_property
    def cell_probability(self) -> pd.DataFrame:
        """The probability that each cell is an error. NaN where a cell is empty or was not assessed."""
        return self._build_cell_frame(self.cells.probability)

    @cached_property
    def cell_flags(self) -> pd.DataFrame:
        """True for each flagged cell."""
        return self._build_cell_frame(self.cells.flag)

    @cached_property
    def row_probability(self) -> pd.Series:
        """The probability that anything in a row is wrong, on the input's index."""
        data = self._get_complete_data()
        return pd.Series(data.rows.probability, index=data.table.frame.index, name="probability", dtype=float)

    @cached_property
    def other_soil(self) -> pd.Series:
        """The probability that a row as a whole is another soil. NaN under a method with no such component."""
        data = self._get_complete_data()
        return pd.Series(data.rows.other_soil, index=data.table.frame.index, name="other_soil", dtype=float)

    @cached_property
    def not_assessed(self) -> pd.DataFrame:
        """One row for each value that could not be assessed: `row`, `variable`, `reason` and `source`."""
        return frames.build_skipped_frame(self._get_complete_data())

    @cached_property
    def decisions(self) -> pd.DataFrame:
        """One row for each decision that was given, with whether it was `applied` and otherwise the `problem`."""
        return frames.build_decisions_frame(self._data)

    @overload
    def cleaned(self, *, return_replacements: Literal[False] = False) -> pd.DataFrame: ...
    @overload
    def cleaned(self, *, return_replacements: Literal[True]) -> tuple[pd.DataFrame, pd.DataFrame]: ...
    def cleaned(self, *, return_replacements: bool = False) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
        """Return a copy of the input with decisions applied, flagged cells replaced and no rule violated.

        A flagged cell gets its expected value, and a cell that depends on a replaced one is recalculated. Where a
        rule does not show which cell is wrong, its cells are emptied. The frame's `attrs["replaced"]` counts the
        replaced cells of each column.

        Args:
            return_replacements: Also return one row for each replaced cell: `row`, `variable`, `value`,
                `replacement`, `reason` and `source`.
        """
        from geosieve.results.cleaning import build_cleaned_frames

        frame, replacements = build_cleaned_frames(self._get_complete_data())
        return (frame, replacements) if return_replacements else frame

    def characteristic_values(self, *, depths: Iterable[float] | None = None) -> pd.DataFrame:
        """Return one row for each variable of each site and stratum, with and without the flagged values.

        `n`, `mean`, `cautious_mean` (the one-sided 95% lower bound of the mean), `fractile` (5%, for a normal
        distribution) and `lognormal_fractile` take no account of depth. Where the values follow depth, `trend` names
        its column, and the estimates to use are those that end in `_top` and `_base`, at the depths `top` and `base`.
        The names that end in `_without` leave out flagged and excluded values. `raises_strength` and `warning` mark
        where that raises a strength.

        Args:
            depths: Return instead a row for each of these depths that lies within a stratum's tested range, with the
                estimates at that depth.
        """
        from geosieve.results.characteristic import compute_characteristic_values

        return compute_characteristic_values(self._get_complete_data(), depths)

    def plot(
        self,
        kind: str | None = None,
        *,
        variables: ColumnNames | None = None,
        site: Hashable | None = None,
        holes: Hashable | Iterable[Hashable] | None = None,
        against: Hashable | None = None,
    ) -> "Figure":  # noqa: UP037 (`inspect.signature` would evaluate the name)
        """Draw the result as a matplotlib figure.

        Args:
            kind: "profiles", each variable against depth or stress; "logs", borehole logs with their results;
                "plasticity", the plasticity chart; "characteristic", single strata with their characteristic values;
                "cells", a signed map of the cells; "pairs", with the fitted ellipses; "rows", each row's probability;
                "levels", the levels of BUS; or "sites", an overview of a screening. By default "sites" for a whole
                screening, and otherwise "profiles".
            variables: The variables to draw. By default as many as fit, those with most flags first.
            site: The site of a screening to draw.
            holes: The holes of "logs". By default the three with most flags.
            against: The column that "profiles" draws the variables against, such as "elevation".
        """
        from geosieve.report.plots import create_plot

        is_overview = kind in (None, "sites") and all(each is None for each in (variables, site, holes, against))
        data = self._data if is_overview else self._get_complete_data()
        return create_plot(data, kind, variables, site, holes, against)

    def save(self, folder: str | os.PathLike[str], *, tables: str = "csv") -> Path:
        """Write the report, the workbooks, the tables and `run.json` into the directory `folder`, and return its path.

        `tables="parquet"` writes Parquet instead of CSV. The files of an earlier run are replaced. If any other file
        would be overwritten, nothing is written and `DataError` names it.
        """
        directory = expand_path(folder)
        save_outputs(self._data, directory, tables)
        return directory

    def write_corrected(self, path: str | os.PathLike[str]) -> "CorrectedCopy":  # noqa: UP037 (as in `plot`)
        """Write a copy of the input with the decisions applied. No estimate is written, and no input is overwritten.

        An AGS or delimited file is copied in its own format, and only the decided fields differ. For any other input,
        `path` must end in `.xlsx`. The returned object has the `path`, the `changes`, and `notes` on whatever needs
        attention, each of which is also issued as a `UserWarning`.
        """
        from geosieve.writers.corrected import write_corrected_copy

        copy = write_corrected_copy(self._get_complete_data(), expand_path(path))
        for note in copy.notes:
            warnings.warn(note, UserWarning, stacklevel=2)
        return copy

    def __repr__(self) -> str:
        from geosieve.report import formatting, terminal

        notes = terminal.list_notes(self._data)[:_MAX_REPR_NOTE_COUNT]
        return "\n".join([terminal.format_result(self._data), *(f"Note: {formatting.sanitize_text(n)}" for n in notes)])

    def _repr_html_(self) -> str:
        from geosieve.report.html import render_fragment

        return render_fragment(self._data)


def save_outputs(data: ResultData, directory: Path, table_format: str, memoize: Memoize = call_directly) -> None:
    """Write the output directory. `memoize` may keep parts of it for the next run."""
    from geosieve.report.html import write_report
    from geosieve.report.queries import write_queries
    from geosieve.report.workbook import write_workbook
    from geosieve.writers.output_directory import QUERIES_NAME, REPORT_NAME, WORKBOOK_NAME, Writer, save_result

    renderers: dict[str, Writer] = {
        REPORT_NAME: partial(write_report, memoize=memoize),
        WORKBOOK_NAME: write_workbook,
        QUERIES_NAME: write_queries,
    }
    save_result(data, directory, table_format, renderers)


def get_result_data(result: Result) -> ResultData:
    """Return the data behind `result`."""
    return result._data
