"""The sentences in which the hierarchical method gives its evidence."""

import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from geosieve._core import hierarchical as core
from geosieve.methods.hierarchical_input import GroundCells, get_site_codes, read_lengths
from geosieve.models.hierarchical.parameters import QuantityParameters
from geosieve.preprocessing.columns import get_quantity
from geosieve.preprocessing.data import PreparedData
from geosieve.tables.findings import Finding
from geosieve.utils.array_types import FloatArray, IntArray, ObjectArray
from geosieve.utils.cell_status import CellStatus

_SYMBOLS = {"water_content": "w", "liquid_limit": "LL", "plastic_limit": "PL", "undrained_strength": "su", "spt_n": "N"}
# A description is quoted up to its principal material in capitals, or else up to the end of its first clause.
_MAIN_CLAUSE = re.compile(r".*?[a-z].*?\b[A-Z]{4,}\b|[^.;(]*")
_MAX_QUOTED_LENGTH = 70
# The values nearby are about this many on each side in the same hole, within this many meters.
_NEIGHBOR_COUNT = 2
_MAX_NEIGHBOR_DISTANCE = 3.0
# A group of values is reported if it differs from the log by this factor.
_MIN_REPORTED_RATIO = 2.0
_MAX_LISTED_LABEL_COUNT = 4


def compute_nearby_ranges(
    data: PreparedData, context: Mapping[str, Hashable], probability: FloatArray, indices: tuple[IntArray, IntArray]
) -> tuple[FloatArray, FloatArray]:
    """Return the range of the correct values above and below each cell, or NaN if there are fewer than two."""
    rows, columns = indices
    series = get_site_codes(data, context)
    if "hole" in context:
        holes = data.table.get_labels(context["hole"])
        series = series * len(holes.labels) + holes.codes
    depth = read_lengths(data.table, context["depth"])
    # Complex numbers sort by hole and then by depth.
    positions = series + 1j * np.nan_to_num(depth)
    lowest, highest = np.full((2, len(rows)), np.nan)
    for column in np.unique(columns).tolist():
        in_column, values = columns == column, data.values[:, column]
        correct_rows, flagged_rows = np.flatnonzero((probability[:, column] < 0.5) & ~np.isnan(values)), rows[in_column]
        if len(correct_rows) < 2:
            continue
        correct_rows = correct_rows[np.lexsort([values[correct_rows], positions[correct_rows]])]
        steps = np.arange(-_NEIGHBOR_COUNT, _NEIGHBOR_COUNT + 1)[:, None]
        window = np.searchsorted(positions[correct_rows], positions[flagged_rows]) + steps
        neighbors = correct_rows.take(window, mode="clip")
        is_near = (window >= 0) & (window < len(correct_rows)) & (neighbors != flagged_rows)
        is_near &= series[neighbors] == series[flagged_rows]
        is_near &= np.abs(depth[neighbors] - depth[flagged_rows]) <= _MAX_NEIGHBOR_DISTANCE
        nearby = np.where(is_near & (is_near.sum(axis=0) >= 2), values[neighbors], np.nan)
        lowest[in_column], highest[in_column] = np.fmin.reduce(nearby), np.fmax.reduce(nearby)
    return lowest, highest


def describe_cells(
    data: PreparedData,
    description_column: Hashable | None,
    indices: tuple[IntArray, IntArray],
    nearby: tuple[FloatArray, FloatArray],
) -> list[str]:
    """Return phrases such as "w = 1.9% in 'firm CLAY'; 14 to 22% nearby"."""
    rows, columns = indices
    labels = [_get_symbol_and_unit(data, name) for name in data.variables]
    descriptions = (
        [None] * len(rows) if description_column is None else data.table.frame[description_column].array[rows].tolist()
    )
    side = data.status[indices]
    signs = np.select([side == CellStatus.RIGHT_CENSORED, side == CellStatus.LEFT_CENSORED], ["≥", "≤"], "=").tolist()
    values = np.where(np.isnan(data.limit[indices]), data.values[indices], data.limit[indices]).tolist()
    phrases = []
    for column, sign, value, description, low, high in zip(
        columns.tolist(),
        signs,
        values,
        descriptions,
        *(bound.tolist() for bound in nearby),
        strict=True,
    ):
        symbol, unit = labels[column]
        material = (
            f" in '{quote_description(description)}'" if isinstance(description, str) and description.strip() else ""
        )
        neighbors = f"; {_format_range(low, high)}{unit} nearby" if low <= high else ""
        phrases.append(f"{symbol} {sign} {value:g}{unit}{material}{neighbors}")
    return phrases


