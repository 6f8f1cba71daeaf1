"""Applies the decisions on findings that are not cells of the table. Such a finding is known by its reason."""

from collections.abc import Sequence
from dataclasses import replace

from geosieve.preprocessing.decisions import ResolvedDecision, describe_problems
from geosieve.readers.decisions import Decision
from geosieve.results.data import ResultData
from geosieve.tables.findings import Finding


def apply_finding_decisions(data: ResultData) -> ResultData:
    """Resolve those decisions, which is possible only after the analysis, and remove the findings that they close."""
    if not any(each.decision.finding for each in data.decisions):
        return data
    findings_by_reason: dict[str, list[Finding]] = {}
    for finding in data.findings:
        findings_by_reason.setdefault(finding.reason.strip(), []).append(finding)
    decisions = [
        _resolve_finding(each.decision, findings_by_reason.get(each.decision.finding, ()))
        if each.decision.finding
        else each
        for each in data.decisions
    ]
    closed_findings = {each.finding for each in decisions if _closes_finding(each)}
    return replace(
        data,
        decisions=decisions,
        findings=[finding for finding in data.findings if finding not in closed_findings],
        notes=[*describe_problems([each for each in decisions if each.decision.finding]), *data.notes],
    )


def _resolve_finding(decision: Decision, findings: Sequence[Finding]) -> ResolvedDecision:
    if len(findings) > 1:
        findings = [
            finding for finding in findings if finding.location is None or str(finding.location) == decision.source
        ]
    if not findings:
        return ResolvedDecision(decision=decision, problem="this run has no such finding")
    location = findings[0].location
    if decision.action in ("exclude", "correct") and (location is None or location.field_index is None):
        problem = "its finding is not about one value. Write keep to close it, or change the file"
        return ResolvedDecision(decision=decision, problem=problem)
    return ResolvedDecision(decision=decision, column=findings[0].variable, finding=findings[0])


def _closes_finding(resolved: ResolvedDecision) -> bool:
    """Return whether nothing of the finding remains. An edit changes only the one field that the finding names."""
    if resolved.finding is None or resolved.decision.action == "query":
        return False
    return resolved.decision.action == "keep" or resolved.finding.cell_count <= 1
