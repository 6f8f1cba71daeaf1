"""Converts a prepared table to the input of the hierarchical model."""

import re
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from geosieve.methods.hierarchical_columns import ColumnModel
from geosieve.models.hierarchical.inputs import GroundInput
from geosieve.models.hierarchical.parameters import QuantityParameters
from geosieve.preprocessing.data import PreparedData
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray, IntArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class

# The material that a legend code of BS 5930, or a group symbol of ASTM D2487, stands for.
_MATERIAL_BY_SYMBOL = [
    (re.compile(pattern, re.IGNORECASE), material)
    for pattern, material in [
        (r"101", "TOPSOIL"),
        (r"2\d\d|C[LIH](-M[LH])?", "CLAY"),
        (r"3\d\d|M[LIH]", "SILT"),
        (r"4\d\d|S[WPMC](-S[MC])?", "SAND"),
        (r"[57]\d\d|G[WPMC](-G[MC])?", "GRAVEL"),
        (r"6\d\d|PT", "PEAT"),
        (r"O[LH]", "organic CLAY"),
        (r"80[12]", "MUDSTONE"),
        (r"803", "SANDSTONE"),
        (r"804", "LIMESTONE"),
        (r"805", "CHALK"),
    ]
]


@value_class
class GroundCells:
    """The model's input, and the table's row and column of each of its cells."""

    ground: GroundInput
    row_indices: IntArray
    column_indices: IntArray


class _TextPool:
    """Gives each distinct text one code, so that the core parses it once."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}

    def encode_texts(self, codes: IntArray, texts: Sequence[str]) -> IntArray:
        """Convert indices into `texts` to codes of the pool. An index of -1 or an empty text gives -1."""
        pool_codes = [self.codes.setdefault(text, len(self.codes)) if text else -1 for text in texts]
        return np.array([*pool_codes, -1], np.int64)[codes]


def build_ground_cells(
    data: PreparedData,
    context: Mapping[str, Hashable],
    column_models: Sequence[ColumnModel],
    quantities: Sequence[QuantityParameters],
) -> GroundCells:
    """Collect the cells of every variable, and the rows that have any.

    Args:
        context: The table's column for each of `hierarchical_columns.CONTEXT_NAMES` that it has.
        column_models: One for each variable.
    """
    pool = _TextPool()
    parts = [
        _collect_cells(data, index, model, quantities[model.quantity_index], pool)
        for index, model in enumerate(column_models)
    ]
    row_indices, values, bound_sides, test_types = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    column_indices = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
    has_cells = np.bincount(row_indices, minlength=len(data.values)) > 0
    rows = np.flatnonzero(has_cells)

    def read_labels(name: str) -> tuple[IntArray, list[str]]:
        if name not in context:
            return np.full(len(rows), -1, np.int64), []
        codes, labels = data.table.frame[context[name]].array.factorize()
        return codes[rows], [str(label).strip() for label in np.asarray(labels, object).tolist()]

    def select_lengths(name: str) -> FloatArray:
        return read_lengths(data.table, context[name])[rows] if name in context else np.full(len(rows), np.nan)

    stratum, legend = read_labels("stratum"), read_labels("legend")
    description = pool.encode_texts(*read_labels("description"))
    # Without a description, the legend code or the stratum's name may still give the material.
    for codes, labels in (legend, stratum):
        if (description < 0).any():
            texts = [_find_material(label, is_legend=labels is legend[1]) for label in labels]
            description = np.where(description < 0, pool.encode_texts(codes, texts), description)
    site, hole, sample = (
        get_site_codes(data, context)[rows],
        *(_rank_labels(*read_labels(name)) for name in ("hole", "sample")),
    )
    specimen_codes, specimen_texts = read_labels("specimen_description")
    specimen_codes = _share_within_samples(specimen_codes, specimen_texts, site, sample)
    ground = GroundInput(
        site=site,
        hole=hole,
        sample=sample,
        stratum=_rank_labels(*stratum),
        description=description,
        specimen_description=pool.encode_texts(specimen_codes, specimen_texts),
        sample_type=pool.encode_texts(*read_labels("sample_type")),
        depth=select_lengths("depth"),
        elevation=select_lengths("elevation"),
        easting=select_lengths("easting"),
        northing=select_lengths("northing"),
        layer_top=select_lengths("layer_top"),
        layer_base=select_lengths("layer_base"),
        row_index=(np.cumsum(has_cells) - 1)[row_indices],
        quantity_index=np.array([model.quantity_index for model in column_models])[column_indices],
        test_type=test_types,
        value=values,
        bound_side=bound_sides,
        texts=list(pool.codes),
    )
    return GroundCells(ground=ground, row_indices=row_indices, column_indices=column_indices)


def read_lengths(table: Table, column: Hashable) -> FloatArray:
    """Return a column in meters, rounded so that it is the same whatever its unit."""
    match = table.get_match(column)
    lengths = table.get_numeric_column(column).values * ((match and match.factor) or 1.0)
    return np.where(np.abs(lengths) < 1e9, lengths, np.nan).round(6)


def get_site_codes(data: PreparedData, context: Mapping[str, Hashable]) -> IntArray:
    """(row_count,): each row's site. In a screening, a row with no site is a site of its own."""
    if "site" in context:
        return data.table.get_labels(context["site"]).codes.astype(np.int64)
    grouping = data.grouping
    has_no_site = np.asarray(grouping.site_labels.isna())[grouping.site_index_by_row]
    return np.where(has_no_site, len(grouping.site_labels) + grouping.group_index_by_row, grouping.site_index_by_row)


