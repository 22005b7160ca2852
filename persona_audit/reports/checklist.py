"""The gate's answer as a list of checks, for a terminal, a pull request and a CI system's page of tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from persona_audit.analysis.gate.decision import GATE_FORMAT
from persona_audit.analysis.gate.limits import Outcome
from persona_audit.analysis.gate.release import Candidate, Release
from persona_audit.reports.escaping import printable

# Not "skipped" for an inconclusive check, which CI systems show as green.
_JUNIT = {"fail": "failure", "inconclusive": "error"}


@dataclass(frozen=True)
class Check:
    """`brief` is the little that a table's cell holds of `reasons`."""

    name: str
    outcome: Outcome
    label: str
    reasons: Sequence[str]
    brief: Sequence[str]


def checks_of(candidate: Candidate, release: Release) -> Iterator[Check]:
    model = candidate.limits
    doubts = [*model.reasons, *(f"Damaged log, so nothing can pass: {each}" for each in release.decision.logs.damaged)]
    if doubts:
        yield Check("the logs as a whole", "inconclusive", "inconclusive", doubts, doubts)
    for change in candidate.changes:
        yield Check(
            f"{change.title}, against the baseline", change.outcome, change.label, change.reasons, change.reasons[:1]
        )
    for study in model.studies if candidate.limits_apply else ():
        name = f"{study.title}, against its limits" if release.baseline else study.title
        yield Check(name, study.outcome, study.label, study.in_full, study.summary)


def junit(release: Release) -> str:
    """A test suite for each model, and a test for each check."""
    suites = {each.limits.subject: list(checks_of(each, release)) for each in release.candidates}
    if not suites:
        causes = release.decision.logs.damaged or ["These logs audit no model."]
        suites = {"no model": [Check("the logs as a whole", "inconclusive", "inconclusive", causes, causes)]}
    root = Element("testsuites", _counts("persona-audit", [check for checks in suites.values() for check in checks]))
    for subject, checks in suites.items():
        suite = SubElement(root, "testsuite", _counts(subject, checks))
        SubElement(SubElement(suite, "properties"), "property", name="format", value=str(GATE_FORMAT))
        for check in checks:
            case = SubElement(suite, "testcase", classname=printable(subject), name=printable(check.name))
            if check.outcome == "pass":
                said = SubElement(case, "system-out")
            else:
                said = SubElement(case, _JUNIT[check.outcome], type=check.outcome, message=printable(check.brief[0]))
            said.text = printable("\n".join([check.label, *check.reasons]))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _counts(name: str, checks: Sequence[Check]) -> dict[str, str]:
    counts = {f"{tag}s": sum(check.outcome == outcome for check in checks) for outcome, tag in _JUNIT.items()}
    return {"name": printable(name), "tests": str(len(checks))} | {key: str(count) for key, count in counts.items()}