@lru_cache(maxsize=4096)
def quote_description(description: str) -> str:
    """Return the main clause of a description, shortened from the left if it is long."""
    text = " ".join(description[:400].split())
    match = _MAIN_CLAUSE.match(text)
    clause = (match[0].strip() if match else "") or text
    if len(clause) > _MAX_QUOTED_LENGTH:
        words = clause.split()
        shortened = " ".join([*words[:4], "…", *words[-2:]])
        clause = shortened if len(shortened) < _MAX_QUOTED_LENGTH else clause[:_MAX_QUOTED_LENGTH] + "…"
    return clause[:1].lower() + clause[1:] if clause[1:2].islower() else clause


def describe_unit_errors(
    data: PreparedData, context: Mapping[str, Hashable], cells: GroundCells, unit_factors: FloatArray
) -> ObjectArray:
    """(row_count,): a line of JSON for each cell that is in a set with one wrong factor: its column and a sentence."""
    records = np.full(len(data.values), "", object)
    ground, wrong = cells.ground, np.flatnonzero(unit_factors != 1)
    if not len(wrong):
        return records
    site = ground.site[ground.row_index]
    exact = np.flatnonzero((ground.bound_side == 0) & ~np.isnan(ground.value))
    column_keys = site * len(data.variables) + cells.column_indices
    cells_by_column = pd.Series(exact).groupby(column_keys[exact]).indices
    for positions in pd.Series(wrong).groupby([column_keys[wrong], unit_factors[wrong]]).indices.values():
        members = wrong[positions]
        column_key, factor = int(column_keys[members[0]]), float(unit_factors[members[0]])
        column = exact[cells_by_column[column_key]]
        symbol, _ = _get_symbol_and_unit(data, data.variables[cells.column_indices[members[0]]])
        size = f"{max(factor, 1 / factor):,.0f} times too {'large' if factor > 1 else 'small'}"
        scope = _describe_scope(data, context, cells, members, column)
        sentence = f"{len(members)} values of {symbol} {scope} are about {size}: another unit?"
        records[cells.row_indices[members]] += json.dumps([int(cells.column_indices[members[0]]), sentence]) + "\n"
    return records


def get_unit_error_summaries(records: ObjectArray, indices: tuple[IntArray, IntArray]) -> ObjectArray:
    """Return the sentence of each cell from the output of `describe_unit_errors`, or an empty string."""
    rows, columns = indices
    summaries = np.full(len(rows), "", object)
    for position in np.flatnonzero(records[rows] != "").tolist():
        summaries[position] = dict(map(json.loads, records[rows[position]].splitlines())).get(columns[position], "")
    return summaries


def _describe_scope(
    data: PreparedData, context: Mapping[str, Hashable], cells: GroundCells, members: IntArray, column: IntArray
) -> str:
    """Name the holes, the types of test or the depths that `members` are, among the cells of their site's `column`."""
    ground = cells.ground
    if len(members) == len(column):
        return "(all of them)"

    def is_most_of(codes: IntArray) -> bool:
        own_codes = np.unique(codes[members])
        is_few = own_codes[0] >= 0 and len(own_codes) <= _MAX_LISTED_LABEL_COUNT
        return bool(is_few and len(members) >= 0.8 * np.isin(codes[column], own_codes).sum())

    if is_most_of(ground.hole[ground.row_index]):
        return "in " + _join_labels(data.table.frame[context["hole"]].array[cells.row_indices[members]])
    if is_most_of(ground.test_type):
        return "from " + _join_labels(ground.texts[code] for code in ground.test_type[members].tolist())
    return f"(of {len(column)}){_format_depths(ground.depth[ground.row_index[members]])}"


