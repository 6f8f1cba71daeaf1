"""The tables of the report other than the findings. Each has a fixed limit, so the page stays small for any input."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from geosieve._core import __version__
from geosieve.report import summary
from geosieve.report.formatting import (
    count_required_digits,
    format_count,
    format_estimate,
    format_measurement,
    format_probability,
    sanitize_text,
)
from geosieve.report.ground import Ground
from geosieve.report.labels import (
    format_column_name,
    format_decision,
    format_identifier_columns,
    format_quantity_title,
    format_site,
    format_sources,
    shorten_source,
)
from geosieve.report.text_table import TextTable
from geosieve.report.worklist import prepend_identifiers
from geosieve.results.characteristic import BOUND_NAMES, CharacteristicFits, build_characteristic_frame, is_strength
from geosieve.results.data import OTHER_SOIL_THRESHOLD, ResultData
from geosieve.results.specimens import get_values_and_sides
from geosieve.utils.json_types import JsonObject
from geosieve.utils.value_class import value_class

MAX_ROW_COUNT = 300
MAX_DECISION_COUNT = 2000
_EXAMPLE_COUNT = 3


@value_class
class EstimateRows:
    """The characteristic values of one variable in one stratum.

    Attributes:
        complete: The count, the range and the estimates from all values.
        retained: The same without flagged and excluded values. Empty if there are none.
    """

    labels: Sequence[str]
    complete: Sequence[str]
    retained: Sequence[str]
    warning: str


@value_class
class CharacteristicSection:
    """The characteristic values, in two tables.

    Attributes:
        main: The strengths, and then whatever else the flags change.
        raised_count: The number of strengths that leaving out the flags raises.
    """

    label_headings: Sequence[str]
    coordinate_title: str
    main: Sequence[EstimateRows]
    others: Sequence[EstimateRows]
    is_truncated: bool
    raised_count: int


def build_characteristic_section(ground: Ground, fits: CharacteristicFits) -> CharacteristicSection:
    """Format the estimates. Those of a stratum with a trend are given at the top and the base of its tested range."""
    data = ground.data
    table = build_characteristic_frame(data, fits)
    titles = {variable: format_quantity_title(data.table, variable) for variable in data.variables}
    strengths = {variable for variable in data.variables if is_strength(data.table, variable)}

    def format_row(row: pd.Series, suffix: str) -> list[str]:
        digit_count = count_required_digits(row["mean" + suffix], row["mean" + suffix] - row["fractile" + suffix])

        def format_cell(name: str) -> str:
            return format_estimate(row[name + suffix], digit_count) or "–"

        if pd.isna(row["trend"]):
            estimates = [*map(format_cell, (*BOUND_NAMES, "lognormal_fractile"))]
        else:
            estimates = [f"{format_cell(f'{name}_top')} → {format_cell(f'{name}_base')}" for name in BOUND_NAMES] + [""]
        bounds = f" ({format_count(row['n_censored'], 'bound')})" if row["n_censored"] and not suffix else ""
        return [f"{row['n' + suffix]}{bounds}", *estimates]

    def format_label(name: str, text: str) -> str:
        return (ground.format_stratum(text) if name == "stratum" else text) or "not given"

    def format_rows(selected: pd.DataFrame) -> list[EstimateRows]:
        return [
            EstimateRows(
                labels=[
                    *(format_label(name, sanitize_text(row[name], 40)) for name in fits.labels),
                    titles[row["variable"]],
                    " to ".join(dict.fromkeys(map(format_measurement, (row["top"], row["base"])))),
                ],
                complete=format_row(row, ""),
                retained=format_row(row, "_without") if row["n"] != row["n_without"] else [],
                warning=row["warning"],
            )
            for _, row in selected.head(MAX_ROW_COUNT).iterrows()
        ]

    is_changed = table["n"] != table["n_without"]
    has_strength = table["variable"].isin(strengths)
    is_main = is_changed | (has_strength & (table["n"] >= 3))
    others = table[~is_main & (table["n"] >= 2)] if data.sites is None else table[:0]
    column = fits.coordinate_column
    return CharacteristicSection(
        label_headings=["series" if name == "stratum" and data.method.fits_series else name for name in fits.labels],
        coordinate_title="" if column is None else format_quantity_title(data.table, column),
        main=format_rows(pd.concat([table[is_main & has_strength], table[is_main & ~has_strength]])),
        others=format_rows(others),
        is_truncated=max(is_main.sum(), len(others)) > MAX_ROW_COUNT,
        raised_count=int(table["raises_strength"].sum()),
    )


def describe_input(ground: Ground) -> str:
    """Count the sites, holes, samples, layers and rows that were read."""
    data, counts = ground.data, {}
    if data.sites is not None:
        counts["site"] = int(data.sites["site"].notna().sum())
    if data.is_in_memory:
        keys = [] if data.site is None else [data.site]
        for name in ("hole", "sample"):
            if name in ground.columns:
                keys.append(ground.columns[name])
                counts[name] = data.table.frame.groupby(list(dict.fromkeys(keys)), sort=False).ngroups
    if (layers := data.table.provenance.layers) is not None:
        counts["logged layer"] = len(layers)
    parts = [format_count(count, name) for name, count in counts.items() if count]
    return ", ".join([*parts, format_count(data.totals.row_count, "row")])


def build_variable_table(data: ResultData) -> TextTable | None:
    """Count each variable's values, bounds and flags, and name the tests that it was read from."""
    if not data.is_in_memory:
        return None
    flag_counts, skipped_counts = Counter(data.flags.variable), Counter(data.skipped.variable)
    rows = []
    for variable in data.variables:
        values, sides = get_values_and_sides(data.table.get_numeric_column(variable))
        test_types, tests = data.table.get_test_types(variable), ""
        if test_types is not None:
            tests = ", ".join(f"{sanitize_text(name)} {n:,}" for name, n in test_types.value_counts().items() if n)
        counts = (
            np.isfinite(values[sides == 0]).sum(),
            np.count_nonzero(sides),
            skipped_counts[variable],
            flag_counts[variable],
        )
        rows.append([format_quantity_title(data.table, variable), *(f"{n:,}" if n else "" for n in counts), tests])
    headings = ("variable", "values", "bounds", "not assessed", "flags", "read from")
    columns = zip(headings, zip(*rows, strict=True), strict=True)
    return TextTable(columns={heading: texts for heading, texts in columns if any(texts)})


