"""The sentences and short lists that summarize a result in every output."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from geosieve.report.formatting import format_count, format_list, sanitize_text
from geosieve.report.labels import format_column_name, format_site
from geosieve.results.data import ResultData
from geosieve.results.findings import GroupedFindings, group_findings


def format_headline(data: ResultData, findings: GroupedFindings | None = None, *, names_input: bool = True) -> str:
    """Return the outcome in one sentence. It counts the findings unless each is one flagged value."""
    records = (findings or group_findings(data)).records
    prefix = ""
    if decision_count := sum(not (each.problem or each.is_derived) for each in data.decisions):
        prefix = f"after {format_count(decision_count, 'decision')}, "
    if len(records) != len(data.flags) or (records.flag_index < 0).any():
        prefix += f"{format_count(len(records), 'finding')}: "
    input_name = sanitize_text(data.table.name) if data.table.path else "the table"
    sentence = prefix + _describe_flags(data, f" in {input_name}" if names_input else "")
    return f"{sentence[0].upper()}{sentence[1:]}."


def _describe_flags(data: ResultData, location: str) -> str:
    """Count the flags. Data that were not assessed are never called clean."""
    flag_count, totals = len(data.flags), data.totals
    if not data.diagnostics.assessed or not totals.assessed_count:
        violations = f"; {format_count(flag_count, 'value')} broke a physical rule" if flag_count else ""
        return f"the values{location} are too few to judge, so they were not assessed{violations}"
    scope = f"{format_count(totals.assessed_count, 'value')} checked{location}"
    suffix = f"; {format_count(totals.skipped_count, 'other value')} could not be assessed" * bool(totals.skipped_count)
    if not flag_count:
        return f"none of the {scope} is flagged{suffix}"
    if data.sites is not None:
        flag_counts = data.sites["flags"][data.sites["site"].notna()]
        no_site = " and in rows with no site" if flag_counts.sum() < flag_count else ""
        suffix = f", at {np.count_nonzero(flag_counts):,} of {format_count(len(flag_counts), 'site')}{no_site}{suffix}"
    return f"{flag_count:,} of the {scope} {'is' if flag_count == 1 else 'are'} flagged{suffix}"


def describe_changes(data: ResultData) -> str:
    """Count the differences from the previous run. Return "" if there was none to compare with."""
    if data.changes is None:
        return ""
    counts = data.changes["change"].value_counts()
    new_count = int(np.count_nonzero(np.asarray(data.flag_columns.get("status", ())) == "new"))
    return (
        f"{format_count(counts.get('added', 0), 'value')} added, {counts.get('changed', 0):,} changed and "
        f"{counts.get('removed', 0):,} removed; {format_count(new_count, 'new flag')}, and "
        f"{counts.get('resolved', 0):,} resolved"
    )


def list_unread_parts(data: ResultData) -> list[str]:
    """Return each group or sheet that was not read, with its size, the largest first."""
    parts = sorted(data.table.provenance.unread_row_counts.items(), key=lambda part: -part[1])
    return [f"{sanitize_text(name, 60)} ({format_count(row_count, 'row')})" for name, row_count in parts]


def list_notes(data: ResultData) -> list[str]:
    """Return the notes that the headline does not already give."""
    return [*data.notes, data.method.caveat] if data.method.caveat else list(data.notes)


def describe_model(data: ResultData, max_name_count: int = 100) -> dict[str, str]:
    """Return the columns and decisions that the analysis used, under a heading for each role."""

    def format_with_scales(columns: list[Hashable]) -> str:
        names_by_scale: dict[str, list[str]] = {}
        for column in columns:
            scale_name = data.scales[column].name if column in data.scales else "linear"
            names_by_scale.setdefault(scale_name, []).append(sanitize_text(column))
        return "; ".join(f"{format_list(names, max_name_count)} ({scale})" for scale, names in names_by_scale.items())

    entries = {
        "Trend": format_with_scales(data.trend) or "none: a constant mean",
        "Variables": format_with_scales(data.variables),
    }
    if data.site is not None:
        entries["Sites"] = sanitize_text(data.site)
    if data.group is not None:
        entries[data.method.group_label] = sanitize_text(data.group)
    if data.decisions:
        counts = Counter("not applied" if each.problem else each.decision.action for each in data.decisions)
        entries["Decisions"] = ", ".join(f"{state}: {count:,}" for state, count in counts.items())
    return entries


def group_unused_columns(data: ResultData, *, includes_context: bool = True) -> dict[str, list[str]]:
    """Return the columns that were left out, by reason. Context is what the reader knows is no measurement."""
    names_by_reason: dict[str, list[str]] = {}
    for column, reason in data.left_out.items():
        if includes_context or column not in data.table.descriptive:
            names_by_reason.setdefault(sanitize_text(reason), []).append(sanitize_text(column))
    return names_by_reason


def count_site_statuses(data: ResultData) -> dict[str, str]:
    """Count the sites by status, without the detail after a colon. Rows with no site are counted as rows."""
    if (sites := data.sites) is None:
        return {}
    site_counts, has_no_site = Counter[str](), sites["site"].isna()
    for status, count in sites["status"][~has_no_site].value_counts().items():
        site_counts[sanitize_text(status).partition(":")[0]] += count
    statuses = {status: format_count(count, "site") for status, count in site_counts.items()}
    if has_no_site.any():
        statuses["no site id"] = format_count(sites["rows"][has_no_site].sum(), "row")
    return statuses


def count_flags(data: ResultData, max_count: int = 12) -> dict[str, list[tuple[str, int]]]:
    """Return the names and counts of the sites, and of the variables, of a screening that have most flags."""
    assert data.sites is not None
    sites = data.sites[data.sites["flags"] > 0].nlargest(max_count, "flags")
    variable_counts = Counter(data.flags.variable).most_common(max_count)
    counts_by_title = {
        "Sites": zip(map(format_site, sites["site"]), sites["flags"].tolist(), strict=True),
        "Variables": ((format_column_name(data.table, column), count) for column, count in variable_counts),
    }
    return {
        title: [(sanitize_text(name, 22), count) for name, count in counts] for title, counts in counts_by_title.items()
    }