def describe_contradictions(
    data: PreparedData,
    context: Mapping[str, Hashable],
    cells: GroundCells,
    scores: core.CellScores,
    quantities: Sequence[QuantityParameters],
) -> ObjectArray:
    """(row_count,): a line of JSON at one row of each group of values that agree with each other but not with the log.

    It holds a column's index, the number of values, the probability and a sentence.
    """
    is_spared = (np.abs(scores["anomaly_log_ratio"]) > np.log(_MIN_REPORTED_RATIO)) & (scores["probability"] < 0.5)
    # Recovery, RQD and gradings vary within a layer too much for their log to be at fault.
    is_bounded = np.array([quantity.maximum is not None for quantity in quantities])
    spared = np.flatnonzero(is_spared & ~is_bounded[cells.ground.quantity_index])
    order = spared[np.argsort(scores["anomaly_index"][spared], kind="stable")]
    groups = np.split(order, np.flatnonzero(np.diff(scores["anomaly_index"][order])) + 1)
    records = np.full(len(data.values), "", object)
    for members in (members for members in groups if len(members) >= 2):
        # The finding names the quantity that has most values in the group, at its shallowest value.
        column_index = int(np.bincount(cells.column_indices[members]).argmax())
        in_column = members[cells.column_indices[members] == column_index]
        rows = cells.ground.row_index[in_column]
        first = in_column[np.lexsort([cells.ground.hole[rows], cells.ground.depth[rows]])[0]]
        ratio = np.exp(scores["anomaly_log_ratio"][first])
        sentence = _describe_contradiction(data, context, cells, members, data.variables[column_index], ratio)
        record = [column_index, len(members), float(scores["anomaly_probability"][first]), sentence]
        records[cells.row_indices[first]] += json.dumps(record) + "\n"
    return records


def list_log_findings(data: PreparedData, records: ObjectArray) -> list[Finding]:
    """Convert the output of `describe_contradictions` to findings."""
    rows = np.flatnonzero(records != "")
    sites = data.grouping.site_labels[data.grouping.site_index_by_row[rows]]
    return [
        Finding(
            kind="statistical",
            reason=sentence,
            variable=data.variables[column_index],
            cell_count=cell_count,
            probability=probability,
            row_index=row,
            site=None if data.columns.site is None else site,
        )
        for row, site in zip(rows.tolist(), sites, strict=True)
        for column_index, cell_count, probability, sentence in map(json.loads, records[row].splitlines())
    ]


def _describe_contradiction(
    data: PreparedData,
    context: Mapping[str, Hashable],
    cells: GroundCells,
    members: IntArray,
    variable: Hashable,
    ratio: float,
) -> str:
    def get_labels(name: str) -> Sequence[str]:
        labels = data.table.frame[context[name]].array[cells.row_indices[members]].tolist() if name in context else []
        return sorted({str(label).strip() for label in labels if not pd.isna(label)} - {""})

    holes, descriptions = get_labels("hole"), get_labels("description")
    location = (f" in {_join_labels(holes)}" if holes else "") + _format_depths(
        cells.ground.depth[cells.ground.row_index[members]]
    )
    symbol, _ = _get_symbol_and_unit(data, variable)
    size = f"about {float(f'{ratio:.2g}'):g} times"
    agreement = f"{len(members)} values{location} agree with each other, with {symbol} {size} the value expected"
    if not descriptions:
        return f"{agreement} there. They were taken as a layer of another soil, and not flagged."
    advice = "They contradict the log, and were not flagged: check its description."
    return f"{agreement} in '{quote_description(descriptions[0])}'. {advice}"


def _get_symbol_and_unit(data: PreparedData, column: Hashable) -> tuple[str, str]:
    """The unit is as it follows a number."""
    quantity, unit = get_quantity(data.table, column), data.table.get_unit(column) or ""
    symbol = _SYMBOLS.get(quantity.name, quantity.label) if quantity else str(column).strip()
    return symbol, "" if unit in ("", "-", "blows") else unit if unit == "%" else f" {unit}"


def _format_range(low: float, high: float) -> str:
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"


def _format_depths(depths: FloatArray) -> str:
    known = depths[~np.isnan(depths)]
    return f" at {_format_range(float(known.min()), float(known.max()))} m" if len(known) else ""


def _join_labels(labels: Iterable[object]) -> str:
    distinct = sorted({str(label).strip() for label in labels})
    remainder = len(distinct) - _MAX_LISTED_LABEL_COUNT
    return ", ".join(distinct[:_MAX_LISTED_LABEL_COUNT]) + (f" and {remainder} more" if remainder > 0 else "")