def build_skipped_table(data: ResultData) -> TextTable | None:
    """Count the values that were not assessed by variable and reason, with the sources of the first few."""
    if not len(skipped := data.skipped):
        return None
    keys = [pd.factorize(skipped.variable)[0], pd.factorize(skipped.reason)[0]]
    groups = sorted(pd.Series(skipped.row_index).groupby(keys, sort=False).indices.values(), key=len, reverse=True)
    shown = [indices[:_EXAMPLE_COUNT] for indices in groups[:MAX_ROW_COUNT]]
    sources = ["; ".join(format_sources(data.table, skipped.row_index[each], skipped.variable[each])) for each in shown]
    counts = list(map(len, groups[:MAX_ROW_COUNT]))
    columns = {
        "variable": [format_column_name(data.table, skipped.variable[indices[0]]) for indices in shown],
        "count": list(map(str, counts)),
        "reason": [sanitize_text(skipped.reason[indices[0]], 200) for indices in shown],
        "where": [text + "; …" * (count > _EXAMPLE_COUNT) for text, count in zip(sources, counts, strict=True)],
    }
    return TextTable(columns=columns, total_row_count=len(groups))


def build_other_soil_table(data: ResultData) -> TextTable | None:
    """List the rows that look like another soil, most probable first."""
    if (probability := data.rows.other_soil) is None:
        return None
    if not len(rows := np.flatnonzero(probability > OTHER_SOIL_THRESHOLD)):
        return None
    shown = rows[np.argsort(-probability[rows], kind="stable")[:MAX_ROW_COUNT]]
    first_variables = [data.variables[index] for index in np.isnan(data.cells.value[shown]).argmin(axis=1)]
    columns = {
        "probability": list(map(format_probability, probability[shown].tolist())),
        "source": format_sources(data.table, shown, first_variables),
    }
    return TextTable(
        columns=prepend_identifiers(format_identifier_columns(data, shown), columns), total_row_count=len(rows)
    )


