"""The holes, strata and logged layers of a result, as the plots and the evidence of the findings need them."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from geosieve.report.formatting import sanitize_text
from geosieve.results.characteristic import get_stratum_column
from geosieve.results.data import ResultData
from geosieve.results.row_labels import get_key_columns
from geosieve.tables.label_codes import factorize_labels
from geosieve.utils.array_types import FloatArray, IntArray, ObjectArray
from geosieve.utils.records import create_object_array
from geosieve.utils.value_class import value_class

# Colors that readers with any common color blindness can distinguish (Okabe and Ito; Tol), each with its own marker.
# Vermilion is reserved for flags.
_STRATUM_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#332288", "#56B4E9", "#999933", "#882255", "#44AA99")
_STRATUM_MARKERS = "os^Pv*Xph"
# A log names the principal soil or rock in capitals (BS 5930).
_PRINCIPAL_SOIL = re.compile(r"\b(MADE GROUND|FILL|TOPSOIL|PEAT|CLAY|SILT|SAND|GRAVEL|COBBLES|CHALK|[A-Z]+STONE)\b")
_STRENGTH_WORDS = r"(?:(?:very|medium|extremely|moderately) )?(?:soft|firm|stiff|hard|loose|dense|weak|strong)"
_STRENGTH_TERM = re.compile(rf"\b{_STRENGTH_WORDS}(?: to {_STRENGTH_WORDS})?\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class StratumStyle:
    """The color and the matplotlib marker of a stratum."""

    color: str
    marker: str


OTHER_STRATA_STYLE = StratumStyle("#9AA3AB", ".")


@value_class
class Layer:
    """A logged layer of one hole. Depths are in the unit of the table's depth column."""

    top: float
    base: float
    stratum: str
    description: str

    @property
    def principal_soil(self) -> str:
        """The soil or rock that the description names in capitals, or ""."""
        return match[1] if (match := _PRINCIPAL_SOIL.search(self.description)) else ""

    def format_short_label(self, max_length: int) -> str:
        """Return a phrase such as "very stiff CLAY", or else the stratum's name."""
        if not self.principal_soil:
            return sanitize_text(self.stratum or self.description, max_length)
        strength = _STRENGTH_TERM.search(self.description.partition(". ")[0])
        label = f"{strength[0].lower()} {self.principal_soil}" if strength else self.principal_soil
        return label if len(label) <= max_length else self.principal_soil

    def format_label(self) -> str:
        """Return the description, after the stratum's name unless it contains that."""
        is_named = self.stratum.casefold() in self.description.casefold()
        return self.description if is_named else ": ".join(filter(None, (self.stratum, self.description)))