def _collect_cells(
    data: PreparedData, column_index: int, model: ColumnModel, quantity: QuantityParameters, pool: _TextPool
) -> tuple[IntArray, FloatArray, IntArray, IntArray]:
    """Return the rows, model-scale values, bound sides and test types of one column's cells."""
    status = data.status[:, column_index]
    rows = np.flatnonzero((status != CellStatus.MISSING) & (status != CellStatus.DERIVED))
    status = status[rows]
    bound_sides = (status == CellStatus.RIGHT_CENSORED).astype(np.int64) - (status == CellStatus.LEFT_CENSORED)
    values = np.where(bound_sides == 0, data.values[rows, column_index], data.limit[rows, column_index])
    values = model.transform(np.where(status == CellStatus.INVALID, np.nan, values), quantity)
    test_types = data.table.get_test_types(data.variables[column_index])
    if test_types is None:
        test_codes = pool.encode_texts(np.zeros(len(rows), np.int64), [model.test_type])
    else:
        test_codes = pool.encode_texts(test_types.codes[rows], test_types.categories.tolist())
    return rows, np.where(np.isfinite(values), values, np.nan), bound_sides, test_codes


def _rank_labels(codes: IntArray, labels: Sequence[str]) -> IntArray:
    """Return codes that increase with the labels, whatever the order of the rows. An empty label gives -1."""
    distinct = sorted({"", *labels})
    ranks = dict(zip(distinct, range(-1, len(distinct)), strict=False))
    return np.array([*map(ranks.__getitem__, labels), -1], np.int64)[codes]


def _share_within_samples(codes: IntArray, texts: Sequence[str], site: IntArray, sample: IntArray) -> IntArray:
    """Give a row that has no text that of another row of its sample. Of several, it is the last in sorted order."""
    if not texts:
        return codes
    order = np.array([*sorted(range(len(texts)), key=texts.__getitem__), -1])
    ranks = np.where(codes < 0, -1, np.argsort(order[:-1])[codes])
    sample_indices, samples = pd.factorize(site * (sample.max() + 2) + sample)
    last_ranks = np.full(len(samples), -1)
    np.maximum.at(last_ranks, sample_indices, ranks)
    return np.where((codes < 0) & (sample >= 0), order[last_ranks[sample_indices]], codes)


def _find_material(label: str, *, is_legend: bool) -> str:
    """Return a description that stands for a legend code or a stratum's name."""
    if not is_legend and label.isdigit():
        return ""
    symbols = (material for pattern, material in _MATERIAL_BY_SYMBOL if pattern.fullmatch(label))
    return next(symbols, "" if is_legend else label)
