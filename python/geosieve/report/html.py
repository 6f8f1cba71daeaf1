"""`report.html`, which is one self-contained page, and the fragment that a notebook shows."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np

from geosieve.methods.base import Memoize, call_directly
from geosieve.report import hole_sketch, sections, summary
from geosieve.report.evidence import EvidenceCollector
from geosieve.report.formatting import format_count, format_list, sanitize_text
from geosieve.report.ground import Ground
from geosieve.report.selection import Selection
from geosieve.report.site_views import build_site_views
from geosieve.report.text_table import TextTable
from geosieve.report.worklist import format_findings
from geosieve.results.data import ResultData
from geosieve.results.findings import GroupedFindings, group_findings

MAX_FINDING_COUNT = 2000
MAX_EVIDENCE_COUNT = 100
_MAX_NOTEBOOK_FINDING_COUNT = 20
_MAX_NOTE_COUNT = 40
_RIGHT_ALIGNED = frozenset(
    {"no.", "value", "previous", "expected", "probability", "share", "rows", "values", "bounds", "assessed"}
    | {"not assessed", "flags", "outlier rate", "count"}
)


def render_fragment(data: ResultData) -> str:
    """Return the headline and the first findings, for a notebook."""
    findings = group_findings(data)
    template = _create_environment().get_template("notebook.html")
    return template.render(
        headline=summary.format_headline(data, findings),
        notes=_list_notes(data),
        findings=_build_finding_table(data, findings, _MAX_NOTEBOOK_FINDING_COUNT),
        model=summary.describe_model(data),
    )


def write_report(data: ResultData, path: Path, memoize: Memoize = call_directly) -> None:
    """Write the page. `memoize` may keep the figures of a screening for the next run."""
    ground, findings = Ground(data), group_findings(data)
    records = findings.records
    names_cell = (records.flag_index >= 0) | (
        (records.row_index >= 0) & np.array([variable in data.variables for variable in records.variable], bool)
    )
    cell_findings = np.flatnonzero(names_cell[:MAX_FINDING_COUNT])
    evidence = EvidenceCollector(ground, findings).collect_evidence(cell_findings[:MAX_EVIDENCE_COUNT])
    site_views, rows = build_site_views(ground, memoize)
    selection = Selection(ground=ground, row_indices=rows)
    plots, characteristic_plot = [], None
    if data.sites is None:
        from geosieve.report import figures

        plots = list(figures.render_site_figures(selection))
        characteristic_plot = figures.render_characteristic_figure(selection)
    script = (files("geosieve.report") / "templates/tables.js").read_text(encoding="utf-8")
    template = _create_environment().get_template("report.html")
    content = template.render(
        name=sanitize_text(data.table.name),
        method=data.method,
        is_screening=data.sites is not None,
        headline=summary.format_headline(data, findings, names_input=False),
        notes=_list_notes(data),
        findings=_build_finding_table(data, findings, MAX_FINDING_COUNT),
        evidence=evidence,
        cell_finding_count=np.count_nonzero(names_cell),
        change_summary=summary.describe_changes(data),
        changes=sections.build_change_table(data),
        decisions=sections.build_decision_table(data),
        plots=plots,
        site_statuses=summary.count_site_statuses(data),
        flag_counts=summary.count_flags(data) if data.sites is not None and len(data.flags) else {},
        site_views=site_views,
        sites=sections.build_site_table(data),
        other_soils=sections.build_other_soil_table(data),
        characteristic=sections.build_characteristic_section(ground, selection.characteristic_fits)
        if len(rows)
        else None,
        characteristic_plot=characteristic_plot,
        input_summary=sections.describe_input(ground),
        variables=sections.build_variable_table(data),
        unread_parts=summary.list_unread_parts(data),
        skipped=sections.build_skipped_table(data),
        skipped_count=data.totals.skipped_count,
        unused_columns=summary.group_unused_columns(data),
        record=sections.describe_run(data),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    path.write_bytes(content.encode(errors="replace"))


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("geosieve.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals |= {
        "right_aligned": _RIGHT_ALIGNED,
        "format_count": format_count,
        "format_list": format_list,
        "zip": zip,
        "sketch_frame": hole_sketch,
    }
    return environment


def _list_notes(data: ResultData) -> list[str]:
    notes = summary.list_notes(data)
    shown = [sanitize_text(note, 1200) for note in notes[:_MAX_NOTE_COUNT]]
    return shown + [f"There are {len(notes) - len(shown):,} more notes, in run.json."] * (len(notes) > len(shown))


def _build_finding_table(data: ResultData, findings: GroupedFindings, max_count: int) -> TextTable:
    records = findings.records
    numbers = [str(index + 1) for index in range(min(len(records), max_count))]
    columns = format_findings(data, findings, slice(max_count))
    if data.sites is not None:
        # The site column needs the width, and the evidence gives the range.
        del columns["95% range"]
    columns["reason"] = [sanitize_text(reason, 600) for reason in columns["reason"]]
    return TextTable(
        columns={"no.": numbers} | {heading + " " * (heading == "no."): texts for heading, texts in columns.items()},
        total_row_count=len(records),
        sort_keys={"probability": np.nan_to_num(records.probability[:max_count]).tolist()},
    )
