"""The part of a result that a figure shows."""

from collections.abc import Hashable, Sequence
from dataclasses import field
from functools import cached_property

import numpy as np

from geosieve.errors import DataError
from geosieve.preprocessing.columns import get_quantity
from geosieve.report.formatting import sanitize_text
from geosieve.report.ground import Ground, StratumStyle
from geosieve.results.characteristic import CharacteristicFits, fit_characteristic_values
from geosieve.results.data import OTHER_SOIL_THRESHOLD, ResultData
from geosieve.utils.array_types import BoolArray, IntArray
from geosieve.utils.value_class import value_class

# The results that a ground investigation report always plots.
_PRINCIPAL_QUANTITIES = ("water_content", "plasticity_index", "undrained_strength", "spt_n", "compressive_strength")
_MIN_PRINCIPAL_VALUE_COUNT = 3
_MAX_LABEL_LENGTH = 34


@value_class
class PlotOptions:
    """The user's choices for one figure. None leaves a choice to the figure.

    Attributes:
        variable_indices: Indices into `ResultData.variables`.
        against: The column of the common axis of profiles.
    """

    variable_indices: Sequence[int] | None = None
    holes: Sequence[str] | None = None
    against: Hashable = None


@value_class
class Selection:
    """Some rows of a result. All figures of one selection share its strata's styles and its fits."""

    ground: Ground
    row_indices: IntArray = field(repr=False)

    @property
    def data(self) -> ResultData:
        """The whole result."""
        return self.ground.data

    @cached_property
    def stratum_styles(self) -> dict[str, StratumStyle]:
        """The style of each of the main strata."""
        return self.ground.assign_stratum_styles(self.row_indices)

    @cached_property
    def stratum_labels(self) -> dict[str, str]:
        """The legend entry of each of the main strata. Matplotlib hides one that starts with an underscore."""
        names = {stratum: self.ground.format_stratum(stratum).lstrip("_") for stratum in self.stratum_styles}
        labels = {stratum: sanitize_text(name, _MAX_LABEL_LENGTH) for stratum, name in names.items()}
        # A legend merges equal labels, so names that differ only near their end are shortened in the middle.
        if len(set(labels.values())) < len(labels):
            half = _MAX_LABEL_LENGTH // 2
            return {
                each: name if len(name) <= 2 * half else f"{name[:half]}…{name[-half:]}" for each, name in names.items()
            }
        return labels

    @cached_property
    def characteristic_fits(self) -> CharacteristicFits:
        """The models behind the characteristic values of these rows."""
        return fit_characteristic_values(self.data, self.row_indices)

    def select_variables(self, options: PlotOptions, max_count: int | None, rows: IntArray | None = None) -> list[int]:
        """Return the user's variables, or else the principal ones, then those with most flags and most values.

        If only some `rows` are drawn, their flags take precedence. The result is in the order of the table.
        """
        if options.variable_indices is not None:
            return list(options.variable_indices)
        data, drawn_rows = self.data, self.row_indices if rows is None else rows
        flag_counts = data.cells.flag[drawn_rows].sum(axis=0)
        value_counts = np.isfinite(data.cells.value[drawn_rows]).sum(axis=0)
        quantities = [get_quantity(data.table, variable) for variable in data.variables]
        is_principal = np.array([each is not None and each.name in _PRINCIPAL_QUANTITIES for each in quantities])
        is_principal &= value_counts >= _MIN_PRINCIPAL_VALUE_COUNT
        keys = [-value_counts, -flag_counts, ~is_principal]
        ranked = np.lexsort(keys if rows is None else [*keys, flag_counts == 0])
        return sorted(ranked[(value_counts + flag_counts)[ranked] > 0][:max_count].tolist()) or [0]


def is_other_soil(data: ResultData, row_indices: IntArray) -> BoolArray:
    """Return which of these rows look like another soil."""
    probability = data.rows.other_soil
    return np.zeros(len(row_indices), bool) if probability is None else probability[row_indices] > OTHER_SOIL_THRESHOLD


def find_site_rows(data: ResultData, sites: Sequence[Hashable]) -> list[IntArray]:
    """Return the rows of each of these sites, which may be named by their text."""
    if data.site is None:
        raise DataError("site was given, but only the result of screen has sites. Leave out site.")
    site_labels = data.table.get_labels(data.site)
    codes, labels = site_labels.codes, site_labels.labels
    rows_by_site: list[IntArray] = []
    for site in sites:
        code = labels.get_indexer([site])[0]  # type: ignore[arg-type]
        if code < 0 and not (has_text := labels.astype(str) == str(site).strip()).any():
            raise DataError(f"There is no site {site!r} with rows. result.sites lists the sites.")
        rows_by_site.append(np.flatnonzero(codes == (code if code >= 0 else has_text.argmax())))
    return rows_by_site