class Ground:
    """Row labels of a result's table as arrays. Each is built on first use.

    Attributes:
        columns: The table's column for each of hole, sample, depth, stratum and description that it has.
    """

    def __init__(self, data: ResultData) -> None:
        self.data = data
        self._rows_by_site: dict[int, IntArray] = {}
        self._rows_by_hole: dict[tuple[str, str], IntArray] = {}
        self.columns = get_key_columns(data.table, data.group)
        self.columns.pop("stratum", None)
        if (column := get_stratum_column(data)) is not None and not data.method.fits_series:
            self.columns["stratum"] = column
        elif data.group is not None:
            self.columns["hole"] = data.group

    @cached_property
    def depth(self) -> FloatArray:
        """Each row's depth, or NaN."""
        if "depth" not in self.columns:
            return np.full(len(self.data.table.frame), np.nan)
        return self.data.table.get_numeric_column(self.columns["depth"]).values

    @cached_property
    def site(self) -> ObjectArray:
        """Each row's site as text, or ""."""
        return self._format_column(self.data.site)

    @cached_property
    def hole(self) -> ObjectArray:
        """Each row's hole as text, or ""."""
        return self._format_column(self.columns.get("hole"))

    @cached_property
    def sample(self) -> ObjectArray:
        """Each row's sample as text, or ""."""
        return self._format_column(self.columns.get("sample"))

    @cached_property
    def stratum(self) -> ObjectArray:
        """Each row's stratum as text, or ""."""
        return self._format_column(self.columns.get("stratum"))

    @property
    def has_logged_layers(self) -> bool:
        """Whether the input states the boundaries of layers. Otherwise they are drawn midway between samples."""
        layers = self.data.table.provenance.layers
        return layers is not None and len(layers) > 0

    def get_text(self, name: str, row_index: int) -> str:
        """Return one row's hole, sample, stratum or description, or ""."""
        return sanitize_text(self.data.table.frame[self.columns[name]].iloc[row_index]) if name in self.columns else ""

    def format_stratum(self, stratum: str) -> str:
        """Return a stratum's name. A bare code, such as "211", is followed by the soil that it is mostly logged as."""
        soil = self._soil_by_stratum_code.get(stratum)
        return f"{stratum} ({soil})" if soil else stratum

    def get_site_rows(self, row_index: int) -> IntArray:
        """Return the rows of the site that this row belongs to."""
        codes = self._site_codes
        if (code := int(codes[row_index])) not in self._rows_by_site:
            self._rows_by_site[code] = np.flatnonzero(codes == code)
        return self._rows_by_site[code]

    def get_hole_rows(self, row_index: int) -> IntArray:
        """Return the rows of the hole that this row belongs to, by depth. Without holes, those of its site."""
        key = (self.site[row_index], self.hole[row_index])
        if key not in self._rows_by_hole:
            rows = self.get_site_rows(row_index)
            rows = rows[self.hole[rows] == self.hole[row_index]]
            self._rows_by_hole[key] = rows[np.argsort(self.depth[rows], kind="stable")]
        return self._rows_by_hole[key]

    def get_layers(self, row_index: int) -> list[Layer]:
        """Return the layers of the hole that this row belongs to, from the top."""
        if (layers := self.data.table.provenance.layers) is None or not self.has_logged_layers:
            return self._infer_layers(row_index)
        site = self.site[row_index] if "site" in layers else ""
        log = layers.iloc[self._layer_rows_by_hole.get((site, self.hole[row_index]), [])].sort_values("top")
        strata = log[column if (column := self.columns.get("stratum")) in log else "stratum"]
        return [
            Layer(top=top, base=base, stratum=sanitize_text(stratum), description=sanitize_text(description))
            for top, base, stratum, description in zip(log["top"], log["base"], strata, log["description"], strict=True)
            if base > top
        ]

    def assign_stratum_styles(self, row_indices: IntArray) -> dict[str, StratumStyle]:
        """Return a style for each of the strata with most values in these rows, from the shallowest stratum down."""
        rows = row_indices[self.stratum[row_indices] != ""]
        codes, strata = pd.factorize(self.stratum[rows])
        value_counts = np.bincount(codes, np.isfinite(self.data.cells.value[rows]).sum(axis=1))
        largest = np.argsort(-value_counts, kind="stable")[: len(_STRATUM_COLORS)]
        has_depth = np.isfinite(self.depth[rows])
        depth_sums = np.bincount(codes, np.where(has_depth, self.depth[rows], 0))
        mean_depths = depth_sums / np.maximum(np.bincount(codes, has_depth), 1)
        return {
            strata[largest[rank]]: StratumStyle(_STRATUM_COLORS[rank], _STRATUM_MARKERS[rank])
            for rank in np.argsort(mean_depths[largest], kind="stable").tolist()
        }

    def _format_column(self, column: Hashable) -> ObjectArray:
        if column is None:
            return np.broadcast_to(np.array("", object), len(self.data.table.frame))
        labels = self.data.table.get_labels(column)
        return create_object_array(list(map(sanitize_text, labels.labels.tolist()))).take(labels.codes)

    @cached_property
    def _soil_by_stratum_code(self) -> dict[str, str]:
        codes = [stratum for stratum in pd.unique(self.stratum) if stratum and not any(map(str.isalpha, stratum))]
        if not codes or "description" not in self.columns:
            return {}
        pairs = Counter(zip(self.stratum, self._format_column(self.columns["description"]), strict=True))
        soil_counts: dict[str, Counter[str]] = {code: Counter() for code in codes}
        for (stratum, description), count in pairs.items():
            if stratum in soil_counts and (match := _PRINCIPAL_SOIL.search(description)):
                soil_counts[stratum][match[1]] += count
        return {code: counts.most_common(1)[0][0] for code, counts in soil_counts.items() if counts}

    @cached_property
    def _site_codes(self) -> IntArray:
        table, site = self.data.table, self.data.site
        return np.zeros(len(table.frame), np.intp) if site is None else table.get_labels(site).codes

    @cached_property
    def _layer_rows_by_hole(self) -> dict[Hashable, IntArray]:
        layers = self.data.table.provenance.layers
        assert layers is not None
        has_sites = "site" in layers and self.data.site is not None
        sites = _format_labels(layers["site"]) if has_sites else np.full(len(layers), "", object)
        return dict(layers.groupby([sites, _format_labels(layers["hole"])]).indices)  # type: ignore[arg-type]

    def _infer_layers(self, row_index: int) -> list[Layer]:
        """Return one layer for each run of samples with the same stratum and description."""
        if not self.hole[row_index] or not self.columns.keys() & {"stratum", "description"}:
            return []
        rows = self.get_hole_rows(row_index)
        if not len(rows := rows[np.isfinite(self.depth[rows])]):
            return []
        depth, strata, descriptions = self.depth[rows], self.stratum[rows], np.full(len(rows), "", object)
        if "description" in self.columns:
            descriptions = _format_labels(self.data.table.frame[self.columns["description"]].iloc[rows])
        starts = np.flatnonzero(np.r_[True, (strata[1:] != strata[:-1]) | (descriptions[1:] != descriptions[:-1])])
        boundaries = np.r_[depth[0], (depth[starts[1:] - 1] + depth[starts[1:]]) / 2, depth[-1]].tolist()
        return [
            Layer(top=top, base=base, stratum=strata[start], description=descriptions[start])
            for start, top, base in zip(starts, boundaries, boundaries[1:], strict=False)
        ]


def _format_labels(labels: pd.Series) -> ObjectArray:
    codes, distinct_labels = factorize_labels(labels)
    return create_object_array([sanitize_text(label) for label in distinct_labels]).take(codes)


def spread_labels(targets: list[float], heights: list[float], lower: float, upper: float) -> list[float]:
    """Return the top of each label: near its target, in the same order, without overlap and within the limits."""
    tops: list[float] = []
    for target, height in zip(targets, heights, strict=True):
        tops.append(max(target, lower))
        lower = tops[-1] + height
    for index in reversed(range(len(tops))):
        upper = tops[index] = min(tops[index], upper - heights[index])
    return tops