def build_site_table(data: ResultData) -> TextTable | None:
    """List the sites with a warning, and then those with most flags. The others are not listed."""
    if data.sites is None:
        return None
    sites = data.sites[(data.sites["flags"] > 0) | (data.sites["status"] != "ok")]
    shown = sites.iloc[np.lexsort([-sites["flags"], sites["status"] == "ok"])[:MAX_ROW_COUNT]]
    columns = {"site": list(map(format_site, shown["site"]))}
    for heading, name in (("rows", "rows"), ("values", "cells"), ("assessed", "assessed"), ("flags", "flags")):
        columns[heading] = list(map(str, shown[name]))
    if shown["outlier_rate"].notna().any():
        columns["outlier rate"] = ["" if np.isnan(rate) else f"{rate:.1%}" for rate in shown["outlier_rate"]]
    columns["status"] = [sanitize_text(status, 300) for status in shown["status"]]
    return TextTable(columns=columns, total_row_count=len(sites))


def build_decision_table(data: ResultData) -> TextTable | None:
    """List the decisions. Those that were not applied come first, since they need attention."""
    if not data.decisions:
        return None
    rows = []
    for resolved in sorted(data.decisions, key=lambda each: not each.problem)[:MAX_DECISION_COUNT]:
        decision, target = resolved.decision, shorten_source(data.table, resolved.decision.source)
        if resolved.problem:
            target = f"Not applied: {resolved.problem}."
        elif resolved.row_index >= 0:
            (target,) = format_sources(data.table, [resolved.row_index], [resolved.column])
        row = decision.finding or "; ".join(f"{heading} {text}" for heading, text in decision.row_keys.items())
        texts = (row, decision.variable, decision.value, format_decision(decision), decision.reason, target)
        rows.append([sanitize_text(text, 1000) for text in texts])
    headings = ("row", "variable", "value", "decision", "reason", "applied to")
    return TextTable(
        columns=dict(zip(headings, zip(*rows, strict=True), strict=True)), total_row_count=len(data.decisions)
    )


def build_change_table(data: ResultData) -> TextTable | None:
    """List the differences from the previous run. New values come last, since they are expected."""
    if data.changes is None or data.changes.empty:
        return None
    shown = data.changes.iloc[np.argsort(data.changes["change"] == "added", kind="stable")[:MAX_ROW_COUNT]]
    columns = {
        str(name): [
            format_measurement(cell) if isinstance(cell, float) else sanitize_text(cell, 200) for cell in column
        ]
        for name, column in shown.items()
    }
    columns["source"] = [shorten_source(data.table, source) for source in columns["source"]]
    return TextTable(
        columns={name: texts for name, texts in columns.items() if any(texts)}, total_row_count=len(data.changes)
    )


def describe_run(data: ResultData) -> dict[str, str]:
    """Return what it takes to repeat and to audit the run, by heading."""
    return {
        "Input": sanitize_text(data.table.name),
        "SHA-256": data.table.digest,
        "Method": data.method.title,
        **summary.describe_model(data),
        "Settings": _format_scalars(data.settings),
        "Diagnostics": _format_scalars(data.get_diagnostics()),
        "Program": f"geosieve {__version__}",
    }


def _format_scalars(values: JsonObject) -> str:
    entries = []
    for name, value in values.items():
        if isinstance(value, str | int | float):
            text = f"{value:.4g}" if isinstance(value, float) else sanitize_text(value)
            entries.append(f"{name.replace('_', ' ')}: {('no', 'yes')[value] if isinstance(value, bool) else text}")
    return "; ".join(entries)
