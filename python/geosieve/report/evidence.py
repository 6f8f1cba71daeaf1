"""What an engineer needs beside a finding to judge it: the log, the sample's other results and the neighbors."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache

import numpy as np

from geosieve.preprocessing.quantity_columns import find_quantity_column
from geosieve.report.formatting import format_count, format_list, format_measurement, sanitize_text
from geosieve.report.ground import Ground, Layer, StratumStyle
from geosieve.report.hole_sketch import HoleSketch, MarkedValue, Points, build_sketch
from geosieve.report.labels import (
    format_cell_value,
    format_column_name,
    format_identifier_columns,
    format_laboratory_references,
    format_quantity_name,
    format_quantity_title,
    format_unit,
    format_unit_suffix,
)
from geosieve.report.text_table import TextTable
from geosieve.report.worklist import format_findings, format_flags
from geosieve.results.findings import GroupedFindings
from geosieve.results.specimens import get_values_and_sides
from geosieve.utils.array_types import FloatArray, IntArray
from geosieve.utils.value_class import value_class

# On each side of the flagged value: the neighbors in its table, and the points in its plot.
_NEIGHBOR_COUNT, _SKETCH_POINT_COUNT = 3, 60
_MAX_MEMBER_COUNT = 8
_MAX_RESULT_COUNT = 12
_MAX_DESCRIPTION_LENGTH = 500


@value_class
class Evidence:
    """One finding, as its section of the report shows it.

    Attributes:
        facts: Short texts by heading.
        members: The flagged values, if the finding has several.
    """

    number: int
    title: str
    location: str
    probability: str
    reason: str
    facts: Mapping[str, str]
    neighbors: TextTable | None
    members: TextTable | None
    sketch: HoleSketch | None


class EvidenceCollector:
    """Collects the evidence of findings, and caches the work that they share."""

    def __init__(self, ground: Ground, findings: GroupedFindings) -> None:
        self._ground, self._data, self._table, self._findings = ground, ground.data, ground.data.table, findings
        self._get_values = cache(lambda column: get_values_and_sides(self._table.get_numeric_column(column)))
        self._styles_by_site: dict[str, dict[str, StratumStyle]] = {}
        self._replies = {
            (each.row_index, each.column): each.decision.reason
            for each in self._data.decisions
            if each.decision.action == "query" and each.row_index >= 0
        }
        self._specimen_column = find_quantity_column(self._table, "specimen_description")
        self._coordinate_column = ground.columns.get("depth", next(iter(self._data.trend), None))
        self._coordinate: FloatArray = np.arange(1.0, len(self._table.frame) + 1)
        self._coordinate_title = "Position in the table"
        if self._coordinate_column is not None and self._table.frame[self._coordinate_column].dtype.kind not in "Mm":
            values = self._table.get_numeric_column(self._coordinate_column).values
            if np.isfinite(values).any():
                self._coordinate = values
                self._coordinate_title = format_quantity_title(self._table, self._coordinate_column)

    def collect_evidence(self, finding_indices: IntArray) -> list[Evidence]:
        """Return the evidence of these findings, each of which must name a cell of the table."""
        texts = format_findings(self._data, self._findings, finding_indices)
        identifiers = format_identifier_columns(self._data, self._findings.records.row_index[finding_indices])
        return [
            self._describe_finding(
                finding_index,
                {heading: column[index] for heading, column in texts.items()},
                {title: column[index] for title, column in identifiers.items()},
            )
            for index, finding_index in enumerate(finding_indices.tolist())
        ]

    def _describe_finding(
        self, finding_index: int, texts: Mapping[str, str], identifiers: Mapping[str, str]
    ) -> Evidence:
        ground, table, records = self._ground, self._table, self._findings.records
        row_index, variable = int(records.row_index[finding_index]), records.variable[finding_index]
        unit, value = format_unit(table, variable), texts["value"] or format_cell_value(table, row_index, variable)
        layers = ground.get_layers(row_index) if self._data.is_in_memory or ground.has_logged_layers else []
        facts = {
            "Expected": texts["expected"] and f"{texts['expected']} {unit} (95% range {texts['95% range']})",
            "Stratum": ground.format_stratum(ground.stratum[row_index]),
            "Log": self._describe_layer(row_index, layers),
            "Sample": self._describe_sample(row_index, variable),
            "Also measured": self._list_sample_results(row_index, variable),
            "Elsewhere": "",
            "Source": texts["source"],
            "Open query": sanitize_text(self._replies.get((row_index, variable), ""), _MAX_DESCRIPTION_LENGTH),
        }
        neighbors = sketch = None
        if self._data.is_in_memory and variable in self._data.variables:
            hole_rows, peer_rows = self._find_comparable_rows(row_index, variable)
            facts["Elsewhere"] = self._summarize_peers(row_index, variable, peer_rows)
            if np.isfinite(self._coordinate[row_index] + self._get_values(variable)[0][row_index]):
                is_background = (ground.hole[peer_rows] != ground.hole[row_index]) & (not self._data.method.fits_series)
                background_rows = peer_rows[is_background & np.isfinite(self._coordinate[peer_rows])]
                neighbors = self._list_neighbors(row_index, variable, hole_rows, background_rows)
                sketch = self._build_sketch(row_index, variable, value, hole_rows, background_rows, layers)
        value_count = int(records.cell_count[finding_index])
        others = f" and {format_count(value_count - 1, 'other value')}" if value_count > 1 else ""
        return Evidence(
            number=finding_index + 1,
            title=f"{format_quantity_name(table, variable)} = {value} {unit}".strip() + others,
            location=self._describe_location(row_index, identifiers),
            probability=texts["probability"],
            reason=sanitize_text(records.reason[finding_index]),
            facts={heading: text for heading, text in facts.items() if text},
            neighbors=neighbors,
            members=self._list_members(finding_index)
            if value_count > 1 and records.flag_index[finding_index] >= 0
            else None,
            sketch=sketch,
        )

    def _describe_location(self, row_index: int, identifiers: Mapping[str, str]) -> str:
        ground = self._ground
        if not ground.hole[row_index] or np.isnan(ground.depth[row_index]):
            return ", ".join(f"{title} {text}" for title, text in identifiers.items() if text)
        depth = f"{format_measurement(ground.depth[row_index])} {format_unit(self._table, ground.columns['depth'])}"
        return ", ".join(filter(None, (ground.site[row_index], f"{ground.hole[row_index]} at {depth}".strip())))

    def _describe_layer(self, row_index: int, layers: Sequence[Layer]) -> str:
        description = sanitize_text(self._ground.get_text("description", row_index), _MAX_DESCRIPTION_LENGTH)
        containing = [layer for layer in layers if layer.top <= self._ground.depth[row_index] <= layer.base]
        if not containing or not self._ground.has_logged_layers:
            return description
        # The last of several is the one that starts at this depth, or a band within a thicker bed.
        layer = containing[-1]
        text = description or sanitize_text(layer.description, _MAX_DESCRIPTION_LENGTH)
        return text and f"{layer.top:.2f} to {layer.base:.2f}: {text}"

    def _describe_sample(self, row_index: int, variable: Hashable) -> str:
        references = format_laboratory_references(self._table.get_location(row_index, variable))
        parts = [references or self._ground.get_text("sample", row_index)]
        if self._specimen_column is not None:
            parts.append(sanitize_text(self._table.frame[self._specimen_column].iloc[row_index], 200))
        return ". ".join(filter(None, parts))

    def _list_sample_results(self, row_index: int, variable: Hashable) -> str:
        """Return the other results of the row, and of other rows of the same sample."""
        ground, table, rows = self._ground, self._table, [row_index]
        if ground.sample[row_index] and ground.hole[row_index]:
            hole_rows = ground.get_hole_rows(row_index)
            same_sample = hole_rows[(ground.sample[hole_rows] == ground.sample[row_index]) & (hole_rows != row_index)]
            rows += same_sample[:_MAX_RESULT_COUNT].tolist()
        results = []
        for column in self._data.variables:
            values = [format_cell_value(table, row, column) for row in rows if (row, column) != (row_index, variable)]
            if text := " / ".join(filter(None, values)):
                unit = format_unit(table, column) if format_unit_suffix(table, column) else ""
                results.append(f"{format_column_name(table, column, 40)} {text} {unit}".strip())
        return format_list(results, _MAX_RESULT_COUNT)

    def _find_comparable_rows(self, row_index: int, variable: Hashable) -> tuple[IntArray, IntArray]:
        """Return the other rows with a value of `variable`: in the hole, in order, and unflagged in the stratum."""
        ground, (values, sides) = self._ground, self._get_values(variable)
        hole_rows = ground.get_hole_rows(row_index)
        hole_rows = hole_rows[np.isfinite(values[hole_rows]) & np.isfinite(self._coordinate[hole_rows])]
        hole_rows = hole_rows[np.argsort(self._coordinate[hole_rows], kind="stable")]
        rows = ground.get_site_rows(row_index)
        rows = rows[np.isfinite(values[rows]) & ~self._data.cells.flag[rows, self._data.variables.index(variable)]]
        is_peer = (sides[rows] == 0) & (ground.stratum[rows] == ground.stratum[row_index])
        return hole_rows[hole_rows != row_index], rows[is_peer]

    def _summarize_peers(self, row_index: int, variable: Hashable, peer_rows: IntArray) -> str:
        if not len(peer_rows) or self._data.method.fits_series:
            return ""
        values = np.sort(self._get_values(variable)[0][peer_rows])
        scope = "in this stratum" if self._ground.stratum[row_index] else "with no stratum"
        scope = scope if "stratum" in self._ground.columns else "at this site"
        counted = f"{format_count(len(values), 'unflagged value')} {scope}"
        if len(values) <= _MAX_MEMBER_COUNT:
            return f"{counted}: {', '.join(map(format_measurement, values.tolist()))}"
        least, lower, upper, greatest = map(
            format_measurement, np.quantile(values, (0, 0.25, 0.75, 1), method="nearest")
        )
        return f"{counted}: {least} to {greatest}, half of them {lower} to {upper}"

    def _select_nearest(self, row_index: int, sorted_rows: IntArray, count: int) -> tuple[IntArray, IntArray]:
        """Return the `count` rows before this one's coordinate, and the `count` rows after it."""
        index = int(np.searchsorted(self._coordinate[sorted_rows], self._coordinate[row_index]))
        return sorted_rows[max(index - count, 0) : index], sorted_rows[index : index + count]

    def _list_neighbors(
        self, row_index: int, variable: Hashable, hole_rows: IntArray, background_rows: IntArray
    ) -> TextTable | None:
        """Return the nearest values in the hole. If it has few, add the stratum's at the nearest depths elsewhere."""
        ground, coordinate = self._ground, self._coordinate
        above, below = self._select_nearest(row_index, hole_rows, _NEIGHBOR_COUNT)
        distances = np.abs(coordinate[background_rows] - coordinate[row_index])
        missing_count = max(_NEIGHBOR_COUNT - len(above) - len(below), 0)
        added = background_rows[np.argsort(distances, kind="stable")[:missing_count]]
        if len(rows := np.r_[above, row_index, below, added].tolist()) == 1:
            return None

        def describe_soil(row: int) -> str:
            description = ground.get_text("description", row)
            layer = Layer(top=0, base=0, stratum=ground.stratum[row], description=description)
            return layer.format_short_label(40)

        test_types = self._table.get_test_types(variable)
        tests = [] if test_types is None else [sanitize_text(test_types[row]) for row in rows]
        is_flagged = self._data.cells.flag[rows, self._data.variables.index(variable)]
        columns = {
            "hole": [ground.hole[row] for row in rows] if len(added) else [],
            self._coordinate_title: [format_measurement(coordinate[row]) for row in rows],
            "value": [format_cell_value(self._table, row, variable) for row in rows],
            "": ["flagged" if each else "" for each in is_flagged.tolist()],
            "test": tests if len(set(tests)) > 1 else [],
            "soil": list(map(describe_soil, rows)),
        }
        return TextTable(columns={name: texts for name, texts in columns.items() if any(texts)}, marked_row=len(above))

    def _list_members(self, finding_index: int) -> TextTable:
        members = np.flatnonzero(self._findings.finding_index_by_flag == finding_index)
        texts = format_flags(self._data, members[:_MAX_MEMBER_COUNT])
        columns = {heading: texts[heading] for heading in ("variable", "value", "expected", "source")}
        return TextTable(columns=columns, total_row_count=len(members))

    def _build_sketch(
        self,
        row_index: int,
        variable: Hashable,
        label: str,
        hole_rows: IntArray,
        background_rows: IntArray,
        layers: Sequence[Layer],
    ) -> HoleSketch:
        data, ground, cell = self._data, self._ground, (row_index, self._data.variables.index(variable))
        values, sides = self._get_values(variable)

        def select_points(rows: IntArray) -> Points:
            is_flagged = data.cells.flag[rows, data.variables.index(variable)]
            return Points(
                value=values[rows], coordinate=self._coordinate[rows], side=sides[rows], is_flagged=is_flagged
            )

        if (site := ground.site[row_index]) not in self._styles_by_site:
            self._styles_by_site[site] = ground.assign_stratum_styles(ground.get_site_rows(row_index))
        marked = MarkedValue(
            value=float(values[row_index]),
            coordinate=float(self._coordinate[row_index]),
            expected=float(data.cells.expected[cell]),
            lower=float(data.cells.lower[cell]),
            upper=float(data.cells.upper[cell]),
            label=label,
        )
        return build_sketch(
            marked,
            select_points(np.concatenate(self._select_nearest(row_index, hole_rows, _SKETCH_POINT_COUNT))),
            select_points(background_rows),
            layers,
            self._styles_by_site[site],
            titles=(format_quantity_title(self._table, variable), self._coordinate_title),
            allows_log=data.scales[variable].name != "linear",
        )
