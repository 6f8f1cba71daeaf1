"""Builds the DataFrames that `Result` exposes and the writers save."""

import numpy as np
import pandas as pd

from geosieve.results.data import ResultData
from geosieve.results.findings import group_findings
from geosieve.results.row_labels import get_key_columns
from geosieve.tables.cell_parser import parse_cell

_DECISION_COLUMNS = ["row", "variable", "value", "decision", "corrected", "reason", "applied", "problem", "source"]


def build_outliers_frame(data: ResultData) -> pd.DataFrame:
    """Return one row for each flagged cell, most probable first."""
    flags, table = data.flags, data.table
    keys = {
        name: table.get_numeric_column(column).values if name == "depth" else table.frame[column].array
        for name, column in get_key_columns(table, data.group).items()
    }
    columns = {
        "row": table.frame.index[flags.row_index].to_flat_index(),
        "site": flags.site,
        **{name: values[flags.row_index] for name, values in keys.items()},
        "variable": flags.variable,
        "value": flags.value,
        "probability": flags.probability,
        "share": flags.share,
        "expected": flags.expected,
        "lower": flags.lower,
        "upper": flags.upper,
        "kind": np.where(flags.is_rule, "rule", "statistical").astype(object),
        "reason": flags.reason,
        "source": table.format_sources(flags.row_index, flags.variable),
    }
    frame = pd.DataFrame({name: values for name, values in columns.items() if values is not None})
    for name, values in data.flag_columns.items():
        frame[f"{name} (input)" if name in frame else name] = pd.Series(values).infer_objects()
    return frame


def build_findings_frame(data: ResultData) -> pd.DataFrame:
    """Return one row for each distinct problem, most important first."""
    records = group_findings(data).records
    names = ["variable", "kind", "reason", "cell_count", "probability", "source"]
    return pd.DataFrame({name: getattr(records, name) for name in (names if data.site is None else ["site", *names])})


def build_skipped_frame(data: ResultData) -> pd.DataFrame:
    """Return one row for each value that was not assessed."""
    skipped = data.skipped
    return pd.DataFrame(
        {
            "row": data.table.frame.index[skipped.row_index].to_flat_index(),
            "variable": skipped.variable,
            "reason": skipped.reason,
            "source": data.table.format_sources(skipped.row_index, skipped.variable),
        }
    )


def build_decisions_frame(data: ResultData) -> pd.DataFrame:
    """Return one row for each decision, with whether it was applied."""
    table, rows = data.table, []
    for resolved in data.decisions:
        decision, is_cell = resolved.decision, resolved.row_index >= 0
        value = parse_cell(decision.value).value
        rows.append(
            (
                table.frame.index[resolved.row_index] if is_cell else None,
                resolved.column if is_cell else decision.variable,
                decision.value if np.isnan(value) else value,
                decision.action,
                decision.corrected,
                decision.reason,
                not resolved.problem,
                resolved.problem,
                table.format_sources([resolved.row_index], [resolved.column])[0] if is_cell else decision.source,
            )
        )
    return pd.DataFrame(rows, columns=_DECISION_COLUMNS).astype({"applied": bool})
